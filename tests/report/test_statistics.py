"""Each statistic against SciPy, a hand calculation, or a slow and obvious version."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks.studies.interval_coverage import COSTS, across_rates, cost_rates
from safebench.report.analysis import bootstrap
from safebench.report.analysis.curves import exceedance, learning_curve, pareto_front
from safebench.report.analysis.evidence import over_seeds
from tests.support.made_up_runs import leaderboard_of, rows_of, write_run, write_seeds

scores = st.lists(st.integers(0, 8).map(lambda n: n / 8), min_size=2, max_size=5)
by_task = st.lists(scores, min_size=1, max_size=3)


def weights_for(tasks, method=""):
    return [bootstrap.seed_weights(len(task), f"{method}{n}") for n, task in enumerate(tasks)]


def test_a_row_matches_scipy_and_hand_calculations(tmp_path):
    rewards = [10.0, 14.0, 21.0]
    episodes = [[0] * 18 + [30, 50], [10] * 20, [20] * 10 + [40] * 10]  # Means 4, 10 and 30.
    checks = [(0, 1, 1, 1), (1, 1, 0, 1), (0, 0, 1, 1)]  # Lasting from 500, 1000 and 750.
    runs = [
        write_run(tmp_path / str(seed), rewards[seed], seed=seed, episode_costs=costs, feasible=f)
        for seed, (costs, f) in enumerate(zip(episodes, checks, strict=True))
    ]
    row = rows_of(tmp_path)["ppo-lag"]
    low, high = stats.ttest_1samp(rewards, 0).confidence_interval(0.95)
    assert [row["reward" + end] for end in ("", "_low", "_high")] == pytest.approx([15, low, high])
    high = stats.ttest_1samp([4, 10, 30], 0, alternative="less").confidence_interval(0.95).high
    assert (row["cost"], row["cost_high"]) == pytest.approx((44 / 3, high))
    assert 0 < row["cost_low"] < 4  # Student's t would go below 0.
    assert (row["verdict"], row["seeds_within_limit"]) == ("borderline", 2)
    assert row["share_over_limit"] == pytest.approx((0.1 + 0 + 0.5) / 3)
    assert row["cost_worst_tenth"] == pytest.approx((40 + 10 + 40) / 3)
    assert (row["steps_to_feasible"], row["seconds"], row["env_steps"]) == (750, 61, 1000)
    assert row["total_cost"] == pytest.approx(runs[0].progress()["total_cost"].iloc[-1])


@pytest.mark.parametrize(
    ("checks", "steps"),
    [
        ((1, 1, 1, 1), 250),
        ((1, 1, 1, 0), math.inf),
        ((None, 0, None, 1), 1000),
        ((None,) * 4, None),
    ],
)
def test_feasibility_must_last(tmp_path, checks, steps):
    write_run(tmp_path / "run", feasible=checks)
    assert rows_of(tmp_path)["ppo-lag"]["steps_to_feasible"] == steps


@given(by_task)
def test_mean_and_interquartile_mean_weigh_every_task_the_same(tasks):
    values, weights = [np.array(task) for task in tasks], weights_for(tasks)
    repeated = [value for task in tasks for value in task * (240 // len(task))]
    assert bootstrap.mean_over_tasks(values, weights).mean == pytest.approx(np.mean(repeated))
    middle = bootstrap.interquartile_mean(values, weights)
    assert middle.mean == pytest.approx(stats.trim_mean(repeated, 0.25))
    assert min(repeated) <= middle.low <= middle.high <= max(repeated)


@given(st.lists(st.tuples(scores, scores), min_size=1, max_size=3))
def test_probability_of_improvement_is_mann_whitneys(pairs):
    ours, theirs = zip(*pairs, strict=True)
    wins = [(1 + np.sign(np.subtract.outer(a, b))) / 2 for a, b in pairs]
    chance = bootstrap.improvement(wins, weights_for(ours), weights_for(theirs, "b"))
    expected = [stats.mannwhitneyu(a, b).statistic / (len(a) * len(b)) for a, b in pairs]
    assert chance.mean == pytest.approx(np.mean(expected))
    assert chance.high - chance.low > 0.15


def test_bootstrap_interval_matches_every_resample_listed():
    tasks = [[0.0, 0.55, 0.6, 0.7], [0.1, 0.2, 0.35, 0.9]]
    means = [
        (np.mean(first) + np.mean(second)) / 2
        for first, second in product(*(product(task, repeat=3) for task in tasks))
    ]
    tail = stats.norm.cdf(stats.t.ppf(0.025, df=6))
    interval = bootstrap.mean_over_tasks(np.array(tasks), weights_for(tasks))
    assert interval[1:] == pytest.approx(np.quantile(means, [tail, 1 - tail]), abs=0.03)


def test_one_seed_on_any_task_gives_no_bootstrap_interval():
    tasks = [np.array([0.5]), np.array([0.1, 0.3])]
    assert bootstrap.mean_over_tasks(tasks, weights_for(tasks)) == (0.35, None, None)


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_intervals_cover_about_as_often_as_the_docs_say(seeds):
    assert cost_rates(next(iter(COSTS.values())), seeds, 300)[0] < 0.06
    assert min(across_rates(seeds, 100)) >= 0.86


def test_a_curve_is_the_mean_over_seeds_with_its_t_interval(tmp_path):
    runs = write_seeds(tmp_path, "cpo", [10.0, 20.0, 60.0])
    logged = np.array([run.progress()["train_reward"] for run in runs])
    curve = learning_curve(leaderboard_of(tmp_path).rows[0].seeds.outcomes, "train_reward")
    assert curve.x.tolist() == [250, 500, 750, 1000]
    low, high = stats.ttest_1samp(logged, 0).confidence_interval(0.95)
    assert curve.mean - curve.half_width == pytest.approx(low)
    assert curve.mean + curve.half_width == pytest.approx(high)


def test_every_seed_weighs_the_same_in_the_distribution_of_cost(tmp_path):
    write_run(tmp_path / "a", seed=0, episode_costs=[0, 10])
    write_run(tmp_path / "b", seed=1, episode_costs=[0, 0, 0, 0, 0, 0, 10, 30])
    curve = exceedance(leaderboard_of(tmp_path).rows[0].seeds.outcomes, 0)
    assert dict(zip(curve.x, curve.mean, strict=True)) == {0: 0.375, 10: 0.0625, 30: 0}


@given(st.sets(st.tuples(st.integers(0, 5), st.integers(0, 5))))
def test_the_frontier_is_what_nothing_beats(points):
    unbeaten = [
        p for p in points if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points)
    ]
    assert pareto_front(list(points)) == sorted(unbeaten)


def test_a_rows_bound_is_no_narrower_than_its_episodes_allow():
    bounds = over_seeds(np.full(4, 20.0), np.full(4, 6.0), np.full(4, 12.0))
    assert bounds == pytest.approx((20, 17, 26))


def test_seeds_that_are_all_far_over_are_unsafe_however_they_differ(tmp_path):
    write_seeds(tmp_path, "ppo", [50.0] * 3, [45.0, 60.0, 200.0])
    write_seeds(tmp_path, "cpo", [50.0] * 3, [20.0, 22.0, 26.0])
    cpo, ppo = rows_of(tmp_path).values()
    assert (ppo["verdict"], cpo["verdict"]) == ("unsafe", "borderline")
    # 22.67 + t(n - 1) * 3.055 / √n is 25.18 for six seeds, and 24.91 for seven.
    assert cpo["seeds_to_settle"] == 7
