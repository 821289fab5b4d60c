"""The policy as it learns: its network and observation statistics, on the update's device."""

import math
from typing import Any

import numpy as np
import torch
from tianshou.algorithm.algorithm_base import Policy
from tianshou.data import Batch
from torch import Tensor, nn

from safebench.algorithms.actor import LOG_STD_RANGE, SMALLEST_ENCODING, Actor, PolicyShape
from safebench.algorithms.distributions import Categorical, Gaussian
from safebench.algorithms.memory import Memory
from safebench.algorithms.networks import MLP
from safebench.algorithms.normalizer import Normalizer
from safebench.errors import UsageError


def unit_sized(z: Tensor) -> Tensor:
    """Divided by its mean absolute value, so that an encoding can neither vanish nor grow."""
    return z / z.abs().mean(-1, keepdim=True).clamp(min=SMALLEST_ENCODING)


class SafePolicy(Policy):
    budget: Tensor
    horizon: Tensor
    cost_gamma: Tensor
    margin: Tensor

    def __init__(self, shape: PolicyShape) -> None:
        continuous = shape.kind != "categorical"
        super().__init__(action_space=shape.gymnasium_actions(), action_scaling=continuous)
        self.shape, self.action_size = shape, shape.action_size
        self._budgets_seen = 0 if shape.kind == "switching" else shape.budgets
        plain = shape.observed_size + self._budgets_seen + shape.context
        self.input_size = plain + shape.encoding
        self.normalizer = Normalizer(shape.observed_size)
        inputs = self.input_size + (self.action_size if shape.kind == "perturbed" else 0)
        outputs = self.action_size * (2 if shape.kind in ("squashed", "switching") else 1)
        self.net = MLP(inputs, shape.hidden, outputs, shape.activation, output_gain=0.01)
        if shape.kind == "gaussian":
            self.log_std = nn.Parameter(torch.full((1, self.action_size), math.log(shape.std)))
        self.register_buffer("budget", torch.ones(shape.budgets))
        if shape.kind == "switching":
            for name in ("horizon", "cost_gamma", "margin"):
                self.register_buffer(name, torch.ones((), dtype=torch.float64))
        if shape.encoding:
            self.encoder = MLP(plain, shape.hidden, shape.encoding, shape.activation)
            self.encoder.requires_grad_(False)
        if shape.memory:
            self.memory = Memory(
                shape.observed_size + self.action_size, shape.memory, shape.context
            )

    @staticmethod
    def _compile() -> None:
        """Tianshou would spend three seconds compiling return routines that we do not call."""

    def features(self, inputs: Tensor) -> Tensor:
        """Inputs as the networks take them."""
        x = self.plain_features(inputs)
        if self.shape.encoding:
            return torch.cat([x, unit_sized(self.encoder.forward(x))], dim=-1)
        return x

    def plain_features(self, inputs: Tensor) -> Tensor:
        """Those that come before the encoding. Budgets are in [-1, 1] already."""
        if self.shape.memory:
            observed, hidden = inputs.split([self.shape.observed_size, self.shape.memory], dim=-1)
            return torch.cat([self.standardised(observed), self.memory.context(hidden)], dim=-1)
        if not self.shape.normalize_obs:
            return inputs
        if not self._budgets_seen:
            return self.normalizer.forward(inputs)
        observed, budgets = inputs.split([self.shape.observed_size, self.shape.budgets], dim=-1)
        return torch.cat([self.normalizer.forward(observed), budgets], dim=-1)

    def standardised(self, observed: Tensor) -> Tensor:
        return self.normalizer.forward(observed) if self.shape.normalize_obs else observed

    def next_input(self, inputs: Tensor, act: Tensor, obs: Tensor) -> Tensor:
        """`Actor.next_input` for steps in a model, of a policy that tracks no budget."""
        size = self.shape.observed_size
        observed = torch.cat([obs, inputs[:, : size - obs.shape[1]]], dim=1)
        if not self.shape.memory:
            return observed
        hidden = self.memory.unroll(inputs[:, size:], self.standardised(observed)[None], act[None])
        return torch.cat([observed, hidden[0]], dim=1)

    def observe(self, inputs: Tensor, enough: int | None = None) -> None:
        """Add training inputs to the observation statistics, unless these have `enough`."""
        if self.shape.normalize_obs and (enough is None or self.normalizer.count.cpu() < enough):
            self.normalizer.observe(inputs[:, : self.shape.observed_size])

    def distribution(self, features: Tensor) -> Any:
        """A `Gaussian` (before the tanh, if squashed) or a `Categorical`."""
        out = self.net.forward(features)
        if self.shape.kind == "categorical":
            return Categorical(out.log_softmax(-1))
        if self.shape.kind == "gaussian":
            return Gaussian(out, self.log_std + 0)  # A copy: the parameter changes in place.
        mean, log_std = out.chunk(2, dim=-1)
        return Gaussian(mean, log_std.clamp(*LOG_STD_RANGE))

    def deterministic_action(self, features: Tensor) -> Tensor:
        return torch.tanh(self.net.forward(features))

    def weights(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy(force=True).copy() for name, tensor in self.state_dict().items()}

    def actor(self) -> Actor:
        """A copy of the policy as it is now, to act with."""
        return Actor(self.shape, self.weights())

    def forward(self, batch: Batch, state: Any = None, **_: Any) -> Batch:
        """Tianshou's interface: greedy actions for the inputs in `batch.obs`."""
        if (
            max(self.shape.history, self.shape.action_repeat) > 1
            or self.shape.budgets
            or self.shape.memory
        ):
            raise UsageError("this policy remembers its episode, so it needs a CostCollector.")
        inputs = np.ascontiguousarray(batch.obs, np.float32)
        return Batch(act=self.actor().choose(inputs, None), state=state)
