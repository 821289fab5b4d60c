"""A user's encoder in a policy that acts: an ONNX graph, which lies among the weights."""

import os
from collections.abc import Callable, Mapping
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import numpy as np

from safebench.common.errors import UsageError

GRAPH, WEIGHTS = "encoder_graph", "net.encoder."
"""The graph's name among the weights, and how the names of its own weights begin."""
OBSERVED, OPSET = "observed", 18


def onnx_session(model: bytes) -> Any:
    if not find_spec("onnxruntime"):
        raise UsageError("this policy needs more packages: pip install 'safebench[export]'.")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read on import.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


_shared_session = lru_cache(maxsize=8)(onnx_session)  # Training makes an actor at each update.


def compiled_encoder(weights: Mapping[str, np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    session = _shared_session(weights[GRAPH].tobytes())
    own = {port.name: weights[port.name] for port in session.get_inputs()[1:]}
    return lambda observed: session.run(None, own | {OBSERVED: np.ascontiguousarray(observed)})[0]
