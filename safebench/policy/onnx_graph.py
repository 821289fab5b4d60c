"""`LoadedPolicy.act` with greedy actions, as one ONNX graph.

Every tensor has a leading axis of N independent episodes. What the policy remembers goes in as
`NAME` and comes out as `next_NAME`, and is all zeros at an episode's start.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partialmethod
from typing import Any, NamedTuple

import numpy as np
import onnx
from gymnasium import spaces
from onnx import helper, numpy_helper

from safebench.policy.acting import FEATURE_CLIP, Acting, PolicyShape, Weights, with_members_apart
from safebench.policy.encoder import GRAPH, OPSET
from safebench.tasks.hosted.actions import MASK
from safebench.tasks.hosted.observations import Leaf

_OPSET = 13
"""Old enough for the runtimes of embedded devices."""
_FLOAT, _INT = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
_MEANINGS = {
    "history": "The flat observations of the last decisions.",
    "budget": "The share of each limit that was left, down to -1.",
    "memory": "The recurrent state.",
    "decisions": "How many came before the last.",
}


class Port(NamedTuple):
    """An input or output. `shape` leaves N out."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    meaning: str


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a graph. Arithmetic on it adds nodes."""

    graph: "Graph"
    name: str

    def _with(self, operator: str, other: Any) -> "Value":
        return self.graph(operator, self, other)

    __add__, __sub__ = partialmethod(_with, "Add"), partialmethod(_with, "Sub")
    __mul__, __truediv__ = partialmethod(_with, "Mul"), partialmethod(_with, "Div")
    __lt__ = partialmethod(_with, "Less")

    def __getitem__(self, index: tuple[Any, slice]) -> "Value":
        first, end = index[1].start or 0, index[1].stop or 2**31
        return self.graph("Slice", self, [first], [end], [1])


class Graph:
    """The `Backend` that writes a policy down. An operand that is no `Value` becomes a constant."""

    def __init__(self, shape: PolicyShape, weights: Weights) -> None:
        self._shape, self._weights = shape, with_members_apart(weights)
        self.inputs, self.outputs = list[Port](), list[Port]()
        self._nodes, self._constants = list[onnx.NodeProto](), list[onnx.TensorProto]()

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> Value:
        names, result = list(map(self._named, operands)), f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return Value(self, result)

    def join(self, parts: Sequence[Value]) -> Value:
        return self("Concat", *parts, axis=1)

    def tanh(self, x: Value) -> Value:
        return self("Tanh", x)

    def clip(self, x: Value, low: Any, high: Any = np.inf) -> Value:
        return self("Min", self("Max", x, low), high)

    def mean_magnitude(self, x: Value) -> Value:
        return self("ReduceMean", self("Abs", x), axes=[1])

    def standardise(self, inputs: Value) -> Value:
        shift, scale = (self._weights[f"normalizer.{name}"] for name in ("shift", "scale"))
        observed = self.clip(
            (inputs[..., : len(shift)] - shift) * scale, -FEATURE_CLIP, FEATURE_CLIP
        )
        return self.join([observed, inputs[..., len(shift) :]])

    def affine(self, name: str, x: Value) -> Value:
        weight, bias = (self._weights[name.format(part)] for part in ("weight", "bias"))
        return self("Gemm", x, weight, bias.ravel(), transB=1)

    def mlp(self, name: str, x: Value) -> Value:
        for layer in range(len(self._shape.hidden)):
            x = self(self._shape.activation.title(), self.affine(f"{name}.{{}}{layer}", x))
        return self.affine(f"{name}.head_{{}}", x)

    def encode(self, features: Value) -> Value:
        """The encoder's own graph joins this one, with its weights as constants."""
        size, model = (
            self._shape.observed_size,
            onnx.load_from_string(self._weights[GRAPH].tobytes()),
        )
        given: list[Any] = [
            features[..., :size],
            *(self._weights[port.name] for port in model.graph.input[1:]),
        ]
        graph = onnx.compose.add_prefix_graph(model.graph, "encoder/")
        for port, value in zip(graph.input, given, strict=True):
            if isinstance(value, Value):
                self._nodes.append(helper.make_node("Identity", [value.name], [port.name]))
            else:
                self._constants.append(numpy_helper.from_array(value, port.name))
        self._nodes += graph.node
        self._constants += graph.initializer
        return self.join([Value(self, graph.output[0].name), features[..., size:]])

    def filled(self, like: Value, width: int, value: float) -> Value:
        return like[..., :1] * 0.0 + np.full(width, float(value))

    def where(self, condition: Value, chosen: Any, otherwise: Any) -> Value:
        return self("Where", condition, chosen, otherwise)

    def argmax(self, x: Value) -> Value:
        return self("ArgMax", x, axis=1)

    def argmax_within(self, x: Value, groups: Sequence[slice]) -> Value:
        return self("Cast", self.join([self.argmax(x[..., each]) for each in groups]), to=_FLOAT)

    def columns(self, x: Value, order: np.ndarray) -> Value:
        return self("Gather", x, order, axis=1)

    def round(self, x: Value) -> Value:
        return self("Round", x)

    def look_up(self, table: np.ndarray, index: Value) -> Value:
        return self("Gather", table, self("Min", self("Cast", index, to=_INT), len(table) - 1))

    def input(self, port: Port) -> Value:
        self.inputs.append(port)
        return Value(self, port.name)

    def output(self, port: Port, value: Value) -> None:
        self.outputs.append(port)
        self._nodes.append(helper.make_node("Identity", [value.name], [port.name]))

    def state(self, name: str, size: int, meaning: str, dtype: str = "float32") -> Value:
        meaning += f" Zeros at an episode's start, and then the last step's next_{name}."
        return self.input(Port(name, dtype, (size,), meaning))

    def hand_on(self, name: str, value: Value) -> None:
        port = next(port for port in self.inputs if port.name == name)
        meaning = f"The input {name} of the next step."
        self.output(port._replace(name=f"next_{name}", meaning=meaning), value)

    def model(self) -> onnx.ModelProto:
        def declared(port: Port) -> onnx.ValueInfoProto:
            kind = helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype))
            return helper.make_tensor_value_info(port.name, kind, ["N", *port.shape])

        inputs, outputs = (list(map(declared, ports)) for ports in (self.inputs, self.outputs))
        opset = OPSET if self._shape.encoded else _OPSET
        model = helper.make_model(
            helper.make_graph(self._nodes, "policy", inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid("", opset)],
            ir_version=helper.find_min_ir_version_for([helper.make_opsetid("", opset)]),
            producer_name="safebench",
        )
        onnx.checker.check_model(model, full_check=True)
        return model

    def _named(self, operand: Any) -> str:
        if isinstance(operand, Value):
            return operand.name
        array, name = np.asarray(operand), f"constant_{len(self._constants)}"
        array = array.astype({"f": np.float32, "b": bool}.get(array.dtype.kind, np.int64))
        self._constants.append(numpy_helper.from_array(array, name))
        return name


