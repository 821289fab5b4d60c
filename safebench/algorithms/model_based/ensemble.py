"""The probabilistic ensemble (Chua et al. 2018) that every model-based method uses.

Each of M members maps a state and action to Y targets: the change in the observation, the reward,
each cost, and termination. A target that is only ever 0 or 1 gets a logit, and any other a Gaussian
in standardised units. Classes are never reweighted, since that would bias expected cost.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from safebench.algorithms.actor import FEATURE_CLIP
from safebench.algorithms.model_based.settings import ModelSettings
from safebench.algorithms.networks import MLP

_FIRST_LOG_VARIANCE_BOUNDS = [[-10.0], [0.5]]
_BOUNDS_WEIGHT = 0.01
_SMALLEST_STD = 1e-6
_RANGE_SLACK = 0.25


class Prediction(NamedTuple):
    """Both [M, B, Y], in standardised units. `mean` holds the logits too."""

    mean: Tensor
    log_variance: Tensor


class Ensemble(nn.Module):
    input_mean: Tensor
    input_scale: Tensor
    target_mean: Tensor
    target_std: Tensor
    is_flag: Tensor
    is_gaussian: Tensor
    """A target that has never varied, and is no flag, is neither: it is predicted as it was."""
    state_range: Tensor
    elites: Tensor

    def __init__(
        self, inputs: int, observation_size: int, constraints: int, settings: ModelSettings
    ) -> None:
        super().__init__()
        self.observation_size, self.members = observation_size, settings.members
        targets = observation_size + constraints + 2
        self.net = MLP(
            inputs,
            settings.model_hidden,
            2 * targets,
            "silu",
            members=self.members,
            output_gain=0.1,
        )
        self.bounds = nn.Parameter(torch.tensor(_FIRST_LOG_VARIANCE_BOUNDS).repeat(1, targets))
        self.register_buffer("input_mean", torch.zeros(inputs))
        self.register_buffer("input_scale", torch.ones(inputs))
        self.register_buffer("target_mean", torch.zeros(targets))
        self.register_buffer("target_std", torch.ones(targets))
        self.register_buffer("is_flag", torch.zeros(targets, dtype=torch.bool))
        self.register_buffer("is_gaussian", torch.ones(targets, dtype=torch.bool))
        self.register_buffer("state_range", torch.zeros(2, observation_size))
        self.register_buffer("elites", torch.arange(settings.elites))

    @property
    def reward_std(self) -> Tensor:
        return self.target_std[self.observation_size]

    def forward(self, inputs: Tensor, *, frozen: bool = False) -> Prediction:
        """`inputs` is [B, inputs], or [M, B, inputs] to give each member its own."""
        x = ((inputs - self.input_mean) * self.input_scale).clamp(-FEATURE_CLIP, FEATURE_CLIP)
        mean, raw = self.net.forward(x, frozen=frozen).contiguous().chunk(2, dim=-1)
        low, high = self.bounds.detach() if frozen else self.bounds
        capped = high - functional.softplus(high - raw)
        return Prediction(mean, low + functional.softplus(capped - low))

    @torch.no_grad()
    def rescale_to(self, inputs: Tensor, targets: Tensor) -> None:
        """Take the units, and the kind of each target, from these rows."""
        size = self.observation_size
        mean, std = _moments(inputs)
        self.input_mean.copy_(mean)
        self.input_scale.copy_(torch.where(std > 0, 1 / std, 0))
        self.is_flag.copy_(((targets == 0) | (targets == 1)).all(0))
        self.is_flag[: size + 1] = False
        mean, std = _moments(targets)
        self.target_mean.copy_(mean)
        self.target_std.copy_(std)
        self.is_gaussian.copy_((std > 0) & ~self.is_flag)
        states = torch.cat([inputs[:, :size], inputs[:, :size] + targets[:, :size]])
        low, high = states.amin(0), states.amax(0)
        slack = _RANGE_SLACK * (high - low)
        self.state_range.copy_(torch.stack([low - slack, high + slack]))

    def loss(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """The negative log-likelihood, summed over members.

        Each Gaussian term is weighted by its standard deviation (β-NLL; Seitzer et al. 2022).
        Unweighted, the targets that are already predicted best take nearly all of the gradient.
        """
        mean, log_variance = self.forward(inputs)
        squared, crossed = self._errors(mean, targets)
        weight = (0.5 * log_variance.detach()).exp()
        gaussian = weight * (squared * (-log_variance).exp() + log_variance * self.is_gaussian)
        width = (self.bounds[1] - self.bounds[0]).mean()
        return (gaussian + crossed).mean((1, 2)).sum() + _BOUNDS_WEIGHT * width

    def errors(self, inputs: Tensor, targets: Tensor) -> Tensor:
        """[M, B]: the mean over targets of standardised squared error or cross-entropy."""
        squared, crossed = self._errors(self.forward(inputs).mean, targets)
        return (squared + crossed).sum(-1) / (self.is_gaussian | self.is_flag).sum()

    def in_task_units(self, standardised: Tensor) -> Tensor:
        """[..., Y], with a probability for each flag. One that has never varied is certain."""
        linear = torch.addcmul(self.target_mean, standardised, self.target_std)
        return torch.where(self.is_flag & (self.target_std > 0), standardised.sigmoid(), linear)

    def noise_scale(self, log_variance: Tensor) -> Tensor:
        """σ of the change in the observation and of the reward; costs are never sampled."""
        sampled = self.is_gaussian.clone()
        sampled[self.observation_size + 1 :] = False
        return (0.5 * log_variance).exp() * sampled

    def disagreement(self, prediction: Prediction) -> Tensor:
        """D [B]: KL between members, averaged over ordered pairs and observed values."""
        mean, log_variance = (part[..., : self.observation_size] for part in prediction)
        return self._mean_over_gaussians(pairwise_divergence(mean, log_variance.exp()))

    def uncertainty(self, prediction: Prediction, kind: str) -> Tensor:
        """u [B]: the members' largest σ, or largest distance from their mean, as an RMS."""
        mean, log_variance = prediction
        squares = log_variance.exp() if kind == "std" else (mean - mean.mean(0)).square()
        return self._mean_over_gaussians(squares).amax(0).sqrt()

    def _mean_over_gaussians(self, values: Tensor) -> Tensor:
        varies = self.is_gaussian[: values.shape[-1]].to(values.dtype)
        return values @ varies / varies.sum().clamp(min=1)

    def _errors(self, mean: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        standardised = (targets - self.target_mean) / self.target_std.clamp(min=_SMALLEST_STD)
        squared = (mean - standardised).square() * self.is_gaussian
        first = self.observation_size + 1
        logits, flags = mean[..., first:], targets[..., first:]
        crossed = (functional.softplus(logits) - flags * logits) * self.is_flag[first:]
        return squared, functional.pad(crossed, (first, 0))


def pairwise_divergence(mean: Tensor, variance: Tensor) -> Tensor:
    """The mean of KL(i ‖ j) over ordered pairs along the first axis, in time linear in M.

    The terms in log σ cancel between (i, j) and (j, i).
    """
    members, offsets = len(mean), (mean - mean.mean(0)).square()
    total = (((variance + offsets).sum(0) + members * offsets) / variance).sum(0)
    return (total - members**2) / (2 * members * (members - 1))


def _moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    """A column that varies by no more than rounding has exactly no spread."""
    offsets = rows - rows[0]
    mean, std = rows[0] + offsets.mean(0), offsets.std(0, correction=0)
    return mean, torch.where(std > _SMALLEST_STD * (1 + mean.abs()), std, 0)
