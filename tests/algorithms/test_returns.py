import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tianshou.algorithm import Algorithm

from safebench.algorithms.on_policy.critics import ValueCritics
from safebench.algorithms.returns import generalised_advantages, n_step_sums
from safebench.algorithms.settings import Settings
from safebench.data.buffer import CostBuffer
from tests.support.bandit import Bandit, Practice, build


def random_buffer(seed, rows=12, envs=3):
    random, buffer = np.random.default_rng(seed), CostBuffer(rows, envs)
    obs = random.normal(size=(envs, 2))
    for _ in range(rows):
        ends, after = random.integers(6, size=envs), random.normal(size=(envs, 2))
        buffer.add_step(
            obs=obs,
            act=random.normal(size=(envs, 1)),
            rew=random.normal(size=envs),
            cost=random.random((envs, 1)),
            terminated=ends == 0,
            truncated=ends == 1,
            obs_next=after,
        )
        obs = np.where(ends[:, None] < 2, random.normal(size=(envs, 2)), after)
    return buffer


@pytest.mark.parametrize(("terminated", "expected"), [(True, -1), (False, 0.98)])
def test_a_time_limit_bootstraps_and_a_termination_does_not(terminated, expected):
    two, flags = torch.full((1, 1, 1), 2.0), torch.tensor([[[terminated]], [[True]]])
    advantage = generalised_advantages(two / 2, two, two, *flags, 0.99, 0.95)
    assert advantage.item() == pytest.approx(expected)


@given(st.integers(1, 70), st.integers(0, 1000))
def test_advantages_match_the_step_by_step_recurrence(length, seed):
    random = torch.Generator().manual_seed(seed)
    signals, values, after = torch.randn(3, length, 2, 1, generator=random).double()
    done = torch.rand(length, 2, generator=random) < 0.03
    ours = generalised_advantages(signals, values, after, done, done, 1.0, 0.96875)
    expected = torch.zeros(2, 1).double()
    for t in reversed(range(length)):
        expected = signals[t] - values[t] + ~done[t, :, None] * (after[t] + 0.96875 * expected)
        torch.testing.assert_close(ours[t], expected)


@pytest.mark.parametrize("seed", range(3))
def test_advantages_match_tianshous_from_the_true_normalised_final_observations(seed):
    algorithm, buffer = (
        build("ppo-lag", gamma=0.9, cost_gamma=0.7, gae_lambda=0.8),
        random_buffer(seed),
    )
    steps, policy = buffer.time_major(), algorithm.policy
    policy.observe(3 * torch.randn(50, 2) + 1)
    torch.nn.init.normal_(algorithm.critics.net.head_weight)
    with torch.no_grad():
        ours, _ = algorithm.advantages_and_returns(steps, policy.features(steps["obs"]))
        batch, indices = buffer.sample(0)
        now, after = (
            algorithm.critics.values(policy.features(torch.from_numpy(obs)))
            for obs in (batch.obs, batch.obs_next)
        )
    for signal, values in enumerate([batch.rew, batch.cost[:, 0]]):
        batch.rew = values
        _, theirs = Algorithm.compute_episodic_return(
            batch, buffer, indices, after[:, signal], now[:, signal], (0.9, 0.7)[signal], 0.8
        )
        assert ours[..., signal].T.flatten().numpy() == pytest.approx(theirs, abs=1e-5)


@given(st.integers(0, 1000), st.integers(1, 5))
def test_n_step_sums_match_a_walk_through_the_buffer(seed, n):
    buffer = random_buffer(seed)
    stored = buffer.tensors()
    window, counts = map(torch.from_numpy, buffer.windows(np.arange(36), n))
    terminated = stored["terminated"][window[:, -1]]
    signals = torch.cat([stored["rew"][:, None], stored["cost"]], dim=1)
    sums, discounts = n_step_sums(signals[window], counts, terminated, torch.tensor([0.9, 0.5]))
    for start, (signal, gamma) in itertools.product(range(36), enumerate([0.9, 0.5])):
        total, weight = 0.0, 1.0
        for index in range(start, 36, 3)[:n]:
            total += weight * signals[index, signal].item()
            weight *= 0 if stored["terminated"][index] else gamma
            if stored["done"][index]:
                break
        found = (sums[start, signal].item(), discounts[start, signal].item())
        assert found == pytest.approx((total, weight), abs=1e-6)


def test_rescaling_the_critics_changes_no_value():
    torch.manual_seed(0)
    critics, features = ValueCritics(3, 2, Settings()), torch.randn(20, 3)
    torch.nn.init.normal_(critics.net.head_weight)
    before = critics.values(features)
    targets = critics.rescale_to(torch.randn(100, 2) * torch.tensor([50, 0.2]) + 7)
    torch.testing.assert_close(critics.values(features), before, atol=1e-4, rtol=1e-4)
    assert targets.std(1, correction=0).tolist() == pytest.approx([1, 1], abs=1e-3)


def test_values_of_a_constant_reward_and_no_cost():
    algorithm = build("ppo-lag", gamma=0.9, critic_lr=0.03, critic_passes=5, entropy_weight=1)
    task = Bandit(2, 20, lambda a: np.ones(len(a)), np.zeros_like, terminates=False)
    Practice(algorithm, task, rows=20).train(25)
    values = algorithm.critics.values(algorithm.policy.features(torch.ones(1, 2)))
    assert values[0].tolist() == pytest.approx([10, 0], abs=0.2)
