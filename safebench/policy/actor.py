"""A policy with fixed weights. Collection, evaluation and `load_policy` all act through it.

Its networks are compiled loops. For a few dozen rows that is several times quicker than torch, and
a row's result does not depend on how many others there are.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.extending import register_jitable

from safebench.common.compiled import kernel
from safebench.policy.acting import (
    BARRED,
    FEATURE_CLIP,
    LATENT_CLIP,
    LOG_STD_RANGE,
    Acting,
    PolicyShape,
    Weights,
    with_members_apart,
)
from safebench.policy.encoder import compiled_encoder
from safebench.policy.preference import drawn, encoded


class Actor:
    """`weights` is a `SafePolicy`'s state, as arrays."""

    def __init__(self, shape: PolicyShape, weights: Weights) -> None:
        self.shape, self._size, self.action_repeat = shape, shape.action_size, shape.action_repeat
        self._acting = Acting(shape, _Compiled(shape, with_members_apart(weights)), weights)
        self._std = np.exp(weights["log_std"]) if "log_std" in weights else shape.std
        self._origin = np.append(shape.origin, np.zeros(shape.mask_size))
        self._preference = weights.get("preference", ())

    def first_input(self, obs: np.ndarray, seeds: np.ndarray | None = None) -> np.ndarray:
        inputs = self._acting.first_input(self._observed(obs))
        if count := self.shape.preferences:
            preference = self._preference if seeds is None else drawn(seeds, count)
            inputs[:, self.shape.parts["preference"]] = encoded(preference)
        return inputs

    def next_input(
        self, inputs: np.ndarray, act: np.ndarray, obs: np.ndarray, cost: np.ndarray
    ) -> np.ndarray:
        obs = self._observed(obs)
        return obs if inputs.shape == obs.shape else self._acting.next_input(inputs, act, obs, cost)

    def choose(self, inputs: np.ndarray, random: np.random.Generator | None) -> np.ndarray:
        """Actions sampled with `random`, or greedy ones without it."""
        acting, kind, size = self._acting, self.shape.kind, self._size
        if random is None:
            return acting.greedy(inputs)
        if kind == "perturbed":
            latent = random.standard_normal((len(inputs), 2 * size), np.float32)
            return acting.perturbed(inputs, latent.clip(-LATENT_CLIP, LATENT_CLIP))
        out = acting.outputs(inputs)
        if kind == "categorical":
            return (out + random.gumbel(size=out.shape)).argmax(axis=1)
        if kind == "mixed":
            first = self.shape.amounts
            out[:, :first] += self._std * random.standard_normal((len(out), first), np.float32)
            out[:, first:] += random.gumbel(size=(len(out), size - first))
            return acting.likeliest(out)
        mean, noise = out[:, :size], random.standard_normal((len(out), size), np.float32)
        if kind == "gaussian":
            return mean + self._std * noise
        if kind == "squashed":
            return np.tanh(mean + np.exp(out[:, size:].clip(*LOG_STD_RANGE)) * noise)
        return (np.tanh(mean) + self._std * noise).clip(-1, 1)

    def random_actions(self, inputs: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Uniform over those that are allowed."""
        shape, count = self.shape, len(inputs)
        if shape.kind == "categorical" and not shape.masked:
            return random.integers(self._size, size=count)
        out = random.uniform(-1, 1, (count, self._size)).astype(np.float32)
        if shape.masked:
            out[:, shape.amounts :] += BARRED * (1 - inputs[:, shape.parts["mask"]])
        return self._acting.likeliest(out) if shape.actions.options else out

    def to_environment(self, act: np.ndarray) -> np.ndarray:
        return self.shape.actions.array(self._acting.to_environment(act))

    def _observed(self, obs: np.ndarray) -> np.ndarray:
        return (obs - self._origin if self.shape.origin else obs).astype(np.float32)


class _Compiled:
    """The `Backend` for NumPy arrays in single precision."""

    tanh, where, round = staticmethod(np.tanh), staticmethod(np.where), staticmethod(np.rint)

    def __init__(self, shape: PolicyShape, weights: Weights) -> None:
        self._weights, self._depth = weights, len(shape.hidden)
        self._rectify, self._networks = shape.activation == "relu", dict[str, list[Any]]()
        self._statistics = weights["normalizer.shift"], weights["normalizer.scale"]
        if shape.encoded:
            self._encoder, self._observed = compiled_encoder(weights), shape.observed_size

    def join(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def clip(self, x: np.ndarray, low: Any, high: Any = np.inf) -> np.ndarray:
        return np.minimum(np.maximum(x, low), high)  # `np.clip` takes twice as long.

    def mean_magnitude(self, x: np.ndarray) -> np.ndarray:
        return np.abs(x).mean(1, keepdims=True)

    def standardise(self, inputs: np.ndarray) -> np.ndarray:
        return _standardise(inputs, *self._statistics)

    def affine(self, name: str, x: np.ndarray) -> np.ndarray:
        return _dense_transposed(np.ascontiguousarray(x), *self._layer(name))

    def mlp(self, name: str, x: np.ndarray) -> np.ndarray:
        if name not in self._networks:
            layers = (self._layer(f"{name}.{{}}{layer}") for layer in range(self._depth))
            hidden = [(weight.T.copy(), bias) for weight, bias in layers]
            self._networks[name] = [*hidden, self._layer(f"{name}.head_{{}}")]
        (*hidden, head), x = self._networks[name], np.ascontiguousarray(x)
        for weight, bias in hidden:
            x = _dense(x, weight, bias, self._rectify)
            x = x if self._rectify else np.tanh(x)
        return _dense_transposed(x, *head)

    def encode(self, features: np.ndarray) -> np.ndarray:
        size = self._observed
        return self.join([self._encoder(features[:, :size]), features[:, size:]])

    def filled(self, like: np.ndarray, width: int, value: float) -> np.ndarray:
        return np.full((len(like), width), value, np.float32)

    def argmax(self, x: np.ndarray) -> np.ndarray:
        return x.argmax(axis=1)

    def argmax_within(self, x: np.ndarray, groups: Sequence[slice]) -> np.ndarray:
        return _argmax_within(np.ascontiguousarray(x), np.array([each.stop for each in groups]))

    def columns(self, x: np.ndarray, order: np.ndarray) -> np.ndarray:
        return x.take(order, axis=1)

    def look_up(self, table: np.ndarray, index: np.ndarray) -> np.ndarray:
        return table.take(index.astype(int), mode="clip")

    def _layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._weights[name.format("weight")], self._weights[name.format("bias")].ravel()


@kernel
def _standardise(inputs: np.ndarray, shift: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """What comes after the observations stays as it is."""
    out, clip = inputs.copy(), np.float32(FEATURE_CLIP)
    for row in range(len(inputs)):
        for i in range(len(shift)):
            out[row, i] = min(max((inputs[row, i] - shift[i]) * scale[i], -clip), clip)
    return out


@kernel
def _argmax_within(x: np.ndarray, ends: np.ndarray) -> np.ndarray:
    out = np.empty((len(x), len(ends)), np.float32)
    for row in range(len(x)):
        first = 0
        for group in range(len(ends)):
            best = first
            for i in range(first, ends[group]):
                best = i if x[row, i] > x[row, best] else best
            out[row, group], first = best - first, ends[group]
    return out


@register_jitable
def _four(x: np.ndarray, row: int, i: int) -> tuple[Any, ...]:
    return x[row, i], x[row, i + 1], x[row, i + 2], x[row, i + 3]


@register_jitable
def _dot(a: tuple[Any, ...], b: tuple[Any, ...]) -> Any:
    return (a[0] * b[0] + a[1] * b[1]) + (a[2] * b[2] + a[3] * b[3])


@kernel
def _dense(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, rectify: bool) -> np.ndarray:
    """Loads and stores bound it, so it takes four inputs at once, and four rows while they last."""
    (inputs, outputs), rows = weight.shape, len(x)
    out = np.empty((rows, outputs), np.float32)
    for row in range(rows):
        for j in range(outputs):
            out[row, j] = bias[j]
    for row in range(0, rows - 3, 4):
        ya, yb, yc, yd = out[row], out[row + 1], out[row + 2], out[row + 3]
        for i in range(0, inputs - 3, 4):
            wa, wb, wc, wd = weight[i], weight[i + 1], weight[i + 2], weight[i + 3]
            a, b = _four(x, row, i), _four(x, row + 1, i)
            c, d = _four(x, row + 2, i), _four(x, row + 3, i)
            for j in range(outputs):
                column = wa[j], wb[j], wc[j], wd[j]
                ya[j] += _dot(a, column)
                yb[j] += _dot(b, column)
                yc[j] += _dot(c, column)
                yd[j] += _dot(d, column)
    for row in range(rows - rows % 4, rows):
        y = out[row]
        for i in range(0, inputs - 3, 4):
            wa, wb, wc, wd = weight[i], weight[i + 1], weight[i + 2], weight[i + 3]
            a = _four(x, row, i)
            for j in range(outputs):
                y[j] += _dot(a, (wa[j], wb[j], wc[j], wd[j]))
    for row in range(rows):
        y = out[row]
        for i in range(inputs - inputs % 4, inputs):
            for j in range(outputs):
                y[j] += x[row, i] * weight[i, j]
        if rectify:
            for j in range(outputs):
                y[j] = max(y[j], np.float32(0))
    return out


@kernel
def _dense_transposed(x: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    out = np.empty((len(x), len(weight)), np.float32)
    for row in range(len(x)):
        for j in range(len(weight)):
            total = bias[j]
            for i in range(x.shape[1]):
                total += x[row, i] * weight[j, i]
            out[row, j] = total
    return out
