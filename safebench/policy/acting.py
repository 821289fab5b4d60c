"""How a policy acts, written once: for the compiled actor, for torch and for ONNX.

A policy's input is the observation followed by what it remembers, as `PolicyShape.parts` lists.
Buffers store inputs, so a learner sees exactly what the actor saw. Inside, an action is its
amounts, which span [-1, 1], and then the index of each of its choices. The code here uses
arithmetic, slices of the last axis, and the operations of a `Backend`.
"""

import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np
from gymnasium import spaces
from pydantic import BaseModel, ConfigDict

from safebench.tasks.hosted.actions import ActionLayout
from safebench.verdicts.limits import discounted_limit

Array = Any
"""[B, ...]: of NumPy or torch, or a value in a graph."""
Weights = Mapping[str, np.ndarray]
LOG_STD_RANGE = (-5.0, 1.0)
FEATURE_CLIP = 10.0
LATENT_CLIP = 0.5
BARRED = -1e9
"""The logit of a barred option. Its chance is exactly 0, and unlike -inf it leaves no NaN."""
_SMALLEST_BUDGET, _SMALLEST_ENCODING = 1e-6, 1e-8
_TIE = 1e-6
"""Proposals that are so close in value count as equal, so that rounding cannot choose."""


class PolicyShape(BaseModel):
    """All that it takes to rebuild a policy around saved weights."""

    model_config = ConfigDict(frozen=True)

    kind: Literal[
        "gaussian", "categorical", "mixed", "squashed", "deterministic", "perturbed", "switching"
    ]
    """`gaussian` has one learned std per action; `squashed` a std per state, and a tanh. `mixed`
    is `gaussian` in its amounts, and `categorical` in each of its choices.
    `perturbed` shifts a decoder's action, and `switching` lets critics pick one of two."""
    observation_size: int
    action_space: dict[str, Any]
    hidden: tuple[int, ...]
    activation: str
    normalize_obs: bool
    origin: tuple[float, ...] = ()
    """Subtracted from observations in double precision, before all else."""
    history: int = 1
    budgets: int = 0
    """How many constraints' remaining budgets it tracks."""
    std: float = 0.5
    """The initial std of `gaussian`, and the sampling noise of `deterministic` and `switching`."""
    perturbation: float = 0.0
    """The largest shift that `perturbed` makes."""
    memory: int = 0
    context: int = 0
    """The sizes of a recurrent state, and of the summary of it that the network sees."""
    action_repeat: int = 1
    encoding: int = 0
    """The size of an encoder's output, which the network sees beside the encoder's input."""
    preferences: int = 0
    """How many it is conditioned on; see `policy.preference`."""
    changes: bool = False
    """Whether its history holds the changes between observations, and not the earlier ones."""
    masked: bool = False
    """Whether each observation is followed by an action mask."""
    encoded: int = 0
    """How many values a user's encoder makes of the observations, which `net` then takes."""
    images: tuple[tuple[int, int], ...] = ()
    """The ranges of an observation's columns that the encoder gets with one mean and scale."""

    @property
    def observed_size(self) -> int:
        return self.observation_size * self.history

    @cached_property
    def parts(self) -> dict[str, slice]:
        """The columns of an input: observations, newest first, and whatever else it remembers."""
        sizes = {"history": self.observed_size, "budget": self.budgets}
        sizes |= {"preference": 2 * self.preferences, "mask": self.mask_size, "memory": self.memory}
        sizes["decisions"] = int(self.kind == "switching")
        ends = itertools.pairwise(itertools.accumulate(sizes.values(), initial=0))
        return {name: slice(*end) for name, end in zip(sizes, ends, strict=True) if sizes[name]}

    @property
    def input_size(self) -> int:
        return max(part.stop for part in self.parts.values())

    @cached_property
    def actions(self) -> ActionLayout:
        return ActionLayout(_action_space(self.action_space))

    @cached_property
    def amounts(self) -> int:
        return self.actions.width - len(self.actions.options)

    @property
    def action_size(self) -> int:
        """Its amounts, and the options of its choices."""
        return self.amounts + self.actions.mask_size

    @property
    def mask_size(self) -> int:
        return self.actions.mask_size * self.masked


