"""Multi-layer perceptrons, alone or as a stack that is computed together."""

import itertools
import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn


def _tanh(x: Tensor) -> Tensor:
    # On the CPU torch.tanh takes eight times as long as a sigmoid.
    return 2 * torch.sigmoid(2 * x) - 1


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {"relu": torch.relu_, "tanh": _tanh}


class MLP(nn.Module):
    """[B, inputs] to [B, outputs]; with `members`, that many networks give [members, B, outputs].

    Weights start orthogonal, from torch's global generator, which the trainer seeds.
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
        self._names = [(f"weight{layer}", f"bias{layer}") for layer in range(len(hidden) + 1)]
        stack = () if members is None else (members,)
        for layer, (rows, columns) in enumerate(itertools.pairwise([inputs, *hidden, outputs])):
            weight = torch.empty(*stack, rows, columns)
            for matrix in weight.view(-1, rows, columns):
                nn.init.orthogonal_(matrix, output_gain if layer == len(hidden) else math.sqrt(2))
            bias = torch.zeros(*stack, 1, columns)
            for name, values in zip(self._names[layer], (weight, bias), strict=True):
                self.register_parameter(name, nn.Parameter(values))

    def layers(self) -> list[tuple[Tensor, Tensor]]:
        return [(getattr(self, weight), getattr(self, bias)) for weight, bias in self._names]

    def forward(self, x: Tensor, *, frozen: bool = False) -> Tensor:
        """With `frozen`, gradients reach `x` and skip the weights, which halves their cost."""
        affine = torch.addmm if self.members is None else torch.baddbmm
        if self.members is not None and x.dim() == 2:
            x = x.expand(self.members, -1, -1)
        for layer, (weight, bias) in enumerate(self.layers()):
            if frozen:
                weight, bias = weight.detach(), bias.detach()
            x = affine(bias, self._activation(x) if layer else x, weight)
        return x


@torch.no_grad()
def soft_update(target: nn.Module, source: nn.Module, rate: float) -> None:
    torch._foreach_lerp_(list(target.parameters()), list(source.parameters()), rate)
