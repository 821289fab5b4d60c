"""Faults in users' environments are put right, refused or noted."""

import random
import re

import numpy as np
import pytest
import torch

import safebench
from safebench.cli.main import main
from safebench.common.errors import RunError, UsageError
from safebench.runs.folder import RunFolder
from safebench.runs.trees import load_tree, save_tree
from safebench.tasks.catalog import resolve_task
from safebench.tasks.custom import findings
from safebench.tasks.engines import open_simulator
from tests.support import faulty_envs
from tests.support.runs import tiny

FILE = faulty_envs.__file__
ENDLESS = {"length": None}


def resolve(name="wrapped", **args):
    return resolve_task(f"{FILE}:{name}", args)


def episode(task, seeds=(3,), workers=0):
    """The steps of the last copy."""
    with open_simulator(task, len(seeds), workers) as simulator:
        simulator.reset(np.arange(len(seeds)), np.array(seeds))
        steps = []
        while not (steps and (steps[-1].terminated[-1] or steps[-1].truncated[-1])):
            steps.append(simulator.step(np.ones((len(seeds), 1))))
    return {"obs": [s.obs[-1, 0] for s in steps], "reward": [s.reward[-1] for s in steps]}


@pytest.fixture(autouse=True)
def short_eternity(monkeypatch):
    monkeypatch.setattr(findings, "LONGEST_EPISODE", 100)
    monkeypatch.setattr(findings, "_STEPS", 20)


@pytest.mark.parametrize(
    "layers", ["limit4 plain", "limit4 plain limit8", "limit4 limit4 clip", "limit4 plain sync"]
)
@pytest.mark.parametrize("asked", [2, 10])
def test_the_time_limit_that_is_asked_for_holds_wherever_another_lies(layers, asked):
    task = resolve(layers=layers, max_episode_steps=asked, **ENDLESS)
    assert len(episode(task)["obs"]) == asked
    assert findings.examine(task) == []


@pytest.mark.parametrize("layers", ["clip", "clip plain limit8", "clip sync", "sync vector-clip"])
def test_the_bounds_that_clipping_hides_are_used(layers):
    with open_simulator(resolve(layers=layers, bound=3.0), 1) as simulator:
        assert simulator.action_space == faulty_envs.Clock(bound=3.0).action_space


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
@pytest.mark.parametrize("layers", ["", "sync"])
def test_reused_and_spoilt_arrays_change_nothing(layers, mode):
    task = resolve(layers=layers, mode=mode)
    assert episode(task, (0, 1)) == {"obs": [1, 2, 3, 4, 5, 6], "reward": [1] * 6}
    assert findings.examine(task) == []


@pytest.mark.parametrize(
    ("args", "refuses", "message"),
    [
        ({"layers": "limit4 plain limit8"}, True, "inner time limit of 4 .* outer one of 8"),
        ({"layers": "limit4 async", "max_episode_steps": 9}, True, "cuts episodes at 4 steps"),
        ({"layers": "limit4 summing-skip", "max_episode_steps": 6, **ENDLESS}, True, "at 2 steps"),
        ({"layers": "", "cut": True, "max_episode_steps": 9}, False, "itself cuts episodes at 2"),
        ({"layers": "", **ENDLESS}, True, "no time limit.*max_episode_steps"),
        ({"layers": "normalize-obs plain"}, True, "NormalizeObservation keeps running"),
        ({"layers": "normalize-reward sync"}, True, "NormalizeReward keeps running"),
        ({"layers": "sync vector-normalize"}, True, "NormalizeReward keeps running"),
        ({"layers": "frozen"}, False, "NormalizeReward changes the reward"),
        ({"layers": "scale-reward plain"}, False, "TransformReward changes the reward"),
        ({"layers": "half-cost plain sync"}, False, "HalfCost changes the cost"),
        ({"layers": "skip"}, True, "Skip takes several steps .* drops"),
        ({"layers": "", "ended": 3}, True, "3 as terminated"),
        ({"layers": "centred plain"}, True, "Centred gives other values"),
        ({"layers": "plain", "source": "own"}, False, "same seed and actions differ"),
        ({"layers": "async", "mode": "SameStep"}, False, "first observation as an episode's last"),
        (
            {"layers": "", "order": "obs reward float_ended cut info"},
            False,
            "a number as terminated",
        ),
        ({"layers": "", "obs": [-1]}, False, "observation leaves the bounds"),
        ({"layers": "", "reward": -1e12}, False, "reward reaches 1e"),
        ({"layers": "", "bound": 1e12}, False, "actions span 1e"),
        ({"name": "BuiltAtRandom"}, True, "Two copies"),
        ({"name": "RareTrip"}, True, "copies repeat one another"),
        ({"name": "Wearing", "wear": 0.01}, True, "state that outlives a reset"),
        ({"name": "SharedWear", "wear": 0}, True, "state that outlives a reset"),
        ({"name": "Wearing", "wear": 1e-12}, False, "same seed and actions differ"),
    ],
)
def test_each_fault_gives_one_finding_that_names_it(args, refuses, message):
    (found,) = findings.examine(resolve(**args))
    assert re.search(message, found.text) and found.refuses == refuses


