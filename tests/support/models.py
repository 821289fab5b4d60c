"""Models whose predictions are given, in the place of fitted ones."""

import torch

from safebench.algorithms.model_based.ensemble import Prediction
from tests.support.bandit import build

TINY_MODEL = {"members": 2, "elites": 2, "model_hidden": (16,)}


def with_model(name, predict, **arguments):
    """`predict(obs, act, member)` gives (change, reward, cost, terminated, σ); each broadcasts."""
    algorithm = build(name, **TINY_MODEL | arguments)
    model, size = algorithm.model, algorithm.model.observation_size

    def one(inputs, member):
        blank = inputs.new_zeros(len(inputs), 1)
        change, *rest, sigma = predict(inputs[:, :size], inputs[:, -1:], member)
        mean = torch.cat([change + blank.expand(-1, size), *(blank + part for part in rest)], 1)
        return mean, 2 * (blank + sigma).log().expand_as(mean)

    def forward(inputs, frozen=False):
        members = [one(inputs, member) for member in range(model.members)]
        return Prediction(*map(torch.stack, zip(*members, strict=True)))

    model.forward, algorithm.fit_model = forward, lambda *_: {}
    model.state_range[0], model.state_range[1] = -1e3, 1e3
    return algorithm


def true_bandit(obs, act, member):
    return 0, -((act - 0.8) ** 2), act**2, 1, 1e-4
