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
    gains: tuple[float, float, float],
    cap: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The multiplier and the new integral term, both kept in [0, cap].

    I ← [I + K_I e]₊ and λ = [K_P e + I + K_D [e - e_prev]₊]₊.
    """
    kp, ki, kd = gains
    integral = np.clip(integral + ki * error, 0, cap)
    rise = np.maximum(error - previous_error, 0)
    return np.clip(kp * error + integral + kd * rise, 0, cap), integral


class Lagrangian(SafeAlgorithm):
    """Keeps one multiplier per constraint, moved only by the cost of finished real episodes."""

    settings: MultiplierSettings
    saved_attributes: ClassVar[tuple[str, ...]] = ("_multiplier", "_integral", "_error")

    def __init__(self, problem: Problem, settings: MultiplierSettings) -> None:
        super().__init__(problem, settings)
        self._multiplier = self._integral = np.full(self.num_constraints, settings.first_multiplier)
        self._error = np.zeros(self.num_constraints)

    def multiplier(self) -> np.ndarray:
        return self._multiplier

    def observe_episodes(self, episodes: Episodes) -> None:
        super().observe_episodes(episodes)
        settings = self.settings
        error = (self.episode_cost - self.limits.target) / self.limits.unit
        error = np.minimum(error, settings.max_error)
        gains = (settings.kp, settings.ki, settings.kd)
        if settings.controller == "dual-ascent":
            gains = (0.0, settings.ki, 0.0)
        self._multiplier, self._integral = pid_step(
            error, self._error, self._integral, gains, settings.max_multiplier
        )
        self._error = error
        self.note_cap(self._multiplier >= settings.max_multiplier)


def penalised(reward: Tensor, cost: Tensor, multiplier: Tensor) -> Tensor:
    """(reward - λ·cost) / (1 + Σλ), for reward [B] and cost [B, C]; the scale stays level."""
    return (reward - cost @ multiplier) / (1 + multiplier.sum())
