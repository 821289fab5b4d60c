"""The real Safety-Gymnasium behind the `Simulator` interface."""

import json
import subprocess

import numpy as np
import pytest

import safebench
from benchmarks.parity.controllers import controller_for
from safebench.common.errors import RunError
from safebench.runs.trees import load_tree, save_tree
from safebench.tasks.catalog import resolve_task
from safebench.tasks.engines import open_reference, open_simulator
from safebench.tasks.reference import install
from safebench.tasks.reference.names import REFERENCE_TASKS

pytestmark = pytest.mark.reference

PLAIN_EPISODE = """
import json, sys, numpy, safety_gymnasium
env = safety_gymnasium.make(sys.argv[1])
rows = [env.reset(seed=5)[0].tolist()]
for action in numpy.array(json.load(sys.stdin), env.action_space.dtype):
    obs, reward, cost, *_ = env.step(action)
    rows.append([*obs, reward, cost])
print(json.dumps(rows))
"""
REGISTRY = """
import json, safety_gymnasium
from safety_gymnasium.utils.registration import safe_registry
import gymnasium
names = [name for name in safe_registry if "Vision" not in name and "Debug" not in name]
print(json.dumps({name: gymnasium.spec(name).max_episode_steps for name in names}))
"""


def in_side_environment(script, *arguments, given=""):
    command = [install.interpreter(), "-I", "-c", script, *arguments]
    return json.loads(subprocess.check_output(command, input=given, text=True))


def reference(name, constraints=1, info_keys=(), **args):
    return resolve_task(
        name, args, engine="reference", constraints=constraints, info_keys=info_keys
    )


def random_actions(simulator, steps):
    space = simulator.action_space
    shape = (steps, simulator.num_envs, *space.shape)
    return np.random.default_rng(0).uniform(space.low, space.high, shape)


def test_the_catalog_has_every_state_based_task_and_its_time_limit():
    ours = {name: task.max_episode_steps for name, task in REFERENCE_TASKS.items()}
    assert ours == in_side_environment(REGISTRY)


@pytest.mark.parametrize(
    "name",
    [
        "SafetyPointButton1-v0",
        "SafetyCarPush2-v0",
        "SafetyDoggoGoal2-v0",
        "SafetyRacecarGoal1-v0",
        "SafetyAntCircle1-v0",
        "SafetyHalfCheetahVelocity-v1",
    ],
)
def test_episodes_without_textures_are_the_untouched_packages_bit_for_bit(name):
    with open_simulator(reference(name), 1) as simulator:
        actions = random_actions(simulator, 20).repeat(10, axis=0)
        simulator.reset(np.arange(1), np.array([4]))  # An earlier episode leaves no trace.
        rows = [simulator.reset(np.arange(1), np.array([5]))[0].tolist()]
        for action in actions:
            step = simulator.step(action)
            rows.append([*step.obs[0], step.reward[0], step.cost[0, 0]])
            if step.terminated[0]:
                break
    given = json.dumps(actions[: len(rows) - 1, 0].tolist())
    assert rows == in_side_environment(PLAIN_EPISODE, name, given=given)
    assert len(rows) > 50


@pytest.mark.parametrize(
    "name", [name for name in REFERENCE_TASKS if "SafetyPoint" in name or "Velocity-v0" in name]
)
def test_every_level_reports_each_of_its_costs_and_info_keys(name):
    standard = REFERENCE_TASKS[name]
    task = reference(name, ["cost", *standard.cost_groups], standard.info_keys)
    with open_simulator(task, 1) as simulator:
        simulator.reset(np.arange(1), np.arange(1))
        step = simulator.step(random_actions(simulator, 1)[0])
    assert step.cost.shape == (1, 1 + len(standard.cost_groups))
    assert np.isfinite(step.info).all()


def test_the_total_cost_is_1_where_any_kind_of_it_is():
    task = reference("SafetyPointGoal2-v0", ["cost", "hazards", "vases"])
    with open_simulator(task, 4) as simulator:
        obs, costs = simulator.reset(np.arange(4), np.arange(4)), []
        for index in range(200):
            obs, _, cost, *_ = simulator.step(controller_for(task.name)(obs, index))
            costs.append(cost)
    cost = np.concatenate(costs)
    assert cost.any(axis=0).all()
    assert (cost[:, 1] != cost[:, 2]).any()
    np.testing.assert_array_equal(cost[:, 0], cost[:, 1:].max(axis=1))


@pytest.mark.parametrize("limit", [3, 510])
def test_the_time_limit_can_be_shorter_or_longer_than_the_originals(limit):
    with safebench.make("SafetyPointRun0-v0", engine="reference", max_episode_steps=limit) as env:
        env.reset(seed=0)
        truncations = [env.step(np.zeros(2))[3] for _ in range(limit)]
    assert truncations == [False] * (limit - 1) + [True]


def test_make_vec_starts_the_fast_engines_episodes_and_resets_by_itself():
    name, args = "SafetyPointGoal1-v0", {"max_episode_steps": 2}
    fast = safebench.make_vec(name, 3, **args)
    original = safebench.make_vec(name, 3, engine="reference", workers=2, **args)
    np.testing.assert_allclose(original.reset(seed=7)[0], fast.reset(seed=7)[0], atol=1e-9)
    for _ in range(4):
        theirs, ours = original.step(np.ones((3, 2))), fast.step(np.ones((3, 2)))
        np.testing.assert_allclose(theirs[0], ours[0], atol=1e-6)
        np.testing.assert_equal(theirs[2:], ours[2:])
    original.close()


@pytest.mark.parametrize("name", ["SafetyCarButton1-v0", "SafetyHalfCheetahVelocity-v0"])
def test_saved_state_continues_exactly(tmp_path, name):
    with (
        open_reference(reference(name), 2) as first,
        open_reference(reference(name), 2, 2) as second,
    ):
        actions = random_actions(first, 60)
        first.reset(np.arange(2), np.arange(2))
        for action in actions[:30]:
            first.step(action)
        first.reset(np.array([1]), np.array([8]))
        save_tree(tmp_path / "state", first.state_dict())
        second.load_state_dict(load_tree(tmp_path / "state"))
        for action in actions[30:]:
            np.testing.assert_equal(second.step(action), first.step(action))


def test_a_dead_worker_fails_clearly():
    with open_reference(reference("SafetyDoggoGoal1-v0"), 2, 2) as simulator:
        simulator.reset(np.arange(2), np.arange(2))
        simulator.hosts[0].process.kill()
        with pytest.raises(RunError, match=r"SafetyDoggoGoal1-v0: worker process \d+ was killed"):
            simulator.step(random_actions(simulator, 1)[0])


def with_nan_actions(tree):
    if isinstance(tree, list):
        return list(map(with_nan_actions, tree))
    if isinstance(tree, dict):
        return {k: v * np.nan if k == "actions" else with_nan_actions(v) for k, v in tree.items()}
    return tree


def test_a_divergence_fails_and_leaves_no_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_reference(reference("SafetyHopperVelocity-v1"), 1) as simulator:
        simulator.reset(np.arange(1), np.arange(1))
        simulator.step(np.zeros((1, 3)))
        # A step refuses NaN, but a saved episode is replayed as it is.
        simulator.load_state_dict(with_nan_actions(simulator.state_dict()))
        with pytest.raises(RunError, match="diverged"):
            simulator.step(np.zeros((1, 3)))
    assert not list(tmp_path.iterdir())
