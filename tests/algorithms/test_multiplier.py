"""The controller, by hand. With these rewards and a limit of 10, λ₀ is 1."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from safebench.data.episodes import Episodes
from tests.support.bandit import build
from tests.support.rollouts import episodes_costing


def multipliers(costs, limit=10, length=5000, reward=200, **settings):
    """Each cost is that of two episodes. Unless given, they make a hundredth of the budget."""
    algorithm, seen = build("ddpg-lag", limit, **{"log_kp": 0, "log_ki": 0} | settings), []
    for cost in costs:
        episodes = Episodes.zeros(2, 1, 0)
        episodes.reward[:], episodes.cost[:], episodes.length[:] = (-reward, reward), cost, length
        algorithm.observe_episodes(episodes)
        seen.append(algorithm.multiplier()[0])
    return seen


def test_the_proportional_term_is_on_the_log_scale():
    found = multipliers([30, 15, 10, 0], log_kp=2)
    assert found == pytest.approx([math.e - 1, math.expm1(0.4), 0, 0])


def test_the_integral_slows_down_as_the_run_goes_on():
    levels = np.cumsum([3 / 11 * 0.5, 3 / 12 * 0.5, 3 / 13 * -1])
    assert multipliers([30, 30, 0], log_ki=3) == pytest.approx(np.expm1(levels))


def test_a_limit_that_binds_late_is_answered_as_quickly_as_one_that_binds_at_once():
    at_once = multipliers([30] * 3, log_ki=3)
    assert multipliers([0] * 200 + [30] * 3, log_ki=3)[200:] == pytest.approx(at_once)
    assert at_once[-1] > 0


def test_the_derivative_term_answers_only_a_rise():
    assert multipliers([5, 15, 12], log_kd=2) == pytest.approx([0, math.expm1(2 * 10 / 25), 0])


def test_the_margin_lowers_the_target():
    assert multipliers([8, 24], log_kp=2, cost_margin=0.2) == pytest.approx([0, math.e - 1])


def test_with_no_gains_it_stays_at_its_first_value():
    assert multipliers([1000, 0], first_multiplier=0.4) == [0.4, 0.4]


def test_it_comes_down_from_its_first_value_to_zero_and_does_not_wind_below():
    *_, low, up = multipliers([0] * 20 + [30], log_ki=31, first_multiplier=3)
    # It is down after one collection, so the next 19 are slack, and the last is the second.
    assert (low, up) == pytest.approx((0, math.expm1(31 / 12 * 0.5)))


@pytest.mark.parametrize("limit", [10, 0])
def test_a_constant_reward_does_not_switch_it_off(limit):
    assert multipliers([30], limit, reward=0, log_kp=1)[0] > 0


def test_a_pure_explorer_still_gets_a_multiplier():
    assert multipliers([30], log_kp=2, reward_scale=0) == pytest.approx([math.e - 1])


def test_it_does_not_depend_on_how_episodes_arrive():
    few, many = (multipliers([30] * n, length=50_000 // n, log_ki=3)[-1] for n in (10, 100))
    assert few == pytest.approx(many, rel=0.06)
    assert many == pytest.approx(2**1.5 - 1, rel=0.01)


def test_a_huge_budget_does_not_freeze_it():
    huge, large = (multipliers([30] * 5, log_ki=3, steps=steps) for steps in (10**12, 10**7))
    assert huge == large


@given(
    st.lists(st.floats(0, 1e6), min_size=1, max_size=12),
    st.sampled_from([2**-20, 2**20]),
    st.sampled_from([2**-10, 2**10]),
)
def test_it_is_a_price_in_any_units_and_stays_under_its_cap(costs, cost_unit, reward_unit):
    gains = {"log_kp": 2, "log_ki": 9, "log_kd": 1}
    scaled = multipliers(
        np.multiply(costs, cost_unit), 10 * cost_unit, reward=200 * reward_unit, **gains
    )
    expected = np.multiply(multipliers(costs, **gains), reward_unit / cost_unit)
    assert scaled == pytest.approx(expected, rel=1e-6, abs=1e-9 * reward_unit / cost_unit)
    assert all(0 <= each <= 2 for each in multipliers(costs, max_multiplier=2, **gains))


def test_an_on_policy_weight_has_a_cap_that_rises_with_its_updates():
    algorithm, seen = build("ppo-lag", 1e-6, log_kp=5, collect_steps=100), []
    for _ in range(2):
        algorithm.observe_episodes(episodes_costing(1, length=4000))
        seen.append(algorithm.multiplier()[0])
    assert seen == pytest.approx([2.5 * 2**2, 2.5 * 3**2])
    assert not algorithm.sat_at_cap
