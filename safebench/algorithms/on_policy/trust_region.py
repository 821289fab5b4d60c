"""The steps of trust-region methods, and what a rollout says of the policies near its own.

g and b are the gradients of the reward and cost surrogates, H is the Fisher matrix, v = H⁻¹g and
w = H⁻¹b. The region is ½xᵀHx ≤ δ, and the linearised constraint is c + bᵀx ≤ 0.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from safebench.algorithms.base import Losses
from safebench.algorithms.on_policy.base import OnPolicyMethod, Rollout
from safebench.algorithms.on_policy.settings import TRPOSettings

_TINY = 1e-12
_BACKTRACK = 0.8


def conjugate_gradients(product: Callable[[Tensor], Tensor], g: Tensor, iterations: int) -> Tensor:
    """Approximately H⁻¹g, where `product(x)` is Hx. Nothing is read back from the device."""
    x, residual, direction = torch.zeros_like(g), g, g
    size = g @ g
    for _ in range(iterations):
        curved = product(direction)
        length = size / (direction @ curved + _TINY**2)
        x, residual = x + length * direction, residual - length * curved
        size, previous = residual @ residual, size
        direction = residual + size / (previous + _TINY**2) * direction
    return x


def natural_step(g: Tensor, v: Tensor, delta: float) -> Tensor:
    """The point of the region with the largest gᵀx: √(2δ / gᵀv) v."""
    q = float(g @ v)
    return v * (math.sqrt(2 * delta / q) if q > _TINY else 0.0)


def constrained_step(g: Tensor, b: Tensor, v: Tensor, w: Tensor, c: float, delta: float) -> Tensor:
    """CPO's step: the largest gᵀx in the region under the constraint.

    If no point of the region is feasible, the one with the least bᵀx.
    """
    plain = natural_step(g, v, delta)
    if c + float(b @ plain) <= 0:
        return plain
    s = float(b @ w)
    if s <= _TINY:  # Over the limit, and no direction is known to change that.
        return torch.zeros_like(g)
    room = 2 * delta - c * c / s
    if room < 0:
        return natural_step(-b, -w, delta) if c > 0 else plain
    # Both bind: reach the constraint along w, and spend the rest of the region parallel to it.
    # bᵀv stands for gᵀw, so that the constraint is met exactly even where v and w are approximate.
    along_w = float(b @ v) / s
    return natural_step(g - along_w * b, v - along_w * w, room / 2) - c / s * w


def project(x: Tensor, b: Tensor, direction: Tensor, c: float) -> Tensor:
    """PCPO's projection of x onto the constraint, in the metric L for which `direction` is L⁻¹b."""
    excess, s = c + float(b @ x), float(b @ direction)
    return x - excess / s * direction if excess > 0 and s > _TINY else x


class Proposal(NamedTuple):
    """Of a candidate policy: its mean KL, and how far each surrogate rose."""

    kl: float
    gains: list[float]


class Surrogate:
    """The surrogates mean(ρA), one for each of `advantages`, their gradients, and the KL."""

    def __init__(self, method: OnPolicyMethod, rollout: Rollout, *advantages: Tensor) -> None:
        assert isinstance(method.settings, TRPOSettings)
        self._policy, self._settings, self._rollout = method.policy, method.settings, rollout
        self._advantages = torch.stack(advantages) / len(rollout.act)
        self._parameters = [each for each in method.policy.parameters() if each.requires_grad]
        self.delta = method.settings.max_kl * method.decay
        """The trust region, which shrinks as learning rates do."""
        self._first = self._surrogates(self._policy.distribution(rollout.features))
        self.gradients = [self._gradient(each) for each in self._first]
        # Curvature varies little from state to state, so a sample of them is enough.
        order = torch.randperm(len(rollout.act), generator=method.generator)
        sample = rollout.rows(order[: self._settings.fisher_rows].to(method.device))
        kl = sample.old.kl(self._policy.distribution(sample.features)).mean()
        self._kl_gradient = self._gradient(kl, create_graph=True)

    def fisher_product(self, x: Tensor) -> Tensor:
        return self._gradient(self._kl_gradient @ x) + self._settings.damping * x

    def solve(self, gradient: Tensor) -> Tensor:
        """H⁻¹ times the gradient."""
        return conjugate_gradients(self.fisher_product, gradient, self._settings.cg_iterations)

    @torch.no_grad()
    def line_search(self, step: Tensor, accepts: Callable[[Proposal], bool]) -> Losses:
        """Take the longest accepted one of step, 0.8 step, ...; failing that, change nothing."""
        rollout = self._rollout
        start = torch.cat([parameter.flatten() for parameter in self._parameters])
        for share in (_BACKTRACK**j for j in range(self._settings.backtracks)):
            self._assign(start + share * step)
            distribution = self._policy.distribution(rollout.features)
            kl = rollout.old.kl(distribution).mean()
            found = torch.cat([kl[None], self._surrogates(distribution) - self._first])
            values = found.cpu()
            if values.isfinite().all() and accepts(Proposal(float(values[0]), values[1:].tolist())):
                return {"kl": kl, "step_share": torch.full_like(kl, share)}
        self._assign(start)
        return {"kl": start.new_zeros(()), "step_share": start.new_zeros(())}

    def _surrogates(self, distribution: Any) -> Tensor:
        """The first is the one to raise, so it bears the loss on means beyond the bounds."""
        gains = self._advantages @ (self._rollout.ratio(distribution) - 1)
        return torch.cat([gains[:1] - distribution.overshoot(), gains[1:]])

    def _gradient(self, value: Tensor, *, create_graph: bool = False) -> Tensor:
        parts = torch.autograd.grad(
            value,
            self._parameters,
            retain_graph=True,
            create_graph=create_graph,
            materialize_grads=True,
        )
        return torch.cat([part.flatten() for part in parts])

    def _assign(self, flat: Tensor) -> None:
        parts = flat.split([parameter.numel() for parameter in self._parameters])
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.copy_(part.view_as(parameter))
