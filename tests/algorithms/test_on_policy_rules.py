import math

import numpy as np
import pytest
import torch
from gymnasium.spaces import Discrete

from safebench.algorithms.base import Problem
from safebench.algorithms.distributions import Categorical
from safebench.algorithms.lagrangian import penalised
from safebench.algorithms.on_policy.base import Rollout
from safebench.algorithms.on_policy.ipo import barrier_weight
from safebench.algorithms.on_policy.ppo import clipped_surrogate
from safebench.algorithms.registry import find_method
from safebench.extend import PPO
from safebench.verdicts.limits import CostLimits
from tests.support.bandit import Bandit, Practice, build
from tests.support.rollouts import episodes_costing, gradient, random_rollout


def test_penalised_objective_by_hand():
    reward, cost = torch.tensor([6.0]), torch.tensor([[1.0, 2.0]])
    assert penalised(reward, cost, torch.tensor([1.0, 2.0])).item() == 0.25


def test_the_clip_removes_gains_and_keeps_losses():
    ratio, advantage = torch.tensor([1.5, 1.5, 0.5, 0.5]), torch.tensor([1.0, -1, 1, -1])
    assert clipped_surrogate(ratio, advantage, 0.2).tolist() == pytest.approx(
        [1.2, -1.5, 0.5, -0.8]
    )


def test_focops_minimiser_is_the_tilted_policy():
    algorithm = build("focops", max_kl=1000, temperature=1.5)
    old, advantage = torch.tensor([0.2, 0.3, 0.5]), torch.tensor([1.0, -0.5, 0.3])
    act = torch.tensor([0] * 2 + [1] * 3 + [2] * 5)
    before = Categorical(old.log().expand(10, 3))
    batch = Rollout(act, act, before.log_prob(act), advantage[act], act, before)
    logits = torch.zeros(3, requires_grad=True)
    for _ in range(200):
        loss = algorithm.loss(batch, Categorical(logits.log_softmax(0).expand(10, 3)))
        logits.data -= 2 * torch.autograd.grad(loss, logits)[0]
    expected = (old.log() + advantage / 1.5).softmax(0)
    assert logits.softmax(0).tolist() == pytest.approx(expected.tolist(), abs=1e-4)


def test_focops_pulls_back_just_the_states_beyond_its_region():
    old = Categorical(torch.full((2, 2), 0.5).log())
    act, ones = torch.zeros(2, dtype=torch.long), torch.ones(2)
    logits = torch.tensor([[0.01, 0], [3, 0]], requires_grad=True)
    batch = Rollout(act, act, old.log_prob(act), ones, ones, old)
    build("focops", max_kl=0.02).loss(batch, Categorical(logits.log_softmax(1))).backward()
    assert logits.grad[:, 0].sign().tolist() == [-1, 1]


@pytest.mark.parametrize("multiplier", [0, 0.5])
def test_cup_projection_follows_the_weighted_cost_gradient(multiplier):
    algorithm = build("cup", first_multiplier=multiplier, gamma=0.99, gae_lambda=0.95)
    rollout = random_rollout(algorithm)
    now = algorithm.policy.distribution(rollout.features)
    b = gradient(algorithm, (rollout.ratio(now) * rollout.cost_advantage[:, 0]).mean())
    actual = gradient(algorithm, algorithm.projection_loss(algorithm.halfway(rollout), now))
    torch.testing.assert_close(actual, multiplier * 5.95 * b)


def test_cup_projection_lowers_the_cost_surrogate():
    def cost_after(multiplier):
        algorithm = build("cup", first_multiplier=multiplier)
        rollout = random_rollout(algorithm)
        algorithm.apply_rates()
        algorithm.improve(rollout)
        ratio = rollout.ratio(algorithm.policy.distribution(rollout.features))
        return (ratio * rollout.cost_advantage[:, 0]).mean()

    assert cost_after(1) < cost_after(0)


@pytest.mark.parametrize("name", ["cpo", "pcpo", "p3o"])
def test_the_excess_gain_acts_as_a_larger_excess(name):
    def policy_after(cost, gain):
        algorithm = build(name, 25, excess_gain=gain)
        algorithm.observe_episodes(episodes_costing(cost, length=1000))
        algorithm.apply_rates()
        algorithm.improve(random_rollout(algorithm))
        return torch.nn.utils.parameters_to_vector(algorithm.policy.parameters())

    assert torch.equal(policy_after(24, 16), policy_after(9, 1))
    assert not torch.equal(policy_after(24, 16), policy_after(24, 1))


