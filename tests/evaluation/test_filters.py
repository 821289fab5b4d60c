"""A safety filter has the last word wherever a policy acts, and is accounted for."""

import json
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import safebench
from safebench.cli.main import main
from safebench.common import own_files
from safebench.common.errors import RunError, UsageError
from safebench.data.dataset import read_dataset
from safebench.harness.suite import load_suite, paths_of
from safebench.report.page.commands import train_command
from safebench.runs.folder import RunFolder
from tests.support import plants
from tests.support.runs import advance, assert_same_run, train, trainer_for

GUARD = """
import json
from pathlib import Path

import numpy as np


def gentle(observation, action):
    return np.minimum(action, [3, 2])


def from_data(observation, action):
    return np.minimum(action, json.loads(Path(__file__).with_name("most.json").read_text()))


def flat_out(observation):
    return [3, 3]


def while_idle(observation, action):
    action[:] = 0 if observation[0] == 0 else action
    return action


def slow(observation, action):
    return np.clip(action, -0.1, 0.1)


def top(observation, action):
    return 3


def nothing(observation, action):
    pass


def ramp(observation, action, last=[0]):
    last[0] = np.minimum(action, last[0] + 1)
    return last[0]
"""
SPEEDS = {"task": f"{plants.__file__}:Speeds", "cost_limit": 5}
GENTLE = SPEEDS | {"filter": "guard.py:gentle"}


