"""Users' own environments, from their name to their transitions."""

import os
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from safebench.common.errors import RunError, UsageError
from safebench.runs.trees import load_tree, save_tree
from safebench.tasks.catalog import resolve_task
from safebench.tasks.engines import open_simulator
from tests.support import scripted_envs

FILE = Path(scripted_envs.__file__)


def resolve(name, constraints=1, info_keys=(), **args):
    return resolve_task(f"{FILE}:{name}", args, constraints=constraints, info_keys=info_keys)


def any_actions(simulator):
    simulator.action_space.seed(0)
    return np.array([simulator.action_space.sample() for _ in range(simulator.num_envs)])


def episodes(task, seeds=(0, 1, 2), workers=0):
    """Per environment, one episode's totals and its last step."""
    with open_simulator(task, len(seeds), workers) as simulator:
        simulator.reset(np.arange(len(seeds)), np.array(seeds))
        totals = [{"length": 0, "reward": 0, "cost": 0, "info": 0} for _ in seeds]
        running = np.ones(len(seeds), bool)
        while running.any():
            step = simulator.step(any_actions(simulator), running)
            for i in running.nonzero()[0]:
                total = totals[i]
                total["length"] += 1
                total["reward"] += step.reward[i]
                total["cost"] = (total["cost"] + step.cost[i]).tolist()
                total["info"] = (total["info"] + np.nan_to_num(step.info[i])).tolist()
                total |= {"obs": step.obs[i].tolist(), "truncated": step.truncated[i]}
            running &= ~(step.terminated | step.truncated)
    return totals


def test_five_and_six_values_give_the_same_totals():
    five, six = (episodes(resolve("Counter", values=values)) for values in (5, 6))
    assert five == six
    assert [(e["length"], e["reward"], e["cost"]) for e in six] == [(3, 3, [1.5])] * 3


@pytest.mark.parametrize(
    ("cost", "info", "limits", "names", "totals"),
    [
        (True, {}, 1, ["cost"], [3]),
        ([2], {}, 1, ["cost"], [6]),
        ({"only": 2}, {}, 1, ["cost"], [6]),
        ([1, 2], {}, 2, ["0", "1"], [3, 6]),
        ([1, 2], {}, ["1", "0"], ["1", "0"], [6, 3]),
        ({"force": 1, "tilt": 2}, {}, 2, ["force", "tilt"], [3, 6]),
        ({"force": 1, "tilt": 2}, {}, ["tilt", "force"], ["tilt", "force"], [6, 3]),
        ({"force": 1, "tilt": 2}, {}, ["tilt"], ["tilt"], [6]),
        (None, {"cost_force": 1, "cost_tilt": 2}, ["tilt", "force"], ["tilt", "force"], [6, 3]),
        (3, {"cost_tilt": 2}, ["cost", "tilt"], ["cost", "tilt"], [9, 6]),
    ],
)
@pytest.mark.parametrize("values", [5, 6])
def test_costs_reach_their_constraints(cost, info, limits, names, totals, values):
    task = resolve("Counter", limits, cost=cost, info=info, values=values)
    assert list(task.constraints) == names
    assert episodes(task)[0]["cost"] == totals
    assert resolve("Counter", task.constraints, **task.args) == task


@pytest.mark.parametrize(
    ("name", "limits", "args", "message"),
    [
        ("Counter", 1, {"cost": None}, r"did not report the cost.*info\['cost'\]"),
        ("Counter", 1, {"cost": None, "values": 6}, "did not report the cost"),
        ("Counter", 1, {"cost": [1, 2]}, r"2 value\(s\), and 1 cost limit"),
        ("Counter", 2, {}, r"1 value\(s\), and 2 cost limit"),
        ("Counter", 2, {"cost": [1, 2, 3]}, r"3 value\(s\), and 2 cost limit"),
        ("Counter", 1, {"cost": {"force": 1, "tilt": 2}}, r"2 value.*1 cost limit.*force, tilt"),
        ("Counter", ["tlit"], {"cost": {"force": 1, "tilt": 2}}, "Did you mean 'tilt'"),
        ("Counter", ["a", "b"], {"cost": [1, 2]}, "a vector's limits go in order"),
        ("Counter", 1, {"cost": "high"}, "must be a number"),
        ("Counter", 1, {"cost": [None]}, "must be a number"),
        ("Counter", 1, {"values": 4}, "returned 4 value"),
        ("Counter", 1, {"lenght": 4}, "Did you mean 'length'"),
        ("Counter", 1, {"max_episode_step": 4}, "Did you mean 'max_episode_steps'"),
        ("Counter", 1, {"max_episode_steps": 0}, "'max_episode_steps' cannot be 0"),
        ("Counter", 1, {"cost": {1, 2}}, "task arguments must be"),
        ("Counter", 1, {"actions": "text"}, "action space Text.* not supported"),
        ("Counter", 1, {"actions": "unbounded"}, "needs finite bounds"),
        ("Countr", 1, {}, "Did you mean 'Counter'"),
        ("Observing", 1, {"space": "text"}, "observation space Text.* not supported"),
        ("Observing", 1, {"space": "box", "lenght": 4}, "unknown task argument 'lenght'"),
        ("Observing", 1, {}, "needs the task argument.*'space'"),
        (
            "Failing",
            1,
            {"fault": "raise", "at": 1},
            r"KeyError: 'gearbox' \(at scripted_envs.py:\d+",
        ),
        ("Failing", 1, {"fault": "shape"}, "does not fit Box"),
        ("INSTANCE", 1, {}, "Expected a function or class"),
        ("nothing", 1, {}, "gave a NoneType"),
        ("batched_four_wide", 1, {}, "cannot reset single rows"),
        ("crowded", 1, {"hazards": -1}, "hazards"),
        ("VARIANT", 1, {"hazard": 1}, "Did you mean 'hazards'"),
    ],
)
def test_what_cannot_be_trained_on_is_refused_beforehand(name, limits, args, message):
    with pytest.raises(UsageError, match=message):
        resolve(name, limits, **args)


