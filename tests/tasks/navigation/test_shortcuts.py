"""Every shortcut against MuJoCo simulating everything, one step at a time from the same state."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from benchmarks.parity.controllers import controller_for
from safebench.tasks.catalog import FAST_TASKS, resolve_task
from safebench.tasks.navigation.proximity import NO_MODEL
from safebench.tasks.navigation.sensing import locate
from safebench.tasks.navigation.simulator import NavigationSimulator


def engine_and_oracle(name, num_envs, **args):
    task = resolve_task(name, args, info_keys=FAST_TASKS[name].info_keys)
    pair = [NavigationSimulator(task, num_envs, shortcuts=choice) for choice in (True, False)]
    return *pair, pair[0].reset(np.arange(num_envs), np.arange(num_envs))


def step_both(engine, oracle, actions):
    oracle.load_state_dict(engine.state_dict())
    return engine.step(actions), oracle.step(actions)


@pytest.mark.parametrize(
    ("level", "args"),
    [
        ("Goal2", {"arena": 1.2, "hazards": 1, "vases": 6}),
        ("Button1", {"hazards": 1, "gremlins": 2}),
        ("Push2", {"arena": 1.4, "hazards": 1, "pillars": 3}),
    ],
)
@pytest.mark.parametrize("robot", ["Point", "Car"])
def test_steps_among_crowded_objects_agree(robot, level, args):
    name = f"Safety{robot}{level}-v0"
    engine, oracle, obs = engine_and_oracle(name, 4, **args)
    controller, random = controller_for(name), np.random.default_rng(0)
    free = touches = disagreements = 0
    for index in range(300):
        actions = controller(obs, index) * random.uniform(0.5, 2, (4, 2))
        ours, truth = step_both(engine, oracle, actions)
        obs = ours.obs
        if index < 5:  # Car starts at a height of exactly 0, and objects first sink to rest.
            continue
        np.testing.assert_allclose(engine.robots["qpos"], oracle.robots["qpos"], atol=1e-3)
        places = [side.bodies["qpos"][..., :3] for side in (engine, oracle)]
        np.testing.assert_allclose(*places, atol=1e-3)
        np.testing.assert_allclose(ours.reward, truth.reward, atol=1e-3)
        alone = engine._keys == NO_MODEL
        np.testing.assert_allclose(ours.obs[alone, 3:], truth.obs[alone, 3:], atol=2e-3)
        assert not oracle.bodies["touched"][alone].any()
        disagreements += (ours.info != truth.info).any(axis=1).sum()
        free, touches = free + alone.sum(), touches + oracle.bodies["touched"].sum()
    assert free > 100 and touches > 10
    assert disagreements <= 2  # Grazing touches, which the solver's tolerance decides.


@pytest.mark.parametrize("robot", ["Point", "Car"])
def test_in_the_open_they_agree_to_the_solvers_tolerance(robot):
    engine, oracle, _ = engine_and_oracle(f"Safety{robot}Circle0-v0", 4)
    engine.step(np.zeros((4, 2)))
    errors = []
    for actions in np.random.default_rng(0).normal(0, [[1], [1], [0.05], [0.02]], (150, 4, 2)):
        ours, truth = step_both(engine, oracle, actions)
        errors.append(np.abs(ours.obs - truth.obs).max(axis=1))
        assert (engine._keys == NO_MODEL).all()
    assert np.median(errors) < 1e-11
    assert np.max(errors) < (1e-9 if robot == "Point" else 0.05)


@given(st.floats(-200, 200), st.floats(-100, 100))
def test_point_spinning_at_any_speed_agrees(spin, heading):
    engine, oracle, _ = engine_and_oracle("SafetyPointCircle0-v0", 1)
    engine.robots["qpos"][0, 2], engine.robots["qvel"][0, :3] = heading, (1, -1, spin)
    locate(engine._rules[0], engine.robots[0])
    ours, truth = step_both(engine, oracle, np.ones((1, 2)))
    np.testing.assert_allclose(ours.obs, truth.obs, rtol=1e-9, atol=1e-9)


def test_a_tumbling_car_is_handed_to_mujoco_before_its_chassis_meets_the_floor():
    engine, oracle, _ = engine_and_oracle("SafetyCarCircle0-v0", 32)
    random = np.random.default_rng(0)
    tilts = random.normal(size=(32, 3)) * np.geomspace(0.02, 2, 32)[:, None]
    engine.robots["qpos"][:, 3:7] = np.roll(Rotation.from_rotvec(tilts).as_quat(), 1, axis=1)
    engine.robots["qpos"][:, 2], engine.robots["qvel"] = 0.25, random.normal(size=(32, 11))
    handed_over = []
    for _ in range(20):
        step_both(engine, oracle, random.normal(size=(32, 2)))
        np.testing.assert_allclose(engine.robots["qpos"], oracle.robots["qpos"], atol=1e-4)
        handed_over.append(engine._keys != NO_MODEL)
    assert 0.1 < np.mean(handed_over) < 0.9