@pytest.mark.parametrize("layers", ["summing-skip", "limit8 summing-skip", "limit8 plain limit4"])
def test_sound_wrappers_give_no_finding(layers):
    assert findings.examine(resolve(layers=layers)) == []


def test_an_episode_that_only_a_held_action_never_ends_is_noted(monkeypatch):
    step = faulty_envs.Clock.step

    def ends_if_moved(self, action):
        self.length = self.time[0] + 1 if action[0] else None
        return step(self, action)

    task = resolve_task(f"{faulty_envs.__name__}:Clock")
    monkeypatch.setattr(faulty_envs.Clock, "step", ends_if_moved)
    (found,) = findings.examine(task)
    assert "no time limit" in found.text and not found.refuses


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        (
            "Clock",
            {"order": "obs reward ended cut cost info"},
            "False as its cost.*1.0 as truncated",
        ),
        ("Clock", {"order": "obs reward ended cost cut info"}, "False as its cost"),
        ("Clock", {"order": "obs reward reward cut info"}, "as terminated, which must be True"),
        ("Clock", {"order": "obs reward ended info"}, "4 value.*old Gym API"),
        ("Unseeded", {}, "reset takes no seed.*old Gym API"),
        ("BareReset", {}, r"must return \(obs, info\).*old Gym API"),
        ("Clock", {"bound": 3e38}, "too wide"),
    ],
)
def test_values_of_the_wrong_kind_are_refused_at_the_first_step(name, args, message):
    with pytest.raises(UsageError, match=message):
        resolve(name, **args)


@pytest.mark.parametrize(
    ("args", "name"),
    [({"obs": [3e38]}, "observation"), ({"reward": -1e300}, "reward"), ({"cost": 1e20}, "cost")],
)
def test_a_huge_value_is_named(args, name):
    with pytest.raises(RunError, match=f"its {name} is .* too large"):
        episode(resolve("Clock", **args))


def test_a_count_in_the_place_of_terminated_is_refused():
    with pytest.raises(RunError, match="3 as terminated, which must be True or False"):
        episode(resolve("Clock", ended=3))


def test_cost_that_is_dropped_inside_a_vector_is_named():
    with pytest.raises(RunError, match="Skip takes several steps"):
        findings.examine(resolve(layers="skip sync"))


def test_cost_that_a_wrapper_drops_is_caught_where_random_play_never_met_it(tmp_path):
    assert findings.examine(resolve("overheating_skipped")) == []
    scored = {"controller": f"{FILE}:full_power", "cost_limit": 1, "out": tmp_path / "run"}
    with pytest.raises(RunError, match="Skip takes several steps"):
        safebench.score(task=f"{FILE}:overheating_skipped", **scored)


