"""Multi-layer perceptrons, alone or as a stack that is computed at once, and a GRU."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from safebench.algorithms.encoder import Encoder

_ROWS_IN_CACHE = 1024
_hidden_dtype = ContextVar("hidden_dtype", default=torch.float32)


@contextmanager
def hidden_layers_in(dtype: torch.dtype) -> Iterator[None]:
    """The precision in which every `MLP` computes. Weights and output layers keep their own."""
    token = _hidden_dtype.set(dtype)
    try:
        yield
    finally:
        _hidden_dtype.reset(token)


def _tanh(x: Tensor) -> Tensor:
    if x.dtype == torch.bfloat16:  # The form below would lose all detail near 0.
        return _tanh(x.float()).bfloat16()
    # On the CPU torch.tanh takes eight times as long as a sigmoid.
    return 2 * torch.sigmoid(2 * x) - 1


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "silu": functional.silu,
    "tanh": _tanh,
}


class MLP(nn.Module):
    """[B, inputs] to [B, outputs]; with `members`, that many networks give [members, B, outputs].

    Weights start orthogonal, from torch's global generator, which the trainer seeds. Inside, the
    batch is the last axis: with few outputs, that is several times quicker on a CPU.

    An `encoder` takes the first inputs, and all members see its output in their place.
    """

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        activation: str = "relu",
        *,
        members: int | None = None,
        output_gain: float = 1.0,
        encoder: Encoder | None = None,
    ) -> None:
        super().__init__()
        self.encoder, inputs = encoder, inputs + (encoder.size - encoder.width if encoder else 0)
        self.members, self._activation = members, ACTIVATIONS[activation]
        self._names = [(f"weight{layer}", f"bias{layer}") for layer in range(len(hidden))]
        stack = () if members is None else (members,)

        def orthogonal(rows: int, columns: int, gain: float) -> nn.Parameter:
            weight = torch.empty(*stack, rows, columns)
            for matrix in weight.view(-1, rows, columns):
                nn.init.orthogonal_(matrix, gain)
            return nn.Parameter(weight)

        widths = [inputs, *hidden]
        for (weight, bias), (fan_in, width) in zip(
            self._names, itertools.pairwise(widths), strict=True
        ):
            self.register_parameter(weight, orthogonal(width, fan_in, math.sqrt(2)))
            self.register_parameter(bias, nn.Parameter(torch.zeros(*stack, width, 1)))
        self.head_weight = orthogonal(outputs, widths[-1], output_gain)
        self.head_bias = nn.Parameter(torch.zeros(*stack, outputs, 1))

    def forward(self, x: Tensor, *, frozen: bool = False) -> Tensor:
        """With `frozen`, gradients reach `x` and skip the weights, which halves their cost."""
        if x.shape[-2] > 2 * _ROWS_IN_CACHE and x.is_cpu:
            parts = x.split(_ROWS_IN_CACHE, dim=-2)
            return torch.cat([self.forward(part, frozen=frozen).mT for part in parts], dim=-1).mT
        if encoder := self.encoder:
            with torch.set_grad_enabled(torch.is_grad_enabled() and not frozen):
                encoded = encoder.forward(x[..., : encoder.width])
            x = torch.cat([encoded, x[..., encoder.width :]], dim=-1)
        weights: Any = self._parameters
        if frozen:
            weights = {name: weight.detach() for name, weight in weights.items()}
        own, x = x.dtype, x.mT
        inner = _hidden_dtype.get() if own == torch.float32 else own
        for weight, bias in self._names:
            layer = [weights[weight], weights[bias], x]
            layer = layer if inner == own else [part.to(inner) for part in layer]
            x = _layer(self._activation, *layer)
        x = x if inner == own else x.to(own)
        return _layer(lambda out: out, weights["head_weight"], weights["head_bias"], x).mT


def _layer(then: Callable[[Tensor], Tensor], weight: Tensor, bias: Tensor, x: Tensor) -> Tensor:
    if weight.dim() == 2:
        return then(torch.addmm(bias, weight, x))
    if x.dim() == 3:
        return then(torch.baddbmm(bias, weight, x))
    # Members that share their input are one product.
    return _layer(then, weight.flatten(0, 1), bias.flatten(0, 1), x).unflatten(0, weight.shape[:2])


@torch.no_grad()
def soft_update(target: MLP, source: MLP, rate: float) -> None:
    weights: Any = [
        list(each.parameters() if each.encoder else each._parameters.values())
        for each in (target, source)
    ]
    torch._foreach_lerp_(weights[0], weights[1], rate)


def target_copy(network: MLP) -> MLP:
    return copy.deepcopy(network).requires_grad_(False)


class Memory(nn.Module):
    """h_t = GRU(h_{t-1}, [s_t, a_{t-1}]), and the context z_t = tanh(W h_t + b)."""

    def __init__(self, inputs: int, size: int, context: int) -> None:
        super().__init__()
        self.gru, self.readout = nn.GRU(inputs, size), nn.Linear(size, context)

    def unroll(self, hidden: Tensor, observed: Tensor, previous_act: Tensor) -> Tensor:
        """From `hidden` [B, H] along [T, B, ...], the T states that follow."""
        states = []  # Cell by cell, since cuDNN's whole recurrence cannot be traced.
        for inputs in torch.cat([observed, previous_act], dim=-1):
            states.append(hidden := torch.gru_cell(inputs, hidden, *self.gru.parameters()))
        return torch.stack(states)

    def context(self, hidden: Tensor) -> Tensor:
        return self.readout(hidden).tanh()