@pytest.fixture(autouse=True)
def guard(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("most.json").write_text("[3, 2]")
    Path("guard.py").write_text(GUARD)
    return Path("guard.py")


def scored(out="rule", **changes):
    given = GENTLE | {"controller": "guard.py:flat_out", "episodes": 60, "max_cost": 20} | changes
    return safebench.score(**given, out=out)


def as_a_stranger(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another"))
    Path("guard.py").unlink()


def test_scores_and_the_certificate_say_what_the_filter_does(capsys):
    score = scored().scores[0]
    assert (score.cost, score.verdict, score.info) == ([0], "safe", {"filter_interventions": 20})
    assert (score.filter.share_of_steps, score.filter.cost_without) == (1, [20])
    assert main(["certify", "rule"]) == 0
    sentence = "changed 100% of the actions, in 100% of the episodes. Without it, 60 episodes have"
    for text in (capsys.readouterr().out, Path("rule/certificate.html").read_text()):
        assert "behind the filter guard.py:gentle" in text and sentence in text
        assert "a mean cost of 20, and 100% of them are over the limit" in text


def test_it_sees_the_observation_on_which_the_action_was_chosen():
    score, env, idle = (
        scored(filter="guard.py:while_idle", episodes=3).scores[0],
        plants.Speeds(),
        0,
    )
    for seed in RunFolder("rule").episodes("report")["seed"][:3]:
        obs, _ = env.reset(seed=seed)
        for _ in range(plants.STEPS):
            idle, obs = idle + (obs[0] == 0), env.step(np.zeros(2, int))[0]
    assert score.filter.share_of_steps == idle / 60 > 0
    assert score.cost == pytest.approx([20 - idle / 3])


def test_it_acts_at_every_step_of_training_and_of_a_loaded_policy():
    given = GENTLE | {"settings": {"action_repeat": 2}, "save_transitions": True}
    run = train("run", **given)
    assert run.result().training.total_cost == [0]
    assert run.episodes("train")["info.filter_interventions"].sum() > 0
    assert read_dataset(run.transitions_file).actions.max(axis=0).tolist() == [3, 2]
    policy, seen = safebench.load_policy("run"), np.ones(2, np.float32)
    assert np.max([policy.act(seen, sample=True) for _ in range(99)], axis=0).tolist() == [3, 2]
    with trainer_for("cut", **given) as trainer:
        advance(trainer, 3)
    assert_same_run("run", train("cut", **given).path)


def test_it_acts_on_a_built_in_task_with_replay():
    task = {"task": "SafetyPointCircle1-v0", "task_args": {"max_episode_steps": 20}}
    run = train("run", "td3-lag", **task, filter="guard.py:slow", save_transitions=True)
    assert abs(read_dataset(run.transitions_file).actions).max() == pytest.approx(0.1)
    assert main(["render", "run", "--episodes", "1", "--out", "paths.png"]) == 0


def test_it_is_a_part_of_the_runs_identity(guard):
    first = train("run", **GENTLE).record().config
    assert Path("run/source/filter/guard.py").read_text() == GUARD
    with pytest.raises(UsageError, match=r"filter is 'guard\.py:gentle', not None"):
        train("run", **SPEEDS)
    assert "--filter x.py:gentle" in train_command(first, {"filter": "x.py"})
    guard.write_text(GUARD.replace("[3, 2]", "[3, 3]"))
    with pytest.raises(UsageError, match="filter's code has changed"):
        train("run", **GENTLE)
    assert main(["evaluate", "run", "--episodes", "30"]) == 0  # With the copy.
    assert RunFolder("run").result().cost == [0]


def test_a_change_in_the_data_that_it_reads_is_noticed():
    scored(filter="guard.py:from_data")
    Path("most.json").write_text("[3, 3]")
    with pytest.raises(UsageError, match=r"with the filter guard\.py:from_data no longer behaves"):
        safebench.certify("rule")


def test_a_strangers_filter_runs_only_once_it_is_trusted(monkeypatch, tmp_path):
    run = train("run", **GENTLE, snapshot_every=4)
    shutil.copy("run/best.safetensors", "alone.safetensors")
    as_a_stranger(monkeypatch, tmp_path)
    with pytest.raises(UsageError, match="trust_code=True"):
        safebench.load_policy("run")
    assert not own_files.is_trusted(run.record().config.code_keys())
    safebench.load_policy("run", trust_code=True)
    safebench.load_policy(next(Path("run/snapshots").iterdir()))
    with pytest.raises(UsageError, match="Put that file beside it"):
        safebench.load_policy("alone.safetensors")
    Path("run/source/filter/guard.py").write_text(GUARD + "raise SystemExit")
    with pytest.raises(UsageError, match="has changed"):
        safebench.load_policy("run")


@pytest.mark.parametrize(
    ("name", "plant", "message"),
    [
        ("guard.py:ramp", "Speeds", "gives two answers"),
        ("guard.py:nothing", "Speeds", "guard.py:nothing: it returned None"),
        ("guard.py:flat_out", "Speeds", "too many positional arguments. A filter takes the obs"),
        ("guard.py:top", "Gears", "returned 3, which the action mask bars"),
        ("guard.py:Path", "Speeds", "is no function"),
        ("gentle", "Speeds", "is given as file.py:NAME"),
    ],
)
def test_a_faulty_filter_is_refused_before_any_work(name, plant, message):
    with pytest.raises(UsageError, match=message):
        train("run", task=f"{plants.__file__}:{plant}", filter=name)
    assert not Path("run").exists()


def test_a_task_that_fails_without_its_filter_is_still_scored(monkeypatch):
    def speeds(self, action):
        if self.clock == 19 and getattr(self, "full", 0) == 19:
            raise RunError("burst")
        self.full = (getattr(self, "full", 0) if self.clock else 0) + (sum(action) == 6)
        return action

    monkeypatch.setattr(plants.Speeds, "speeds", speeds)
    effect = scored(task="tests.support.plants:Speeds").scores[0].filter
    assert effect.cost_without is None and "Without it, the task fails" in str(effect)


def test_export_needs_a_place_for_the_filter():
    train("run", **GENTLE)
    with pytest.raises(UsageError, match=r"--with-filter .* --plant-has-filter"):
        safebench.export("run", "out/p.onnx")
    assert not Path("out").exists()
    assert safebench.export("run", "out/p.onnx", plant_has_filter=True).filter is None
    for _ in range(2):
        assert main(["export", "run", "--out", "out/p.onnx", "--with-filter"]) == 0
    described = json.loads(Path("out/p.description.json").read_text())["filter"]
    assert runpy.run_path(f"out/{described['file']}")["gentle"](None, [3, 3]).tolist() == [3, 2]
    Path("out/p.filter/guard.py").write_text("# Mine.")
    with pytest.raises(UsageError, match="it was edited"):
        safebench.export("run", "out/p.onnx", with_filter=True)


def test_a_filter_that_needs_its_data_does_not_go_along():
    train("run", **SPEEDS, filter="guard.py:from_data")
    with pytest.raises(UsageError, match="for lack of a data file"):
        safebench.export("run", "p.onnx", with_filter=True)


def test_calibration_keeps_the_filter():
    train("run", "ppo-frontier", settings={"calibration_episodes": 2}, **GENTLE)
    result = safebench.calibrate("run", cost_limit=2, out="two")
    assert result.scores[0].filter and not any(p.cost[0].mean for p in result.frontier.points)
    assert Path("two/source/filter/guard.py").exists()


def test_a_suite_finds_its_filter_beside_it(guard):
    Path("suite").mkdir()
    guard.rename("suite/guard.py")
    keys = {"algorithms": "ppo", "tasks": SPEEDS["task"], "cost_limits": 5, "seeds": 1}
    Path("suite/s.yaml").write_text(json.dumps(keys | {"filter": "guard.py:gentle"}))
    suite = load_suite(Path("suite/s.yaml"))
    assert suite.jobs[0].plan.config.filter == "guard.py:gentle"
    written, file = paths_of(suite.file.tasks[0], Path("suite"))["filter"]
    assert (written, file) == ("guard.py", Path("suite/guard.py").resolve())


@pytest.mark.slow
def test_samplers_and_reproduce_use_the_filter():
    given = GENTLE | {"task": f"{plants.__file__}:Crates"}
    run = train("apart", "td3-lag", settings={"samplers": 1}, **given)
    assert run.result().training.total_cost == [0]
    assert run.episodes("train")["info.filter_interventions"].sum() > 0
    train("run", **given)
    Path("guard.py").unlink()
    subprocess.run([sys.executable, *shlex.split("-m safebench reproduce run")], check=True)
