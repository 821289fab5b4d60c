"""A policy as it acts: fixed weights, the action range and per-episode memory, with no torch.

Collection, evaluation and `load_policy` all act through this class. Its input is the observation
followed by its memory: earlier observations, newest first, and then either the share of each cost
budget that is left or a recurrent state; a `switching` policy also counts its steps. Buffers store
inputs, so a learner sees exactly what the actor saw. Inside, continuous actions span [-1, 1];
`to_environment` maps them to the task's range.

The network is a compiled loop. For a few dozen rows that is several times quicker than torch, and
a row's result does not depend on how many others there are.
"""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from gymnasium import spaces
from pydantic import BaseModel, ConfigDict, Field

from safebench.algorithms.limits import discounted_limit
from safebench.tasks.compiled import kernel

LOG_STD_RANGE = (-5.0, 1.0)
FEATURE_CLIP = 10.0
SMALLEST_BUDGET = 1e-6
LATENT_CLIP = 0.5
SMALLEST_ENCODING = 1e-8
TIE = 1e-6
"""Proposals that are so close in value count as equal, so that rounding cannot choose."""


class PolicyShape(BaseModel):
    """All that it takes to rebuild a policy around saved weights."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["gaussian", "categorical", "squashed", "deterministic", "perturbed", "switching"]
    """`gaussian` has one learned std per action; `squashed` a std per state, and a tanh.
    `perturbed` shifts a decoder's action, and `switching` lets critics pick one of two."""
    observation_size: int
    action_space: dict[str, Any]
    hidden: tuple[int, ...]
    activation: str
    normalize_obs: bool
    origin: tuple[float, ...] = Field((), exclude_if=lambda origin: not origin)
    """Subtracted from observations in double precision."""
    history: int = 1
    budgets: int = 0
    """How many constraints' remaining budgets it tracks."""
    std: float = 0.5
    """The initial std of `gaussian`, and the sampling noise of `deterministic` and `switching`."""
    perturbation: float = Field(0.0, exclude_if=lambda bound: not bound)
    """The largest shift that `perturbed` makes."""
    memory: int = Field(0, exclude_if=lambda size: not size)
    context: int = Field(0, exclude_if=lambda size: not size)
    """The sizes of a recurrent state, and of the summary of it that the network sees."""
    action_repeat: int = Field(1, exclude_if=lambda steps: steps == 1)
    encoding: int = Field(0, exclude_if=lambda size: not size)
    """The size of an encoder's output, which the network sees beside the encoder's input."""

    @property
    def observed_size(self) -> int:
        return self.observation_size * self.history

    @property
    def action_size(self) -> int:
        return self.action_space.get("n") or np.size(self.action_space["low"])

    def gymnasium_actions(self) -> spaces.Box | spaces.Discrete:
        actions = self.action_space
        if "n" in actions:
            return spaces.Discrete(actions["n"], start=actions["start"])
        low, high = (np.array(actions[end], actions["dtype"]) for end in ("low", "high"))
        return spaces.Box(low, high, dtype=low.dtype.type)


def describe_actions(space: spaces.Box | spaces.Discrete) -> dict[str, Any]:
    if isinstance(space, spaces.Discrete):
        return {"n": int(space.n), "start": int(space.start)}
    return {"low": space.low.tolist(), "high": space.high.tolist(), "dtype": str(space.dtype)}


def spending_pace(weights: Mapping[str, np.ndarray]) -> np.ndarray:
    """[T]: at each step, the discounted cost of spreading a budget of 1 evenly over the rest."""
    steps_left = np.arange(int(weights["horizon"]), 0, -1)
    return discounted_limit(np.ones(len(steps_left)), steps_left, float(weights["cost_gamma"]))


def switch(reward: np.ndarray, cost: np.ndarray, allowance: np.ndarray) -> np.ndarray:
    """[B] from values [proposals, B]: the best that is within its allowance, or else the safest."""
    allowed, reward = cost < allowance, reward - TIE * np.arange(len(reward))[:, None]
    return np.where(allowed.any(0), np.where(allowed, reward, -np.inf).argmax(0), cost.argmin(0))