def test_one_environment_cannot_stand_for_several():
    with pytest.raises(RunError, match="same environment twice"):
        open_simulator(resolve("shared"), 2)


def test_a_cost_that_goes_missing_later_is_not_taken_as_zero():
    with pytest.raises(RunError, match="did not report the cost"):
        episodes(resolve("Failing", fault="no cost", at=3))


def test_untidy_info_is_harmless_and_late_keys_are_recorded():
    task = resolve("Untidy", info_keys=["late", "nothing"])
    assert episodes(task)[0]["info"] == [2, 0]
    with pytest.raises(UsageError, match=r"info\['ragged'\] must be one number"):
        resolve("Untidy", info_keys=["ragged"])


@pytest.mark.parametrize("space", ["matrix", "discrete", "dict"])
def test_observations_are_flattened(space):
    with open_simulator(resolve("Observing", space=space), 1) as simulator:
        obs = simulator.reset(np.arange(1), np.array([4]))[0]
        assert simulator.raw_observation_space == scripted_envs.SPACES[space]
        assert obs in simulator.observation_space
    raw, _ = scripted_envs.Observing(space).reset(seed=4)
    np.testing.assert_array_equal(obs, gymnasium.spaces.flatten(scripted_envs.SPACES[space], raw))


@pytest.mark.parametrize(
    ("space", "action"), [("matrix", [0.5] * 6), ("discrete", 7), ("two to five", [4.5])]
)
def test_actions_arrive_in_the_environments_own_form(space, action):
    with open_simulator(resolve("Counter", info_keys=["action"], actions=space), 1) as simulator:
        simulator.reset(np.arange(1), None)
        assert simulator.step(np.array([action])).info[0, 0] == np.sum(action)


@pytest.mark.parametrize(
    ("name", "args", "length"),
    [
        ("limited", {}, 4),
        ("limited", {"values": 6}, 4),
        ("limited", {"max_episode_steps": 2}, 2),
        ("limited", {"max-episode-steps": "1e1"}, 10),
        ("Counter", {"length": None, "max_episode_steps": 5}, 5),
    ],
)
def test_time_limits_truncate(name, args, length):
    task = resolve(name, **args)
    assert task.max_episode_steps == length
    assert [(e["length"], e["truncated"]) for e in episodes(task)] == [(length, True)] * 3


@pytest.mark.parametrize("mode", [mode.value for mode in AutoresetMode])
@pytest.mark.parametrize("width", [1, 2, 5])
def test_every_autoreset_mode_gives_the_episodes_of_single_environments(mode, width):
    task = resolve("vector", info_keys=["action"], mode=mode, width=width, even=False)
    played = episodes(task)
    assert played == episodes(resolve("uneven", info_keys=["action"]))
    assert [e["length"] for e in played] == [2, 3, 2]


@pytest.mark.parametrize(
    ("name", "args"),
    [
        *(("vector", {"mode": mode.value}) for mode in AutoresetMode),
        ("vector", {"mode": "NextStep", "kind": "async"}),
        ("Batched", {}),
    ],
)
def test_no_reset_step_is_a_transition(name, args):
    with open_simulator(resolve(name, **args), 3) as simulator:
        simulator.reset(np.arange(3), np.arange(3))
        simulator.step(any_actions(simulator))
        simulator.reset(np.array([1]), np.array([9]))
        counts = np.array([1, 0, 1])
        for _ in range(10):
            step = simulator.step(any_actions(simulator))
            counts += 1
            assert step.obs[:, 0].tolist() == counts.tolist()
            assert step.terminated.tolist() == (counts == 3).tolist()
            assert step.cost.tolist() == [[0.5]] * 3
            ended = step.terminated.nonzero()[0]
            counts[ended] = simulator.reset(ended, ended)[:, 0]


