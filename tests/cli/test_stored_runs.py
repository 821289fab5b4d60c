"""The commands that take a run's folder, after accidents and on a stranger's folder."""

import json
import shutil
import sys

import pytest

import safebench
from safebench.cli.main import main
from safebench.common import own_files
from safebench.report.analysis.loading import View, load_runs
from safebench.runs.folder import RunFolder
from tests.support.runs import ENVS, advance, assert_same_run, contents, train, trainer_for

LOADED = "the task's file was loaded"
ODD = "\x1b[2J\r\n\u202e"
LOUD = f"""
import sys
print({LOADED!r}, file=sys.stderr)

class Odd(SavedDial):
    def step(self, action):
        *rest, info = super().step(action)
        return *rest, info | {{{"cost_a" + ODD!r}: info["cost"], {"b" + ODD!r}: 1}}
"""


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    home = tmp_path_factory.mktemp("stored")
    (home / "loud.py").write_text(ENVS.read_text() + LOUD)
    run = train(home / "run", task=f"{home}/loud.py:SavedDial", steps=96).path
    (home / "loud.py").unlink()  # As for a folder that was sent.
    return run


@pytest.fixture
def run(trained, tmp_path, monkeypatch):
    """As a new process meets it, with none of its code loaded."""
    for name in [name for name in sys.modules if name.startswith("safebench_user_")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.chdir(tmp_path)
    return RunFolder(shutil.copytree(trained, tmp_path / "run"))


@pytest.fixture
def stranger(tmp_path_factory, monkeypatch):
    """Another user, who has never run this code."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setattr(own_files, "_TRUSTED", set())


@pytest.mark.parametrize("damage", [b"", b'{"format": 1, "rew', b'{"format": 1}', b"\0" * 99])
def test_a_damaged_result_comes_back_exactly_without_training(run, trained, capsys, damage):
    run.result_file.write_bytes(damage)
    assert main(["evaluate", "run"]) == 2
    assert "The command that made the run restores it." in capsys.readouterr().err
    assert main(["train", "--out", "run"]) == 0
    assert_same_run(run.path, trained)
    assert run.record().stretches[-1].from_env_steps == 96
    assert (run.path / "result.damaged").read_bytes() == damage


def test_a_result_of_a_newer_format_is_left_alone(run):
    run.result_file.write_text('{"format": 99}')
    assert main(["train", "--out", "run"]) == 2
    assert run.result_file.read_text() == '{"format": 99}'


def test_sorted_progress_is_refused_until_it_is_put_back(tmp_path, capsys):
    advance(trainer_for(tmp_path), 5).close()
    header, *rows = (log := tmp_path / "progress.csv").read_text().splitlines(keepends=True)
    log.write_text("".join([header, *reversed(rows)]))
    assert main(["train", "--out", str(tmp_path)]) == 2
    assert "rows were moved" in capsys.readouterr().err
    log.write_text("".join([header, *rows]))
    assert main(["train", "--out", str(tmp_path)]) == 0
    assert RunFolder(tmp_path).record().stretches[-1].from_env_steps == 120


def test_an_interrupted_run_is_scored_as_if_stopped_there_and_left_as_it_is(tmp_path, capsys):
    cut, stopped = (advance(trainer_for(tmp_path / name), 2) for name in ("cut", "stopped"))
    for trainer in (cut, stopped):
        trainer.set(cost_limit=7)
        advance(trainer, 2)
    cut.close()
    stopped.stop()
    before = contents(tmp_path / "cut")
    printed = []
    for name in ("cut", "stopped"):
        assert main(["evaluate", str(tmp_path / name), "--policy", "last", "--json"]) == 0
        printed.append(capsys.readouterr())
    assert json.loads(printed[0].out) == json.loads(printed[1].out)
    assert json.loads(printed[0].out)["cost_limit"] == [7]
    assert "from step 96 of 192, is not saved" in printed[0].err
    assert contents(tmp_path / "cut") == before


def test_an_interrupted_run_with_a_respelt_log_is_refused_by_the_file(run, capsys):
    run.result_file.unlink()
    run.progress().to_csv(run.progress_log.path, index=False, sep=";", decimal=",")
    assert main(["evaluate", "run"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "progress.csv is not as safebench wrote it" in line


def test_a_log_that_lost_all_its_reported_episodes_is_named_in_the_report(run):
    run.episodes("train").to_csv(run.episode_log.path, index=False)
    assert "episodes.csv has none of the" in load_runs([run], View())[0].problem
    run.episode_log.path.unlink()
    assert load_runs([run], View())[0].outcome.score == run.result().scores[0]


def test_a_score_that_cannot_be_saved_is_still_printed(run, capsys):
    (run.path / "evaluations").touch()  # Permissions would not stop root.
    assert main(["evaluate", "run", "--episodes", "1"]) == 0
    out, err = capsys.readouterr()
    assert f"reward {run.result().reward:.2f}" in out and "The score is not saved" in err


@pytest.mark.parametrize(
    "command",
    [
        "evaluate run",
        "certify run --max-cost 10",
        "export run --allow-unsafe --out p.onnx",
        "reproduce run",
        "collect run --episodes 1 --out data.hdf5",
        "train --continue-from run --steps 120 --out longer",
    ],
)
def test_a_strangers_code_runs_only_once_it_is_trusted(run, stranger, capsys, command):
    before = contents(run.path.parent)
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "run/source/task/loud.py" in line and "--trust-code" in line
    assert contents(run.path.parent) == before
    assert main([*command.split(), "--trust-code"]) in (0, 1)
    assert LOADED in capsys.readouterr().err
    own_files._TRUSTED.clear()
    assert main(["evaluate", "run"]) == 0


def test_trust_does_not_cover_other_arguments_or_names(run, capsys):
    original = json.loads(run.record_file.read_text())
    for change in ({"task_args": {"size": 2}}, {"task": "loud.py:Odd"}, {"task": "os:getcwd"}):
        run.record_file.write_text(json.dumps(original | {"config": original["config"] | change}))
        assert main(["evaluate", "run"]) == 2
        assert "--trust-code" in capsys.readouterr().err


def test_a_strangers_controller_needs_trust_too(tmp_path, request, capsys):
    (rule := tmp_path / "rule.py").write_text("def still(observation):\n    return [0, 0]\n")
    short = {"task": "SafetyPointGoal1-v0", "task_args": {"max_episode_steps": 2}, "episodes": 1}
    safebench.score(controller=f"{rule}:still", out=tmp_path / "run", **short)
    request.getfixturevalue("stranger")
    assert main(["evaluate", str(tmp_path / "run")]) == 2
    assert "rule.py. If you trust it" in capsys.readouterr().err


@pytest.mark.parametrize(
    "command",
    [
        "evaluate run --engine reference",
        "render run --view paths --out a.png",
        "render run --out a.gif",
        "reproduce run --device tpu",
        "reproduce run --device cuda:99",
        "reproduce run --out .",
        "collect run --policy snapshots --out data.hdf5",
        "collect run --out run/run.json/data.hdf5",
        "train --continue-from run --steps 120 --out .",
        "train --continue-from run --steps 120 --out longer --ray auto",
    ],
)
def test_a_refusal_runs_no_code(run, capsys, command):
    assert main(command.split()) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize(
    "command",
    [
        "evaluate run",
        "certify run",
        "collect run --out a.hdf5",
        "train --continue-from run --steps 120 --out b",
    ],
)
def test_code_that_was_changed_is_refused_without_running(run, capsys, command):
    with (run.path / "source/task/loud.py").open("a") as file:
        file.write("EDITED = True\n")
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "loud.py has changed" in line


def test_control_characters_in_names_reach_no_terminal_and_spoil_no_log(run, tmp_path, capsys):
    odd = RunFolder(tmp_path / f"runs/{ODD}")
    names = {"cost_limit": {f"a{ODD}": 3}, "settings": {"record_info": [f"b{ODD}"]}}
    advance(trainer_for(odd.path, task="run/source/task/loud.py:Odd", **names), 3).close()
    shutil.copytree(run.path, tmp_path / "runs/plain")
    for status, words in (
        (1, ["evaluate", "runs"]),
        (0, ["train", "--out", odd.path]),
        (0, ["train", "--out", odd.path]),
        (0, ["evaluate", "runs"]),
        (0, ["status", "runs"]),
        (0, ["collect", odd.path, "--episodes", "1", "--out", f"{ODD}.hdf5"]),
        (2, ["collect", odd.path, "--out", f"{ODD}.hdf5"]),
    ):
        assert main(list(map(str, words))) == status
        assert "".join(capsys.readouterr()).replace("\n", "").isprintable()
    assert set(odd.episodes("report")[f"info.b{ODD}"]) == {10}
    assert len(odd.progress()[f"train_cost.a{ODD}"]) == 4
