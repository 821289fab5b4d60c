"""One gradient step, captured as a CUDA graph and then replayed.

A step is over a hundred tiny kernels, and launching them one by one takes far longer than they
run. A graph launches them all at once, on the same memory and with no Python in between. So the
step may depend only on tensors that are changed in place, on its minibatch and on its noise.
"""

import gc
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from safebench.algorithms.base import Losses

Noise = Callable[..., Tensor]


class GraphedStep:
    """`step(batch, noise)` draws with `noise(*shape)`; `draw(*shape)` gives such noise on the CPU.

    The draws are those of the plain step, in the same order, so a graph changes no result.
    """

    def __init__(self, step: Callable[[Any, Noise], Losses], draw: Noise) -> None:
        self._step, self._draw = step, draw
        self._noise: list[Tensor] = []
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Any) -> Losses:
        """The losses hold until the next call."""
        if self._graph is None:
            return self._run_and_capture(batch)
        torch._foreach_copy_(list(self._batch), list(batch))
        for noise in self._noise:
            noise.copy_(self._draw(*noise.shape), non_blocking=True)
        self._graph.replay()
        return self._losses

    def _run_and_capture(self, batch: Any) -> Losses:
        """Capturing computes nothing. The plain step before it also sets up CUDA's libraries."""
        self._batch = batch._make(part.clone() for part in batch)
        device = self._batch[0].device

        def fresh_noise(*shape: int) -> Tensor:
            self._noise.append(self._draw(*shape).to(device))
            return self._noise[-1]

        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            losses = self._detached_step(fresh_noise)
        kept_noise = iter(self._noise)
        gc.collect()  # An older graph that was freed during the capture would break it.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self._losses = self._detached_step(lambda *_: next(kept_noise))
        self._graph = graph
        return losses

    def _detached_step(self, noise: Noise) -> Losses:
        return {name: loss.detach() for name, loss in self._step(self._batch, noise).items()}
