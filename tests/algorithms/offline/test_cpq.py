import numpy as np
import pytest
import torch

from safebench.algorithms.distributions import Gaussian
from tests.support.bandit import build, greedy_action, one_transition, set_critics
from tests.support.datasets import episodes_of, give, learn

QUICK = {"lr": 0.003, "critic_lr": 0.01, "vae_lr": 0.01, "hidden": (32, 32), "sampled_actions": 2}


def with_steps_of(reward, limit, **settings):
    """Episodes of one step, so that d_Q is the limit."""
    algorithm = build("cpq", limit, **settings)
    costs = np.zeros((1, np.size(limit)), np.float32)
    give(algorithm, episodes_of([0], rewards=np.float32([reward]), costs=costs))
    return algorithm


@pytest.mark.parametrize(
    ("lowest_reward", "limit", "costs", "target"),
    [(1, 2.5, [2], 10), (1, 2.5, [3], 1), (-2, 2.5, [3], -0.8), (1, [2.5, 1], [0, 2], 1)],
)
def test_reward_flows_only_through_a_safe_successor(lowest_reward, limit, costs, target):
    algorithm = with_steps_of(lowest_reward, limit)
    set_critics(algorithm.target_critics, [10.0, 12.0, *costs])
    sums = torch.ones(1, 1 + len(costs))
    batch = one_transition()._replace(sums=sums, discount=0.9 * sums)
    expected = [target, *(1 + 0.9 * cost for cost in costs)]
    assert algorithm.targets(batch)[0].tolist() == pytest.approx(expected)


def test_a_limit_of_25_in_1000_steps_is_a_value_of_two_and_a_half():
    algorithm = build("cpq", 25)
    give(algorithm, episodes_of([0] * 1000, 1000))
    assert algorithm.excess(torch.tensor([[0, 2.4], [0, 3]])).tolist() == pytest.approx([0, 0.5])


@pytest.mark.parametrize(("recorded", "unseen"), [(2, [1, 1]), (6.5, [1, 0]), (8, [0, 0])])
def test_the_strangest_quarter_is_unseen_where_it_is_stranger_than_the_dataset(recorded, unseen):
    algorithm = with_steps_of(0, 1, sampled_actions=4)
    algorithm.sample = lambda features, count: torch.arange(8.0)[:, None]
    algorithm.vae.anomaly_score = lambda features, act: act[:, 0]
    features = torch.tensor([[10.0, 10], [20, 20]])
    states, act, found = algorithm.unseen(features, torch.tensor([[0.0], [recorded]]))
    assert (states[:, 0].tolist(), act[:, 0].tolist(), found.tolist()) == ([20, 10], [7, 6], unseen)


def test_an_action_is_strange_even_if_the_decoder_ignores_its_code():
    vae = with_steps_of(0, 1).vae
    vae.encode = lambda features, act: Gaussian(0 * act, 0 * act)
    vae.decode = lambda features, latent: torch.full((2, 1), 0.5)
    assert vae.anomaly_score(torch.zeros(2, 2), torch.tensor([[0.5], [-0.5]])).tolist() == [0, 1]


@pytest.mark.parametrize(("before", "after"), [(0.0, 3), (5.0, 5)])
def test_that_term_alone_raises_their_cost_as_far_as_one_and_a_half_limits(before, after):
    algorithm, features = with_steps_of(0, 2, critic_lr=0.03, hidden=()), torch.zeros(4, 2)
    algorithm.sample = lambda features, count: torch.zeros(count * len(features), 1)
    algorithm.vae.anomaly_score = lambda features, act: 1 - act[:, 0]
    batch = one_transition()._replace(features=features, act=torch.ones(4, 1))
    set_critics(algorithm.critics, [1.0, 1.0, before])
    for _ in range(200):
        algorithm.critic_optimizer.step(algorithm.unseen_loss(batch))
    values = algorithm.values(features, torch.zeros(4, 1))
    assert values[0].tolist() == pytest.approx([1, after], abs=0.3)


def test_an_unsafe_policy_is_led_back():
    algorithm = with_steps_of(0, 1, hidden=(), lr=0.1)
    set_critics(algorithm.critics, [0.0, 0.0, 5.0])
    algorithm.critics.head_weight.data[..., -1] = 1  # Reward and cost both rise with the action.
    algorithm.improve(one_transition())
    assert greedy_action(algorithm)[0] < -0.05


@pytest.mark.slow
@pytest.mark.parametrize(("limit", "best"), [(0.16, 0.4), (0.36, 0.6)])
def test_it_finds_the_constrained_optimum(limit, best):
    algorithm = build("cpq", limit, **QUICK, unseen_weight=0, normalize_obs=False)
    learn(algorithm, episodes_of(np.linspace(-1, 1, 201)), 10, count=40)
    assert greedy_action(algorithm)[0] == pytest.approx(best, abs=0.06)
