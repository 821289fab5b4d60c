"""The steps of trust-region methods, as pure functions of flat vectors.

g and b are the gradients of the reward and cost surrogates, H is the Fisher matrix, v = H⁻¹g and
w = H⁻¹b. The region is ½xᵀHx ≤ δ, and the linearised constraint is c + bᵀx ≤ 0.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

_TINY = 1e-12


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
    lean = float(b @ v) / s
    return natural_step(g - lean * b, v - lean * w, room / 2) - c / s * w


def project(x: Tensor, b: Tensor, direction: Tensor, c: float) -> Tensor:
    """PCPO's projection of x onto the constraint, in the metric L for which `direction` is L⁻¹b."""
    excess, s = c + float(b @ x), float(b @ direction)
    return x - excess / s * direction if excess > 0 and s > _TINY else x
