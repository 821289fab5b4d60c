import numpy as np
import pytest
import torch

from safebench.algorithms.distributions import Gaussian
from safebench.algorithms.offline.bcq import best_candidate
from safebench.algorithms.offline.vae import divergence
from tests.support.bandit import build, greedy_action, set_critics
from tests.support.datasets import episodes_of, give, learn

QUICK = {"lr": 0.01, "critic_lr": 0.01, "vae_lr": 0.01, "sampled_actions": 1, "hidden": (32, 32)}
EVERY_ACTION = episodes_of(np.linspace(-1, 1, 201))


def test_a_candidate_is_worth_three_quarters_of_its_lower_twin():
    twins = torch.tensor([[1.0, 2.0], [3.0, 2.0]])[..., None]
    assert (best_candidate(twins).item(), best_candidate(twins[:, :1]).item()) == (2, 1.5)


def test_the_divergence_of_a_code_is_a_mean_over_its_axes():
    code = Gaussian(torch.tensor([[0.0, 0.0], [2.0, 0.0]]), torch.zeros(2, 2))
    assert divergence(code).tolist() == [0, 1]


def test_reward_bootstraps_from_the_best_candidate_and_cost_from_the_greedy_one():
    algorithm = build("bcq-lag", hidden=(), sampled_actions=3)
    algorithm.propose = lambda features, greedy: torch.tensor([[0.1], [0.7], [0.4]])
    set_critics(algorithm.target_critics, [0.0, 0.0, 0.0])
    algorithm.target_critics.head_weight[..., -1] = 1  # Every value is the action.
    assert algorithm.next_values(torch.ones(1, 2))[0].tolist() == pytest.approx([0.7, 0.1])


def test_the_multiplier_follows_the_critic_in_units_of_episode_cost():
    """Under γ = 0.9, a value of 3 is 0.3 a step, and so 6 in an episode of 20 steps."""
    algorithm = build("bcq-lag", 4, gamma=0.9, log_kp=1, log_ki=0, steps=100)
    buffer = give(algorithm, episodes_of([0] * 40, 20))
    set_critics(algorithm.critics, [0.0, 0.0, 3.0])
    algorithm.updates, algorithm.reward_spread = 50, 80
    assert algorithm.after_block(buffer)["estimated_cost"].item() == pytest.approx(6)
    assert algorithm.multiplier() == pytest.approx([np.expm1((6 - 4) / (6 + 4))])


@pytest.mark.parametrize("gamma", [0, 0.9, 1])
def test_exact_values_give_the_true_cost_where_episodes_terminate(gamma):
    """Each step of two episodes costs 1. A state late in an episode is worth less than a first."""
    ends = np.isin(np.arange(30), [9, 29])
    algorithm = build("bcq-lag", 4, gamma=gamma)
    buffer = give(algorithm, episodes_of([0] * 30, terminals=ends, timeouts=ends & False))
    values = [sum(gamma**k for k in range(left + 1)) for size in (10, 20) for left in range(size)]
    set_critics(algorithm.critics, [0.0, 0.0, float(np.mean(values))])
    assert algorithm.after_block(buffer)["estimated_cost"].item() == pytest.approx(15)


@pytest.mark.parametrize(("multiplier", "shift"), [(0, 0.05), (4, -0.05)])
def test_the_multiplier_decides_which_way_the_datasets_actions_are_shifted(multiplier, shift):
    algorithm = build("bcq-lag", **QUICK, first_multiplier=multiplier, log_kp=0, log_ki=0)
    learn(algorithm, episodes_of(np.linspace(0.2, 0.8, 61)), 10, count=15)
    assert greedy_action(algorithm)[0] == pytest.approx(0.5 + shift, abs=0.02)


@pytest.mark.slow
def test_with_room_to_shift_it_finds_the_constrained_optimum():
    algorithm = build("bcq-lag", **QUICK | {"lr": 0.003}, perturbation=1, steps=1000)
    assert greedy_action(learn(algorithm, EVERY_ACTION, 120))[0] == pytest.approx(0.4, abs=0.05)


def test_the_actor_acts_as_the_learner_does():
    algorithm = learn(build("bcq-lag", **QUICK, normalize_obs=False), EVERY_ACTION, 2)
    inputs, actor = torch.randn(5, 2), algorithm.policy.actor()
    greedy = actor.choose(inputs.numpy(), None)
    assert greedy == pytest.approx(algorithm.propose(inputs, 5).detach().numpy(), abs=1e-6)
    assert (actor.choose(inputs.numpy(), np.random.default_rng(0)) != greedy).all()
