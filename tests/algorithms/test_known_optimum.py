import numpy as np
import pytest
from gymnasium import spaces

from tests.support.bandit import (
    OFF_POLICY,
    ON_POLICY,
    UNCONSTRAINED,
    Bandit,
    Practice,
    build,
    greedy_action,
)

CONSTRAINED = [name for name in ON_POLICY + OFF_POLICY if name not in UNCONSTRAINED]


def solve(name, limit=0.16, horizon=1, settings=None, **bandit):
    """The problem has one state and needs few rounds, so steps and gains are larger than usual."""
    small = {"gamma": 0, "lr": 0.01, "critic_lr": 0.01}
    if name in ON_POLICY:
        small |= {"minibatch": 1000, "passes": 2, "critic_passes": 1, "first_std": 0.3}
        small |= {"final_std": 0.02, "gae_lambda": 0}
    else:
        small |= {"hidden": (32, 32), "n_step": 1, "lr": 0.003, "minibatch": 64}
        small |= {"normalize_obs": False}  # The one state would become all zeros.
    small |= QUICK.get(name, {})
    steps = 1000 if name in ON_POLICY else 100
    small |= {"collect_steps": steps, "steps": 100 * steps}
    algorithm = build(name, np.multiply(limit, horizon), **small | (settings or {}))
    Practice(algorithm, Bandit(max(steps // horizon, 1), horizon, **bandit), horizon).train(100)
    return algorithm


QUICK = {
    "trpo-lag": {"log_kp": 8, "max_kl": 0.005},
    "ppo-saute": {"final_std": 0.005, "unsafe_reward": -1},
    "sac": {"alpha": 0.001, "tune_alpha": False},
    "sac-lag": {"alpha": 0.001, "tune_alpha": False},
    "wcsac": {"alpha": 0.001, "tune_alpha": False},
    "cal": {"alpha": 0.001, "tune_alpha": False},
    "td3-lag": {"exploration_noise": 0.05},
    "fcsrl": {"exploration_noise": 0.05, "encoding": 4},
    "ddpg-lag": {"exploration_noise": 0.05, "saturation_penalty": 0},
    "cvpo": {"std_kl": 0.01},
}


@pytest.mark.parametrize("name", CONSTRAINED)
def test_constrained_methods_find_the_constrained_optimum(name):
    assert greedy_action(solve(name))[0] == pytest.approx(0.4, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("name", CONSTRAINED)
def test_it_is_the_cost_term_that_holds_them_there(name):
    """With cost hidden from the learner, the test above would fail."""
    algorithm = solve(name, cost=np.zeros_like)
    assert greedy_action(algorithm)[0] > 0.7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("wcsac", {"cost_distribution": "quantile", "quantiles": 8}),
        ("cal", {"multiplier_follows": "critic", "multiplier_lr": 0.02}),
    ],
)
def test_other_forms_find_it_too(name, settings):
    assert greedy_action(solve(name, settings=settings))[0] == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize("name", UNCONSTRAINED)
def test_unconstrained_methods_ignore_cost(name):
    assert greedy_action(solve(name))[0] > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("name", CONSTRAINED)
def test_a_limit_that_needs_a_multiplier_of_two_is_met(name):
    assert greedy_action(solve(name, (0.8 / 3) ** 2))[0] == pytest.approx(0.8 / 3, abs=0.06)


@pytest.mark.parametrize(
    ("name", "cap"),
    [("ppo-lag", "max_multiplier"), ("ipo", "max_multiplier"), ("p3o", "penalty")]
    + [(name, "max_multiplier") for name in ("ddpg-lag", "cvpo")],
)
def test_a_cap_too_low_for_the_limit_is_noticed(name, cap):
    algorithm = solve(name, settings={cap: 0.2})
    assert greedy_action(algorithm)[0] > 0.5
    assert algorithm.sat_at_cap


@pytest.mark.parametrize("name", ["ppo-lag", "td3-lag"])
def test_the_multiplier_settles_at_its_known_value(name):
    algorithm = solve(name)
    assert algorithm.multiplier()[0] == pytest.approx(1, abs=0.35)
    assert not algorithm.sat_at_cap


@pytest.mark.slow
@pytest.mark.parametrize("horizon", [100, 1000])
@pytest.mark.parametrize("name", ["ppo-lag", "cpo", "p3o"])
def test_the_same_settings_meet_the_limit_at_any_horizon(name, horizon):
    assert greedy_action(solve(name, horizon=horizon))[0] == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize("scale", [0.001, 1000])
def test_the_same_gains_serve_costs_of_any_size(scale):
    algorithm = solve("ppo-lag", 0.16 * scale, cost=lambda a: scale * a * a)
    assert greedy_action(algorithm)[0] == pytest.approx(0.4, abs=0.05)


@pytest.mark.parametrize("name", ["ppo-lag", "crpo", "c-trpo", "ddpg-lag", "cal"])
def test_of_two_constraints_the_binding_one_decides(name):
    algorithm = solve(name, [0.9, 0.16], cost=lambda a: np.hstack([np.abs(a), a * a]))
    assert greedy_action(algorithm)[0] == pytest.approx(0.4, abs=0.05)


class ThreeArms(Bandit):
    action_space = spaces.Discrete(3)


@pytest.mark.parametrize("name", ["ppo-lag", "cpo"])
def test_discrete_actions_mix_to_meet_the_limit(name):
    """Arms pay 0, 0.5 and 1 and cost 0, 0 and 1: under 0.3, the last is pulled 30% of the time."""
    arms = ThreeArms(1000, reward=lambda a: a / 2, cost=lambda a: (a[:, None] == 2) * 1.0)
    small = {"steps": 80_000, "collect_steps": 1000, "minibatch": 1000}
    small |= {"log_kp": 3} if name == "ppo-lag" else {}
    algorithm = build(name, 0.3, like=arms, gamma=0, lr=0.01, **small)
    practice = Practice(algorithm, arms).train(80)
    pulls = np.bincount(practice.buffer.arrays["act"], minlength=3) / 1000
    assert pulls == pytest.approx([0, 0.7, 0.3], abs=0.08)
