"""Records a function's tensor operations, backward passes included, and repeats them quickly.

Torch's tracer and compiler take seconds to import, so only the functions that need them do so.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx

from safebench.algorithms.adam import adam_in_plain_operations
from safebench.common.text import warn_once

Replay = Callable[[list[Tensor]], Sequence[Tensor]]
aten = torch.ops.aten


class CompilerFailed(Exception):
    pass


class Trace(NamedTuple):
    """`graph(*inputs, *state)`, which changes `state` in place."""

    graph: fx.GraphModule
    inputs: list[Tensor]
    """Examples. Each replay is given new ones."""
    state: list[Tensor]
    """Every other tensor that the function used, such as weights and Adam's moments."""

    @staticmethod
    def of(recorded: fx.GraphModule, inputs: list[Tensor]) -> "Trace":
        """The tensors that were recorded as constants become the graph's arguments."""
        graph = fx.Graph()
        uses = {n: getattr(recorded, n.target) for n in recorded.graph.find_nodes(op="get_attr")}
        tensors = list(dict.fromkeys([*inputs, *uses.values()]))
        arguments = {each: graph.placeholder(f"t{place}") for place, each in enumerate(tensors)}
        nodes = {node: arguments[tensor] for node, tensor in uses.items()}
        graph.output(graph.graph_copy(recorded.graph, nodes))
        graph.eliminate_dead_code()
        state = [tensor.detach() for tensor in tensors[len(inputs) :]]
        return Trace(fx.GraphModule({}, graph), inputs, state)


def record(function: Callable[[], list[Tensor]], *, fusing: bool) -> fx.GraphModule:
    """It really calls the function. With `fusing`, in operations that the compiler can merge."""
    from torch.fx.experimental.proxy_tensor import make_fx

    return make_fx(function, _FOR_FUSING if fusing else None)()


def paused() -> AbstractContextManager[Any]:
    from torch.fx.experimental.proxy_tensor import disable_proxy_modes_tracing

    return disable_proxy_modes_tracing()


def _product_then_bias(
    bias: Tensor, left: Tensor, right: Tensor, beta: float = 1, alpha: float = 1
) -> Any:
    """The compiler can merge this addition with the activation. `addmm` copies the bias first."""
    return bias + left @ right if beta == alpha == 1 else NotImplemented


def _thin_product(left: Tensor, right: Tensor) -> Any:
    """As in the gradient behind a layer with one or two outputs, which then needs no call."""
    return (left[..., None] * right).sum(-2) if len(right) <= 2 else NotImplemented


_FOR_FUSING: dict[Any, Callable[..., Any]] = {
    aten._fused_adam_.tensor_lr: adam_in_plain_operations,
    aten._foreach_norm.Scalar: lambda tensors, order=2: [tensor.norm(order) for tensor in tensors],
    aten.mm.default: _thin_product,
    aten.addmm.default: _product_then_bias,
    aten.baddbmm.default: _product_then_bias,
}


def _compiled(trace: Trace) -> Replay:
    from torch._inductor import standalone_compile

    warn_once("Compiling the updates. This takes some seconds, and later runs reuse the result.")
    config = {
        "cpp_wrapper": True,  # No Python between kernels.
        "pattern_matcher": False,  # It would put `addmm` back together.
        "memory_planning": True,
        "size_asserts": False,  # The runner has a trace for each shape.
        "alignment_asserts": False,
        "compile_threads": 1,  # A job has one core.
        "cpp.threads": torch.get_num_threads(),
    }
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            compiled = standalone_compile(
                trace.graph,
                [*trace.inputs, *trace.state],
                dynamic_shapes="from_example_inputs",
                options={"config_patches": config},
            )
    except (RuntimeError, OSError) as error:  # Such as a compiler without Python's headers.
        raise CompilerFailed(str(error).partition("\n")[0]) from error
    return lambda inputs: compiled(*inputs, *trace.state)


def _cuda_graph(trace: Trace) -> Replay:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # Libraries set themselves up now, which a capture forbids.
        trace.graph(*trace.inputs, *trace.state)
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        outputs = trace.graph(*trace.inputs, *trace.state)

    def replay(inputs: list[Tensor]) -> Sequence[Tensor]:
        for lasting, given in zip(trace.inputs, inputs, strict=True):
            lasting.copy_(given, non_blocking=True)
        graph.replay()
        return outputs

    return replay


BACKENDS: dict[str, Callable[[Trace], Replay]] = {
    "compiled": _compiled,
    "cuda-graph": _cuda_graph,
}
