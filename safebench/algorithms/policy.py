"""The policy as it learns: its network and observation statistics, on the update's device."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from tianshou.algorithm.algorithm_base import Policy
from tianshou.data import Batch
from torch import Tensor, nn
from torch.nn import functional

from safebench.algorithms.distributions import Categorical, Choices, Gaussian, Mixed
from safebench.algorithms.encoder import Encoder
from safebench.algorithms.networks import MLP, Memory
from safebench.common.errors import UsageError
from safebench.policy.acting import BARRED, FEATURE_CLIP, LOG_STD_RANGE, Acting, PolicyShape
from safebench.policy.actor import Actor
from safebench.policy.encoder import GRAPH

_VARIANCE_FLOOR = 1e-8


class Normalizer(nn.Module):
    """Standardises by the mean and variance of all that `observe` has seen; at first, nothing."""

    def __init__(self, size: int, images: Sequence[slice] = ()) -> None:
        super().__init__()
        self._images = images
        self.count = nn.Buffer(torch.zeros((), dtype=torch.float64))
        self.mean = nn.Buffer(torch.zeros(size, dtype=torch.float64))
        self.variance = nn.Buffer(torch.zeros(size, dtype=torch.float64))
        self.has_varied = nn.Buffer(torch.zeros(size))
        self.shift = nn.Buffer(torch.zeros(size))
        self.scale = nn.Buffer(torch.ones(size))

    def forward(self, obs: Tensor) -> Tensor:
        return (obs - self.shift).mul_(self.scale).clamp_(-FEATURE_CLIP, FEATURE_CLIP)

    def observe(self, obs: Tensor, *, frozen: bool = False) -> None:
        """Merge a batch [B, O] in, by Chan et al.'s pairwise formula.

        Once it is `frozen`, only the columns that had never varied before still follow.
        """
        # Measured from one of its rows, a column that never varies has exactly no variance.
        offsets = obs - obs[0]
        mean_offset = offsets.mean(0)
        variance = offsets.sub_(mean_offset).square_().mean(0).double()
        mean = obs[0].double() + mean_offset
        for image in self._images:  # A convolution takes all of its pixels to be alike.
            variance[image] = variance[image].mean() + mean[image].var(correction=0)
            mean[image] = mean[image].mean()
        gap = mean - self.mean
        self.count.add_(len(obs))
        share = len(obs) / self.count
        self.mean.add_(share * gap)
        self.variance.add_(share * (variance - self.variance + (1 - share) * gap.square()))
        if not frozen:
            self.has_varied.copy_(self.variance > 0)
        kept = (self.has_varied > 0) & frozen
        self.shift.copy_(torch.where(kept, self.shift, self.mean))
        # Nothing was learned of a column that has never varied, so a change in it is ignored.
        scale = (self.variance + _VARIANCE_FLOOR).rsqrt() * (self.variance > 0)
        self.scale.copy_(torch.where(kept, self.scale, scale))


class _Torch:
    """The `Backend` of a policy that learns. It also acts in models, where it tracks no budget."""

    tanh, clip = staticmethod(torch.tanh), staticmethod(torch.clamp)

    def __init__(self, policy: "SafePolicy") -> None:
        self._policy = policy

    def join(self, parts: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(parts), dim=-1) if len(parts) > 1 else parts[0]

    def mean_magnitude(self, x: Tensor) -> Tensor:
        return x.abs().mean(-1, keepdim=True)

    def standardise(self, inputs: Tensor) -> Tensor:
        size, normalizer = self._policy.shape.observed_size, self._policy.normalizer
        if inputs.shape[-1] == size:
            return normalizer.forward(inputs)
        return self.join([normalizer.forward(inputs[..., :size]), inputs[..., size:]])

    def affine(self, name: str, x: Tensor) -> Tensor:
        weight, bias = (self._policy.get_parameter(name.format(k)) for k in ("weight", "bias"))
        return functional.linear(x, weight, bias)

    def mlp(self, name: str, x: Tensor) -> Tensor:
        return getattr(self._policy, name).forward(x)

    def encode(self, features: Tensor) -> Tensor:
        return features  # `net` holds the encoder.

    def filled(self, like: Tensor, width: int, value: float) -> Tensor:
        return like.new_full((len(like), width), value)


class SafePolicy(Policy):
    def __init__(self, shape: PolicyShape, encoder: Encoder | None = None) -> None:
        actions = shape.actions
        # Tianshou knows no nested space.
        space = spaces.flatten_space(actions.space) if actions.is_nested else actions.space
        super().__init__(action_space=space, action_scaling=not actions.options)
        self.shape, self.action_size = shape, shape.action_size
        self.acting = Acting(shape, _Torch(self))
        plain = shape.observed_size + shape.budgets * (shape.kind != "switching") + shape.context
        plain += 2 * shape.preferences + shape.mask_size
        self.input_size = plain + shape.encoding
        frames = range(0, shape.observed_size, shape.observation_size)
        images = [slice(at + first, at + end) for at in frames for first, end in shape.images]
        self.normalizer = Normalizer(shape.observed_size, images)
        self._graph = {GRAPH: encoder.graph()} if encoder else {}
        inputs = self.input_size + (self.action_size if shape.kind == "perturbed" else 0)
        outputs = self.action_size * (2 if shape.kind in ("squashed", "switching") else 1)
        self.net = MLP(
            inputs, shape.hidden, outputs, shape.activation, output_gain=0.01, encoder=encoder
        )
        self.learns_std = shape.kind in ("gaussian", "mixed") and shape.amounts > 0
        if self.learns_std:
            self.log_std = nn.Parameter(torch.full((1, shape.amounts), math.log(shape.std)))
        if shape.kind == "mixed":
            counts, options = np.array(actions.options)[:, None], np.arange(max(actions.options))
            places = shape.amounts + counts.cumsum()[:, None] - counts + options % counts
            self._logit_places = nn.Buffer(torch.from_numpy(places), persistent=False)
            padding = torch.from_numpy(options >= counts) * BARRED
            self._padding = nn.Buffer(padding, persistent=False)
        if shape.kind == "deterministic":
            self.register_buffer("log_std", torch.full((1, self.action_size), shape.std).log())
        self.budget = nn.Buffer(torch.ones(shape.budgets))
        if shape.kind == "switching":
            self.horizon = nn.Buffer(torch.ones((), dtype=torch.float64))
            self.cost_gamma = nn.Buffer(torch.ones((), dtype=torch.float64))
            self.margin = nn.Buffer(torch.ones((), dtype=torch.float64))
        if count := shape.preferences:
            self.preference, self.small_price = (nn.Buffer(torch.ones(count)) for _ in range(2))
            self.log_prices = nn.Buffer(torch.zeros(2, count))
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
        return self.acting.features(inputs)

    def observe(self, inputs: Tensor, *, frozen: bool = False) -> None:
        """Add training inputs to the observation statistics."""
        if self.shape.normalize_obs:
            self.normalizer.observe(inputs[:, : self.shape.observed_size], frozen=frozen)

    def distribution(self, features: Tensor) -> Any:
        """A `Gaussian` (before the tanh, if squashed), a `Categorical`, `Choices` or `Mixed`."""
        out = self.acting.head(features)
        if self.shape.kind == "categorical":
            return Categorical(out.log_softmax(-1))
        if self.shape.kind == "mixed":
            logits = out.index_select(-1, self._logit_places.flatten())
            choices = (logits.unflatten(-1, self._padding.shape) + self._padding).log_softmax(-1)
            if not self.learns_std:
                return Choices(choices)
            return Mixed(out[..., : self.shape.amounts], self.log_std + 0, choices)
        if self.shape.kind == "gaussian":
            return Gaussian(out, self.log_std + 0)  # A copy: the parameter changes in place.
        mean, log_std = out.chunk(2, dim=-1)
        return Gaussian(mean, log_std.clamp(*LOG_STD_RANGE))

    def deterministic_action(self, features: Tensor) -> Tensor:
        return torch.tanh(self.net.forward(features))

    def weights(self) -> dict[str, np.ndarray]:
        state = self.state_dict()
        return {name: each.numpy(force=True).copy() for name, each in state.items()} | self._graph

    def actor(self) -> Actor:
        """A copy of the policy as it is now, to act with."""
        return Actor(self.shape, self.weights())

    def forward(self, batch: Batch, state: Any = None, **_: Any) -> Batch:
        """Tianshou's interface: greedy actions for the inputs in `batch.obs`."""
        shape = self.shape
        if shape.masked or shape.kind == "mixed" or shape.actions.is_nested:
            raise UsageError("this policy has masks or mixed actions, so it needs a CostCollector.")
        if shape.input_size > shape.observation_size or shape.action_repeat > 1:
            raise UsageError("this policy remembers its episode, so it needs a CostCollector.")
        inputs = np.ascontiguousarray(batch.obs, np.float32)
        return Batch(act=self.actor().choose(inputs, None), state=state)
