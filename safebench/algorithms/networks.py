"""Multi-layer perceptrons, alone or as a stack that is computed together."""

import copy
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_ROWS_IN_CACHE = 1024


def _tanh(x: Tensor) -> Tensor:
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
    ) -> None:
        super().__init__()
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
        weights: Any = self._parameters
        if frozen:
            weights = {name: weight.detach() for name, weight in weights.items()}
        affine = torch.addmm if self.members is None else torch.baddbmm
        if self.members is not None and x.dim() == 2:
            x = x.expand(self.members, -1, -1)
        x = x.mT
        for weight, bias in self._names:
            x = self._activation(affine(weights[bias], weights[weight], x))
        return affine(weights["head_bias"], weights["head_weight"], x).mT


@torch.no_grad()
def soft_update(target: MLP, source: MLP, rate: float) -> None:
    weights: Any = [list(network._parameters.values()) for network in (target, source)]
    torch._foreach_lerp_(weights[0], weights[1], rate)


def target_copy(network: MLP) -> MLP:
    return copy.deepcopy(network).requires_grad_(False)
