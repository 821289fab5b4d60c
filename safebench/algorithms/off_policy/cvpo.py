"""Constrained variational policy optimisation (Liu et al. 2022).

After each block of critic updates, the E-step reweights sampled actions to maximise Q_r within the
cost limit and a KL bound, and the M-step fits the policy to them within a trust region. Both work
on actions before the tanh, which leaves every KL as it is.

Departures from the paper:
- The dual (η, λ) is solved to convergence once per block, with a cap on λ.
- The KL weights persist between M-steps, which are too few to find them afresh.
- A falling ceiling can take the noise down to `final_std`, since scores are of greedy actions.
- The paper compares Q_c with (d / T)(1 - γ^T) / (1 - γ), which assumes evenly spread cost and a
  right critic. Except on navigation tasks, real episodes say how far cost is from the target.
"""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from scipy import optimize
from torch import Tensor, nn

from safebench.algorithms.base import Losses, Problem
from safebench.algorithms.distributions import Gaussian
from safebench.algorithms.off_policy.base import OffPolicyMethod, Replayed
from safebench.algorithms.off_policy.settings import CVPOSettings
from safebench.data.buffer import CostBuffer
from safebench.verdicts.limits import discounted_limit

_LOG_TEMPERATURE_RANGE = (-14.0, 14.0)
_KL_WEIGHT_RATE, _LARGEST_KL_WEIGHT = 0.1, 100.0


def e_step(
    q: np.ndarray, limit: np.ndarray, max_kl: float, cap: float
) -> tuple[np.ndarray, np.ndarray]:
    """Weights [K, B] for values [K, B, S] of K actions per state, and the multipliers [C].

    It minimises the convex dual ηε + λ·d + η mean_s log mean_k exp((Q_r - λ·Q_c) / η).
    """
    slack = limit - q[..., 1:].mean(axis=(0, 1), dtype=np.float64)
    # Only differences between a state's actions matter, and in their units the dual is well scaled.
    centred = q - q.mean(axis=0, dtype=np.float64)
    scale = np.sqrt(np.square(centred).mean(axis=(0, 1))) + 1e-9
    centred, slack, unit = centred / scale, slack / scale[1:], scale[0] / scale[1:]
    reward, cost = centred[..., 0].copy(), centred[..., 1:].copy()

    def tilt(point: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        score = (reward - cost.dot(point[1:])) / np.exp(point[0])
        top = score.max(axis=0)
        weights = np.exp(score - top)
        total = weights.sum(axis=0)
        return weights / total, score, (top + np.log(total / len(q))).mean()

    def dual(point: np.ndarray) -> tuple[float, np.ndarray]:
        (weights, score, log_mean), temperature = tilt(point), np.exp(point[0])
        kl = np.vdot(weights, score) / q.shape[1] - log_mean
        room = slack - np.tensordot(weights, cost, 2) / q.shape[1]
        value = temperature * (max_kl + log_mean) + point[1:] @ slack
        return value, np.concatenate([[temperature * (max_kl - kl)], room])

    bounds = [_LOG_TEMPERATURE_RANGE, *((0, cap / u) for u in unit)]
    start = np.zeros(q.shape[-1])
    best = optimize.minimize(dual, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return tilt(best)[0], best[1:] * unit


class CVPO(OffPolicyMethod):
    settings: CVPOSettings
    reward_critics = 1
    learns_cost = True
    saved_attributes: ClassVar[tuple[str, ...]] = ("_multiplier",)

    def __init__(self, problem: Problem, settings: CVPOSettings) -> None:
        super().__init__(problem, settings)
        self._multiplier = np.zeros(self.num_constraints)
        self.kl_weights = nn.Buffer(torch.zeros(2).to(self.device))

    def policy_options(self, problem: Problem, settings: CVPOSettings) -> dict[str, Any]:
        return {"kind": "squashed"}

    def multiplier(self) -> np.ndarray:
        return self._multiplier

    def next_values(self, features: Tensor) -> Tensor:
        noise = self.noise(len(features), self.policy.action_size)
        act = torch.tanh(self.policy.distribution(features).sample(noise))
        return self.values(features, act, target=True)

    def improve(self, batch: Replayed) -> Losses:
        return {}

    def after_block(self, buffer: CostBuffer) -> Losses:
        if self.episode_cost is None:  # The limit's discounted form needs an episode's length.
            return {}
        settings = self.settings
        features = self.replay(buffer, settings.e_step_states, n_step=1).features
        with torch.no_grad():
            old = self.policy.distribution(features)
            raw = old.sample(self.noise(settings.sampled_actions, *old.mean.shape))
            q = torch.stack([self.values(features, act) for act in torch.tanh(raw)])
        values, cap = q.cpu().numpy(), settings.max_multiplier
        if self.progress < settings.cap_ramp:
            cap *= self.progress / settings.cap_ramp
        weights, self._multiplier = e_step(values, self._limit(values), settings.e_step_kl, cap)
        self.note_cap(np.isclose(self._multiplier, cap))
        return self._m_step(features, old, raw, self.tensor(weights))

    def _limit(self, q: np.ndarray) -> np.ndarray:
        """[C]: the most that the reweighted actions' mean Q_c may be."""
        scales = self.signal_scales()[1:].numpy(force=True)
        if self.settings.cost_estimate == "episodes":  # As in CPO, a step removes the excess.
            return q[..., 1:].mean((0, 1), dtype=np.float64) - self.cost_excess() * scales
        room = self.cost_room()
        return discounted_limit(room, self.episode_length, self.settings.cost_discount) * scales

    def _m_step(self, features: Tensor, old: Gaussian, raw: Tensor, weights: Tensor) -> Losses:
        """Mean and spread are fitted apart, each under its own KL bound."""
        bounds = self.tensor(np.array([self.settings.mean_kl, self.settings.std_kl]))
        for _ in range(self.settings.m_steps):
            new = self.policy.distribution(features)
            parts = (Gaussian(new.mean, old.log_std), Gaussian(old.mean, new.log_std))
            likelihood = (weights * (parts[0].log_prob(raw) + parts[1].log_prob(raw))).sum(0).mean()
            kl = torch.stack([old.kl(part).mean() for part in parts])
            penalty = self.settings.saturation_penalty * new.mean.square().sum(1).mean()
            if final := self.settings.final_std:
                penalty += (new.log_std - self.progress * math.log(final)).relu().sum(1).mean()
            self.policy_optimizer.step(loss := self.kl_weights @ kl + penalty - likelihood)
        excess = (kl.detach() / bounds - 1).clamp_(max=1)
        self.kl_weights.add_(excess, alpha=_KL_WEIGHT_RATE).clamp_(0, _LARGEST_KL_WEIGHT)
        return {"policy": loss, "mean_kl": kl[0], "std_kl": kl[1], "entropy": old.entropy().mean()}
