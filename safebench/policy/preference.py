"""Policies that are told how cautious to be, and the ordinary policies that they contain.

A preference w has one entry in [0, 1] for each limit: 0 is the boldest, and 1 the most cautious.
It stands for a multiplier λ, with log(λ + λ₀) linear in w. Only training varies it.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

SLOPE = 1.7
"""Of the first input for each w, which so has a variance of about 1."""
_PRIMES = (5, 2, 3)
MOST_PREFERENCES = len(_PRIMES)
"""Calibration searches a grid, which grows as a power of their number."""


def drawn(seeds: np.ndarray, count: int) -> np.ndarray:
    """w [E, K] of the training episodes with these seeds. Consecutive ones are spread evenly."""
    strides = (1 + np.sqrt(_PRIMES[:count])) / 2
    return np.outer(seeds, strides) % 1


def encoded(preference: ArrayLike) -> np.ndarray:
    """[..., 2K]: as the networks take it."""
    x = 2 * np.asarray(preference) - 1
    return np.concatenate([SLOPE * x, 2 * x**2 - 2 / 3], axis=-1)


def price_at(weights: Mapping[str, np.ndarray], preference: ArrayLike) -> np.ndarray:
    """λ [K], in reward per unit of cost."""
    low, high = weights["log_prices"]
    return np.maximum(np.exp(low + (high - low) * preference) - weights["small_price"], 0)


def at_preference(packed: Mapping[str, Any], preference: ArrayLike | None = None) -> dict[str, Any]:
    """An ordinary policy that acts as this one does at a preference, by default at its own.

    A constant input is a part of the first layer's bias.
    """
    shape, weights = dict(packed["shape"]), dict(packed["weights"])
    if not (count := shape.pop("preferences", 0)):
        return dict(packed)
    own, *_ = (weights.pop(name) for name in ("preference", "log_prices", "small_price"))
    inputs = encoded(own if preference is None else preference).astype(np.float32)
    for weight, bias, first in _first_layers(shape):
        columns = slice(first, first + 2 * count)
        weights[bias] = weights[bias] + weights[weight][:, columns] @ inputs[:, None]
        weights[weight] = np.ascontiguousarray(np.delete(weights[weight], columns, axis=1))
    return {**packed, "shape": shape, "weights": weights}


def with_preferences(packed: Mapping[str, Any], count: int) -> dict[str, np.ndarray]:
    """The weights of a policy with so many, which acts as this ordinary one does at all of them."""
    weights = dict(packed["weights"])
    for weight, _, first in _first_layers(packed["shape"]) if count else ():
        weights[weight] = np.insert(weights[weight], [first] * 2 * count, 0, axis=1)
    return weights


def _first_layers(shape: Mapping[str, Any]) -> Iterator[tuple[str, str, int]]:
    """The names of their weight and bias, and the first column of a preference."""
    observed = shape.get("encoded") or shape["observation_size"] * shape["history"]
    for network in ("net", "encoder")[: 1 + bool(shape.get("encoding"))]:
        name = f"{network}.{{}}0" if shape["hidden"] else f"{network}.head_{{}}"
        yield name.format("weight"), name.format("bias"), observed + shape["budgets"]
