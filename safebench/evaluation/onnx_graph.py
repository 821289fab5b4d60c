"""`LoadedPolicy.act` with greedy actions, as one ONNX graph.

Every tensor has a leading axis of N independent episodes. What the policy remembers goes in as
`NAME` and comes out as `next_NAME`, and is all zeros at an episode's start.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from gymnasium import spaces
from onnx import helper, numpy_helper

from safebench.algorithms.actor import (
    FEATURE_CLIP,
    SMALLEST_BUDGET,
    SMALLEST_ENCODING,
    TIE,
    PolicyShape,
    spending_pace,
    weights_of_critics,
)
from safebench.tasks.hosted.observations import Leaf

_OPSET, _IR_VERSION = 13, 7
"""Old enough for the runtimes of embedded devices."""
_FLOAT, _INT = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
Weights = Mapping[str, np.ndarray]


class Port(NamedTuple):
    """An input or output. `shape` leaves N out."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    meaning: str


class Graph:
    """Values are known by name. Anything else that is given as an operand becomes a constant."""

    def __init__(self) -> None:
        self.inputs, self.outputs = list[Port](), list[Port]()
        self._nodes, self._constants = list[onnx.NodeProto](), list[onnx.TensorProto]()

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        names, result = list(map(self._named, operands)), f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def input(self, port: Port) -> str:
        self.inputs.append(port)
        return port.name

    def output(self, port: Port, value: str) -> None:
        self.outputs.append(port)
        self._nodes.append(helper.make_node("Identity", [value], [port.name]))

    def join(self, parts: Sequence[str]) -> str:
        return self("Concat", *parts, axis=1)

    def columns(self, value: str, first: int, end: int) -> str:
        return self("Slice", value, [first], [end], [1])

    def clip(self, value: str, low: Any, high: Any) -> str:
        return self("Min", self("Max", value, low), high)

    def model(self) -> onnx.ModelProto:
        def declared(port: Port) -> onnx.ValueInfoProto:
            kind = helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype))
            return helper.make_tensor_value_info(port.name, kind, ["N", *port.shape])

        inputs, outputs = (list(map(declared, ports)) for ports in (self.inputs, self.outputs))
        model = helper.make_model(
            helper.make_graph(self._nodes, "policy", inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="safebench",
        )
        onnx.checker.check_model(model, full_check=True)
        return model

    def _named(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        array, name = np.asarray(operand), f"constant_{len(self._constants)}"
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self._constants.append(numpy_helper.from_array(array, name))
        return name


def input_name(leaf: Leaf) -> str:
    return ".".join(map(str, ["observation", *leaf.keys]))


class PolicyGraph:
    def __init__(self, shape: PolicyShape, weights: Weights, leaves: Sequence[Leaf]) -> None:
        self._shape, self._weights, self.graph = shape, weights, (op := Graph())
        obs = op.join([self._flattened(leaf) for leaf in leaves])
        if shape.history > 1 or shape.budgets or shape.memory or shape.action_repeat > 1:
            act = self._act_with_state(obs)
        else:
            act = self._network(self._standardised(obs))
        self._output_action(act)

    def _flattened(self, leaf: Leaf) -> str:
        op, space = self.graph, leaf.space
        is_choice = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        meaning = f"The environment's {leaf.name}, in its own units."
        origin = np.array(self._shape.origin[leaf.columns])
        dtype = "int64" if is_choice else "float64" if origin.any() else "float32"
        values = op(
            "Reshape", op.input(Port(input_name(leaf), dtype, space.shape, meaning)), [0, -1]
        )
        if dtype == "float64":
            exact = op("Constant", value=numpy_helper.from_array(origin))
            return op("Cast", op("Sub", values, exact), to=_FLOAT)
        if not is_choice:
            return values
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        ranges = [
            start + np.arange(n) for start, n in zip(np.ravel(space.start), sizes, strict=True)
        ]
        repeated = op("Gather", values, np.repeat(np.arange(len(sizes)), sizes), axis=1)
        return op("Cast", op("Equal", repeated, np.concatenate(ranges)), to=_FLOAT)

    def _act_with_state(self, obs: str) -> str:
        op, shape, repeat = self.graph, self._shape, self._shape.action_repeat
        step = self._state("step", 1, "The steps that the episode has taken.", "int64")
        self._next("step", op("Add", step, 1))
        self._first, self._decides = op("Equal", step, 0), op("Equal", op("Mod", step, repeat), 0)
        features = [self._standardised(self._with_history(obs) if shape.history > 1 else obs)]
        if shape.budgets:
            features.append(self._budget_left())
        if shape.kind == "switching":
            return self._switched(*features, step=step)
        if not (shape.memory or repeat > 1):
            return self._network(op.join(features))
        size = 1 if shape.kind == "categorical" else shape.action_size
        held = self._state("held_action", size, "The last decision, before it was scaled.")
        if shape.memory:
            features.append(self._context(features[0], held))
        return self._on_deciding("held_action", self._network(op.join(features)))

    def _with_history(self, obs: str) -> str:
        op, shape = self.graph, self._shape
        size = shape.observed_size - shape.observation_size
        kept = self._state("history", size, "The flat observations of earlier decisions.")
        observed = op.join(
            [obs, op("Where", self._first, op.join([obs] * (shape.history - 1)), kept)]
        )
        self._on_deciding("history", op.columns(observed, 0, size))
        return observed

    def _budget_left(self) -> str:
        op, count = self.graph, self._shape.budgets
        meaning = "The last step's cost, by constraint. It is ignored at an episode's start."
        spent = op("Where", self._first, 0.0, op.input(Port("cost", "float32", (count,), meaning)))
        if self._shape.action_repeat > 1:
            spent = op("Add", spent, self._state("held_cost", count, "Cost since the decision."))
            self._next("held_cost", op("Where", self._decides, 0.0, spent))
        left = self._state("budget", count, "The share of each limit that was left, down to -1.")
        share = op("Div", spent, np.maximum(self._weights["budget"], SMALLEST_BUDGET))
        left = op("Max", op("Sub", op("Where", self._first, 1.0, left), share), -1.0)
        return self._on_deciding("budget", left)

    def _context(self, observed: str, last_act: str) -> str:
        """One step of `Memory`'s GRU, whose gates are in the order reset, update, new."""
        op, size = self.graph, self._shape.memory
        hidden = self._state("memory", size, "The recurrent state.")
        from_input = self._dense(op.join([observed, last_act]), "memory.gru.{}_ih_l0")
        new, old = (
            [op.columns(gates, gate * size, (gate + 1) * size) for gate in range(3)]
            for gates in (from_input, self._dense(hidden, "memory.gru.{}_hh_l0"))
        )
        reset, keep = (op("Sigmoid", op("Add", new[gate], old[gate])) for gate in (0, 1))
        fresh = op("Tanh", op("Add", new[2], op("Mul", reset, old[2])))
        hidden = op("Add", op("Mul", keep, hidden), op("Mul", op("Sub", 1.0, keep), fresh))
        return op("Tanh", self._dense(self._on_deciding("memory", hidden), "memory.readout.{}"))

    def _standardised(self, observed: str) -> str:
        if not self._shape.normalize_obs:
            return observed
        op, shift, scale = (
            self.graph,
            *(self._weights[f"normalizer.{k}"] for k in ("shift", "scale")),
        )
        return op.clip(op("Mul", op("Sub", observed, shift), scale), -FEATURE_CLIP, FEATURE_CLIP)

    def _network(self, x: str) -> str:
        op, shape = self.graph, self._shape
        if shape.kind == "perturbed":
            return self._perturbed(x)
        if shape.encoding:
            z = self._mlp(x, "encoder")
            size = op("Max", op("ReduceMean", op("Abs", z), axes=[1]), SMALLEST_ENCODING)
            x = op.join([x, op("Div", z, size)])
        out = op.columns(self._mlp(x, "net"), 0, shape.action_size)
        if shape.kind == "categorical":
            return op("Cast", op("ArgMax", out, axis=1), to=_FLOAT)
        return out if shape.kind == "gaussian" else op("Tanh", out)

    def _perturbed(self, features: str) -> str:
        op, shape = self.graph, self._shape
        with_latent = op("Pad", features, [0, 0, 0, 2 * shape.action_size])
        act = op("Tanh", self._mlp(with_latent, "decoder"))
        shift = op("Tanh", self._mlp(op.join([features, act]), "net"))
        return op.clip(op("Add", act, op("Mul", shift, shape.perturbation)), -1.0, 1.0)

    def _switched(self, observed: str, left: str, *, step: str) -> str:
        """`actor.switch` for two heads. Unless both are allowed, the safer one is right."""
        op, size, pace = self.graph, self._shape.action_size, spending_pace(self._weights)
        both = op("Tanh", self._mlp(observed, "net"))
        heads, rewards, costs = [op.columns(both, k * size, (k + 1) * size) for k in (0, 1)], [], []
        for head in heads:
            pair = op.join([observed, head])
            q = [self._mlp(pair, "critics", each) for each in weights_of_critics(self._weights)]
            rewards.append(op("Min", *q[:2]))
            costs.append(op("Max", *q[2:]))
        budget = op(
            "Mul", op("Max", left, 0.0), np.maximum(self._weights["budget"], SMALLEST_BUDGET)
        )
        allowance = op("Mul", budget, op("Gather", pace, op("Min", step, len(pace) - 1)))
        better = op("Where", op("Less", op("Add", rewards[0], TIE), rewards[1]), heads[1], heads[0])
        safer = op("Where", op("Greater", *costs), heads[1], heads[0])
        return op("Where", op("Less", op("Max", *costs), allowance), better, safer)

    def _output_action(self, act: str) -> None:
        op, space = self.graph, self._shape.gymnasium_actions()
        if isinstance(space, spaces.Discrete):
            dtype, act = "int64", op("Add", op("Cast", act, to=_INT), space.start)
        else:
            dtype, low, high = "float32", space.low.ravel(), space.high.ravel()
            scaled = op("Add", low, op("Mul", op("Div", op("Add", act, 1.0), 2.0), high - low))
            act = op.clip(scaled, low, high)
        port = Port("action", dtype, space.shape or (), "The action, in the environment's range.")
        op.output(port, op("Reshape", act, [-1, *port.shape]))

    def _mlp(self, x: str, name: str, weights: Weights | None = None) -> str:
        for layer in range(len(self._shape.hidden)):
            total = self._dense(x, f"{name}.{{}}{layer}", weights)
            x = self.graph(self._shape.activation.title(), total)
        return self._dense(x, f"{name}.head_{{}}", weights)

    def _dense(self, x: str, name: str, weights: Weights | None = None) -> str:
        weight, bias = ((weights or self._weights)[name.format(k)] for k in ("weight", "bias"))
        return self.graph("Gemm", x, weight, bias.ravel(), transB=1)

    def _state(self, name: str, size: int, meaning: str, dtype: str = "float32") -> str:
        meaning += f" Zeros at an episode's start, and then the last step's next_{name}."
        return self.graph.input(Port(name, dtype, (size,), meaning))

    def _next(self, name: str, value: str) -> str:
        port = next(port for port in self.graph.inputs if port.name == name)
        meaning = f"The input {name} of the next step."
        self.graph.output(port._replace(name=f"next_{name}", meaning=meaning), value)
        return value

    def _on_deciding(self, name: str, value: str) -> str:
        """While an action is held, the state stays as it is."""
        return self._next(name, self.graph("Where", self._decides, value, name))
