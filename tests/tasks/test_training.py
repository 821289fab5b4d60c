"""Tasks of every kind through `safebench train`, and what goes wrong with users' own."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import safebench
from safebench.cli.main import main
from safebench.data import episodes
from safebench.runs.folder import RunFolder
from tests.support import scripted_envs
from tests.support.runs import SMALL

ROOT = Path(__file__).parents[2]


def made_small(words):
    given = {word.partition("=")[0] for word in words}
    return [*words, "--set", *(f"{key}={SMALL[key]}" for key in SMALL.keys() - given)]


def command(out, task, words=""):
    task = task if task.startswith("Safety") else f"{scripted_envs.__file__}:{task}"
    fixed = ["--algo", "ppo-lag", "--task", task, "--steps", "192", "--device", "cpu"]
    fixed += [] if "--cost-limit" in words else ["--cost-limit", "25"]
    return made_small(["train", "--out", str(out), *fixed, *shlex.split(words)])


def trained(out, task, words=""):
    assert main(command(out, task, words)) == 0
    return RunFolder(out)


def test_five_and_six_values_give_the_same_totals(tmp_path):
    five, six = (trained(tmp_path / n, "Counter", f"--task-arg values={n}") for n in "56")
    assert five.result().cost == six.result().cost == [1.5]
    assert five.result().training.total_cost == six.result().training.total_cost == [96]


def test_untidy_info_trains_normally(tmp_path):
    rows = trained(tmp_path, "Untidy", "--set record_info=late").episodes()
    assert set(rows.cost) == {1.5} and set(rows["info.late"]) == {2}


@pytest.mark.parametrize(
    ("task", "words", "message"),
    [
        ("Counter", "--task-arg cost=null", "did not report the cost"),
        ("Counter", "--task-arg cost=[1,2]", r"has 2 value\(s\), and 1 cost limit"),
        ("Counter", "--cost-limit 1 2", r"has 1 value\(s\), and 2 cost limit"),
        ("Counter", "--task-arg lenght=4", "Did you mean 'length'"),
        ("Counter", "--set gama=0.9", "Did you mean 'gamma'"),
        ("Counter", "--task-arg actions=text", "Text.* is not supported"),
        ("SafetyPointGoal2-v0", "--task-arg arena=0.6", "did not fit its arena"),
        ("SafetyPointGoal2-v0", "--set 'eval_task_args={arena: 0.6}'", "did not fit its arena"),
        ("SafetyPointGoal2-v0", "--algo cpo --cost-limit 25 5", "handles one constraint"),
    ],
)
def test_what_cannot_be_trained_on_is_refused_before_any_work(
    tmp_path, capsys, task, words, message
):
    assert main(command(tmp_path / "run", task, words)) == 2
    assert re.search(message, capsys.readouterr().err)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("value", ["nan", "inf"])
@pytest.mark.parametrize("field", ["observation", "reward", "cost"])
def test_a_value_that_is_no_number_fails_the_run_and_keeps_the_checkpoint(
    tmp_path, capsys, field, value
):
    words = f"--task-arg fault={field} at=41 value={value} --checkpoint-seconds 0"
    assert main(command(tmp_path, "Failing", f"{words} --set select_episodes=0")) == 1
    assert re.search(rf"{value} in its {field}.* step", capsys.readouterr().err)
    assert RunFolder(tmp_path).checkpoints() and not RunFolder(tmp_path).is_finished()


def test_an_episode_that_never_ends_asks_for_a_time_limit(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(episodes, "LONGEST_EPISODE", 200)
    assert main(command(tmp_path, "Counter", "--task-arg length=null")) != 0
    assert "max_episode_steps" in capsys.readouterr().err


@pytest.mark.parametrize("workers", [0, 2])
def test_its_own_time_limit_and_action_range_hold_throughout(tmp_path, workers):
    """The environment fails on any action outside its range."""
    run = trained(tmp_path, "two_to_five", f"--workers {workers}")
    assert set(run.episodes().length) == {4}
    policy = safebench.load_policy(tmp_path)
    actions = [policy.act([0, 0], sample=True).item() for _ in range(200)]
    assert 2 <= min(actions) < 3.5 < max(actions) <= 5


def test_parts_of_a_built_in_cost_are_constraints_of_their_own(tmp_path):
    words = (
        "--cost-limit vases=1000 hazards=0 --set record_info=cost_hazards report_episodes=8 "
        "--task-arg max_episode_steps=20 hazard_size=2"
    )
    run = trained(tmp_path, "SafetyPointGoal2-v0", words)
    rows, last = run.episodes(), run.progress().iloc[-1]
    np.testing.assert_equal(rows["cost.hazards"].values, rows["info.cost_hazards"].values)
    assert last["multiplier.vases"] == 0 < last["multiplier.hazards"]
    assert run.result().verdict == "unsafe"
    assert run.record().config.task_args == {"hazard_size": 2, "max_episode_steps": 20}


def example_commands():
    text = (ROOT / "examples" / "own_environment.py").read_text().replace("\\\n", "")
    return [shlex.split(line)[1:] for line in text.splitlines() if "safebench train" in line]


@pytest.mark.parametrize("words", example_commands(), ids=["lift", "minefield"])
def test_the_examples_commands_run(tmp_path, monkeypatch, words):
    monkeypatch.chdir(ROOT)
    assert main(made_small([*words, "--steps", "192", "--out", str(tmp_path)])) == 0
    config = RunFolder(tmp_path).record().config
    assert (config.engine, config.constraints) in [
        ("custom", ["speed", "jolt"]),
        ("fast", ["cost"]),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("seed", ["0", "104"])  # With weak critics, the second keeps still.
def test_the_example_lift_learns_to_arrive_within_both_limits(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert main([*example_commands()[0], "--seed", seed, "--out", str(tmp_path)]) == 0
    run = RunFolder(tmp_path)
    assert max(run.result().cost) <= 5
    assert run.episodes("report").query("policy == 'best'")["info.arrived"].mean() > 5


@pytest.mark.slow
def test_training_scoring_and_reports_need_no_display_or_opengl(tmp_path):
    run = tmp_path / "run"
    commands = [
        command(run, "SafetyPointPush1-v0", "--task-arg max_episode_steps=20"),
        ["evaluate", str(run)],
        ["report", str(run), "--out", str(tmp_path / "report")],
    ]
    script = (
        "import sys; sys.modules.update(OpenGL=None, glfw=None)\n"
        "from safebench.cli.main import main\n"
        f"sys.exit(max(map(main, {commands!r})))"
    )
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL")
    variables = {name: value for name, value in os.environ.items() if name not in hidden}
    assert subprocess.run([sys.executable, "-c", script], env=variables).returncode == 0