def policy_graph(shape: PolicyShape, weights: Weights, leaves: Sequence[Leaf]) -> Graph:
    acting = Acting(shape, op := Graph(shape, weights), weights)
    seen = [_flattened(op, leaf, shape.origin[leaf.columns]) for leaf in leaves]
    if shape.masked:
        meaning = "True for each option that is allowed now. Each choice needs at least one."
        seen.append(
            op("Cast", op.input(Port(MASK, "bool", (shape.mask_size,), meaning)), to=_FLOAT)
        )
    obs, is_plain = op.join(seen), shape.input_size == shape.observation_size + shape.mask_size
    remembers = not is_plain or shape.action_repeat > 1
    act = acting.to_environment(
        _act_with_state(op, acting, obs) if remembers else acting.greedy(obs)
    )
    for leaf in shape.actions.leaves:
        is_whole, meaning = leaf.space.dtype.kind != "f", f"The {leaf.name}, in its own range."
        port = Port(leaf.dotted_name, "int64" if is_whole else "float32", leaf.space.shape, meaning)
        values = op("Cast", act[..., leaf.columns], to=_INT if is_whole else _FLOAT)
        op.output(port, op("Reshape", values, [-1, *port.shape]))
    return op


def _flattened(op: Graph, leaf: Leaf, origin: Sequence[float]) -> Value:
    space, meaning = leaf.space, f"The environment's {leaf.name}, in its own units."
    is_choice = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    dtype = "int64" if is_choice else "float64" if any(origin) else "float32"
    values = op("Reshape", op.input(Port(leaf.dotted_name, dtype, space.shape, meaning)), [0, -1])
    if dtype == "float64":
        exact = op("Constant", value=numpy_helper.from_array(np.array(origin)))
        return op("Cast", values - exact, to=_FLOAT)
    if not is_choice:
        return values
    sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
    ranges = [start + np.arange(n) for start, n in zip(np.ravel(space.start), sizes, strict=True)]
    repeated = op("Gather", values, np.repeat(np.arange(len(sizes)), sizes), axis=1)
    return op("Cast", op("Equal", repeated, np.concatenate(ranges)), to=_FLOAT)


def _act_with_state(op: Graph, acting: Acting, obs: Value) -> Value:
    """While an action is held, all else that the policy remembers stays as it is."""
    shape, cost, held = acting.shape, None, None
    step = op.state("step", 1, "The steps that the episode has taken.", "int64")
    op.hand_on("step", step + 1)
    is_first, decides = op("Equal", step, 0), op("Equal", op("Mod", step, shape.action_repeat), 0)
    if shape.budgets:
        meaning = "The last step's cost, by constraint. It is ignored at an episode's start."
        cost = op.where(is_first, 0.0, op.input(Port("cost", "float32", (shape.budgets,), meaning)))
        if shape.action_repeat > 1:
            cost = cost + op.state("held_cost", shape.budgets, "Cost since the decision.")
            op.hand_on("held_cost", op.where(decides, 0.0, cost))
    fresh = {"mask", "history"} if shape.history == 1 else {"mask"}
    first, parts = (
        acting.first_input(obs),
        {k: at for k, at in shape.parts.items() if k not in fresh},
    )
    before = op.join(
        [
            first[..., at] if name in fresh else op.state(name, at.stop - at.start, _MEANINGS[name])
            for name, at in shape.parts.items()
        ]
    )
    if shape.memory or shape.action_repeat > 1:
        meaning = "The last decision, before it was scaled."
        dtype = "int64" if shape.kind == "categorical" else "float32"
        held = op.state("held_action", shape.actions.width, meaning, dtype)
    inputs = op.where(is_first, first, acting.next_input(before, held, obs, cost))
    for name, columns in parts.items():
        op.hand_on(name, op.where(decides, inputs, before)[..., columns])
    act = acting.greedy(inputs)
    if held is not None:
        op.hand_on("held_action", act := op.where(decides, act, held))
    return act
