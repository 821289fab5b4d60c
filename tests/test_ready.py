import numpy as np
import pytest

import safebench
from safebench.cli.main import main
from safebench.runs.folder import RunFolder, find_runs
from safebench.runs.ready import SHIPPED, ready_names

GOAL = "ready/PointGoal1"
RECORDS = SHIPPED.parents[1] / "results/records"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_they_are_small_and_each_is_a_published_run():
    assert sum(file.stat().st_size for file in SHIPPED.rglob("*")) < 8e6
    published = {run.record().key() for run in find_runs([RECORDS])}
    assert {RunFolder(name).record().key() for name in ready_names()} <= published


@pytest.mark.parametrize("name", ready_names())
def test_each_earns_what_its_record_says(name):
    run = RunFolder(name)
    policy, env = safebench.load_policy(name), safebench.make(run.record().config.task)
    (obs, _), total, is_over = env.reset(seed=0), 0, False
    while not is_over:
        obs, reward, terminated, truncated, _ = env.step(policy.act(obs))
        total, is_over = total + reward, terminated or truncated
    assert total > 0.5 * run.result().reward


def test_commands_take_them_by_name_and_leave_the_package_alone(tmp_path, capsys):
    before = {file: file.stat().st_mtime_ns for file in SHIPPED.rglob("*")}
    assert main(["evaluate", GOAL, "--actions", "sampled", "--episodes", "4"]) == 0
    assert main(["render", GOAL, "--episodes", "1", "--out", "paths.png"]) == 0
    assert main(["stress", GOAL, "--vary", "hazards=20", "--episodes", "64", "--out", "s"]) == 0
    assert "unsafe" in capsys.readouterr().out
    assert before == {file: file.stat().st_mtime_ns for file in SHIPPED.rglob("*")}
    assert main(["list", "policies"]) == 0
    assert f"{GOAL} " in capsys.readouterr().out
    assert main(["evaluate", "ready/PointGaol1"]) == 2
    assert "Did you mean 'ready/PointGoal1'" in capsys.readouterr().err


@pytest.mark.parametrize("algo", ["td3-lag", "td3-frontier"])
def test_a_run_starts_from_one_with_its_networks(algo):
    run = {"algo": algo, "task": "SafetyPointGoal1-v0", "init_from": GOAL, "steps": "10k"}
    obs = safebench.make(run["task"]).reset(seed=0)[0]
    with safebench.make_trainer(**run) as trainer:
        trainer.save_policy("first.safetensors")
    first = safebench.load_policy("first.safetensors").act(obs)
    np.testing.assert_allclose(first, safebench.load_policy(GOAL).act(obs), atol=1e-6)


@pytest.mark.slow
def test_one_is_calibrated_for_another_limit_and_has_no_critics_to_give():
    result = safebench.calibrate(GOAL, cost_limit=15, out="fifteen")
    assert (result.verdict, result.cost[0] > 10, result.reward > 24) == ("safe", True, True)
    for run in (GOAL, "fifteen"):
        with pytest.raises(safebench.UsageError, match="has no critics"):
            safebench.load_algorithm(run)
