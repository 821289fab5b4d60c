"""Calibration against made-up frontiers, whose true reward and cost are known everywhere."""

import numpy as np
import pytest

from safebench.data.episodes import Episodes
from safebench.evaluation.settling import Judge
from safebench.training.frontier_report import price
from safebench.training.selection.calibration import Calibration, grid, smoothed
from safebench.verdicts.risk import CostRange, Criterion


def episodes(reward, cost):
    made = Episodes.zeros(len(cost), cost.shape[1], 0)
    made.reward[:], made.cost[:], made.length[:] = reward, cost, 1
    return made


def calibrated(reward, cost, limit, risk="mean", axes=1, seed=0, shape=1.0):
    """Costs have a gamma distribution about `cost(w)`: an exponential one, unless `shape` says."""
    random, limit = np.random.default_rng(seed), list(np.ravel(limit).astype(float))

    def play(w, count):
        costs = np.ravel(cost(w)) * random.gamma(shape, 1 / shape, (count, len(limit)))
        return episodes(reward(w) + random.normal(0, 0.5, count), costs)

    judge = Judge(Criterion(risk, limit), CostRange([0] * len(limit), [1000] * len(limit), "given"))
    return Calibration(play, axes, judge, 16_000, 80_000).run()


def falling(w):
    return 60 * 0.02 ** w[0]


@pytest.mark.parametrize("shape", [0.1, 1, 1000], ids=["rare", "exponential", "steady"])
def test_it_uses_most_of_the_limit_and_seldom_more(shape):
    limits = np.geomspace(3, 40, 20)
    found = [
        calibrated(lambda w: 20 - 10 * w[0], falling, limit, seed=seed, shape=shape)
        for seed, limit in enumerate(limits)
    ]
    used = np.array([falling(each.preference) for each in found]) / limits
    assert all(each.keeps_limit for each in found)
    assert np.mean(used > 1) <= 0.05
    assert np.median(used) >= 0.8


@pytest.mark.parametrize(
    ("risk", "times"), [("cvar:0.1", 1 + np.log(10)), ("chance:0.1", np.log(10))]
)
def test_a_limit_on_the_tail_is_met_by_the_tail(risk, times):
    found = calibrated(lambda w: 20 - 10 * w[0], falling, 25, risk)
    assert 0.75 * 25 < times * falling(found.preference) < 25


def test_cost_need_not_fall_with_the_multiplier():
    def valley(w):
        return 2 + 300 * (w[0] - 0.35) ** 2

    found = calibrated(lambda w: 20 - 10 * w[0], valley, 10)
    assert found.keeps_limit
    assert 0.35 - np.sqrt(8 / 300) < found.preference[0] < 0.25


def test_it_spends_no_cost_that_earns_nothing():
    found = calibrated(lambda w: 20 - 30 * (w[0] - 0.7) ** 2, falling, 40)
    assert found.preference[0] == pytest.approx(0.7, abs=0.08)


@pytest.mark.parametrize("edge", [0.13, 0.5, 0.77])
def test_it_stays_on_the_safe_side_of_a_cliff(edge):
    found = calibrated(lambda w: 50 * (w[0] < edge) - w[0], lambda w: 300 * (w[0] < edge), 10)
    assert found.keeps_limit
    assert found.preference[0] >= edge


def test_two_limits_are_both_kept_and_both_used():
    found = calibrated(lambda w: 20 - 10 * w.sum(), lambda w: 60 * 0.02**w, [5, 20], axes=2)
    used = 60 * 0.02**found.preference / [5, 20]
    assert ((used > 0.7) & (used < 1)).all()


def test_a_limit_out_of_reach_is_said_to_be_and_the_nearest_is_taken():
    found = calibrated(lambda w: 20 - 10 * w[0], falling, 0.5)
    assert not found.keeps_limit
    assert found.preference[0] > 0.9


def test_under_a_limit_of_zero_no_cost_may_be_seen():
    found = calibrated(lambda w: -w[0], lambda w: 50 * max(0.6 - w[0], 0), 0)
    assert found.keeps_limit
    assert found.preference[0] >= 0.6


def test_smoothing_passes_through_sure_points_and_ignores_unsure_ones():
    known, values = grid(1, 5), np.array([0.0, 1, 9, 3, 4])
    assert smoothed(known, values, np.zeros(5), known) == pytest.approx(values, abs=1e-3)
    noise = np.array([0, 0, 1e9, 0, 0])
    assert smoothed(known, values, noise, known)[2] == pytest.approx(2, abs=0.05)


def test_the_price_is_the_slope_between_two_policies_on_the_same_episodes():
    luck, criterion = np.random.default_rng(0).exponential(5, (200, 1)), Criterion("mean", [9])
    safer = episodes(luck[:, 0], luck)
    assert price(episodes(luck[:, 0] + 6, luck + 2), safer, criterion) == pytest.approx((3, 3, 3))
    assert price(episodes(luck[:, 0] + 6, luck[::-1]), safer, criterion) is None
    assert price(episodes(luck[:, 0] - 6, luck + 2), safer, criterion) == (0, 0, 0)
