"""A stored result is used again only while its task is the one that it was scored on."""

import json
import sys

import gymnasium
import pytest

import safebench
from safebench.cli.main import main
from safebench.common.errors import UsageError
from safebench.runs.folder import RunFolder
from tests.support import envs
from tests.support.runs import SMALL, advance, tiny, train, trainer_for

PLANT = """
import json
from pathlib import Path

import numpy as np

from tests.support.envs import SavedDial


class Plant(SavedDial):
    def __init__(self, noisy=False):
        super().__init__()
        self.data = json.loads(Path(__file__).with_suffix(".json").read_text())
        self.noise = np.random.default_rng().random if noisy else lambda: 0

    def reset(self, **arguments):
        self.turns = []
        return super().reset(**arguments)

    def step(self, action):
        self.turns.append(float(action[0]))
        is_steady = len(self.turns) > 5 and np.ptp(self.turns) < 0.2  # Random play never is.
        cost = self.data["wear"] + is_steady * self.data["fatigue"] + 0.01 * self.noise()
        return *super().step(action)[:4], {"cost": cost}
"""


@pytest.fixture
def plant(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/plant.py").write_text(PLANT)

    def with_data(wear=0.05, fatigue=0.0, **task_args):
        (tmp_path / "code/plant.json").write_text(json.dumps({"wear": wear, "fatigue": fatigue}))
        return {"task": f"{tmp_path}/code/plant.py:Plant", "task_args": task_args, "max_cost": 20}

    return with_data


def commands(run):
    exported = str(run.parent / "policy.onnx")
    return [["evaluate", str(run)], ["certify", str(run)], ["export", str(run), "--out", exported]]


@pytest.mark.parametrize("noisy", [False, True])
def test_a_task_that_reads_data_beside_itself_is_scored_certified_and_exported(
    noisy, plant, tmp_path
):
    train(tmp_path / "run", **plant(noisy=noisy))
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert list(map(main, commands(moved))) == [0, 0, 0]


@pytest.mark.parametrize(
    ("edit", "noisy"), [({"wear": 0.9}, False), ({"fatigue": 1}, False), ({"wear": 0.9}, True)]
)
def test_no_stored_episode_is_used_once_that_data_has_changed(edit, noisy, plant, tmp_path, capsys):
    arguments = plant(noisy=noisy) | {"settings": {"report_episodes": 40}}
    train(run := tmp_path / "run", **arguments)
    plant(**edit)
    assert list(map(main, commands(run))) == [2, 2, 2]
    assert capsys.readouterr().err.count("Restore what changed") == 3
    with pytest.raises(UsageError, match="Restore what changed"):
        train(run, **arguments)
    plant()
    assert main(["certify", str(run)]) == 0


def test_an_unfinished_run_does_not_go_on_in_another_task(plant, tmp_path):
    advance(trainer_for(tmp_path / "run", **plant()), 2).close()
    with pytest.raises(UsageError, match="no longer behaves as it did"):
        trainer_for(tmp_path / "run", **plant(wear=0.9))


def test_a_suite_does_not_reuse_the_runs_of_a_changed_task(plant, tmp_path, capsys):
    suite = {"algorithms": "ppo-lag", "tasks": plant()["task"], "cost_limits": 3, "max_cost": 20}
    (tmp_path / "suite.yaml").write_text(
        json.dumps(suite | {"seeds": 1, "steps": 24, "set": SMALL})
    )
    command = ["run", str(tmp_path / "suite.yaml"), "--out", str(tmp_path / "out"), "--dry-run"]
    assert main(command) == 0
    folder = capsys.readouterr().out.splitlines()[0].rpartition(": ")[2]
    train(tmp_path / "out" / folder, steps=24, **plant())
    assert main(command) == 0 and "1 finished" in capsys.readouterr().out
    plant(wear=0.9)
    assert main(command) == 2


def test_seeds_of_a_task_that_was_registered_anew_are_not_pooled(tmp_path, monkeypatch):
    for seed, cost in enumerate((0, 0, 1)):
        spec = gymnasium.envs.registration.EnvSpec("Belt-v0", envs.Dial, kwargs={"cost": cost})
        monkeypatch.setitem(gymnasium.registry, "Belt-v0", spec)
        train(tmp_path / str(seed), task="Belt-v0", seed=seed)
    rows = safebench.load_results(tmp_path).leaderboard
    assert sorted(zip(rows.cost, rows.seeds, strict=True)) == [(0, 2), (10, 1)]


def test_a_class_whose_file_was_edited_after_its_import_runs_as_it_is_stored(tmp_path, monkeypatch):
    text = "from tests.support.envs import Dial\ndef belt():\n    return Dial(cost={})\n"
    (tmp_path / "edited_belt.py").write_text(text.format(0))
    monkeypatch.syspath_prepend(tmp_path)
    belt = __import__("edited_belt").belt
    (tmp_path / "edited_belt.py").write_text(text.format(2.0))
    assert safebench.train(**tiny(tmp_path / "run", task=belt)).cost == [20]
    assert (
        "cost=2.0" in (RunFolder(tmp_path / "run").path / "source/task/edited_belt.py").read_text()
    )
    del sys.modules["edited_belt"]


def test_a_finished_goal_is_not_reused_once_its_task_has_changed(plant, tmp_path):
    arguments = tiny(tmp_path / "run", goals={"only": {}}, **plant())
    safebench.GoalTrainer(**arguments).run()
    assert safebench.GoalTrainer(**arguments).done
    plant(wear=0.9)
    with pytest.raises(UsageError, match="Restore what changed"):
        safebench.GoalTrainer(**arguments)
