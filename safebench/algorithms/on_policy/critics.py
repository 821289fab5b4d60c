"""State-value critics for reward and each cost, computed together."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from safebench.algorithms.encoder import Encoder
from safebench.algorithms.networks import MLP
from safebench.algorithms.settings import Settings

_STATISTICS_RATE, _SMALLEST_SCALE = 0.1, 1e-3


class ValueCritics(nn.Module):
    """Each learns its returns in standardised units (PopArt; van Hasselt et al. 2016).

    So one learning rate suits returns of 3 and of 300.
    """

    def __init__(
        self, inputs: int, signals: int, settings: Settings, encoder: Encoder | None = None
    ) -> None:
        super().__init__()
        self.net = MLP(
            inputs,
            settings.hidden,
            1,
            settings.activation,
            members=signals,
            output_gain=0,
            encoder=encoder,
        )
        self.updates = nn.Buffer(torch.zeros(()))
        self.mean = nn.Buffer(torch.zeros(signals))
        self.scale = nn.Buffer(torch.ones(signals))

    def values(self, features: Tensor) -> Tensor:
        """[B, S], in the units of reward and cost."""
        return self.net.forward(features)[..., 0].T.contiguous() * self.scale + self.mean

    @torch.no_grad()
    def rescale_to(self, returns: Tensor) -> Tensor:
        """Follow the statistics of `returns` [B, S], changing no value. Gives targets [S, B]."""
        self.updates.add_(1)
        rate = (1 / self.updates).clamp(min=_STATISTICS_RATE)
        mean = torch.lerp(self.mean, returns.mean(0), rate)
        variance = torch.lerp(self.scale.square(), (returns - mean).square().mean(0), rate)
        scale = variance.sqrt().clamp(min=_SMALLEST_SCALE)
        weight, bias = self.net.head_weight, self.net.head_bias
        weight.mul_((self.scale / scale)[:, None, None])
        bias.copy_(((bias[:, 0, 0] * self.scale + self.mean - mean) / scale)[:, None, None])
        self.mean.copy_(mean)
        self.scale.copy_(scale)
        return ((returns - mean) / scale).T.contiguous()

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        return functional.mse_loss(self.net.forward(features)[..., 0], targets)
