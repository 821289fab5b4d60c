"""The probabilistic ensemble (Chua et al. 2018) that every model-based method uses.

Each of M members maps a state and action to Y targets: the change in the observation, the reward,
each cost, and termination. A target that is only ever 0 or 1 gets a logit, and any other a Gaussian
in standardised units. Classes are never reweighted, since that would bias expected cost.

The loss is cross-entropy, and Gaussian likelihood weighted by σ (β-NLL). Each member learns from a
bootstrap of its own. A row's number decides whether it is held out, so a refit is never judged on
rows that it learned earlier.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from safebench.algorithms.adam import Adam
from safebench.algorithms.model_based.settings import ModelSettings
from safebench.algorithms.networks import MLP
from safebench.policy.acting import FEATURE_CLIP

_FIRST_LOG_VARIANCE_BOUNDS = [[-10.0], [0.5]]
_BOUNDS_WEIGHT = 0.01
_SMALLEST_STD = 1e-6
_RANGE_SLACK = 0.25
_MOST_HELD_OUT = 5000
_GOLDEN = (math.sqrt(5) - 1) / 2
_PASS_UPDATES = (50, 1000)
_LEAST_GAIN = 0.01
_WARM_UP = 20


class Prediction(NamedTuple):
    """Both [M, B, Y], in standardised units. `mean` holds the logits too."""

    mean: Tensor
    log_variance: Tensor


class Ensemble(nn.Module):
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
        self.input_mean = nn.Buffer(torch.zeros(inputs))
        self.input_scale = nn.Buffer(torch.ones(inputs))
        self.target_mean = nn.Buffer(torch.zeros(targets))
        self.target_std = nn.Buffer(torch.ones(targets))
        self.is_flag = nn.Buffer(torch.zeros(targets, dtype=torch.bool))
        self.is_gaussian = nn.Buffer(torch.ones(targets, dtype=torch.bool))
        """A target that has never varied, and is no flag, is neither: it is predicted as it was."""
        self.state_range = nn.Buffer(torch.zeros(2, observation_size))
        self.elites = nn.Buffer(torch.arange(settings.elites))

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


def split_rows(numbers: np.ndarray, share: float) -> tuple[np.ndarray, np.ndarray]:
    """The places of the training rows and of the held-out ones, among rows with these numbers.

    A row's number alone decides, so a warm start is never judged on rows that it has learned.
    With too few rows to split, all serve for both.
    """
    held = (numbers + 1) * _GOLDEN % 1 < min(share, _MOST_HELD_OUT / len(numbers))
    if held.all() or not held.any():
        return np.arange(len(numbers)), np.arange(len(numbers))
    return np.flatnonzero(~held), np.flatnonzero(held)


def fit(
    model: Ensemble,
    training: tuple[Tensor, Tensor],
    held_out: tuple[Tensor, Tensor],
    updates: int,
    settings: ModelSettings,
    generator: torch.Generator,
    tick: Callable[[], None] = lambda: None,
) -> Tensor:
    """Go on from the present weights for at most `updates` steps. Gives the elites' mean error.

    Rows are (inputs, targets). Each member ends as it was at its best on the held-out ones.
    """
    inputs, targets = training
    if updates:
        model.rescale_to(inputs, targets)
    optimizer = Adam(model.parameters(), max_grad_norm=None)
    rows, size = len(inputs), settings.model_minibatch
    bootstraps = torch.randint(rows, (model.members, rows), generator=generator)
    per_pass = int(np.clip(rows // size, *_PASS_UPDATES))
    best, passes_without_gain = _BestMembers(model, held_out), 0
    for first in range(0, updates, per_pass):
        count = min(per_pass, updates - first)
        picks = torch.randint(rows, (model.members, count * size), generator=generator)
        batches = bootstraps.gather(1, picks).to(inputs.device).split(size, dim=1)
        for step, index in enumerate(batches, first):
            share = min((step + 1) / _WARM_UP, 1 - step / updates)
            optimizer.set_rate(settings.model_lr * share)
            optimizer.step(model.loss(inputs[index], targets[index]))
        tick()
        passes_without_gain = 0 if best.consider() else passes_without_gain + 1
        if passes_without_gain > settings.model_patience:
            break
    return best.restore()


class _BestMembers:
    def __init__(self, model: Ensemble, held_out: tuple[Tensor, Tensor]) -> None:
        self._model, self._held_out = model, held_out
        self._errors = self._score()
        self._weights = [weight.detach().clone() for weight in model.net.parameters()]

    @torch.no_grad()
    def consider(self) -> bool:
        """Keep each member that has clearly beaten its own best. Whether any has."""
        errors = self._score()
        better = errors < (1 - _LEAST_GAIN) * self._errors
        self._errors = torch.where(better, errors, self._errors)
        for kept, weight in zip(self._weights, self._model.net.parameters(), strict=True):
            kept.copy_(torch.where(better[:, None, None], weight, kept))
        return bool(better.cpu().any())

    @torch.no_grad()
    def restore(self) -> Tensor:
        model = self._model
        for kept, weight in zip(self._weights, model.net.parameters(), strict=True):
            weight.copy_(kept)
        model.elites.copy_(self._errors.argsort(stable=True)[: len(model.elites)])
        return self._errors[model.elites].mean()

    @torch.no_grad()
    def _score(self) -> Tensor:
        chunks = zip(*(part.split(512) for part in self._held_out), strict=True)  # In cache.
        return torch.cat([self._model.errors(*chunk) for chunk in chunks], dim=1).mean(1)
