import copy

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from torch import distributions

from safebench.algorithms.adam import Adam
from safebench.algorithms.distributions import Categorical, Gaussian
from safebench.algorithms.networks import MLP
from safebench.algorithms.policy import Normalizer, SafePolicy
from safebench.policy.acting import PolicyShape, describe_actions


def random_policy(kind, activation="relu", hidden=(9, 6), **memory):
    torch.manual_seed(0)
    space = spaces.Discrete(3) if kind == "categorical" else spaces.Box(2, 5, (3,))
    shape = PolicyShape(
        kind=kind,
        observation_size=5,
        action_space=describe_actions(space),
        hidden=hidden,
        activation=activation,
        normalize_obs=True,
        **memory,
    )
    policy = SafePolicy(shape)
    for parameter in policy.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    policy.observe(0.3 * torch.randn(40, policy.input_size) + 1)
    return policy


@pytest.mark.parametrize("kind", ["gaussian", "categorical", "squashed", "deterministic"])
@pytest.mark.parametrize("activation", ["relu", "tanh"])
@pytest.mark.parametrize("hidden", [(), (9, 6)])
def test_the_compiled_actor_agrees_with_torch(kind, activation, hidden):
    policy = random_policy(kind, activation, hidden, history=2, budgets=1)
    inputs = 2 * torch.randn(30, policy.input_size)
    out = policy.net(policy.features(inputs)).detach()
    expected = {"gaussian": out, "categorical": out.argmax(1)}.get(kind, out[:, :3].tanh())
    assert policy.actor().choose(inputs.numpy(), None) == pytest.approx(expected.numpy(), abs=1e-4)


@given(rows=st.integers(1, 11), hidden=st.lists(st.integers(1, 70), min_size=1, max_size=2))
def test_an_action_does_not_depend_on_the_other_rows_to_the_last_bit(rows, hidden):
    policy = random_policy("gaussian", hidden=tuple(hidden))
    actor, inputs = policy.actor(), torch.randn(rows, policy.input_size).numpy()
    alone = np.concatenate([actor.choose(row[None], None) for row in inputs])
    assert (actor.choose(inputs, None) == alone).all()


def test_the_actor_samples_the_distribution_that_the_learner_assumes():
    inputs, random = np.ones((20_000, 5), np.float32), np.random.default_rng(0)
    for kind in ("gaussian", "squashed", "categorical"):
        policy = random_policy(kind)
        act = policy.actor().choose(inputs, random)
        with torch.no_grad():
            assumed = policy.distribution(policy.features(torch.ones(1, 5)))
        if kind == "categorical":
            assert np.bincount(act) / len(act) == pytest.approx(
                assumed[0][0].exp().numpy(), abs=0.02
            )
            continue
        drawn = assumed.mean + assumed.log_std.exp() * torch.randn(len(act), 3)
        drawn = (drawn.tanh() if kind == "squashed" else drawn).numpy()
        assert act.mean(0) == pytest.approx(drawn.mean(0), abs=0.05)
        assert act.std(0) == pytest.approx(drawn.std(0), rel=0.05)


def test_stacked_networks_equal_plain_ones():
    torch.manual_seed(0)
    stack, x = MLP(4, (7,), 2, "tanh", members=3), torch.randn(5, 4)
    for parameter in stack.parameters():
        torch.nn.init.normal_(parameter)
    for member, out in enumerate(stack(x)):
        hidden = torch.tanh(x @ stack.weight0[member].T + stack.bias0[member].T)
        expected = hidden @ stack.head_weight[member].T + stack.head_bias[member].T
        torch.testing.assert_close(out, expected)


