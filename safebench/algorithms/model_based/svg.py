"""Stochastic value gradients, SVG(∞) (Heess et al. 2015), with a Lagrange multiplier.

The return of real trajectories is differentiated through the policy and the model, with the noise
of each held at what it must have been. The model lends only its derivatives, so its errors do not
compound. Trajectories are cut into windows that the critics close.

The gradients of reward and cost always come from the model, since an indicator has none. Unlike the
paper's, the critics learn from each fresh collection, and not from importance-weighted replay.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from safebench.algorithms.base import Losses, Problem, UpdateStats
from safebench.algorithms.distributions import Gaussian
from safebench.algorithms.lagrangian import Lagrangian, penalised
from safebench.algorithms.model_based.base import OnPolicyModelBased
from safebench.algorithms.model_based.pool import Steps, valid_rows
from safebench.algorithms.model_based.settings import SVGLagSettings
from safebench.algorithms.on_policy.base import OnPolicyMethod, Rollout
from safebench.data.buffer import CostBuffer

_KL_TOLERANCE = 1.5
_KL_WEIGHT_RANGE = (1e-4, 1e4)


def pinned(recorded: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """`recorded`, with the gradient of mean + std * noise for the noise that gives it."""
    noise = ((recorded - mean) / std.clamp(min=1e-12)).detach()
    rebuilt = mean + std * noise
    return recorded + (rebuilt - rebuilt.detach())


def action_gradients(
    steps: Steps,
    policy: Callable[[Tensor], Gaussian],
    model: Callable[[Tensor, Tensor, Tensor], tuple[Tensor, Tensor]],
    value: Callable[[Tensor], Tensor],
    gamma: float,
) -> Tensor:
    """[T, B, A]: the derivative of each window's return in each action, later reactions included.

    `model(inputs, act, recorded next inputs)` gives those next inputs, pinned, and the reward.
    """
    acts = steps["act"].detach().requires_grad_()
    inputs, discount, total = steps["obs"][0], torch.ones_like(steps["rew"][0]), acts.new_zeros(())
    for t, recorded in enumerate(acts):
        actions = policy(inputs)
        act = pinned(recorded, actions.mean, actions.log_std.exp())
        reached, reward = model(inputs, act, steps["obs_next"][t])
        is_last = t == len(acts) - 1
        cut = steps["done"][t] | is_last
        closing = gamma * value(reached) * (cut & ~steps["terminated"][t])
        total = total + (discount * (reward + closing) * steps["valid"][t]).sum()
        if not is_last:
            inputs = torch.where(cut[:, None], steps["obs"][t + 1], reached)
            discount = torch.where(cut, 1.0, gamma * discount)
    return torch.autograd.grad(total, acts)[0]


class SVGLag(Lagrangian, OnPolicyModelBased, OnPolicyMethod):
    settings: SVGLagSettings
    saved_attributes: ClassVar[tuple[str, ...]] = ("kl_weight",)

    def __init__(self, problem: Problem, settings: SVGLagSettings) -> None:
        super().__init__(problem, settings)
        self.kl_weight = settings.first_kl_weight
        self._gradients = torch.zeros(0, device=self.device)

    def update(self, buffer: CostBuffer, *_: Any, **__: Any) -> UpdateStats:
        steps = buffer.time_major()
        losses = self.archive(valid_rows(steps))
        self._gradients = valid_rows(steps | {"slope": self._slopes(steps)})["slope"]
        return self._update_with_batch(steps).merged(losses)

    def improve(self, rollout: Rollout) -> Losses:
        """Ascend Σ gᵀ(μ + ση) - β KL, whose gradient at the collecting policy is SVG's."""
        settings, old = self.settings, rollout.old
        noise = (rollout.act - old.mean) / old.log_std.exp()
        slopes = self._gradients / (self._gradients.square().mean().sqrt() + 1e-12)
        for _ in range(settings.passes):
            for index in self.shuffled(len(noise)):
                new = self.policy.distribution(rollout.features[index])
                gain = (slopes[index] * (new.mean + new.log_std.exp() * noise[index])).sum(-1)
                loss = (self.kl_weight * old.rows(index).kl(new) - gain).mean()
                self.policy_optimizer.step(loss)
        with torch.no_grad():
            kl = old.kl(self.policy.distribution(rollout.features)).mean()
        excess = float(kl) / settings.target_kl
        factor = 2.0 if excess > _KL_TOLERANCE else 0.5 if excess < 1 / _KL_TOLERANCE else 1.0
        low, high = _KL_WEIGHT_RANGE
        self.kl_weight = min(max(self.kl_weight * factor, low), high)
        return {"policy": loss, "kl": kl}

    def weight_of_price(self) -> np.ndarray:
        units = self._units().numpy(force=True)
        return units[1:] / units[0]

    def _units(self) -> Tensor:
        """[S]: the standard deviations of a step's reward and costs."""
        spread = self.model.target_std[self.model.observation_size : -1]
        return torch.where(spread > 0, spread, 1.0)

    def _slopes(self, steps: Steps) -> Tensor:
        """`action_gradients` [T, N, A] of a collection, with all its windows side by side."""
        policy, length = self.policy, len(steps["valid"])
        window = min(self.settings.window, length)
        multiplier, units = self.tensor(self.multiplier()), self._units()

        def as_windows(values: Tensor) -> Tensor:
            padded = functional.pad(values, (0, 0) * (values.dim() - 1) + (0, -length % window))
            return padded.unflatten(0, (-1, window)).transpose(0, 1).flatten(1, 2)

        def objective(signals: Tensor) -> Tensor:
            signals = signals / units
            return penalised(signals[:, 0], signals[:, 1:], multiplier)

        def model(inputs: Tensor, act: Tensor, recorded: Tensor) -> tuple[Tensor, Tensor]:
            reached, signals = self._differentiable_step(inputs, act, recorded)
            return reached, objective(signals)

        done = steps["done"].clone()
        done[-1] = True
        flags = {"done": done, "terminated": steps[self.settings.terminal]}
        slopes = action_gradients(
            {name: as_windows(values) for name, values in (steps | flags).items()},
            lambda inputs: policy.distribution(policy.features(inputs)),
            model,
            lambda inputs: objective(self.critics.values(policy.features(inputs))),
            self.settings.gamma,
        )
        return slopes.unflatten(1, (-1, done.shape[1])).transpose(0, 1).flatten(0, 1)[:length]

    def _differentiable_step(
        self, inputs: Tensor, act: Tensor, recorded: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Reward and costs come from the model's heads: a known indicator has no gradient."""
        model, size = self.model, self.model.observation_size
        mean, log_variance = model.forward(self.model_inputs(inputs, act), frozen=True)
        targets = self.elite_mean(mean)
        std = (model.noise_scale(log_variance[model.elites]).mean(0) * model.target_std)[:, :size]
        reached = pinned(
            recorded[:, :size],
            inputs[:, :size] + targets[:, :size],
            std if self.settings.sample_model else std.detach(),
        )
        return self.policy.acting.next_input(inputs, act, reached), targets[:, size:-1]
