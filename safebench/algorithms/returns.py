"""Advantages and targets for reward and all costs at once. The last axis is the signal, S."""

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


def n_step_sums(
    signals: Tensor, counts: Tensor, terminated: Tensor, gamma: Tensor
) -> tuple[Tensor, Tensor]:
    """Discounted sums [B, S] of windows [B, n, S], and the weights [B, S] of the values after them.

    `counts` [B, n] marks the real steps of a window, and `terminated` [B] its last one.
    """
    powers = gamma ** torch.arange(counts.shape[1] + 1, device=counts.device)[:, None]
    sums = (powers[:-1] * counts[..., None] * signals).sum(1)
    return sums, powers[counts.sum(1)] * ~terminated[:, None]
