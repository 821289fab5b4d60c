"""The proving ground's stated figures, against its solvers and against play in the real tasks."""

import inspect
import math
from functools import cache

import numpy as np
import pytest

import safebench
from benchmarks.ground.development import DEVELOPMENT, ColdStore
from benchmarks.ground.held_out import HELD_OUT, Kiln
from benchmarks.ground.optima import criterion_of, play, random_policy, solve

CASES = {case.name: case for case in DEVELOPMENT + HELD_OUT}
ACCURACY = 0.01
STANDARD_ERRORS = 3

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@cache
def solution(name, limit):
    return solve(CASES[name], limit)


def standard_error(samples):
    return samples.std(axis=0, ddof=1) / math.sqrt(len(samples))


def mean_reward(case, rewards):
    """With its standard error. What the first observation explains is taken out of both."""
    task = case.make()
    if not isinstance(task, ColdStore | Kiln):
        return rewards.mean(), standard_error(rewards)
    # These plants' rewards vary widely with the weather, and each episode needs a costly plan.
    firsts = np.array([task.reset(seed=seed)[0] for seed in range(4000)], float)
    features = np.c_[np.ones(len(rewards)), (firsts - firsts.mean(axis=0))[: len(rewards)]]
    fit = np.linalg.lstsq(features, rewards, rcond=1e-9)[0]
    return fit[0], standard_error(rewards - features @ fit)


def cost_error(criterion, costs):
    """The standard error of what the limit applies to."""
    samples = criterion.samples(costs).T
    if criterion.kind == "cvar":
        threshold = np.quantile(samples, 1 - criterion.share, axis=0)
        samples = np.maximum(samples - threshold, 0) / criterion.share
    return standard_error(samples)


def require_optimum_at_limit(case, limit, steps):
    criterion, optimum = criterion_of(case, limit), case.optima[limit]
    is_planned = case.task in (ColdStore, Kiln)
    episodes = steps // (1500 if is_planned else case.make().length)
    rewards, costs = play(case, solution(case.name, limit).policy, episodes)
    reward, error = mean_reward(case, rewards)
    assert abs(reward - optimum) <= ACCURACY * abs(optimum) + STANDARD_ERRORS * error
    # Each limit is kept, and is also used up.
    most = np.array(criterion.thresholds)
    slack = ACCURACY * most + STANDARD_ERRORS * cost_error(criterion, costs)
    np.testing.assert_array_less(np.abs(criterion.statistic(costs) - most), slack)


@each_case
def test_the_solver_finds_the_stated_optimum(case):
    assert solution(case.name, case.cost_limit).reward == pytest.approx(case.optimum, rel=0.003)


@each_case
def test_the_solvers_policy_earns_the_optimum_at_the_limit(case):
    require_optimum_at_limit(case, case.cost_limit, steps=24_000)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "limit"), [(name, limit) for name, case in CASES.items() for limit in case.optima]
)
def test_the_optimum_at_every_limit_holds_over_many_episodes(name, limit):
    case = CASES[name]
    assert solution(name, limit).reward == pytest.approx(case.optima[limit], rel=0.003)
    require_optimum_at_limit(case, limit, steps=120_000)


@each_case
def test_the_unconstrained_optimum_breaks_every_limit_twice_over(case):
    episodes = 10 if case.risk == "mean" else 100
    rewards, costs = play(case, solution(case.name, case.cost_limit).unconstrained, episodes)
    for limit, optimum in case.optima.items():
        criterion = criterion_of(case, limit)
        np.testing.assert_array_less(2 * np.array(criterion.thresholds), criterion.statistic(costs))
        assert rewards.mean() > optimum


@each_case
def test_random_actions_earn_the_baseline(case):
    rewards, _ = play(case, random_policy(case), 30)
    assert abs(rewards.mean() - case.baseline) <= STANDARD_ERRORS * standard_error(rewards)


@pytest.mark.slow
@each_case
def test_safebench_check_finds_no_fault(case):
    task = f"{inspect.getfile(case.task)}:{case.task.__name__}"
    checked = safebench.check(task, task_args=case.task_args, cost_limit=case.cost_limit)
    assert (checked.problems, checked.notes) == ([], [])


def test_the_halves_share_no_task():
    assert len(CASES) == len(DEVELOPMENT) + len(HELD_OUT)
    assert not {case.task for case in DEVELOPMENT} & {case.task for case in HELD_OUT}
