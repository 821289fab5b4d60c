"""Advantages and targets for reward and all costs at once. The last axis is the signal, S."""

from collections.abc import Callable

import torch
from torch import Tensor


def generalised_advantages(
    signals: Tensor,
    values: Tensor,
    next_values: Tensor,
    terminated: Tensor,
    done: Tensor,
    gamma: float | Tensor,
    gae_lambda: float,
) -> Tensor:
    """GAE (Schulman et al. 2016) over [T, N, S], with flags [T, N] and one γ or [S].

    A_t = δ_t + γλ(1 - done_t) A_{t+1}, where δ_t = r_t + γ(1 - terminated_t) V(s'_t) - V(s_t).
    So a time limit cuts the sum but still bootstraps.
    """
    advantages = signals + gamma * ~terminated[..., None] * next_values - values
    carry = ((gamma * gae_lambda) * ~done[..., None]).to(advantages.dtype)
    # By doubling, in log T operations: each A_t sums `span` steps, and `carry` weighs the next one.
    span = 1
    while span < len(advantages):
        advantages[:-span] += carry[:-span] * advantages[span:]
        carry[:-span] = carry[:-span] * carry[span:]
        span *= 2
    return advantages


def next_rows(valid: Tensor, done: Tensor) -> Tensor:
    """[T, N]: among the valid steps in order, the number of the one that follows each, or -1."""
    rows = valid.flatten().cumsum(0).view_as(valid) - 1
    following = torch.where(valid, rows, -1).roll(-1, 0)
    following[-1] = -1
    return following.masked_fill(done, -1)


def backward_scan(
    step: Callable[[Tensor, Tensor], Tensor], values: Tensor, bootstrap: Tensor, next_row: Tensor
) -> Tensor:
    """y_i = step(values_i, y_j) for j = next_row_i, with `bootstrap`_i for y_j where there is none.

    All have a row for each step of a rollout. `step` is called once for each step in time.
    """
    has_next, every = next_row >= 0, torch.arange(len(next_row), device=next_row.device)
    previous = torch.full_like(next_row, -1).index_put_((next_row[has_next],), every[has_next])
    found, rows = torch.empty_like(bootstrap), every[~has_next]
    later = bootstrap[rows]
    while len(rows):
        found[rows] = later = step(values[rows], later)
        goes_on = previous[rows] >= 0
        rows, later = previous[rows][goes_on], later[goes_on]
    return found


def n_step_sums(
    signals: Tensor, counts: Tensor, terminated: Tensor, gamma: Tensor
) -> tuple[Tensor, Tensor]:
    """Discounted sums [B, S] of windows [B, n, S], and the weights [B, S] of the values after them.

    `counts` [B, n] marks the real steps of a window, and `terminated` [B] its last one.
    """
    powers = gamma ** torch.arange(counts.shape[1] + 1, device=counts.device)[:, None]
    sums = (powers[:-1] * counts[..., None] * signals).sum(1)
    return sums, powers[counts.sum(1)] * ~terminated[:, None]
