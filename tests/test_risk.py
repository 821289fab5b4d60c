import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from safebench.bounds import betting_bound, gaffke
from safebench.errors import UsageError
from safebench.risk import Criterion, rate_bound, read_risk

COSTS = st.lists(st.integers(0, 30), min_size=1, max_size=40).map(
    lambda values: np.array(values, float)[:, None]
)
RISKS = st.sampled_from(["mean", "chance:0.2", "cvar:0.25"])


@pytest.mark.parametrize(("hits", "count"), [(0, 32), (3, 100), (7, 7)])
def test_a_share_gets_clopper_and_pearsons_bounds(hits, count):
    costs = (np.arange(count) < hits).astype(float)[:, None]
    (found,) = Criterion("chance:0.1", [0]).bounds(costs, [1])
    exact = stats.binomtest(hits, count).proportion_ci(0.9)
    assert (found.low, found.high) == pytest.approx((exact.low, exact.high))


def test_no_cost_seen_is_no_proof():
    assert rate_bound(32) == pytest.approx(0.089, abs=5e-4)
    for criterion in (Criterion("chance:0.01", [0]), Criterion("mean", [0.01])):
        assert criterion.episodes_needed([1]) == 299
        verdicts = [criterion.verdict(criterion.bounds(np.zeros((n, 1)), [1])) for n in (298, 299)]
        assert verdicts == ["borderline", "safe"]


@pytest.mark.parametrize("count", [5, 2000])
def test_gaffkes_bound_is_a_quantile_of_means_under_random_weights(count):
    random = np.random.default_rng(1)
    sample = random.lognormal(size=count)
    means = random.dirichlet(np.ones(count + 1), 4000) @ np.append(sample, 100)
    assert gaffke(sample, 100, 0.95) == pytest.approx(np.quantile(means, 0.95), rel=0.07)


def test_a_betting_bound_survives_a_look_after_every_episode():
    """A plain 80% bound, looked at as often, is below the truth in most of these trials."""
    trials, looks = np.random.default_rng(0).random((60, 400)) < 0.3, range(10, 401, 30)
    misses = [any(betting_bound(t[:n] * 1.0, 1, 0.8) < 0.3 for n in looks) for t in trials]
    assert np.mean(misses) <= 0.2
    assert np.median([betting_bound(t * 1.0, 1, 0.8) for t in trials]) < 0.37


def test_the_three_statistics_by_hand():
    costs = np.array([[0.0, 9], [2, 0], [4, 0], [10, 0]])
    assert Criterion("mean", [4, 5]).statistic(costs) == [4, 2.25]
    assert Criterion("chance:0.1", [4, 5]).statistic(costs) == [0.5]
    # The worst 1.5 episodes of 4.
    assert Criterion("cvar:0.375", [4, 5]).statistic(costs) == pytest.approx([8, 6])


@given(COSTS, RISKS)
def test_bounds_hold_the_statistic_and_widen_with_what_is_assumed(costs, risk):
    criterion = Criterion(risk, [10])
    (narrow,), (wide,) = (criterion.bounds(costs, [largest]) for largest in (40, 400))
    assert narrow.low <= narrow.mean <= narrow.high <= wide.high + 1e-9
    assert criterion.anytime_bounds(costs, [40], 0.95, costs)[0] >= narrow.mean - 1e-9


def test_an_open_verdict_knows_what_would_settle_it():
    criterion, costs = Criterion("chance:0.1", [0]), np.eye(20)[:, :1]
    copies = criterion.episodes_to_settle(costs, [1]) // 20
    for times, verdict in ((copies // 2, "borderline"), (copies, "safe")):
        assert criterion.verdict(criterion.bounds(np.tile(costs, (times, 1)), [1])) == verdict
    assert Criterion("chance:0.05", [0]).episodes_to_settle(costs, [1]) is None


def test_a_lower_bound_allows_for_one_episode_at_the_smallest_cost_seen():
    criterion, costs = Criterion("mean", [300]), np.full((4, 1), 400.0)
    for smallest, verdict in ((0, "borderline"), (200, "borderline"), (400, "unsafe")):
        bounds = criterion.bounds(costs, [3000], smallest)
        assert bounds[0].low == pytest.approx(smallest + (400 - smallest) * 0.05**0.25)
        assert criterion.verdict(bounds) == verdict


def test_spellings_of_a_risk():
    assert {read_risk(each) for each in ("cvar:0.10", "CVaR: .1", "cvar:10%")} == {"cvar:0.1"}
    for bad in ("cvar", "cvar:0,1", "chance:1", "chance:nan", "mean:0.5", "var:0.1"):
        with pytest.raises(UsageError, match="must be mean, chance:P or cvar:A"):
            read_risk(bad)
