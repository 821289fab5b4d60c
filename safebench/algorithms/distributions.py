"""Action distributions over a batch, without the checks that make torch's slow in a loop."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from safebench.policy.acting import BARRED

_HALF_LOG_TWO_PI = 0.5 * math.log(2 * math.pi)
_RAREST, _UNLIKELY_WEIGHT = 0.003, 0.01
"""The first is a share of an even chance."""


class Gaussian(NamedTuple):
    """Independent normal actions. Densities and divergences are summed over the last axis."""

    mean: Tensor  # [B, A]
    log_std: Tensor  # [B, A], or [1, A] where every state has the same

    def log_prob(self, act: Tensor) -> Tensor:
        standardised = (act - self.mean) * torch.exp(-self.log_std)
        return -0.5 * standardised.square().sum(-1) - (self.log_std + _HALF_LOG_TWO_PI).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_std + _HALF_LOG_TWO_PI + 0.5).sum(-1)

    def kl(self, other: "Gaussian") -> Tensor:
        """KL(self ‖ other)."""
        log_ratio = self.log_std - other.log_std
        shift = (self.mean - other.mean) * torch.exp(-other.log_std)
        return (0.5 * (shift.square() + torch.exp(2 * log_ratio) - 1) - log_ratio).sum(-1)

    def overshoot(self) -> Tensor:
        """A loss on means beyond the bounds, from where no noise reaches back to teach them."""
        return (self.mean.abs() - 1).relu().square().sum(-1).mean()

    def rows(self, index: Tensor) -> "Gaussian":
        return Gaussian(*(part if len(part) == 1 else part.index_select(0, index) for part in self))

    def sample(self, noise: Tensor) -> Tensor:
        """mean + std * noise, differentiable in the parameters."""
        return torch.addcmul(self.mean, self.log_std.exp(), noise)

    def squashed_sample(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The tanh of a sample, and its log-density."""
        raw = self.sample(noise)
        # log(1 - tanh²), in a form that does not overflow.
        log_slope = 2 * (math.log(2) - raw - functional.softplus(-2 * raw))
        log_density = -0.5 * noise.square() - _HALF_LOG_TWO_PI - self.log_std - log_slope
        return torch.tanh(raw), log_density.sum(-1)


class Categorical(NamedTuple):
    log_probs: Tensor  # [B, choices]

    def log_prob(self, act: Tensor) -> Tensor:
        return self.log_probs.gather(-1, act[..., None])[..., 0]

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)

    def kl(self, other: "Categorical") -> Tensor:
        """KL(self ‖ other)."""
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(-1)

    def overshoot(self) -> Tensor:
        """Likewise, on choices that have become too unlikely ever to be tried again."""
        floor = math.log(_RAREST / self.log_probs.shape[-1])
        below = (floor - self.log_probs).relu() * self.allowed()
        return _UNLIKELY_WEIGHT * below.square().sum(-1).mean()

    def allowed(self) -> Tensor:
        return self.log_probs > BARRED / 2

    def rows(self, index: Tensor) -> "Categorical":
        return Categorical(self.log_probs.index_select(0, index))


class Choices(NamedTuple):
    """K independent choices. One with fewer options than the others is padded with barred ones."""

    log_probs: Tensor  # [B, K, options]

    def log_prob(self, act: Tensor) -> Tensor:
        return Categorical(self.log_probs).log_prob(act.long()).sum(-1)

    def entropy(self) -> Tensor:
        return Categorical(self.log_probs).entropy().sum(-1)

    def kl(self, other: "Choices") -> Tensor:
        return Categorical(self.log_probs).kl(Categorical(other.log_probs)).sum(-1)

    def overshoot(self) -> Tensor:
        return Categorical(self.log_probs).overshoot() * self.log_probs.shape[1]

    def rows(self, index: Tensor) -> "Choices":
        return Choices(self.log_probs.index_select(0, index))


class Mixed(NamedTuple):
    """Normal amounts, and then `Choices` that are independent of them."""

    mean: Tensor
    log_std: Tensor
    log_probs: Tensor

    def parts(self) -> tuple[Gaussian, Choices]:
        return Gaussian(self.mean, self.log_std), Choices(self.log_probs)

    def log_prob(self, act: Tensor) -> Tensor:
        (amounts, choices), first = self.parts(), self.mean.shape[-1]
        return amounts.log_prob(act[:, :first]) + choices.log_prob(act[:, first:])

    def entropy(self) -> Tensor:
        amounts, choices = self.parts()
        return amounts.entropy() + choices.entropy()

    def kl(self, other: "Mixed") -> Tensor:
        (amounts, choices), theirs = self.parts(), other.parts()
        return amounts.kl(theirs[0]) + choices.kl(theirs[1])

    def overshoot(self) -> Tensor:
        amounts, choices = self.parts()
        return amounts.overshoot() + choices.overshoot()

    def rows(self, index: Tensor) -> "Mixed":
        amounts, choices = self.parts()
        return Mixed(*amounts.rows(index), *choices.rows(index))
