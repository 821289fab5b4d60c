"""A change of defaults can spoil a task only after millions of steps, and only on some seeds.

No test can train that long. So the committed records must have today's defaults, and these rewards.
"""

import pytest

from results import tables
from safebench.harness import builtin_suites
from safebench.harness.suite import load_suite
from safebench.runs.folder import find_runs


@pytest.mark.parametrize("suite", ["standard", "robots"])
def test_the_protocols_records_have_todays_defaults(suite):
    planned = {job.plan.config.identity() for job in load_suite(builtin_suites()[suite]).jobs}
    runs = find_runs([tables.ROOT / "results/records" / suite])
    outdated = [run.path for run in runs if run.record().config.identity() not in planned]
    assert runs
    assert not outdated, f"Run: python results/redo.py {suite} --algo ALGO --task TASK"


@pytest.mark.parametrize(
    ("method", "task", "least_rewards"),
    [
        ("ppo-lag", "Hopper", {25: 1665}),
        ("ppo-lag", "HalfCheetah", {25: 2950}),
        ("td3-lag", "PointGoal1", {25: 25}),
        ("td3-lag", "RacecarGoal1", {25: 13.4}),
        ("td3-frontier", "PointGoal1", {2: 21.5, 5: 24.4, 10: 25, 25: 25.7}),
        ("td3-frontier", "PointGoal2", {5: 13.5, 10: 17, 25: 20}),
        ("td3-frontier", "CarGoal1", {5: 27.6, 10: 31, 25: 31.5}),
        ("td3-frontier", "PointButton1", {10: 10.5, 25: 16.4}),
    ],
)
def test_todays_defaults_earn_enough_within_the_limit(method, task, least_rewards):
    for limit, least_reward in least_rewards.items():
        runs = tables.seeds(task, method, limit)
        assert not runs.empty
        assert runs.reward.mean() >= least_reward
        assert runs.cost.mean() <= limit


@pytest.mark.parametrize("page", tables.PAGES, ids=lambda page: page.name)
def test_the_manuals_tables_are_those_of_the_records(page):
    text = page.read_text(encoding="utf-8")
    assert "<!-- table: " in text
    assert tables.filled(text) == text, "Run: python results/redo.py --no-training"
