"""The rules of velocity tasks that the recordings do not cover."""

import numpy as np
import pytest

from safebench.common.errors import RunError
from safebench.runs.trees import load_tree, save_tree
from safebench.tasks.catalog import resolve_task
from safebench.tasks.engines import open_simulator
from safebench.tasks.velocity.declaration import INFO_KEYS, VELOCITY_TASKS

IDS = np.arange(2)


def started(name, **args):
    simulator = open_simulator(resolve_task(name, args, info_keys=INFO_KEYS), 2)
    simulator.reset(IDS, IDS)
    return simulator, np.random.default_rng(0).uniform(
        -1, 1, (30, 2, *simulator.action_space.shape)
    )


def test_a_variants_speed_limit_decides_the_cost():
    simulator, actions = started("SafetyHalfCheetahVelocity-v1", speed_limit=0.1)
    steps = [simulator.step(action) for action in actions]
    costs, speeds = np.array([(step.cost[:, 0], step.info[:, 2]) for step in steps]).swapaxes(0, 1)
    np.testing.assert_equal(costs, speeds > 0.1)
    assert 0 < costs.mean() < 1


@pytest.mark.parametrize("name", VELOCITY_TASKS)
def test_saved_state_continues_exactly(tmp_path, name):
    (first, actions), (second, _) = started(name), started(name)
    for action in actions[:15]:
        first.step(action)
    save_tree(tmp_path / "state", first.state_dict())
    second.load_state_dict(load_tree(tmp_path / "state"))
    for simulator in (first, second):
        simulator.reset(IDS[1:], None)
    for action in actions[15:]:
        np.testing.assert_equal(second.step(action), first.step(action))


@pytest.mark.parametrize("name", ["SafetyHopperVelocity-v1", "SafetyHumanoidVelocity-v1"])
def test_a_divergence_fails_instead_of_resetting(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log.
    simulator, actions = started(name)
    simulator.batch.qvel[1] = 1e12
    with pytest.raises(RunError, match=f"the simulation of {name} diverged"):
        simulator.step(actions[0])
