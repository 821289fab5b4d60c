"""Traced steps against eager ones. A trace freezes all that a CUDA graph would."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import safebench
from benchmarks.gpu.methods import CASES, arguments_of, brief, check_replay
from safebench.algorithms import tracing
from safebench.algorithms.adam import Adam, adam_in_plain_operations
from safebench.algorithms.networks import MLP, hidden_layers_in
from safebench.extend import PPOLag, SACLag
from tests.support.bandit import build
from tests.support.rollouts import random_rollout


@pytest.fixture
def replays(monkeypatch):
    """Traces run as they were recorded, with no compiler. Gives the list of those that ran."""
    ran = []

    def interpreted(trace):
        def replay(inputs):
            ran.append(trace.graph)
            return trace.graph(*inputs, *trace.state)

        return replay

    monkeypatch.setitem(tracing.BACKENDS, "compiled", interpreted)
    monkeypatch.setattr(tracing, "_FOR_FUSING", {})
    monkeypatch.setattr("safebench.training.device._has_compiler", lambda: True)
    return ran


@pytest.mark.parametrize("case", CASES)
def test_replayed_steps_equal_eager_ones(case, replays, tmp_path):
    check_replay(arguments_of(case, tmp_path), tmp_path, "cpu")
    assert bool(replays) == (case not in ("own-module", "tianshou")), "users' classes are eager"


FREEZES = {
    "the rate": (
        "safebench.algorithms.adam.Adam.set_rate",
        lambda adam, rate: setattr(adam, "_rate", torch.tensor(rate)),
    ),
    "λ": (
        "safebench.algorithms.base.SafeAlgorithm.lasting",
        lambda algorithm, _, values: algorithm.tensor(values),
    ),
    "τ": ("safebench.algorithms.runner.StepRunner._is_outdated", lambda *_: False),
}


@pytest.mark.parametrize("frozen", FREEZES)
def test_that_check_fails_if_a_replay_freezes(frozen, replays, monkeypatch, tmp_path):
    monkeypatch.setattr(*FREEZES[frozen])
    # A resume traces anew. The change of τ comes later.
    with pytest.raises(AssertionError, match="the replayed run differs"):
        check_replay(brief("td3-lag", steps=256), tmp_path, "cpu")


@pytest.mark.parametrize(("setting", "traces"), [("lr", 1), ("tau", 4)])
def test_a_setting_that_keeps_changing_is_traced_only_a_few_times(setting, traces, replays):
    ends = []
    for updates in ("plain", "compiled"):
        arguments = brief("sac-lag", steps=512, device="cpu", updates=updates)
        with safebench.make_trainer(**arguments) as trainer:
            while not trainer.done:
                if trainer.algorithm.updates:
                    trainer.set(**{setting: 1 / trainer.env_steps})
                trainer.step()
        ends.append(trainer.algorithm.policy.weights())
    assert len(set(replays)) == traces
    np.testing.assert_equal(*ends)


class Traceable(PPOLag):
    traceable = True

    def loss(self, batch, distribution):
        return super().loss(batch, distribution) + batch.old.kl(distribution).mean()


class Inheriting(Traceable):
    pass


class FreezesAnArray(SACLag):
    traceable = True

    def objective(self, reward, cost):
        return reward - cost @ self.tensor(self.multiplier())


class ReadsRewards(Traceable):
    traceable = True

    def loss(self, batch, distribution):
        return batch.ratio(distribution) @ batch.reward


@pytest.mark.parametrize(("algo", "is_traced"), [(Traceable, True), (Inheriting, False)])
def test_a_users_class_is_traced_only_if_it_says_so_itself(algo, is_traced, replays, tmp_path):
    check_replay(brief(f"{__file__}:{algo.__name__}"), tmp_path, "cpu")
    assert bool(replays) == is_traced


@pytest.mark.parametrize("algo", [FreezesAnArray, ReadsRewards])
def test_a_step_that_cannot_be_traced_says_why(algo, replays):
    arguments = brief(f"{__file__}:{algo.__name__}", device="cpu", updates="compiled")
    with pytest.raises(safebench.UsageError, match="trace"):
        safebench.make_trainer(**arguments).run()


def test_adam_in_plain_operations_equals_the_fused_kernel(monkeypatch):
    def trained():
        torch.manual_seed(0)
        net, x = MLP(4, (7,), 2, members=3), torch.randn(5, 4)
        adam = Adam(net.parameters(), None)
        for step in range(1, 9):
            adam.set_rate(0.1 / step)
            adam.step(net(x).square().mean())
        return net.state_dict(), adam.state_dict()

    expected = trained()
    monkeypatch.setattr(torch, "_fused_adam_", adam_in_plain_operations)
    torch.testing.assert_close(trained(), expected)


@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("members", [None, 3])
@pytest.mark.parametrize("size", [1, 0.001])
def test_bfloat16_rounds_hidden_layers_by_under_one_percent(activation, members, size):
    torch.manual_seed(0)
    net, x = MLP(20, (64, 64), 4, activation, members=members), size * torch.randn(100, 20)
    with hidden_layers_in(torch.bfloat16):
        rounded = net(x)
    exact = net(x)
    assert rounded.dtype == torch.float32
    assert 0 < (rounded - exact).norm() < 0.01 * exact.norm()
    assert all(g.dtype == torch.float32 for g in torch.autograd.grad(rounded.sum(), net.weight0))


@given(st.integers(1, 200), st.integers(1, 64))
def test_a_pass_has_every_row_in_minibatches_of_one_size(rows, minibatch):
    batches = list(build("ppo", minibatch=minibatch).shuffled(rows))
    assert {len(batch) for batch in batches} == {min(rows, minibatch)}
    assert len(batches) == -(-rows // minibatch)
    assert set(torch.cat(batches).tolist()) == set(range(rows))


@pytest.mark.parametrize("size", [1, 4, 12])
def test_the_parts_of_a_rollout_are_its_successive_rows(size):
    rollout = random_rollout(build("ppo-lag"))
    rollout = rollout.fetching(lambda _, rewards=rollout.log_prob + 1: rewards)
    rollout = rollout.rows(torch.arange(12))
    for part, index in zip(rollout.split(size), torch.arange(12).split(size), strict=True):
        torch.testing.assert_close(tuple(part), tuple(rollout.rows(index)))
        assert torch.equal(part.reward, part.log_prob + 1)
