"""The policy: its network, observation statistics, action range and per-episode memory.

Its input is the observation followed by its memory: earlier observations, newest first, and then
the share of the cost budget that is left. Buffers store inputs, so every learner sees exactly what
the policy saw. Inside, continuous actions span [-1, 1]; `to_environment` maps them to the task's.
"""

import math
from typing import Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from pydantic import BaseModel, ConfigDict
from tianshou.algorithm.algorithm_base import Policy
from tianshou.data import Batch
from torch import Tensor, nn

from safebench.algorithms.distributions import Categorical, Gaussian
from safebench.algorithms.networks import MLP
from safebench.algorithms.normalizer import Normalizer

_LOG_STD_RANGE = (-5.0, 1.0)
_SMALLEST_BUDGET = 1e-6


class PolicyShape(BaseModel):
    """All that it takes to rebuild a policy around saved weights."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["gaussian", "categorical", "squashed", "deterministic"]
    """`gaussian` has one learned std per action; `squashed` a std per state, and a tanh."""
    observation_size: int
    action_space: dict[str, Any]
    hidden: tuple[int, ...]
    activation: str
    normalize_obs: bool
    history: int = 1
    budgets: int = 0
    """How many constraints' remaining budgets it tracks."""
    std: float = 0.5
    """The initial std of `gaussian`, and the exploration noise of `deterministic`."""


def describe_actions(space: spaces.Box | spaces.Discrete) -> dict[str, Any]:
    if isinstance(space, spaces.Discrete):
        return {"n": int(space.n), "start": int(space.start)}
    return {"low": space.low.tolist(), "high": space.high.tolist(), "dtype": str(space.dtype)}


class SafePolicy(Policy):
    budget: Tensor

    def __init__(self, shape: PolicyShape) -> None:
        actions: dict[str, Any] = shape.action_space
        if "n" in actions:
            space: Any = spaces.Discrete(actions["n"], start=actions["start"])
            self.action_size = actions["n"]
        else:
            low, high = (np.array(actions[end], actions["dtype"]) for end in ("low", "high"))
            space = spaces.Box(low, high, dtype=low.dtype.type)
            self.action_size = low.size
            self._is_unit_range = bool((low == -1).all() and (high == 1).all())
        super().__init__(action_space=space, action_scaling="low" in actions)
        self.shape = shape
        self._observed = shape.observation_size * shape.history
        self.input_size = self._observed + shape.budgets
        self.normalizer = Normalizer(self._observed)
        outputs = self.action_size * (2 if shape.kind == "squashed" else 1)
        self.net = MLP(self.input_size, shape.hidden, outputs, shape.activation, output_gain=0.01)
        if shape.kind == "gaussian":
            self.log_std = nn.Parameter(torch.full((1, self.action_size), math.log(shape.std)))
        self.register_buffer("budget", torch.ones(shape.budgets))

    @staticmethod
    def _compile() -> None:
        """Tianshou would spend three seconds compiling return routines that we do not call."""

    # Tensors, for learning.

    def features(self, inputs: Tensor) -> Tensor:
        """Inputs as the networks take them. Budgets are in [-1, 1] already."""
        if not self.shape.normalize_obs:
            return inputs
        if not self.shape.budgets:
            return self.normalizer.forward(inputs)
        observed, budgets = inputs.split([self._observed, self.shape.budgets], dim=-1)
        return torch.cat([self.normalizer.forward(observed), budgets], dim=-1)

    def observe(self, inputs: Tensor) -> None:
        """Add training inputs to the observation statistics."""
        if self.shape.normalize_obs:
            self.normalizer.observe(inputs[:, : self._observed])

    def distribution(self, features: Tensor) -> Any:
        """A `Gaussian` (before the tanh, if squashed) or a `Categorical`."""
        out = self.net.forward(features)
        if self.shape.kind == "categorical":
            return Categorical(out.log_softmax(-1))
        if self.shape.kind == "gaussian":
            return Gaussian(out, self.log_std + 0)  # A copy: the parameter changes in place.
        mean, log_std = out.chunk(2, dim=-1)
        return Gaussian(mean, log_std.clamp(*_LOG_STD_RANGE))

    def deterministic_action(self, features: Tensor) -> Tensor:
        return torch.tanh(self.net.forward(features))

    def forward(self, batch: Batch, state: Any = None, **_: Any) -> Batch:
        """Tianshou's interface: greedy actions for the inputs in `batch.obs`."""
        return Batch(act=self.choose(np.asarray(batch.obs, np.float32), None), state=state)

    # Arrays, for acting.

    def first_input(self, obs: np.ndarray) -> np.ndarray:
        parts = [obs] * self.shape.history + [np.ones((len(obs), self.shape.budgets))]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def next_input(
        self, inputs: np.ndarray, act: np.ndarray, obs: np.ndarray, cost: np.ndarray
    ) -> np.ndarray:
        if self.input_size == obs.shape[1]:
            return obs.astype(np.float32)
        parts = [obs, inputs[:, : self._observed - obs.shape[1]]]
        if self.shape.budgets:
            budget = np.maximum(self.budget.cpu().numpy(), _SMALLEST_BUDGET)
            parts.append(np.maximum(inputs[:, self._observed :] - cost / budget, -1))
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def choose(self, inputs: np.ndarray, random: np.random.Generator | None) -> np.ndarray:
        """Actions sampled with `random`, or greedy ones without it."""
        with torch.inference_mode():
            features = self.features(torch.from_numpy(inputs).to(self.budget.device))
            out = self.net.forward(features).cpu().numpy()
        kind = self.shape.kind
        if kind == "categorical":
            return (out if random is None else out + random.gumbel(size=out.shape)).argmax(axis=1)
        mean = out[:, : self.action_size]
        if random is None:
            return mean if kind == "gaussian" else np.tanh(mean)
        noise = random.standard_normal(mean.shape, np.float32)
        if kind == "gaussian":
            return mean + np.exp(self.log_std.numpy(force=True)) * noise
        if kind == "squashed":
            return np.tanh(mean + np.exp(out[:, self.action_size :].clip(*_LOG_STD_RANGE)) * noise)
        return (np.tanh(mean) + self.shape.std * noise).clip(-1, 1)

    def random_actions(self, count: int, random: np.random.Generator) -> np.ndarray:
        if self.shape.kind == "categorical":
            return random.integers(self.action_size, size=count)
        return random.uniform(-1, 1, (count, self.action_size)).astype(np.float32)

    def to_environment(self, act: np.ndarray) -> np.ndarray:
        space = self.action_space
        if self.shape.kind == "categorical":
            return act + space.start
        act = act.reshape(-1, *space.shape)
        if not self._is_unit_range:
            act = space.low + (act + 1) / 2 * (space.high - space.low)
        return np.minimum(np.maximum(act, space.low), space.high).astype(space.dtype, copy=False)
