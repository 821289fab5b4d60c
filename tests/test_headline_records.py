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
    ("suite", "task", "least_reward"),
    [
        ("navigation", "SafetyPointGoal1-v0", 25),
        ("navigation", "SafetyPointGoal2-v0", 14),
        ("navigation", "SafetyPointButton1-v0", 9),
        ("navigation", "SafetyCarGoal1-v0", 27.3),
        ("trpo-tasks", "SafetyHopperVelocity-v1", 1625),
        ("off-policy-tasks", "SafetyHopperVelocity-v1", 1665),
        ("more-tasks", "SafetyHalfCheetahVelocity-v1", 2950),
    ],
)
def test_todays_defaults_earn_enough_within_the_limit(suite, task, least_reward):
    runs = find_runs([RECORDS / suite / task])
    planned = [job.plan.config for job in load_suite(builtin_suites()[suite]).jobs]
    assert {run.record().config.identity() for run in runs} == {
        config.identity() for config in planned if config.task == task
    }, f"The defaults have changed. Run: python results/redo.py {suite} --task {task}"
    scores = [score for run in runs for score in run.result().scores]
    last = [(s.reward, *s.cost) for s in scores if (s.policy, s.actions) == ("last", "greedy")]
    reward, cost = np.mean(last, axis=0)
    assert reward >= least_reward
    assert cost <= 25