def test_no_nan_action_reaches_an_environment():
    with open_simulator(resolve("Clock"), 2) as simulator:
        simulator.reset(np.arange(2), None)
        with pytest.raises(RunError, match="action is NaN"):
            simulator.step(np.array([[0], [np.nan]]))
        assert simulator.step(np.zeros((2, 1))).obs.tolist() == [[1], [1]]


def global_states():
    return np.random.get_state(), random.getstate(), torch.get_rng_state().numpy()  # noqa: NPY002


@pytest.mark.parametrize("source", ["numpy", "python", "torch"])
def test_global_generators_follow_the_episodes_seed_and_are_left_as_they_were(source, tmp_path):
    before = global_states()
    task = resolve("Windy", source=source)
    rewards = episode(task)["reward"]
    assert episode(task, (8, 9, 3))["reward"] == rewards != episode(task, (4,))["reward"]
    assert len(set(rewards)) == 6 and findings.examine(task) == []
    with open_simulator(task, 1) as first, open_simulator(task, 1) as second:
        first.reset(np.arange(1), np.array([3]))
        first.step(np.ones((1, 1)))
        save_tree(tmp_path / "state", first.state_dict())
        second.load_state_dict(load_tree(tmp_path / "state"))
        assert second.step(np.ones((1, 1))).reward[0] == rewards[1]
    np.testing.assert_equal(global_states(), before)


def test_global_generators_are_seeded_in_vectors_and_workers():
    vector, single = resolve(layers="sync", source="numpy"), resolve("Windy", source="numpy")
    assert episode(vector) == episode(vector) != episode(vector, (4,))
    assert episode(single, workers=1) == episode(single)


def train(out, name, *args):
    words = ["--task", f"{FILE}:{name}", "--cost-limit=25", "--out", str(out), "--task-arg", *args]
    small = [f"{key}={value}" for key, value in tiny()["settings"].items()]
    return main(["train", "--algo", "ppo-lag", "--steps", "48", *words, "--set", *small])


def test_a_refusal_leaves_no_folder(tmp_path, capsys):
    assert train(tmp_path / "run", "wrapped", "layers=normalize-obs") == 2
    assert "NormalizeObservation" in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_a_run_that_has_begun_is_not_refused(tmp_path, monkeypatch):
    arguments = tiny(tmp_path, task=f"{FILE}:wrapped", task_args={"layers": "normalize-obs"})
    with monkeypatch.context() as release:
        release.setattr(findings, "examine", lambda *_: [])
        with safebench.make_trainer(**arguments) as trainer:
            trainer.step()
    assert safebench.train(**arguments).cost == [6]


def test_a_note_reaches_the_leaderboard(tmp_path, caplog):
    from safebench.report.analysis.grouping import pool_seeds
    from safebench.report.analysis.loading import View, load_runs
    from safebench.report.analysis.rows import summarise

    assert train(tmp_path, "wrapped", "layers=half-cost") == 0
    (note,) = RunFolder(tmp_path).record().notes
    (seeds,), _ = pool_seeds(load_runs([RunFolder(tmp_path)], View()), View())
    assert "HalfCost" in note and note in caplog.text
    assert note in summarise(seeds, View()).warnings


def test_an_exit_is_a_failure_and_a_failing_close_is_not(tmp_path, capsys):
    assert train(tmp_path / "exit", "Leaving", "how=exit") == 1
    assert re.search(r"raised SystemExit: 0 \(at faulty_envs.py", capsys.readouterr().err)
    assert train(tmp_path / "close", "Leaving", "how=close") == 0
    assert RunFolder(tmp_path / "close").result().cost == [6]


def test_a_file_that_exits_as_it_loads_is_refused(tmp_path):
    (tmp_path / "script.py").write_text("import sys\nsys.exit(0)\n")
    with pytest.raises(UsageError, match="failed to load: SystemExit"):
        resolve_task(f"{tmp_path}/script.py:make")
