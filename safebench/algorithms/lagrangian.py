"""The PID-controlled Lagrange multiplier (Stooke et al. 2020), for any learner."""

from typing import ClassVar

import numpy as np
from torch import Tensor

from safebench.algorithms.base import Problem, SafeAlgorithm
from safebench.algorithms.settings import MultiplierSettings
from safebench.data.episodes import Episodes


def pid_step(
    error: np.ndarray,
    previous_error: np.ndarray,
    integral: np.ndarray,
    gains: tuple[float, float | np.ndarray, float],
    cap: float,
    unwind: float = 0.0,
) -> tuple[np.ndarray, np.ndarray]:
    """The multiplier and the new integral term, both kept in [0, cap].

    I ← [I + K_I e]₊ and λ = [K_P e + I + K_D [e - e_prev]₊]₊. The error is never below -1, and a
    high λ hardly changes the policy any more, so `unwind` lets a high I fall faster.
    """
    kp, ki, kd = gains
    integral = np.clip(integral + ki * error * (1 + unwind * integral * (error < 0)), 0, cap)
    rise = np.maximum(error - previous_error, 0)
    return np.clip(kp * error + integral + kd * rise, 0, cap), integral


class Lagrangian(SafeAlgorithm):
    """Keeps one multiplier per constraint, moved by the episodes that it is shown."""

    settings: MultiplierSettings
    saved_attributes: ClassVar[tuple[str, ...]] = ("_multiplier", "_integral", "_error")

    def __init__(self, problem: Problem, settings: MultiplierSettings) -> None:
        super().__init__(problem, settings)
        self._multiplier = self._integral = np.full(self.num_constraints, settings.first_multiplier)
        self._error = np.zeros(self.num_constraints)

    def multiplier(self) -> np.ndarray:
        return self._multiplier

    def observe_episodes(self, episodes: Episodes) -> None:
        settings, is_first = self.settings, self.episode_cost is None
        super().observe_episodes(episodes)
        error = (self.episode_cost - self.limits.target) / self.limits.unit
        error, span = np.minimum(error, settings.max_error), 1.0
        if settings.multiplier_steps:
            span = len(episodes) * self.episode_length / settings.multiplier_steps
            error = error if is_first else self._error + min(span, 1) * (error - self._error)
        pace = np.where(settings.settle & (error < 0), self.decay, 1.0)
        gains = (settings.kp, settings.ki * span * pace, settings.kd / span)
        if settings.controller == "dual-ascent":
            gains = (0.0, gains[1], 0.0)
        self._multiplier, self._integral = pid_step(
            error, self._error, self._integral, gains, settings.max_multiplier, settings.unwind
        )
        self._error = error
        self.note_cap(self._multiplier >= settings.max_multiplier)


def penalised(reward: Tensor, cost: Tensor, multiplier: Tensor) -> Tensor:
    """(reward - λ·cost) / (1 + Σλ), for reward [B] and cost [B, C]; the scale stays level."""
    return (reward - cost @ multiplier) / (1 + multiplier.sum())
