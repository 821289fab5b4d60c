"""Live curves, in the offline mode of Weights & Biases."""

import json
import os
import platform
import struct
import sys
from pathlib import Path

import pytest

import safebench
from safebench.cli.main import main
from safebench.runs.folder import RunFolder
from tests.support import far_envs
from tests.support.runs import train

RUN = {
    "algo": "ppo-lag",
    "task": "SafetyPointGoal1-v0",
    "task_args": {"max_episode_steps": 10},
    "steps": 300,
    "settings": {"epochs": 3, "num_envs": 2, "collect_steps": 100, "report_episodes": 2}
    | {"action_repeat": 1},
}
BLOCK, HEADER, WHOLE, LAST = 32768, 7, 1, 4


@pytest.fixture
def wandb(monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_MODE", "offline")
    for kind in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path / "home"))
    yield (module := pytest.importorskip("wandb"))
    module.teardown()


def sent(run):
    """The records of the latest session. Its file is a LevelDB log, which wandb does not read."""
    from wandb.proto.wandb_internal_pb2 import Record

    (file,) = (run / "wandb/latest-run").glob("*.wandb")
    content, place, parts = file.read_bytes(), HEADER, b""
    while place < len(content):
        if (left := -place % BLOCK) < HEADER:
            place += left
        _, size, kind = struct.unpack_from("<IHB", content, place)
        parts += content[place + HEADER :][:size]
        place += HEADER + size
        if kind in (WHOLE, LAST):
            yield Record.FromString(parts)
            parts = b""


def values(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


@pytest.mark.slow
def test_curves_match_the_log_across_a_resume_and_change_no_result(wandb, tmp_path):
    with safebench.make_trainer(**RUN, out=tmp_path / "run", wandb="team/paper") as trainer:
        next(trainer)
    first = next(record.run for record in sent(tmp_path / "run") if record.HasField("run"))
    result = safebench.train(**RUN, out=tmp_path / "run", wandb="team/paper")
    records, progress = list(sent(tmp_path / "run")), RunFolder(tmp_path / "run").progress()
    run = next(record.run for record in records if record.HasField("run"))
    assert (run.run_id, run.entity, run.project) == (first.run_id, "team", "paper")
    assert values(run.config.update)["cost_limit"] == [25]
    rows = [values(record.history.item) for record in records if record.HasField("history")]
    assert [row["env_steps"] for row in rows] == [100, 200, 300]
    assert [row["train/reward"] for row in rows] == pytest.approx(list(progress["train_reward"]))
    summary = values(item for record in records for item in record.summary.update)
    assert (summary["result/reward"], summary["result/verdict"]) == (result.reward, result.verdict)
    assert safebench.train(**RUN, out=tmp_path / "plain").scores == result.scores


@pytest.mark.slow
def test_each_run_of_a_suite_has_its_curves(wandb, tmp_path):
    suite = {"algorithms": [{"name": "ppo", "label": "Mine"}], "tasks": RUN["task"], "seeds": 2}
    suite |= {"steps": 300, "task_args": RUN["task_args"], "set": RUN["settings"]}
    (tmp_path / "suite.yaml").write_text(json.dumps(suite))
    words = [tmp_path / "suite.yaml", "--out", tmp_path / "runs", "--jobs", 1, "--shard", "0/1"]
    assert main(["run", *map(str, words), "--wandb", "paper"]) == 0
    folders = sorted(tmp_path.glob("runs/*/Mine*"))
    names = [r.run.display_name for run in folders for r in sent(run) if r.HasField("run")]
    assert names == [f"Mine, {RUN['task']}, seed {seed}" for seed in (0, 1)]


@pytest.mark.slow
def test_a_failure_to_start_names_its_cause_and_the_run_can_go_on(wandb, tmp_path, monkeypatch):
    def refuse(**_):
        raise wandb.errors.UsageError("No API key configured.")

    monkeypatch.setattr(wandb, "init", refuse)
    with pytest.raises(safebench.RunError, match=r"No API key configured.*WANDB_MODE=offline"):
        safebench.train(**RUN, out=tmp_path / "run", wandb="paper")
    assert safebench.train(**RUN, out=tmp_path / "run").env_steps == 300


@pytest.mark.parametrize(
    ("project", "message"), [("a/b/c", "ENTITY/PROJECT"), ("paper", "`wandb` extra installs")]
)
def test_a_bad_project_or_a_missing_extra_is_refused(
    tmp_path, monkeypatch, capsys, project, message
):
    monkeypatch.setitem(sys.modules, "wandb", None)
    words = ["--algo", "ppo", "--task", RUN["task"], "--out", str(tmp_path / "run")]
    assert main(["train", *words, "--wandb", project]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_nothing_of_the_machine_and_no_secret_is_sent(wandb, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "true")
    args = {"api_key": "sk-7f3a91c0", "table": str(tmp_path / "wear.csv")}
    run = train(tmp_path / "run", task=f"{far_envs.__file__}:Boiler", task_args=args, wandb="paper")
    text = "".join(map(str, sent(run.path)))
    assert "train/reward" in text and os.environ["WANDB_ERROR_REPORTING"] == "false"
    for private in (
        "sk-7f3a91c0",
        str(tmp_path),
        str(Path.cwd()),
        sys.prefix,
        platform.node(),
        "git",
    ):
        assert private not in text
    assert not [*run.path.glob("wandb/latest-run/files/*")]
