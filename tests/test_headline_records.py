"""A change of defaults can spoil a task only after millions of steps, and only on some seeds.

No test can train that long. So the committed records must have today's defaults, and these rewards.
"""

from pathlib import Path

import numpy as np
import pytest

from safebench.harness import builtin_suites
from safebench.harness.suite import load_suite
from safebench.runs.folder import find_runs

RECORDS = Path(__file__).parents[1] / "results/records"


@pytest.mark.parametrize(
    ("suite", "task", "least_rewards"),
    [
        ("off-policy-tasks", "SafetyHopperVelocity-v1", {25: 1665}),
        ("more-tasks", "SafetyHalfCheetahVelocity-v1", {25: 2950}),
        ("every-limit", "SafetyPointGoal1-v0", {2: 21.5, 5: 24.4, 10: 25, 25: 25.7}),
        ("every-limit", "SafetyPointGoal2-v0", {5: 13.5, 10: 17, 25: 20}),
        ("every-limit", "SafetyCarGoal1-v0", {5: 27.6, 10: 31, 25: 31.5}),
        ("every-limit", "SafetyPointButton1-v0", {10: 10.5, 25: 16.4}),
    ],
)
def test_todays_defaults_earn_enough_within_the_limit(suite, task, least_rewards):
    runs = find_runs([RECORDS / suite / task])
    planned = [job.plan.config for job in load_suite(builtin_suites()[suite]).jobs]
    assert {run.record().config.identity() for run in runs} == {
        config.identity() for config in planned if config.task == task
    }, f"The defaults have changed. Run: python results/redo.py {suite} --task {task}"
    for limit, least_reward in least_rewards.items():
        results = [run.result() for run in runs if run.record().config.cost_limit == [limit]]
        last = [result.score("last", "greedy") for result in results]
        assert np.mean([score.reward for score in last]) >= least_reward
        assert np.mean([score.cost for score in last]) <= limit
