"""What a policy's greedy choices and counts would cost, from steps with sampled ones.

A policy can meet its limit by tossing a coin between two options, or two counts. Its greedy action
is then the costlier one every time. Fading noise does not stop that, so learners estimate it:
the greedy policy's advantage is the mean of (ρ - 1)·A, for its ratio ρ to the sampling policy.
"""

import numpy as np
import torch
from torch import Tensor

from safebench.algorithms.distributions import Categorical, Choices, Gaussian, Mixed
from safebench.tasks.hosted.actions import ActionLayout

_LEAST_CHANCE = 0.25
"""A greedy action that is drawn less often is left out, since its ratio is mostly noise."""
_STANDARD_ERRORS = 2.0

Distribution = Gaussian | Categorical | Choices | Mixed


def greedy_advantage(
    policy: Distribution, act: Tensor, advantages: Tensor, layout: ActionLayout
) -> Tensor:
    """[C], from `advantages` [B, C]. A lower bound, so that noise does not tighten a limit."""
    terms = greedy_weights(policy, act, layout)[:, None] * advantages
    return terms.mean(0) - _STANDARD_ERRORS * terms.std(0, correction=0) / len(terms) ** 0.5


def noise_score(policy: Distribution, act: Tensor) -> Tensor:
    """[B]: the derivative of log π by log σ, for noise that grows in all amounts together."""
    if not isinstance(policy, Gaussian | Mixed):
        return torch.zeros(len(act), device=act.device)
    drawn = act.reshape(len(act), -1)[:, : policy.mean.shape[1]]
    return (((drawn - policy.mean) / policy.log_std.exp()).square() - 1).sum(1)


def greedy_weights(policy: Distribution, act: Tensor, layout: ActionLayout) -> Tensor:
    """ρ - 1 [B], to first order: a sum over the action's choices and counts."""
    act, parts = act.reshape(len(act), -1), []
    amounts = layout.width - len(layout.options)
    if isinstance(policy, Gaussian | Mixed):
        parts.append(_of_counts(policy.mean, policy.log_std.exp(), act[:, :amounts], layout))
    if not isinstance(policy, Gaussian):
        top, likeliest = policy.log_probs.max(-1)
        chosen = act[:, amounts:]
        parts.append((chosen == likeliest.view_as(chosen), top.exp().view_as(chosen)))
    is_greedy, chance = (torch.cat(each, dim=1) for each in zip(*parts, strict=True))
    return torch.where(chance >= _LEAST_CHANCE, is_greedy / chance - 1, 0).sum(1)


def _of_counts(
    mean: Tensor, std: Tensor, drawn: Tensor, layout: ActionLayout
) -> tuple[Tensor, Tensor]:
    """Whether each was rounded to the same count as its mean, and the chance of that."""
    is_amount = ~layout.is_choice
    counts = np.flatnonzero(layout.is_whole[is_amount]).tolist()
    mean, std, drawn = mean[:, counts], std[:, counts], drawn[:, counts]
    values = mean.new_tensor((layout.high - layout.low + 1)[is_amount][counts])
    place = ((mean + 1) / 2 * values).floor().clamp(min=0).minimum(values - 1)
    # What lies beyond an end of [-1, 1] is clipped to that end's count.
    low = torch.where(place > 0, 2 * place / values - 1, -torch.inf)
    high = torch.where(place < values - 1, 2 * (place + 1) / values - 1, torch.inf)
    below_low, below_high = (torch.special.ndtr((edge - mean) / std) for edge in (low, high))
    return (low <= drawn) & (drawn < high), below_high - below_low