def weights_of_critics(weights: Mapping[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    """Of a `switching` policy's two reward critics, and then of its two cost critics."""
    stacked = {name: each for name, each in weights.items() if name.startswith("critics.")}
    return [{name: each[member] for name, each in stacked.items()} for member in range(4)]


class _Network:
    """The `MLP` of that name among the weights."""

    def __init__(self, shape: PolicyShape, weights: Mapping[str, np.ndarray], name: str) -> None:
        self._layers = [
            (weights[f"{name}.weight{layer}"].T.copy(), weights[f"{name}.bias{layer}"].ravel())
            for layer in range(len(shape.hidden))
        ]
        self._head = (weights[f"{name}.head_weight"], weights[f"{name}.head_bias"].ravel())
        self._rectify = shape.activation == "relu"

    def __call__(self, x: np.ndarray) -> np.ndarray:
        for weight, bias in self._layers:
            x = _dense(x, weight, bias, self._rectify)
            x = x if self._rectify else np.tanh(x)
        return _dense_transposed(x, *self._head)


class Actor:
    """`weights` is a `SafePolicy`'s state, as arrays."""

    def __init__(self, shape: PolicyShape, weights: Mapping[str, np.ndarray]) -> None:
        self.shape, self._size, self.action_repeat = shape, shape.action_size, shape.action_repeat
        self._net, self._switches = _Network(shape, weights, "net"), shape.kind == "switching"
        if shape.kind == "perturbed":
            self._decoder = _Network(shape, weights, "decoder")
        if shape.encoding:
            self._encoder = _Network(shape, weights, "encoder")
        if self._switches:
            self._critics = [_Network(shape, w, "critics") for w in weights_of_critics(weights)]
            self._pace = spending_pace(weights)
        self._origin = np.array(shape.origin)
        self._statistics = (weights["normalizer.shift"], weights["normalizer.scale"])
        self._budget = np.maximum(weights["budget"], SMALLEST_BUDGET)
        self._std = np.exp(weights["log_std"]) if shape.kind == "gaussian" else shape.std
        self._memory = {name: w for name, w in weights.items() if name.startswith("memory.")}
        actions = shape.action_space
        if shape.kind != "categorical":
            self._low, self._high = (
                np.array(actions[k], actions["dtype"]) for k in ("low", "high")
            )
            self._is_unit_range = bool((self._low == -1).all() and (self._high == 1).all())

    def first_input(self, obs: np.ndarray) -> np.ndarray:
        obs = obs - self._origin if self.shape.origin else obs
        parts = [obs] * self.shape.history + [np.ones((len(obs), self.shape.budgets))]
        if self._memory:
            hidden, act = (np.zeros((len(obs), size)) for size in (self.shape.memory, self._size))
            parts.append(self._remember(hidden, parts, act))
        if self._switches:
            parts.append(np.zeros((len(obs), 1)))
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def next_input(
        self, inputs: np.ndarray, act: np.ndarray, obs: np.ndarray, cost: np.ndarray
    ) -> np.ndarray:
        obs = obs - self._origin if self.shape.origin else obs
        if inputs.shape == obs.shape:
            return obs.astype(np.float32)
        observed = self.shape.observed_size
        parts = [obs, inputs[:, : observed - obs.shape[1]]]
        if budgets := self.shape.budgets:
            left = inputs[:, observed : observed + budgets]
            parts.append(np.maximum(left - cost / self._budget, -1))
        if self._switches:
            parts.append(inputs[:, -1:] + 1)
        if self._memory:
            parts.append(self._remember(inputs[:, observed:], parts, act))
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def choose(self, inputs: np.ndarray, random: np.random.Generator | None) -> np.ndarray:
        """Actions sampled with `random`, or greedy ones without it."""
        features, kind = self._features(inputs), self.shape.kind
        if kind == "perturbed":
            return self._perturbed(features, random)
        out = self._switched(features) if self._switches else self._net(features)
        if kind == "categorical":
            return (out if random is None else out + random.gumbel(size=out.shape)).argmax(axis=1)
        mean = out[:, : self._size]
        if random is None:
            return mean if kind == "gaussian" else np.tanh(mean)
        noise = random.standard_normal(mean.shape, np.float32)
        if kind == "gaussian":
            return mean + self._std * noise
        if kind == "squashed":
            return np.tanh(mean + np.exp(out[:, self._size :].clip(*LOG_STD_RANGE)) * noise)
        return (np.tanh(mean) + self._std * noise).clip(-1, 1)

    def random_actions(self, count: int, random: np.random.Generator) -> np.ndarray:
        if self.shape.kind == "categorical":
            return random.integers(self._size, size=count)
        return random.uniform(-1, 1, (count, self._size)).astype(np.float32)

    def to_environment(self, act: np.ndarray) -> np.ndarray:
        if self.shape.kind == "categorical":
            return act + self.shape.action_space["start"]
        low, high = self._low, self._high
        act = act.reshape(-1, *low.shape)
        if not self._is_unit_range:
            act = low + (act + 1) / 2 * (high - low)
        return np.minimum(np.maximum(act, low), high).astype(low.dtype, copy=False)

    def _remember(self, hidden: np.ndarray, seen: list[np.ndarray], act: np.ndarray) -> np.ndarray:
        """One step of `Memory`'s GRU, whose gates are in the order reset, update, new."""
        x = np.concatenate([*seen, act], axis=1, dtype=np.float32)
        x = _standardise(x, *self._statistics) if self.shape.normalize_obs else x
        new = np.split(self._recurrent_layer("gru.{}_ih_l0", x), 3, axis=1)
        old = np.split(self._recurrent_layer("gru.{}_hh_l0", hidden), 3, axis=1)
        reset, keep = ((1 + np.tanh((new[gate] + old[gate]) / 2)) / 2 for gate in (0, 1))
        return keep * hidden + (1 - keep) * np.tanh(new[2] + reset * old[2])

    def _recurrent_layer(self, name: str, x: np.ndarray) -> np.ndarray:
        weight, bias = (self._memory[f"memory.{name.format(part)}"] for part in ("weight", "bias"))
        return _dense_transposed(np.ascontiguousarray(x, np.float32), weight, bias)

    def _features(self, inputs: np.ndarray) -> np.ndarray:
        x = _standardise(inputs, *self._statistics) if self.shape.normalize_obs else inputs
        if self._memory:
            observed, hidden = np.split(x, [self.shape.observed_size], axis=1)
            x = np.hstack([observed, np.tanh(self._recurrent_layer("readout.{}", hidden))])
        if self.shape.encoding:
            z = self._encoder(x)
            x = np.hstack([x, z / np.abs(z).mean(1, keepdims=True).clip(min=SMALLEST_ENCODING)])
        return x

    def _perturbed(self, features: np.ndarray, random: np.random.Generator | None) -> np.ndarray:
        latent = np.zeros((len(features), 2 * self._size), np.float32)
        if random is not None:
            latent = random.standard_normal(latent.shape, np.float32).clip(
                -LATENT_CLIP, LATENT_CLIP
            )
        act = np.tanh(self._decoder(np.hstack([features, latent])))
        shift = self.shape.perturbation * np.tanh(self._net(np.hstack([features, act])))
        return (act + shift).clip(-1, 1)

    def _switched(self, features: np.ndarray) -> np.ndarray:
        """The chosen head's action before its tanh."""
        observed, left, step = features[:, :-2].copy(), features[:, -2], features[:, -1]
        heads = np.stack(np.hsplit(self._net(observed), 2))
        pairs = np.vstack([np.hstack([observed, np.tanh(head)]) for head in heads])
        q = np.stack([critic(pairs).reshape(2, -1) for critic in self._critics])
        pace = self._pace.take(step.astype(int), mode="clip")
        chosen = switch(q[:2].min(0), q[2:].max(0), left.clip(min=0) * self._budget * pace)
        return heads[chosen, np.arange(len(features))]


@kernel
def _standardise(inputs: np.ndarray, shift: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Budgets, which come after the observations, stay as they are."""
    out, clip = inputs.copy(), np.float32(FEATURE_CLIP)
    for row in range(len(inputs)):
        for i in range(len(shift)):
            out[row, i] = min(max((inputs[row, i] - shift[i]) * scale[i], -clip), clip)
    return out


@kernel
def _dense(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, rectify: bool) -> np.ndarray:
    inputs, outputs = weight.shape
    out = np.empty((len(x), outputs), np.float32)
    for row in range(len(x)):
        y = out[row]
        for j in range(outputs):
            y[j] = bias[j]
        # Four inputs at a time: the inner loop is bound by loads and stores of y.
        for i in range(0, inputs - 3, 4):
            a, b, c, d = x[row, i], x[row, i + 1], x[row, i + 2], x[row, i + 3]
            wa, wb, wc, wd = weight[i], weight[i + 1], weight[i + 2], weight[i + 3]
            for j in range(outputs):
                y[j] += (a * wa[j] + b * wb[j]) + (c * wc[j] + d * wd[j])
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
