import numpy as np
import pytest
import torch

from tests.support.bandit import build, greedy_action, set_critics
from tests.support.datasets import episodes_of, give, learn
from tests.support.models import TINY_MODEL, true_bandit, with_model

QUICK = {"gamma": 0, "lr": 0.003, "critic_lr": 0.01, "hidden": (32, 32), "minibatch": 64}
QUICK |= {"steps": 500, "log_kp": 3, "alpha": 0.001, "tune_alpha": False, "model_episodes": 2}
QUICK |= {"rollouts": 100, "rollout_length": 1, "rollout_every": 5, "sample_model": False}
QUICK |= {"rounds_kept": 100, "normalize_obs": False}  # The one state would become all zeros.
NARROW = episodes_of(np.linspace(-0.2, 0.2, 100))


def unsure_beyond_the_data(obs, act, member):
    _, reward, cost, ended, _ = true_bandit(obs, act, member)
    return 0, reward, cost + 0.01 * member, ended, 0.05 + (act.abs() - 0.2).clamp(min=0)


def pessimist(**settings):
    return with_model("mopo-lag", unsure_beyond_the_data, **QUICK | settings)


def test_penalties_by_hand():
    algorithm = pessimist(reward_pessimism=2, cost_pessimism=0.5)
    algorithm.prepare_round(give(algorithm, NARROW))
    noise = torch.linspace(-2, 2, 41)[:, None]
    (step,) = algorithm.imagine(torch.ones(41, 2), 1, action_noise=lambda: noise)
    a = step["act"][:, 0].numpy()
    beyond = np.maximum(abs(a) - 0.2, 0)
    assert step["rew"].numpy() == pytest.approx(-((a - 0.8) ** 2) - 2 * (0.05 + beyond), abs=1e-5)
    expected = a**2 + 0.01 + 0.5 * 0.16 * beyond / 0.05
    assert step["cost"][:, 0].numpy() == pytest.approx(expected, abs=1e-5)
    assert (step["rew"] <= step["expected_reward"]).all()
    assert (step["cost"] >= step["expected_cost"]).all()


@pytest.mark.parametrize(
    ("reward", "cost", "expected"),
    [(0, 0, 0.39), pytest.param(3, 0, 0.2, marks=pytest.mark.slow), (0, 1, 0.23)],
)
def test_either_pessimism_pulls_the_action_towards_the_data(reward, cost, expected):
    algorithm = learn(pessimist(reward_pessimism=reward, cost_pessimism=cost), NARROW, 100)
    assert greedy_action(algorithm)[0] == pytest.approx(expected, abs=0.05)


def test_the_critics_estimate_allows_for_its_looking_beyond_the_time_limit():
    """A cost of 1 a step is worth 100 under γ = 0.99, however soon the time limit comes."""
    algorithm = pessimist(gamma=0.99, cost_estimate="critic")
    buffer = give(algorithm, episodes_of(np.zeros(100), horizon=20))
    algorithm.update(buffer)
    set_critics(algorithm.target_critics, [0.0, 0.0, 100.0])
    assert algorithm.estimate_cost(buffer).item() == pytest.approx(20)


def test_the_models_expectation_is_of_whole_episodes_of_the_given_policy_unpenalised():
    algorithm = with_model("mopo-lag", lambda s, a, member: (0, a, 0.5, 0, 1), **QUICK)
    buffer = give(algorithm, episodes_of(np.zeros(14), horizon=7))
    algorithm.update(buffer)
    own, other = algorithm.policy.weights(), algorithm.policy.weights()
    other["net.head_bias"][0] = 100
    reward, cost = algorithm.expectation(buffer, other, "greedy")
    assert (reward, *cost) == pytest.approx((7, 3.5))
    np.testing.assert_equal(algorithm.policy.weights(), own)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "estimate"), [("mopo-lag", "episodes"), ("maple-lag", "critic")])
def test_with_a_learned_model_it_finds_the_constrained_optimum(name, estimate):
    fit = {"cost_estimate": estimate, "first_fit_updates": 500, "model_lr": 0.02}
    data = episodes_of(np.random.default_rng(0).uniform(-1, 1, 500))
    algorithm = learn(build(name, **QUICK | TINY_MODEL | fit), data, 120)
    assert greedy_action(algorithm)[0] == pytest.approx(0.4, abs=0.05)
    assert algorithm.losses["estimated_cost"] == pytest.approx(0.16, abs=0.04)
    assert algorithm.fits == 1
