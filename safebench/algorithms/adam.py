"""Adam as one call of torch's fused kernel.

On networks this small, `torch.optim` spends eight times as long around that kernel as in it, and
its first use imports a compiler that takes seconds to load.

The kernel walks plain memory. Given unequal strides, it moves the wrong entries on the CPU and
raises on CUDA, so parameters and gradients are all made contiguous. CUDA takes one dtype per call.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn


class Adam:
    """Tianshou saves it as it does its own optimisers. Betas and epsilon are torch's defaults."""

    def __init__(self, parameters: Iterable[nn.Parameter], max_grad_norm: float | None) -> None:
        self._parameters: list[Any] = list(parameters)
        self._by_dtype: dict[torch.dtype, list[int]] = {}
        for place, parameter in enumerate(self._parameters):
            parameter.data = parameter.data.contiguous()
            self._by_dtype.setdefault(parameter.dtype, []).append(place)
        self._max_grad_norm = max_grad_norm
        self._means = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._squares = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._steps = torch.zeros((), device=self._parameters[0].device)
        self._rate = torch.zeros_like(self._steps)

    def set_rate(self, rate: float) -> None:
        self._rate.fill_(rate)  # In a tensor, so that a traced step follows it.

    def step(self, loss: Tensor) -> None:
        found = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        gradients = [gradient.contiguous() for gradient in found]
        if self._max_grad_norm is not None:
            norm = torch.stack(torch._foreach_norm(gradients)).norm()
            share = (self._max_grad_norm / (norm + 1e-6)).clamp(max=1)
            gradients = [gradient * share.to(gradient.dtype) for gradient in gradients]
        self._steps += 1
        columns = (self._parameters, gradients, self._means, self._squares)
        for places in self._by_dtype.values():
            self._move(*([column[place] for place in places] for column in columns))

    @torch.no_grad()
    def _move(self, parameters: Any, gradients: Any, means: Any, squares: Any) -> None:
        torch._fused_adam_(
            parameters,
            gradients,
            means,
            squares,
            [],
            [self._steps] * len(gradients),
            lr=self._rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )

    def state_dict(self) -> dict[str, Any]:
        return {"means": self._means, "squares": self._squares, "steps": self._steps}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        saved = [*state["means"], *state["squares"], state["steps"]]
        for ours, theirs in zip([*self._means, *self._squares, self._steps], saved, strict=True):
            ours.copy_(theirs)


def adam_in_plain_operations(
    *columns: list[Tensor], lr: Tensor, beta1: float, beta2: float, eps: float, **_: Any
) -> None:
    """`_fused_adam_` as `Adam` calls it, for a compiler to merge with the work around it."""
    parameters, gradients, means, squares, _unused, (steps, *_same) = columns
    size, spread = lr / (1 - beta1**steps), (1 - beta2**steps).rsqrt()
    for parameter, gradient, mean, square in zip(
        parameters, gradients, means, squares, strict=True
    ):
        mean.copy_(beta1 * mean + (1 - beta1) * gradient)
        square.copy_(beta2 * square + (1 - beta2) * gradient * gradient)
        parameter.sub_(size * mean / (square.sqrt() * spread + eps))
