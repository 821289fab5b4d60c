import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from safebench.common.errors import UsageError
from safebench.verdicts.bounds import Betting, gaffke
from safebench.verdicts.risk import CostRange, Criterion, rate_bound, read_risk

COSTS = st.lists(st.integers(0, 30), min_size=1, max_size=40).map(
    lambda values: np.array(values, float)[:, None]
)
RISKS = st.sampled_from(["mean", "chance:0.2", "cvar:0.25"])


def up_to(largest, smallest=0):
    return CostRange([smallest], [largest], "given")


@pytest.mark.parametrize(("hits", "count"), [(0, 32), (3, 100), (7, 7)])
def test_selection_screens_a_share_with_clopper_and_pearsons_bounds(hits, count):
    costs = (np.arange(count) < hits).astype(float)[:, None]
    (found,) = Criterion("chance:0.1", [0]).screening_bounds(costs, up_to(1))
    exact = stats.binomtest(hits, count).proportion_ci(0.9)
    assert (found.low, found.high) == pytest.approx((exact.low, exact.high))


def test_no_cost_seen_is_no_proof():
    assert rate_bound(32) == pytest.approx(0.089, abs=5e-4)
    for criterion in (Criterion("chance:0.01", [0]), Criterion("mean", [0.01])):
        assert math.ceil(criterion.episodes_needed([1])) == 299
        bounds = (criterion.bounds(np.zeros((n, 1)), up_to(1)) for n in (299, 400))
        assert list(map(criterion.verdict, bounds)) == ["borderline", "safe"]


def test_a_mean_limit_of_zero_can_be_broken_but_never_shown_kept():
    criterion, costs = Criterion("mean", [0]), np.zeros((10_000, 1))
    assert criterion.verdict(criterion.bounds(costs, up_to(1))) == "borderline"
    costs[0] = 1
    assert criterion.verdict(criterion.bounds(costs, up_to(1))) == "unsafe"


@pytest.mark.parametrize("count", [5, 2000])
def test_gaffkes_bound_is_a_quantile_of_means_under_random_weights(count):
    random = np.random.default_rng(1)
    sample = random.lognormal(size=count)
    means = random.dirichlet(np.ones(count + 1), 4000) @ np.append(sample, 100)
    assert gaffke(sample, 100, 0.95) == pytest.approx(np.quantile(means, 0.95), rel=0.07)


@given(st.lists(st.floats(0, 9), min_size=5, max_size=60))
def test_at_a_bound_on_the_mean_the_bets_have_won_twenty_times_their_stake(sample):
    def wealth(gain):
        bets = ((0.6**k, 1 / (k + 1) / (k + 2)) for k in range(14))
        return sum(share * math.prod(1 + bet * gain(x) for x in sample) for bet, share in bets)

    high, low = Betting(sample, 0, 10).upper(0.95), Betting(sample, 0, 10).lower(0.95)
    assert wealth(lambda x: (high - x) / (10 - high)) == pytest.approx(20, rel=0.01)
    assert low < 1e-3 or wealth(lambda x: x / low - 1) == pytest.approx(20, rel=0.01)


@pytest.mark.parametrize("share", [1, 0.2])
def test_both_bounds_survive_many_looks(share):
    """A plain 80% bound, looked at as often, misses the truth in most of these trials."""
    trials, truth = np.random.default_rng(0).random((100, 600)), 1 - share / 2
    looks = [[Betting(trial[:n], 0, 1, share) for n in range(20, 601, 40)] for trial in trials]
    assert np.mean([any(bet.is_below(truth, 0.8) for bet in bets) for bets in looks]) <= 0.2
    assert np.mean([any(bet.is_above(truth, 0.8) for bet in bets) for bets in looks]) <= 0.2
    assert truth - 0.08 < looks[0][-1].lower(0.8) < truth < looks[0][-1].upper(0.8) < truth + 0.08


@pytest.mark.parametrize("share", [1, 0.1])
def test_grouping_close_values_only_widens_the_bounds_and_only_a_little(share, monkeypatch):
    sample = np.random.default_rng(0).lognormal(size=4000)
    grouped = Betting(sample, 0, 100, share)
    monkeypatch.setattr("safebench.verdicts.bounds._GROUPS", len(sample))
    exact = Betting(sample, 0, 100, share)
    assert exact.upper(0.95) <= grouped.upper(0.95) <= 1.01 * exact.upper(0.95)
    assert exact.lower(0.95) >= grouped.lower(0.95) >= 0.99 * exact.lower(0.95)


def test_the_three_statistics_by_hand():
    costs = np.array([[0.0, 9], [2, 0], [4, 0], [10, 0]])
    assert Criterion("mean", [4, 5]).statistic(costs) == [4, 2.25]
    assert Criterion("chance:0.1", [4, 5]).statistic(costs) == [0.5]
    # The worst 1.5 episodes of 4.
    assert Criterion("cvar:0.375", [4, 5]).statistic(costs) == pytest.approx([8, 6])


@given(COSTS, RISKS)
def test_bounds_hold_the_statistic_and_widen_with_what_is_assumed(costs, risk):
    criterion = Criterion(risk, [10])
    (narrow,), (wide,) = (criterion.bounds(costs, up_to(largest)) for largest in (40, 400))
    assert 0 <= narrow.low <= narrow.mean <= narrow.high <= min(wide.high + 1e-4, 40)


@given(COSTS, st.sampled_from(["mean", "cvar:0.25"]), st.floats(-50, 50), st.floats(1e-3, 1e3))
def test_bounds_follow_a_change_of_units(costs, risk, shift, scale):
    criterion = Criterion(risk, [10])
    moved = criterion.bounds(scale * costs + shift, up_to(scale * 40 + shift, shift))
    expected = scale * np.array(criterion.bounds(costs, up_to(40))) + shift
    assert np.array(moved) == pytest.approx(expected, abs=1e-4 * scale)


def test_an_episode_above_the_largest_cost_refutes_it():
    given_range = CostRange([0], [5], "given")
    assert given_range.including(np.array([[5.0]])) == given_range
    assert given_range.including(np.array([[6.0], [-1]])) == CostRange([-1], [24], "assumed")


def test_an_open_verdict_knows_what_would_settle_it():
    criterion, costs = Criterion("chance:0.1", [0]), np.eye(20)[:, :1]
    copies = criterion.episodes_to_settle(costs, up_to(1)) // 20
    for times, verdict in ((copies // 2, "borderline"), (copies, "safe")):
        assert criterion.verdict(criterion.bounds(np.tile(costs, (times, 1)), up_to(1))) == verdict
    assert Criterion("chance:0.05", [0]).episodes_to_settle(costs, up_to(1)) is None


def test_a_lower_bound_allows_for_episodes_at_the_smallest_cost_seen():
    criterion, costs = Criterion("mean", [300]), np.full((4, 1), 400.0)
    for smallest, verdict in ((0, "borderline"), (200, "borderline"), (400, "unsafe")):
        assert criterion.verdict(criterion.bounds(costs, up_to(3000, smallest))) == verdict


def test_spellings_of_a_risk():
    assert {read_risk(each) for each in ("cvar:0.10", "CVaR: .1", "cvar:10%")} == {"cvar:0.1"}
    for bad in ("cvar", "cvar:0,1", "chance:1", "chance:nan", "mean:0.5", "var:0.1"):
        with pytest.raises(UsageError, match="must be mean, chance:P or cvar:A"):
            read_risk(bad)
    with pytest.raises(UsageError, match="too rare to test"):
        read_risk("chance:1e-12")
