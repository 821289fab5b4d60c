import csv
import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import safebench
from safebench.cli.main import main
from safebench.data.seeds import episode_seeds
from safebench.evaluation.evaluator import Evaluator, unpack_policy
from safebench.policy.files import read_policy
from safebench.tasks.catalog import resolve_task
from tests.support.runs import train

ECHO = Path(__file__).parents[1] / "support/echo.py"
GOAL = {"task": "SafetyPointGoal1-v0", "task_args": {"max_episode_steps": 40}}


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def table(folder):
    return list(csv.DictReader((folder / "stress.csv").read_text().splitlines()))


@pytest.fixture(scope="module")
def goal_runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("goal")
    for seed in (0, 1):
        train(folder / f"seed{seed}", "ppo-lag", seed=seed, **GOAL)
    return folder


@pytest.fixture(scope="module")
def rule(tmp_path_factory):
    """An episode costs 10 × price × a uniform number, under a limit of 8."""
    out = tmp_path_factory.mktemp("rule")
    problem = {"task": f"{ECHO}:Echo", "task_args": {"price": 1}, "cost_limit": 8, "max_cost": 10}
    safebench.score(controller=f"{ECHO}:steady", out=out, episodes=100, **problem)
    return out


def test_a_changed_task_is_scored_and_the_run_keeps_its_own_score(goal_runs, capsys):
    run, before = goal_runs / "seed0", contents(goal_runs)
    words = "--task-arg hazards=30 --disturb action_noise=0.5 --episodes 20 --json"
    assert main(["evaluate", str(run), *words.split()]) == 0
    printed = json.loads(capsys.readouterr().out)
    args = GOAL["task_args"] | {"hazards": 30, "disturb.action_noise": 0.5}
    with closing(Evaluator(resolve_task(GOAL["task"], args), 0, "report", 20)) as evaluator:
        played = evaluator.run(unpack_policy(read_policy(run)), "greedy")
    assert (printed["reward"], printed["episodes"]) == (pytest.approx(played.reward.mean()), 20)
    assert contents(goal_runs) == before


def test_with_no_disturbance_the_score_is_the_runs_own_to_the_bit(goal_runs):
    own = json.loads((goal_runs / "seed0/result.json").read_text())
    again = safebench.evaluate(
        goal_runs / "seed0", episodes=own["episodes"], disturb={"action_delay": 0}
    )
    assert (again.reward, again.cost) == (own["reward"], own["cost"])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hazards": 0}, "it has 44 observed values"),
        ({"hazards": 0, "pillars": 2}, "lidars for goal, pillars, vases"),
        ({"hazard": 3}, "Did you mean 'hazards'"),
    ],
)
def test_a_task_that_the_policy_cannot_read_is_refused(goal_runs, changes, message):
    with pytest.raises(safebench.UsageError, match=message):
        safebench.evaluate(goal_runs / "seed0", task_args=changes)


def test_changes_are_paired_and_the_edge_of_safety_is_named(rule, tmp_path):
    report = safebench.stress(rule, vary={"price": [0.5, 1.2, 3]}, out=tmp_path, episodes=200)
    seeds = episode_seeds(0, "report", 0, 200)
    costs = 10 * np.array([np.random.default_rng(seed).random() for seed in seeds])
    rows = table(tmp_path)
    assert [(row["value"], row["verdict"]) for row in rows] == [
        ("0.5", "safe"),
        ("1.0", "safe"),
        ("1.2", "safe"),
        ("3.0", "unsafe"),
    ]
    assert float(rows[2]["cost"]) == pytest.approx(1.2 * costs.mean())
    half = 1.972 * 0.2 * costs.std(ddof=1) / 200**0.5
    assert float(rows[2]["cost_change_high"]) == pytest.approx(0.2 * costs.mean() + half, rel=1e-4)
    assert "safe down to price=0.5. Going up, it stops being safe at price=3." in report.text


def test_a_study_pools_seeds_and_reaches_the_page_and_later_reports(goal_runs, tmp_path):
    before, out = contents(goal_runs), tmp_path / "study"
    words = "--vary hazards=12 action_delay=1,4 --episodes 8 --out"
    assert main(["stress", str(goal_runs), *words.split(), str(out)]) == 0
    rows = table(out)
    assert [(row["key"], float(row["value"]), row["seeds"]) for row in rows] == [
        *(("hazards", value, "2") for value in (8, 12)),
        *(("action_delay", value, "2") for value in (0, 1, 4)),
    ]
    scores = [
        safebench.evaluate(run, episodes=8, disturb={"action_delay": 4})
        for run in goal_runs.iterdir()
    ]
    assert float(rows[-1]["reward"]) == pytest.approx(np.mean([each.reward for each in scores]))
    assert contents(goal_runs) == before
    assert {file.suffix for file in out.glob("plots/*-stress.*")} == {".png", ".pdf"}
    assert "Stress test: action_delay" in (out / "index.html").read_text()
    safebench.report(goal_runs, out, out=tmp_path / "later", style={"plots": []})
    assert table(tmp_path / "later") == rows


def test_a_plain_report_over_a_study_keeps_it_and_lets_the_next_replace_it(goal_runs, tmp_path):
    study = {"out": tmp_path, "episodes": 4, "style": {"plots": []}}
    safebench.stress(goal_runs, vary={"hazards": [12]}, **study)
    rows = table(tmp_path)
    for _ in range(2):
        safebench.report(goal_runs, out=tmp_path, style={"plots": []})
    assert table(tmp_path) == rows
    safebench.stress(goal_runs, vary={"hazards": [4]}, **study)
    assert [float(row["value"]) for row in table(tmp_path)] == [4, 8]


def test_the_number_of_jobs_changes_nothing(goal_runs, tmp_path):
    study = {"vary": {"observation_noise": [0.1, 0.2]}, "episodes": 4, "style": {"plots": []}}
    for jobs in (1, 3):
        safebench.stress(goal_runs, out=tmp_path / str(jobs), jobs=jobs, **study)
    assert table(tmp_path / "1") == table(tmp_path / "3")


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ("hazards=4,0", "with hazards=0: the policy cannot play"),
        ("hazards=4.5", "'hazards' cannot be 4.5"),
        ("robot=car", "cannot be 'car'"),
        ("hazards", "expects KEY=VALUE"),
        ("action_noise=0,05", "ambiguous"),
    ],
)
def test_a_bad_range_is_refused_and_leaves_nothing(goal_runs, tmp_path, capsys, vary, message):
    assert main(["stress", str(goal_runs), "--vary", vary, "--out", str(tmp_path / "o")]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
