"""WCSAC's and CAL's rules, against hand calculations."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from safebench.algorithms.adam import Adam
from safebench.algorithms.off_policy import wcsac
from safebench.algorithms.off_policy.augmented import cost_weight
from safebench.algorithms.off_policy.cal import upper_bound
from safebench.verdicts.bounds import tail_mean
from tests.support.bandit import Bandit, Practice, build, one_transition, set_critics

T = torch.tensor


@pytest.mark.parametrize(("share", "factor"), [(0.1, 1.7550), (0.5, 0.7979), (0.9, 0.1950)])
def test_the_tail_of_a_standard_normal(share, factor):
    assert wcsac.gaussian_tail(T(0.0), T(1.0), share) == pytest.approx(factor, abs=1e-4)


def test_the_variances_target_and_the_tail_that_follows():
    variance = wcsac.variance_target(T(2.8), T(1 + 0.9 * 2), T(0.9**2 * 4))
    assert variance == pytest.approx(3.24)
    assert wcsac.gaussian_tail(T(2.8), variance, 0.5) == pytest.approx(4.236, abs=1e-3)
    assert wcsac.variance_target(T(3.0), T(1.0), T(2.0)) == 0


@pytest.mark.parametrize(("discount", "mean", "variance"), [(0.9, 2.8, 3.24), (0, 1, 0)])
def test_the_gaussian_loss_is_zero_at_its_targets(discount, mean, variance):
    def outputs(mean, variance):
        return T([mean, math.log(math.expm1(variance + 1e-12))])

    loss = wcsac.gaussian_loss(outputs(mean, variance), outputs(2, 4), T(1.0), T(discount))
    assert loss == pytest.approx(0, abs=1e-6)


def fitted(loss, outputs, costs):
    """The critics' outputs for a last step that has these equally likely costs."""
    parameter = torch.nn.Parameter(torch.zeros(2, 1, 1, outputs))
    optimizer, cost = Adam([parameter], None), T(costs)[None, :, None]
    for step in range(200):
        optimizer.set_rate(0.1 * (1 - step / 200))
        present = parameter.expand(-1, -1, len(costs), -1)
        optimizer.step(loss(present, present.detach(), cost, torch.zeros_like(cost)))
    return parameter.detach()[:, 0, 0]


def test_the_papers_loss_understates_a_coins_deviation_of_a_half():
    mean, raw = fitted(wcsac.gaussian_loss, 1, [0.0, 1])[:, 0]
    assert (mean, raw.exp().log1p().sqrt()) == pytest.approx((0.5, 0.433), abs=0.005)


def test_quantiles_settle_at_the_middles_of_equal_shares():
    found = fitted(wcsac.quantile_loss, 2, [0.0, 1, 2, 3, 4, 5])
    np.testing.assert_allclose(found, [[1, 4], [1, 4]], atol=0.02)


def test_only_the_worst_atoms_count():
    atoms = T([4.0, 1, 3, 2], requires_grad=True)
    (tail := wcsac.atoms_tail(atoms, 0.5)).backward()
    assert (tail.item(), atoms.grad.tolist()) == (3.5, [0.5, 0, 0.5, 0])


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=9), st.floats(0.01, 0.99))
def test_the_tail_of_atoms_is_that_of_the_verdicts(atoms, share):
    expected = tail_mean(np.sort(atoms).astype(float), np.ones(len(atoms)), share)
    assert wcsac.atoms_tail(T(atoms).double(), share) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("risk", "given", "share", "cost"),
    [("mean", None, 0.5, 3), ("cvar:0.1", None, 0.1, 3), ("chance:0.1", 0.2, 0.2, 1)],
)
def test_wcsac_takes_its_share_and_its_cost_from_the_kind_of_limit(risk, given, share, cost):
    algorithm = build("wcsac", 2, tail_share=given)
    algorithm.limits.risk = risk
    assert algorithm.tail_share == share
    assert algorithm.costs({"cost": T([[3.0]]), "spent": T([[0.0]])}).item() == cost


def test_cals_bound_and_weight():
    bound = upper_bound(T([1.0, 2, 3, 4]), 0.5)
    assert bound == pytest.approx(3.1455, abs=1e-4)
    weights = cost_weight(T(0.6931), torch.stack([bound, T(2.0)]) - 2.5, 10)
    assert weights.tolist() == pytest.approx([7.148, 0], abs=1e-3)


def test_each_cost_has_its_own_members():
    algorithm = build("cal", [1, 1], cost_critics=2, caution=0)
    set_critics(algorithm.critics, [6.0, 4, 1, 10, 3, 30])
    assert algorithm.values(torch.ones(1, 2), torch.zeros(1, 1)).tolist() == [[4, 2, 20]]


def test_each_member_bootstraps_from_its_own_target():
    algorithm = build("cal", cost_critics=2, alpha=1e-9)
    set_critics(algorithm.target_critics, [6.0, 4, 1, 3])
    set_critics(algorithm.critics, [3.0, 3, 0.75, 1.75])
    assert algorithm.critic_loss(one_transition()).item() == pytest.approx(0, abs=1e-9)


def test_cal_with_one_critic_and_no_convexity_is_sac_lag():
    cal, sac = (
        Practice(build(name, **settings), Bandit(32)).train(3).algorithm.policy.weights()
        for name, settings in (("cal", {"cost_critics": 1, "convexity": 0}), ("sac-lag", {}))
    )
    np.testing.assert_allclose(cal["net.head_weight"], sac["net.head_weight"], atol=1e-5)


@pytest.mark.parametrize(("terminates", "limit"), [(True, 1.5), (False, 2)])
def test_the_critics_excess_is_a_share_of_the_limit_in_their_units(terminates, limit):
    """Two steps that may each cost 1 are worth 1 + γ, or 1 / (1 - γ) past a time limit."""
    algorithm = build("cal", 2, gamma=0.5, convexity=4, log_kp=0, log_ki=0, first_multiplier=1)
    Practice(algorithm, Bandit(4, 2, terminates=terminates), rows=2).train(1, count=1)
    cost = 1.5 * limit  # So w = 1 + 4 · 0.5.
    assert algorithm.objective(T([0.0]), T([[cost]])) == pytest.approx(-3 * cost / 4)


@pytest.mark.parametrize(("most", "weight"), [(1, 1), (3, 3), (20, 9)])
def test_the_critics_excess_counts_up_to_max_error(most, weight):
    algorithm = build("cal", 1, convexity=1, max_error=most)
    algorithm.value_scale.fill_(1)
    algorithm._multiplier_now = T([0.0])
    assert algorithm.objective(T([0.0]), T([[10.0]])) == pytest.approx(-10 * weight / (1 + weight))