@pytest.fixture
def registered():
    class Local(scripted_envs.Counter):
        """No worker could import this."""

    gymnasium.register("Local-v0", Local, max_episode_steps=2, kwargs={"values": 6})
    yield "Local-v0"
    del gymnasium.registry["Local-v0"]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_gymnasium_id_keeps_its_arguments_and_time_limit(registered, workers):
    played = episodes(resolve_task(registered, {"cost": 2}), workers=workers)
    assert [(e["length"], e["cost"], e["truncated"]) for e in played] == [(2, [4], True)] * 3


def test_a_module_may_register_an_id_or_hold_a_factory(tmp_path, monkeypatch):
    (tmp_path / "my_lab.py").write_text(
        f"import gymnasium\nfrom {scripted_envs.__name__} import Counter\n"
        "gymnasium.register('Lab-v0', Counter)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    by_id, by_factory = resolve_task("my_lab:Lab-v0"), resolve_task("my_lab:Counter")
    assert episodes(by_id) == episodes(by_factory) == episodes(resolve("Counter"))
    with pytest.raises(UsageError, match="Did you mean 'Lab-v0'"):
        resolve_task("my_lab:Lab-v1")
    del gymnasium.registry["Lab-v0"]


def test_a_gymnasium_task_without_a_cost_is_refused():
    with pytest.raises(UsageError, match=r"CartPole-v1: .*did not report the cost"):
        resolve_task("CartPole-v1")


def test_workers_change_nothing_but_the_process():
    task = resolve("Untidy", info_keys=["late"])
    assert episodes(task, workers=2) == episodes(task)
    pids = [e["info"][0] / 3 for e in episodes(resolve("Counter", info_keys=["pid"]), workers=2)]
    assert os.getpid() != pids[0] == pids[1] != pids[2]


@pytest.mark.parametrize("workers", [0, 2])
def test_saved_state_continues_exactly_on_any_number_of_workers(tmp_path, workers):
    task = resolve("limited")
    with open_simulator(task, 3) as first, open_simulator(task, 3, workers) as second:
        actions = any_actions(first)
        first.reset(np.arange(3), np.arange(3))
        first.step(actions)
        save_tree(tmp_path / "state", first.state_dict())
        second.load_state_dict(load_tree(tmp_path / "state"))
        for _ in range(3):
            np.testing.assert_equal(second.step(actions), expected := first.step(actions))
        assert expected.truncated.all()


@pytest.mark.parametrize("name", ["Counter", "stacked"])
def test_state_that_cannot_be_saved_whole_is_not_saved(name):
    with open_simulator(resolve(name), 2) as simulator:
        simulator.reset(np.arange(2), np.arange(2))
        assert simulator.state_dict() is None


def test_a_diverging_mujoco_environment_fails_instead_of_resetting(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # MuJoCo logs to the working folder.
    (tmp_path / "wild.py").write_text(
        "from gymnasium.envs.mujoco.inverted_pendulum_v5 import InvertedPendulumEnv\n"
        "class Wild(InvertedPendulumEnv):\n"
        "    def step(self, action):\n"
        "        self.data.qvel[:] = 1e30 if self.data.time > 0.1 else 0\n"
        "        return *super().step(action * 0)[:4], {'cost': 0}\n"
    )
    with pytest.raises(RunError, match="diverged"):
        episodes(resolve_task("wild.py:Wild", {"max_episode_steps": 10}))


def test_a_declared_variant_runs_on_the_fast_engine_under_its_files_name(tmp_path):
    task = resolve("crowded", ["hazards"], hazards=5, max_episode_steps=7)
    assert (task.name, task.engine, task.family) == ("scripted_envs.py:crowded", "fast", "point")
    assert (task.declaration.hazards, episodes(task)[0]["length"]) == (5, 7)
    assert resolve("VARIANT", walls=2).declaration.walls == 2

    copy = Path(shutil.copy(FILE, tmp_path))
    again = {"engine": "fast", "constraints": task.constraints}
    assert resolve_task(f"{copy}:crowded", task.args, **again).revision == task.revision
    copy.write_text(copy.read_text().replace("hazards=12", "hazards=13"))
    assert resolve_task(f"{copy}:crowded", task.args, **again).revision != task.revision