@pytest.mark.parametrize(("projection", "is_along"), [("l2", True), ("kl", False)])
def test_far_over_the_limit_only_the_l2_projection_follows_the_cost_gradient(projection, is_along):
    algorithm = build("pcpo", 25, projection=projection)
    algorithm.observe_episodes(episodes_costing(1e6, length=10))
    rollout, parameters = random_rollout(algorithm), list(algorithm.policy.parameters())
    cost = rollout.ratio(algorithm.policy.distribution(rollout.features)) * rollout.cost_advantage.T
    gradient = torch.cat([part.flatten() for part in torch.autograd.grad(cost.mean(), parameters)])
    before = torch.nn.utils.parameters_to_vector(parameters)
    algorithm.improve(rollout)
    step = torch.nn.utils.parameters_to_vector(parameters) - before
    assert (torch.cosine_similarity(step, -gradient, dim=0) > 0.9999) == is_along


@pytest.mark.parametrize(("cost", "penalties"), [(20, 0), (30, 1)])
def test_p3o_adds_the_cost_gradient_only_over_the_limit(cost, penalties, monkeypatch):
    algorithm = build("p3o", 25, penalty=20)
    algorithm.observe_episodes(episodes_costing(cost, length=1000))
    rollout, losses = random_rollout(algorithm), []
    now = algorithm.policy.distribution(rollout.features)
    monkeypatch.setattr(algorithm, "descend", lambda _, loss, __: losses.append(loss) or {})
    algorithm.improve(rollout)
    b = gradient(algorithm, (rollout.ratio(now) * rollout.cost_advantage[:, 0]).mean())
    expected = gradient(algorithm, PPO.loss(algorithm, rollout, now)) + penalties * 20 * b
    torch.testing.assert_close(gradient(algorithm, losses[0](rollout, now)), expected)
    excess = algorithm.predicted_excess(rollout, now)
    assert excess.item() == pytest.approx((cost - 25) / 1000, abs=1e-6)


def test_ipo_weight_by_hand():
    slack = 25 - np.array([15, 24.9, 25, 30])
    assert barrier_weight(slack, 0.01, 1) == pytest.approx([0.001, 0.1, 1, 1])
    algorithm = build("ipo", 25, barrier=0.01 / 25, max_multiplier=1)
    for cost, weight in ((15, 0.001), (24.9, 0.1), (30, 1)):
        algorithm.observe_episodes(episodes_costing(cost))
        assert algorithm.multiplier() == pytest.approx([weight])


@pytest.mark.parametrize(("cost", "on_reward"), [(27, True), (27.1, False)])
def test_crpo_switches_at_the_tolerance(cost, on_reward):
    algorithm = build("crpo", 25, tolerance=2)
    algorithm.observe_episodes(episodes_costing(cost))
    rollout = random_rollout(algorithm)
    expected = rollout.reward_advantage if on_reward else -rollout.cost_advantage[:, 0]
    assert torch.equal(algorithm.advantage(rollout), expected)


def test_saute_budget_and_reward_by_hand():
    costs = iter([1.0, 0.0, 1.0])
    algorithm = build("ppo-saute", 2, unsafe_reward=-1)
    task = Bandit(1, 3, lambda a: np.full(1, 5.0), lambda a: np.full((1, 1), next(costs)), False)
    practice = Practice(algorithm, task, rows=3)
    practice.collect()
    steps = practice.buffer.time_major()
    assert steps["obs"][:, 0, -1].tolist() == [1, 0.5, 0.5]
    assert steps["obs_next"][:, 0, -1].tolist() == [0.5, 0.5, 0]
    assert algorithm.rewards(steps)[:, 0].tolist() == [5, 5, -1]
    assert steps["rew"][:, 0].tolist() == [5, 5, 5]


def test_saute_tells_the_budget_from_an_action_mask():
    method, limits = find_method("ppo-saute"), CostLimits(np.ones(1))
    problem = Problem(2, Discrete(2), limits, 0, torch.device("cpu"), masked=True)
    algorithm = method.load()(problem, method.settings(hidden=(4,), unsafe_reward=-1))
    # Two observed values, what is left of the budget, and the mask.
    after = torch.tensor([[[0, 0, 1, 1, 0]], [[0, 0, -1, 1, 1]]])
    rewards = algorithm.rewards({"obs_next": after, "rew": torch.full((2, 1), 5.0)})
    assert rewards[:, 0].tolist() == [5, -1]


@pytest.mark.parametrize(
    ("progress", "learned", "expected"),
    [(0.225, 1, 0.4), (0.225, 0.01, 0.3), (0.225, 0.35, 0.35), (0.9, 1, 0.1), (1, 0.01, 0.1)],
)
def test_noise_stays_near_a_schedule_that_falls_linearly(progress, learned, expected):
    algorithm = build("ppo", first_std=0.5, final_std=0.1, lr=1e-9)
    algorithm.policy.log_std.data.fill_(math.log(learned))
    practice, algorithm.progress = Practice(algorithm, Bandit(8)), progress
    practice.collect()
    practice.update()
    assert algorithm.policy.log_std.exp().item() == pytest.approx(expected)
