"""Fitting an ensemble: a hold-out split, bootstraps, early stopping and elites."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from safebench.algorithms.adam import Adam
from safebench.algorithms.model_based.ensemble import Ensemble
from safebench.algorithms.model_based.settings import ModelSettings

_MOST_HELD_OUT = 5000
_GOLDEN = (math.sqrt(5) - 1) / 2
_PASS_UPDATES = (50, 1000)
_LEAST_GAIN = 0.01
_WARM_UP = 20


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
