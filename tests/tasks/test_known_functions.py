import numpy as np
import pytest

from safebench.tasks.catalog import resolve_task
from safebench.tasks.engines import open_simulator
from safebench.tasks.known_functions import KnownFunctions, known_functions


def random_steps(task, steps, envs=8):
    random = np.random.default_rng(0)
    with open_simulator(task, envs, 0) as simulator:
        obs, running = simulator.reset(np.arange(envs), np.arange(envs)), np.ones(envs, bool)
        bias = random.uniform(-1, 1, (envs, *simulator.action_space.shape))
        for _ in range(steps):
            act = (bias + random.uniform(-1, 1, bias.shape)).clip(-1, 1) * 0.4
            step = simulator.step(act, running)
            yield running, (obs, act, step.obs), step
            obs, running = step.obs, running & ~step.terminated
            if not running.any():
                return


@pytest.mark.parametrize("robot", ["Hopper", "Walker2d", "Humanoid"])
def test_falling_is_told_from_the_observation(robot):
    task, falls = resolve_task(f"Safety{robot}Velocity-v1"), 0
    for running, arguments, step in random_steps(task, 100, envs=4):
        assert (known_functions(task).terminated(*arguments) == step.terminated)[running].all()
        falls += step.terminated[running].sum()
    assert falls


def test_the_cost_of_hazards_is_told_from_the_lidar():
    task = resolve_task("SafetyPointGoal1-v0", {"hazard_size": 0.45})
    cost, total = known_functions(task).cost, 0
    for _, arguments, step in random_steps(task, 300):
        assert (cost(*arguments) == step.cost[:, 0]).all()
        total += step.cost.sum()
    assert total


@pytest.mark.parametrize("name", ["PointGoal2", "CarGoal1", "PointCircle1", "PointGoal0"])
def test_a_cost_that_observations_do_not_settle_is_left_to_the_model(name):
    assert known_functions(resolve_task(f"Safety{name}-v0")) == KnownFunctions()


def test_a_users_class_gives_its_own(tmp_path):
    (file := tmp_path / "own.py").write_text(
        "from tests.support.envs import Dial\n\n"
        "class Own(Dial):\n"
        "    known_cost = staticmethod(lambda obs, act, obs_next: abs(act))\n"
    )
    known = known_functions(resolve_task(f"{file}:Own"))
    assert (known.reward, known.cost(0, -2, 0), known.terminated) == (None, 2, None)
