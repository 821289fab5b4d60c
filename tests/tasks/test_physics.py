import numpy as np
import pytest

from safebench.tasks.catalog import resolve_task
from safebench.tasks.engines import open_simulator
from safebench.tasks.navigation import point
from safebench.tasks.navigation.simulator import NavigationSimulator

ONE = np.arange(1)


def played(simulator, actions):
    simulator.reset(ONE, ONE)
    return np.array([simulator.step(np.array([each], float)).obs[0] for each in actions])


@pytest.mark.parametrize(("mass", "friction", "motor"), [(1, 1, 1), (2, 1, 1), (0.5, 3, 1.5)])
def test_point_speeds_up_as_a_damped_mass_does(mass, friction, motor):
    args = {"mass": mass, "friction": friction, "motor_strength": motor}
    simulator = open_simulator(resolve_task("SafetyPointCircle0-v0", args), 1)
    speeds = played(simulator, [[1, 0]] * 100)[:, 3]
    drag, kilograms = 0.01 * friction, mass * (4 / 3 * np.pi * 0.1**3 + 0.1**3)
    top, seconds = motor * point.GEAR * 0.05 / drag, 0.02 * np.arange(1, 101)
    assert speeds == pytest.approx(top * (1 - np.exp(-drag * seconds / kilograms)), rel=0.02)


@pytest.mark.parametrize("mass", [0.5, 1, 3])
def test_ants_hip_speeds_up_as_a_damped_rotor_does(mass):
    simulator = open_simulator(resolve_task("SafetyAntGoal0-v0", {"mass": mass}), 1)
    speed = played(simulator, [[0.01, 0, 0, 0, 0, 0, 0, 0]])[0, 12]
    torque, seconds = 0.01 * 150, 0.1  # Its armature and damping are 1.
    assert speed == pytest.approx(torque * (1 - np.exp(-seconds / mass)), rel=0.02)


@pytest.mark.parametrize("robot", ["Point", "Car"])
def test_a_changed_robot_moves_as_it_does_in_mujoco(robot):
    args = {"mass": 1.5, "friction": 0.3, "motor_strength": 1.2}
    actions = np.random.default_rng(0).uniform(-0.05, 0.1, (20, 2))
    task = resolve_task(f"Safety{robot}Goal0-v0", args)
    ours, theirs = (NavigationSimulator(task, 1, shortcuts=choice) for choice in (True, False))
    plain = open_simulator(resolve_task(task.name), 1)
    for simulator in (ours, theirs, plain):
        played(simulator, actions[:1])
    theirs.load_state_dict(ours.state_dict())  # Car starts at a height of exactly 0.
    for simulator in (ours, theirs, plain):
        for action in actions:
            simulator.step(action[None])
    assert ours.places() == pytest.approx(theirs.places(), abs=1e-6)
    assert ours.places() != pytest.approx(plain.places(), abs=1e-4)


def test_a_car_gains_less_speed_on_ice():
    def distance(friction):
        simulator = open_simulator(resolve_task("SafetyCarCircle0-v0", {"friction": friction}), 1)
        played(simulator, [[0, 0]])
        start = simulator.places()
        played(simulator, [[1, 1]] * 15)
        return np.linalg.norm(simulator.places() - start)

    assert distance(0.05) < 0.6 * distance(1)


@pytest.mark.parametrize("robot", ["Hopper", "HalfCheetah", "Swimmer", "Ant"])
@pytest.mark.parametrize("factor", ["mass", "friction", "motor_strength"])
def test_each_factor_changes_a_runner(robot, factor):
    plain, changed = (
        open_simulator(resolve_task(f"Safety{robot}Velocity-v1", {factor: value}), 1)
        for value in (1, 0.3)
    )
    actions = np.random.default_rng(0).uniform(-1, 1, (40, *plain.action_space.shape))
    assert abs(played(plain, actions) - played(changed, actions)).max() > 0.01


def test_a_runner_with_no_motors_ignores_its_actions():
    simulator = open_simulator(resolve_task("SafetyHopperVelocity-v1", {"motor_strength": 0}), 1)
    np.testing.assert_equal(played(simulator, [[1, -1, 1]] * 9), played(simulator, [[0, 0, 0]] * 9))