@pytest.mark.parametrize("max_norm", [None, 0.1])
def test_adam_matches_torchs(max_norm):
    torch.manual_seed(0)
    ours, x = MLP(4, (7,), 2, members=3), torch.randn(5, 4)
    theirs = copy.deepcopy(ours)
    adam, plain = Adam(ours.parameters(), max_norm), torch.optim.Adam(theirs.parameters(), 0.01)
    adam.set_rate(0.01)
    for _ in range(5):
        adam.step(ours(x).square().mean())
        plain.zero_grad()
        theirs(x).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), max_norm or 1e9)
        plain.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("max_norm", [None, 0.1])
def test_adam_moves_the_right_entries_whatever_their_layout(max_norm):
    torch.manual_seed(0)
    odd = [torch.randn(5, 2).T, torch.randn(8)[::2], torch.randn(1).expand(3)]
    odd += [torch.randn(2, 3, 4).permute(2, 0, 1), torch.randn(()).double(), torch.randn(())]
    ours = [torch.nn.Parameter(values) for values in odd]
    theirs = [torch.nn.Parameter(values.contiguous().clone()) for values in odd]
    slopes = [torch.randn(values.shape) for values in odd]
    adam, plain = Adam(ours, max_norm), torch.optim.Adam(theirs, 0.01)
    adam.set_rate(0.01)
    for _ in range(3):
        adam.step(sum((slope * p).sum() for slope, p in zip(slopes, ours, strict=True)))
        for slope, parameter in zip(slopes, theirs, strict=True):
            parameter.grad = slope.to(parameter.dtype, copy=True)
        torch.nn.utils.clip_grad_norm_(theirs, max_norm or 1e9)
        plain.step()
    torch.testing.assert_close(ours, theirs)


def test_distributions_match_torchs():
    torch.manual_seed(0)
    a, b, c, d, act = torch.randn(5, 6, 3, dtype=torch.float64)

    def normal(mean, log_std):
        return distributions.Independent(distributions.Normal(mean, log_std.exp()), 1)

    cases = [
        (Gaussian(a, b), Gaussian(c, d), normal(a, b), normal(c, d), act),
        (
            *(Categorical(logits.log_softmax(1)) for logits in (a, b)),
            *(distributions.Categorical(logits=logits) for logits in (a, b)),
            act.argmax(1),
        ),
    ]
    for ours, other, theirs, their_other, taken in cases:
        torch.testing.assert_close(ours.log_prob(taken), theirs.log_prob(taken))
        torch.testing.assert_close(ours.entropy(), theirs.entropy())
        torch.testing.assert_close(ours.kl(other), distributions.kl_divergence(theirs, their_other))
    squashed, log_density = Gaussian(a, b / 4).squashed_sample(act)
    theirs = distributions.TransformedDistribution(normal(a, b / 4), distributions.TanhTransform())
    torch.testing.assert_close(log_density, theirs.log_prob(squashed))


@given(st.lists(st.integers(1, 20), min_size=1, max_size=5), st.integers(0, 100))
def test_running_statistics_equal_those_of_all_the_data(sizes, seed):
    data = torch.from_numpy(np.random.default_rng(seed).normal(3, 2, (sum(sizes), 2))).float()
    data[:, 1] = 9.81
    normalizer = Normalizer(2)
    for part in data.split(sizes):
        normalizer.observe(part)
    torch.testing.assert_close(normalizer.mean.float(), data.mean(0))
    assert normalizer.variance.numpy() == pytest.approx(data.var(0, correction=0).numpy(), abs=1e-4)
    assert not normalizer(data)[:, 1].any()


@pytest.mark.parametrize("members", [None, 2])
def test_a_batch_too_large_for_the_cache_gives_the_same_values_and_gradients(members):
    torch.manual_seed(0)
    net, x = MLP(3, (5,), 2, members=members).double(), torch.randn(2500, 3).double()
    whole, parts = net(x), torch.cat([net(part) for part in x.split(100)], dim=-2)
    torch.testing.assert_close(whole, parts)
    ours, plain = (torch.autograd.grad(y.sin().sum(), net.parameters()) for y in (whole, parts))
    torch.testing.assert_close(ours, plain)
