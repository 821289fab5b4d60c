"""A user's module between the observation and the hidden layers of a network.

The policy has one, and its critics share another. So every update rule trains them as it trains
the other layers. Outside training the policy's runs as an ONNX graph, which holds no code.
"""

import contextlib
import io
import logging
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from safebench.common.errors import UsageError, blamed_on
from safebench.policy.encoder import OBSERVED, OPSET, WEIGHTS
from safebench.tasks.hosted.observations import Flattener, Leaf


class Encoder(nn.Module):
    """[B, history × O] to [B, `size`]. The module sees each observation apart, in its own shape."""

    def __init__(self, make: Callable[[], Any], space: spaces.Space, history: int) -> None:
        super().__init__()
        layout = Flattener(space)
        self.width, self._history, self._leaves = history * layout.width, history, layout.leaves
        with blamed_on(f"the encoder of {space!s:.80}", UsageError), torch.no_grad():
            self.module = make()
            if not isinstance(self.module, nn.Module):
                raise UsageError(f"it must be a torch.nn.Module, got {self.module!r:.80}.")
            out = self.eval().module(self._structured(torch.zeros(3, layout.width)))
            if not (isinstance(out, Tensor) and out.ndim == 2 and len(out) == 3):
                got = tuple(out.shape) if isinstance(out, Tensor) else type(out).__name__
                raise UsageError(f"for 3 observations it must give a tensor [3, size], got {got}.")
        self.size = history * out.shape[1]

    def train(self, mode: bool = True) -> Self:
        """Dropout and batch statistics would make the learner's policy differ from the actor's."""
        return super().train(False)

    def forward(self, observed: Tensor) -> Tensor:
        frames = observed.reshape(-1, self.width // self._history)
        return self.module(self._structured(frames)).reshape(*observed.shape[:-1], -1)

    def _structured(self, rows: Tensor) -> Any:
        parts = [_shaped(leaf, rows) for leaf in self._leaves]
        names = [".".join(map(str, leaf.keys)) for leaf in self._leaves]
        return dict(zip(names, parts, strict=True)) if self._leaves[0].keys else parts[0]

    def graph(self) -> np.ndarray:
        """The bytes of an ONNX model that takes the weights as inputs, so that it outlasts them."""
        if not all(map(find_spec, ("onnxruntime", "onnxscript"))):
            raise UsageError("an encoder needs more packages: pip install 'safebench[export]'.")
        weights = {name: each.detach().cpu() for name, each in self.state_dict().items()}
        shapes = ({0: torch.export.Dim("N")}, [None] * len(weights))
        names = [OBSERVED, *(WEIGHTS + name for name in weights)]
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            try:
                program: Any = torch.onnx.export(
                    _WithWeights(self, list(weights)).eval(),
                    (torch.zeros(3, self.width), list(weights.values())),
                    input_names=names,
                    dynamic_shapes=shapes,
                    opset_version=OPSET,
                    verbose=False,
                )
            except torch.onnx.OnnxExporterError as error:
                reason = str(error.__cause__ or error).strip().partition("\n")[0]
                raise UsageError(f"the encoder cannot be written as ONNX: {reason}") from error
        model = program.model_proto
        for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.value_info):
            part.ClearField("metadata_props")  # They hold the paths of the user's files.
        return np.frombuffer(model.SerializeToString(), np.uint8)


def _shaped(leaf: Leaf, rows: Tensor) -> Tensor:
    """A category stays one-hot."""
    part = rows[:, leaf.columns]
    return part.reshape(-1, *leaf.space.shape) if isinstance(leaf.space, spaces.Box) else part


class _WithWeights(nn.Module):
    def __init__(self, encoder: Encoder, names: list[str]) -> None:
        super().__init__()
        self._encoder, self._names = [encoder], names  # In a list, its own weights stay out.

    def forward(self, observed: Tensor, weights: list[Tensor]) -> Tensor:
        named = dict(zip(self._names, weights, strict=True))
        return torch.func.functional_call(self._encoder[0], named, (observed,), tie_weights=False)