def describe_actions(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"dict": [[key, describe_actions(part)] for key, part in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"tuple": list(map(describe_actions, space))}
    if isinstance(space, spaces.Discrete):
        return {"n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiBinary):
        return {"bits": list(space.shape)}
    arrays = ("low", "high") if isinstance(space, spaces.Box) else ("nvec", "start")
    return {name: getattr(space, name).tolist() for name in arrays} | {"dtype": str(space.dtype)}


def _action_space(described: Mapping[str, Any]) -> spaces.Space:
    if "dict" in described:
        return spaces.Dict([(key, _action_space(part)) for key, part in described["dict"]])
    if "tuple" in described:
        return spaces.Tuple(map(_action_space, described["tuple"]))
    if "n" in described:
        return spaces.Discrete(described["n"], start=described["start"])
    if "bits" in described:
        return spaces.MultiBinary(described["bits"])
    if "nvec" in described:
        return spaces.MultiDiscrete(described["nvec"], described["dtype"], start=described["start"])
    low, high = (np.array(described[end], described["dtype"]) for end in ("low", "high"))
    return spaces.Box(low, high, dtype=low.dtype.type)


class Backend(Protocol):
    """Networks go by their names among the policy's weights. Torch needs only the first nine."""

    def join(self, parts: Sequence[Array]) -> Array: ...
    def tanh(self, x: Array) -> Array: ...
    def clip(self, x: Array, low: Any, high: Any = np.inf) -> Array: ...
    def mean_magnitude(self, x: Array) -> Array: ...
    def standardise(self, inputs: Array) -> Array: ...
    def affine(self, name: str, x: Array) -> Array: ...
    def mlp(self, name: str, x: Array) -> Array: ...
    def encode(self, features: Array) -> Array: ...
    def filled(self, like: Array, width: int, value: float) -> Array: ...
    def where(self, condition: Array, chosen: Array, otherwise: Array) -> Array: ...
    def argmax(self, x: Array) -> Array: ...
    def argmax_within(self, x: Array, groups: Sequence[slice]) -> Array: ...
    def columns(self, x: Array, order: np.ndarray) -> Array: ...
    def round(self, x: Array) -> Array: ...
    def look_up(self, table: np.ndarray, index: Array) -> Array: ...


def with_members_apart(weights: Weights) -> dict[str, np.ndarray]:
    """A `switching` policy's stack of critics, as the networks `critic0` to `critic3`."""
    stacked = {name: each for name, each in weights.items() if name.startswith("critics.")}
    return dict(weights) | {
        name.replace("critics", f"critic{member}"): part
        for name, each in stacked.items()
        for member, part in enumerate(each)
    }


class Acting:
    def __init__(self, shape: PolicyShape, ops: Any, weights: Weights | None = None) -> None:
        """`ops` is a `Backend`. Only a policy that takes real steps needs `weights`."""
        self.shape, self._parts, self._size = shape, shape.parts, shape.action_size
        self._ops: Backend = ops
        self._weights = weights or {}

    def first_input(self, obs: Array) -> Array:
        obs, mask = self._apart(obs)
        ops, earlier = self._ops, [obs * 0.0 if self.shape.changes else obs]
        parts = {"history": ops.join([obs] + earlier * (self.shape.history - 1))}
        for name, columns in itertools.islice(self._parts.items(), 1, None):
            parts[name] = ops.filled(obs, columns.stop - columns.start, float(name == "budget"))
        if "memory" in parts:
            no_action = ops.filled(obs, self._size, 0)
            parts["memory"] = self._remember(parts["memory"], parts["history"], no_action)
        return ops.join(list((parts | mask).values()))

    def next_input(self, inputs: Array, act: Array, obs: Array, cost: Array = None) -> Array:
        ops, parts = self._ops, {name: inputs[..., at] for name, at in self._parts.items()}
        obs, mask = self._apart(obs)
        size, parts["history"] = self.shape.observation_size, obs
        if kept := self.shape.observed_size - size:
            latest = obs - inputs[..., :size] if self.shape.changes else inputs[..., :size]
            parts["history"] = ops.join([obs, latest, inputs[..., size:kept]])
        if "budget" in parts:  # The share of each that is left.
            parts["budget"] = ops.clip(parts["budget"] - cost / self._budget, -1.0)
        if "memory" in parts:
            parts["memory"] = self._remember(parts["memory"], parts["history"], act)
        if "decisions" in parts:
            parts["decisions"] = parts["decisions"] + 1.0
        return ops.join(list((parts | mask).values()))

    def features(self, inputs: Array) -> Array:
        """Inputs as the networks take them."""
        x = self.plain_features(inputs)
        if self.shape.encoding:
            return self._ops.join([x, self.unit_sized(self._ops.mlp("encoder", x))])
        return x

    def plain_features(self, inputs: Array) -> Array:
        """Those that come before the encoding. Only observations are standardised."""
        ops, x = self._ops, self.standardised(inputs)
        if memory := self._parts.get("memory"):
            context = ops.tanh(ops.affine("memory.readout.{}", x[..., memory]))
            return ops.join([x[..., : memory.start], context])
        return x

    def standardised(self, inputs: Array) -> Array:
        return self._ops.standardise(inputs) if self.shape.normalize_obs else inputs

    def unit_sized(self, z: Array) -> Array:
        """Divided by its mean absolute value, so that an encoding can neither vanish nor grow."""
        return z / self._ops.clip(self._ops.mean_magnitude(z), _SMALLEST_ENCODING)

    def outputs(self, inputs: Array) -> Array:
        """The mean amounts before any tanh, with their log std if that is per state; logits."""
        features = self.features(inputs)
        return self._switched(features) if self.shape.kind == "switching" else self.head(features)

    def head(self, features: Array) -> Array:
        out = self._ops.mlp("net", self._ops.encode(features) if self.shape.encoded else features)
        if not self.shape.masked:
            return out
        bars, first = (features[..., self._parts["mask"]] - 1.0) * -BARRED, self.shape.amounts
        return self._ops.join([out[..., :first], out[..., first:] + bars]) if first else out + bars

    def greedy(self, inputs: Array) -> Array:
        ops, kind = self._ops, self.shape.kind
        if kind == "perturbed":
            return self.perturbed(inputs, ops.filled(inputs, 2 * self._size, 0))
        out = self.outputs(inputs)[..., : self._size]
        return (
            self.likeliest(out) if kind in ("gaussian", "categorical", "mixed") else ops.tanh(out)
        )

    def likeliest(self, out: Array) -> Array:
        """The action with these amounts and, of each choice, the option with the largest logit."""
        ops, first = self._ops, self.shape.amounts
        if self.shape.kind != "mixed":
            return out if first else ops.argmax(out)
        chosen = ops.argmax_within(out[..., first:], self.shape.actions.groups)
        return ops.join([out[..., :first], chosen]) if first else chosen

    def perturbed(self, inputs: Array, latent: Array) -> Array:
        ops, features = self._ops, self.features(inputs)
        act = ops.tanh(ops.mlp("decoder", ops.join([features, latent])))
        shift = ops.tanh(ops.mlp("net", ops.join([features, act])))
        return ops.clip(act + shift * self.shape.perturbation, -1.0, 1.0)

    def to_environment(self, act: Array) -> Array:
        """Flat, in the task's own range and order."""
        ops, shape = self._ops, self.shape
        if shape.kind == "categorical":
            return act + shape.action_space["start"]
        if not shape.amounts:
            return act + shape.actions.low
        if shape.kind == "mixed":
            act = ops.columns(act, self._order)
        if self._scaling:
            bottom, width = self._scaling
            act = (act + 1.0) / 2.0 * width + bottom
        if self._is_rounded:
            act = ops.where(shape.actions.is_whole, ops.round(act), act)
        return ops.clip(act, *self._bounds)

    def _apart(self, obs: Array) -> tuple[Array, dict[str, Array]]:
        size = self.shape.observation_size
        return (obs[..., :size], {"mask": obs[..., size:]}) if self.shape.masked else (obs, {})

    @cached_property
    def _order(self) -> np.ndarray:
        """Where each of the task's columns is among ours."""
        return np.argsort(np.argsort(self.shape.actions.is_choice, kind="stable"))

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """A `Box` of floats is scaled in its own precision."""
        actions = self.shape.actions
        dtype = float if actions.is_nested or actions.is_whole.any() else actions.space.dtype
        return actions.low.astype(dtype), actions.high.astype(dtype)

    @cached_property
    def _scaling(self) -> tuple[np.ndarray, np.ndarray] | None:
        """What -1 stands for, and the width up to 1. A choice's index only gains its start."""
        actions, dtype = self.shape.actions, self._bounds[0].dtype
        bottom, top = np.where(actions.is_choice, [actions.low - 1, actions.low + 1], actions.span)
        if (bottom == -1).all() and (top == 1).all():
            return None
        return bottom.astype(dtype), top.astype(dtype) - bottom.astype(dtype)

    @cached_property
    def _is_rounded(self) -> bool:
        return bool((self.shape.actions.is_whole & ~self.shape.actions.is_choice).any())

    @cached_property
    def _budget(self) -> np.ndarray:
        return np.maximum(self._weights["budget"], _SMALLEST_BUDGET)

    @cached_property
    def _pace(self) -> np.ndarray:
        """[T]: at each step, the discounted cost of a budget of 1 spread evenly over the rest."""
        left, gamma = np.arange(int(self._weights["horizon"]), 0, -1), self._weights["cost_gamma"]
        return discounted_limit(np.ones(len(left)), left, float(gamma))

    def _remember(self, hidden: Array, observed: Array, act: Array) -> Array:
        """One step of a GRU, whose gates are in the order reset, update, new."""
        ops, size = self._ops, self.shape.memory
        new = ops.affine("memory.gru.{}_ih_l0", ops.join([self.standardised(observed), act]))
        old = ops.affine("memory.gru.{}_hh_l0", hidden)
        gates = (ops.tanh((new + old)[..., : 2 * size] / 2.0) + 1.0) / 2.0
        fresh = ops.tanh(new[..., 2 * size :] + gates[..., :size] * old[..., 2 * size :])
        return fresh + gates[..., size:] * (hidden - fresh)

    def _switched(self, features: Array) -> Array:
        """Of two heads, the better if the cost of both fits the budget, and otherwise the safer."""
        ops, size = self._ops, self._size
        observed, left, step = (features[..., columns] for columns in self._parts.values())
        both, rewards, costs = ops.mlp("net", observed), [], []
        heads = both[..., :size], both[..., size:]
        for head in heads:
            q = [ops.mlp(f"critic{k}", ops.join([observed, ops.tanh(head)])) for k in range(4)]
            rewards.append(ops.where(q[0] < q[1], q[0], q[1]))
            costs.append(ops.where(q[2] < q[3], q[3], q[2]))
        better = ops.where(rewards[0] + _TIE < rewards[1], heads[1], heads[0])
        safer = ops.where(costs[1] < costs[0], heads[1], heads[0])
        allowance = ops.clip(left, 0.0) * self._budget * ops.look_up(self._pace, step)
        return ops.where(ops.where(costs[1] < costs[0], *costs) < allowance, better, safer)
