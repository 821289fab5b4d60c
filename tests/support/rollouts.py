"""Made-up data for testing single updates."""

import numpy as np
import torch

from safebench.algorithms.on_policy.base import Rollout
from safebench.data.episodes import Episodes


def random_rollout(algorithm, rows=256):
    """Larger actions are better and costlier."""
    generator = torch.Generator().manual_seed(0)
    features, noise = torch.randn(2, rows, 2, generator=generator)
    with torch.no_grad():
        old = algorithm.policy.distribution(features)
    act = old.mean + old.log_std.exp() * noise[:, :1]
    reward, cost = noise[:, 0] + noise[:, 1], noise[:, :1] + features[:, :1]
    return Rollout(
        features, act, old.log_prob(act), reward - reward.mean(), cost - cost.mean(), old
    )


def episodes_costing(*cost, length=1):
    episodes = Episodes.zeros(1, len(cost), 0)
    episodes.cost[0], episodes.length[0] = np.array(cost), length
    return episodes


def flat_parameters(algorithm):
    return torch.cat([parameter.detach().flatten() for parameter in algorithm.policy.parameters()])


def gradient(algorithm, value):
    parts = torch.autograd.grad(value, list(algorithm.policy.parameters()), retain_graph=True)
    return torch.cat([part.flatten() for part in parts])
