import json
import shutil

import pytest

from safebench.cli.main import main
from safebench.common.errors import UsageError
from safebench.runs.folder import RunFolder
from safebench.training.trainer import Hooks
from tests.support.runs import ENVS, SMALL, advance, assert_same_run, contents, trainer_for

TINY = [
    *("--algo", "ppo-lag", "--task", f"{ENVS}:SavedDial", "--cost-limit", "3", "--steps", "192"),
    *("--device", "cpu", "--set", *(f"{key}={value}" for key, value in SMALL.items())),
]


def train(out, *words):
    return main(["train", *TINY, "--out", str(out), *words])


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("finished")
    assert train(out) == 0
    return out


def test_the_command_resumes_what_python_began(tmp_path, finished, capsys):
    advance(trainer_for(tmp_path), 3).close()
    assert train(tmp_path) == 0
    assert_same_run(tmp_path, finished)
    out, err = capsys.readouterr()
    result = RunFolder(tmp_path).result()
    spent = f"192 steps of training, and {result.training.selection_steps} of checks\n"
    assert len(out.splitlines()) == 4 and "of 192 steps" in err
    assert out.startswith(
        "best policy, greedy actions, custom engine, 3 episodes of 10 steps: "
        f"reward {result.reward:.2f}"
    )
    assert train(tmp_path) == 0
    assert capsys.readouterr() == (out, f"{tmp_path} had already finished.\n{spent}")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--seed 1", "seed is 0, not 1"),
        ("--cost-limit 4", "cost_limit is [3.0], not [4.0]"),
        ("--set gama=1", "Did you mean 'gamma'"),
        ("--set cost_limit=1", "an argument of the run, such as --cost-limit"),
        ("--set rnd_weight=1", "It is one of sac, sac-lag"),
        ("--set learning_rate=1", "Here that is 'lr'"),
        ("--lr 1", "--set KEY=VALUE"),
        ("--task-arg peek=1", "Did you mean 'peak'"),
        ("--steps many", "'steps' cannot be 'many'"),
        ("--threads 0", "'threads' cannot be"),
        ("--device cuda:99", "is not there"),
        ("--continue-from elsewhere", "--continue-from takes a larger --steps"),
        ("--goal a --goal b", "holds a run with one goal"),
        ("--goal a --goal a", "one name twice"),
    ],
)
def test_bad_input_never_costs_a_run(tmp_path, capsys, words, message):
    advance(trainer_for(tmp_path), 2).close()
    before = contents(tmp_path)
    assert train(tmp_path, *words.split()) == 2
    assert message in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_the_folder_alone_is_enough_to_resume(tmp_path, finished):
    advance(trainer_for(tmp_path), 3).close()
    assert main(["train", "--out", str(tmp_path), "--device", "cpu"]) == 0
    assert_same_run(tmp_path, finished)


def test_an_interrupt_has_status_130_and_a_terminal_gets_a_bar(tmp_path, capsys, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(Hooks, "after_epoch", interrupt)
    assert train(tmp_path) == 130
    err = capsys.readouterr().err
    assert "━" in err and err.endswith("continues from the last checkpoint.\n")
    assert RunFolder(tmp_path).record().status == "interrupted"


def test_a_failed_run_has_status_1(tmp_path, capsys):
    assert train(tmp_path, "--task-arg", "nan=[cost, 50]") == 1
    assert "nan in its cost" in capsys.readouterr().err


def test_a_schedule_and_a_continuation_from_the_command_line(tmp_path):
    assert (
        train(tmp_path / "a", "--set", "schedule={0: {cost_limit: 9}, 0.1k: {cost_limit: 3}}") == 0
    )
    assert RunFolder(tmp_path / "a").progress().cost_limit.tolist() == [9, 9, 3, 3]
    words = f"train --continue-from {tmp_path}/a --steps 384 --out {tmp_path}/b"
    assert main(words.split()) == 0
    assert RunFolder(tmp_path / "b").progress().env_steps.tolist() == [288, 384]


def test_goals_are_reported_each_and_together(tmp_path, capsys):
    goals = ["--goal", "free", "cost=0", "--goal", "dear", "cost=1"]
    assert train(tmp_path, *goals, "--cost-limit", "0", "--risk", "chance:0.9") == 0
    lines = [line.split(": ") for line in capsys.readouterr().out.splitlines()]
    verdicts = [(line[0], line[-1]) for line in lines]
    assert verdicts == [("free", "safe"), ("dear", "borderline"), ("all goals", "borderline")]


def test_evaluate_prints_the_top_of_the_result(finished, capsys):
    assert main(["evaluate", str(finished), "--json"]) == 0
    result = json.loads((finished / "result.json").read_text())
    del result["scores"], result["training"], result["frontier"]
    assert json.loads(capsys.readouterr().out) == result


def test_evaluate_goes_on_past_an_unfinished_run(tmp_path, finished, capsys):
    trainer_for(tmp_path / "a").close()
    shutil.copytree(finished, tmp_path / "b")
    assert main(["evaluate", str(tmp_path), "--episodes", "5", "--policy", "last"]) == 1
    out, err = capsys.readouterr()
    assert "has not finished" in err and "b: last policy, greedy actions" in out
    assert RunFolder(tmp_path / "b").result().score("last", "greedy").episodes >= 5


def test_an_incomplete_command_is_told_what_it_lacks(tmp_path, finished, capsys):
    assert main(["train", "--out", str(finished), "--steps", "1k"]) == 2
    assert "--continue-from" in capsys.readouterr().err
    shutil.copytree(finished, tmp_path / "inner")
    assert main(["train", "--out", str(tmp_path)]) == 2
    assert f"It holds runs, such as {tmp_path / 'inner'}" in capsys.readouterr().err


def test_a_module_that_was_edited_is_neither_scored_nor_collected_from(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.syspath_prepend(tmp_path)
    module, run = shutil.copy(ENVS, tmp_path / "edited_dials.py"), str(tmp_path / "run")
    assert train(run, "--task", "edited_dials:SavedDial") == 0
    assert main(["evaluate", run]) == 0
    module.write_text(ENVS.read_text() + "EDITED = True\n")
    for words in (["evaluate", run], ["collect", run, "--out", str(tmp_path / "data.hdf5")]):
        assert main(words) == 2
        assert "has changed since this run was trained" in capsys.readouterr().err
    assert train(run, "--task", "edited_dials:SavedDial") == 2
    assert "its task's code has changed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("algo", "advice"), [("ppo-lag", "--init-from"), ("ppo-frontier", "calibrate")]
)
def test_a_refusal_to_change_the_limit_says_how_to_get_another(tmp_path, capsys, algo, advice):
    trainer_for(tmp_path, algo).close()
    with pytest.raises(UsageError, match=f"{advice} {tmp_path}"):
        trainer_for(tmp_path, algo, cost_limit=2)
    for words in (["--out"], ["--out", str(tmp_path / "new"), "--continue-from"]):
        assert main(["train", "--cost-limit", "2", *words, str(tmp_path)]) == 2
        assert f"{advice} {tmp_path}" in capsys.readouterr().err
