"""Runs an algorithm's gradient steps: eagerly, compiled, or as CUDA graphs.

    losses = algorithm.runner.run(algorithm.some_step, batch)

A step is a method in plain torch that returns a dict of tensors, which hold until it runs again.
Outside eager mode it is traced once, and later calls repeat its tensor operations without its
Python. So each step of a `traceable` algorithm must:

- keep whatever changes in tensors that last, and change them in place;
- draw its noise with `noise`, and read no tensor's value into Python;
- branch only on settings, and on what its caller gives as the `phase`.
"""

import copy
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor

from safebench.algorithms import tracing
from safebench.algorithms.networks import hidden_layers_in
from safebench.common.text import warn_once

if TYPE_CHECKING:
    from safebench.algorithms.base import SafeAlgorithm

R = TypeVar("R")
Step = Callable[..., dict[str, Tensor]]


@dataclass
class _TracedStep:
    trace: tracing.Trace = field(init=False)
    outputs: list[str] = field(default_factory=list)
    noise: dict[Tensor, tuple[int, ...]] = field(default_factory=dict)
    """The shape of each draw, in order, by the tensor that stands for it in the trace."""
    settings: dict[str, Any] = field(default_factory=dict)
    """Those that the step read, whose values are now constants of the trace."""
    replay: tracing.Replay | None = None


class _WatchedSettings:
    def __init__(self, settings: Any, read: dict[str, Any]) -> None:
        self._settings, self._read = settings, read

    def __getattr__(self, name: str) -> Any:
        self._read[name] = value = getattr(self._settings, name)
        return value


class StepRunner:
    def __init__(self, algorithm: "SafeAlgorithm") -> None:
        self.mode = "eager"
        """Or a key of `tracing.BACKENDS`."""
        self.precision = torch.float32
        """Of hidden layers within a step."""
        self.volatile: set[str] = set()
        """Settings that change too often to trace anew. Steps that read one are eager."""
        self._algorithm = algorithm
        self._steps: dict[Hashable, _TracedStep] = {}
        self._tracing: _TracedStep | None = None

    def run(self, step: Step, *arguments: Any, phase: Hashable = None) -> dict[str, Tensor]:
        """Tensors may lie in tuples. Each new shape, phase or other argument is traced anew."""
        if self.mode == "eager":
            return self.run_eagerly(step, *arguments)
        leaves = list(_leaves(arguments))
        tensors = [leaf.contiguous() for leaf in leaves if isinstance(leaf, Tensor)]
        key = (step, phase, *[leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in leaves])
        traced = self._steps.get(key)
        if traced is None or (self._is_steady(traced) and self._is_outdated(traced)):
            traced = self._steps[key] = self._trace(step, arguments, tensors)
        if not (self._is_steady(traced) and (replay := traced.replay or self._build(traced))):
            return self.run_eagerly(step, *arguments)
        tensors += [self._draw(shape) for shape in traced.noise.values()]
        return dict(zip(traced.outputs, replay(tensors), strict=True))

    def run_eagerly(self, step: Callable[..., R], *arguments: Any) -> R:
        with hidden_layers_in(self.precision):
            return step(*arguments)

    def noise(self, shape: tuple[int, ...]) -> Tensor:
        if self._tracing is None:
            return self._draw(shape).to(self._algorithm.device, non_blocking=True)
        with tracing.paused():
            stand_in = torch.zeros(shape, device=self._algorithm.device)
        self._tracing.noise[stand_in] = shape
        return stand_in

    def describe(self) -> dict[str, str]:
        """As a run records it."""
        return {"updates": self.mode, "precision": str(self.precision).removeprefix("torch.")}

    @property
    def is_tracing(self) -> bool:
        return self._tracing is not None

    def _draw(self, shape: tuple[int, ...]) -> Tensor:
        return torch.randn(shape, generator=self._algorithm.generator)

    def _is_steady(self, traced: _TracedStep) -> bool:
        return self.volatile.isdisjoint(traced.settings)

    def _is_outdated(self, traced: _TracedStep) -> bool:
        now = self._algorithm.settings
        return any(getattr(now, name) != value for name, value in traced.settings.items())

    def _trace(self, step: Step, arguments: tuple[Any, ...], tensors: list[Tensor]) -> _TracedStep:
        algorithm: Any = self._algorithm
        traced, settings = _TracedStep(), algorithm.settings
        inputs = [tensor.clone() for tensor in tensors]

        def call() -> list[Tensor]:
            outputs = self.run_eagerly(step, *_with_tensors(arguments, iter(inputs)))
            traced.outputs += outputs
            return [output.detach() for output in outputs.values()]

        with self._restoring_state():
            self._tracing, algorithm.settings = traced, _WatchedSettings(settings, traced.settings)
            try:
                graph = tracing.record(call, fusing=self.mode == "compiled")
            finally:
                self._tracing, algorithm.settings = None, settings
        traced.trace = tracing.Trace.of(graph, [*inputs, *traced.noise])
        return traced

    def _build(self, traced: _TracedStep) -> tracing.Replay | None:
        try:
            with self._restoring_state():
                traced.replay = tracing.BACKENDS[self.mode](traced.trace)
        except tracing.CompilerFailed as error:
            warn_once(f"Updates run eagerly, because compiling them failed: {error}")
            self.mode = "eager"
        return traced.replay

    @contextmanager
    def _restoring_state(self) -> Iterator[None]:
        """Tracing and warming up really train, and a resumed run does them at another point."""
        state = copy.deepcopy(self._algorithm.state_dict())
        try:
            yield
        finally:
            self._algorithm.load_state_dict(state)


def _leaves(tree: tuple[Any, ...]) -> Iterator[Any]:
    # Torch's pytree is too slow for steps this short.
    for branch in tree:
        yield from _leaves(branch) if isinstance(branch, tuple) else [branch]


def _with_tensors(tree: Any, tensors: Iterator[Tensor]) -> Any:
    if isinstance(tree, tuple):
        return getattr(tree, "_make", tuple)([_with_tensors(part, tensors) for part in tree])
    return next(tensors) if isinstance(tree, Tensor) else tree
