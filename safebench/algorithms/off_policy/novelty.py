"""Random network distillation (Burda et al. 2019): a bonus for states unlike those seen so far."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from safebench.algorithms.networks import MLP

_OUTPUTS, _LARGEST_BONUS = 64, 1000.0
_SPREAD_RATE, _SMALLEST_SPREAD = 0.01, 1e-3


class Novelty(nn.Module):
    """A predictor learns to copy a fixed random network, and errs where it has had no practice."""

    def __init__(self, inputs: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.fixed = MLP(inputs, hidden, _OUTPUTS).requires_grad_(False)
        self.predictor = MLP(inputs, hidden, _OUTPUTS)
        self.spread = nn.Buffer(torch.ones(()))

    def error(self, features: Tensor) -> Tensor:
        return (self.predictor.forward(features) - self.fixed.forward(features)).square().mean(-1)

    def bonus(self, features: Tensor) -> Tensor:
        """[B]: the error, in units of its running standard deviation."""
        return (self.error(features) / self.spread).clamp(max=_LARGEST_BONUS)

    def loss(self, features: Tensor) -> Tensor:
        """The predictor's loss on a minibatch, which also moves the running deviation."""
        error = self.error(features)
        spread = error.detach().std(correction=0).clamp(min=_SMALLEST_SPREAD)
        self.spread.lerp_(spread, _SPREAD_RATE)
        return error.mean()
