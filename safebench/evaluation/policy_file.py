"""A policy as a file: its shape, weights and observation statistics. Loading runs no code and
needs no torch. A controller's file has no weights; it stands for the code that its run names.
"""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from safebench.algorithms.actor import Actor, PolicyShape
from safebench.errors import UsageError, unknown_name
from safebench.evaluation.controller import HOW_TO_CLONE, ControllerActor, stored_controller
from safebench.planning.cost_limit import CostLimit, read_cost_limit
from safebench.runs.folder import RunFolder
from safebench.runs.records import PolicyName
from safebench.runs.trees import load_tree


def pack_policy(
    shape: PolicyShape, weights: dict[str, np.ndarray], raw_space: spaces.Space, env_steps: int
) -> dict[str, Any]:
    return {
        "shape": shape.model_dump(mode="json"),
        "weights": weights,
        "observation": _describe(raw_space),
        "env_steps": env_steps,
    }


def unpack_policy(packed: Mapping[str, Any]) -> Actor | ControllerActor:
    shape = PolicyShape.model_validate(packed["shape"])
    if stored := packed.get("controller"):
        folder = RunFolder(stored["run"])
        load, costs = partial(stored_controller, folder, stored), folder.record().config.constraints
        return ControllerActor(shape, observation_space(packed), len(costs), load)
    return Actor(shape, packed["weights"])


def read_policy(path: str | os.PathLike[str], policy: PolicyName = "best") -> dict[str, Any]:
    """The packed policy of a run folder, or the one in a file."""
    if policy not in ("best", "last"):
        raise unknown_name("policy", policy, ("best", "last"))
    file = RunFolder(path).policy_file(policy) if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise UsageError(f"there is no policy at {file}.")
    packed = load_tree(file)
    if "weights" not in packed:
        raise UsageError(f"{file} is not a policy file.")
    if "controller" in packed:
        packed["controller"]["run"] = file.parent
    return packed


def require_network(packed: Mapping[str, Any]) -> None:
    if "controller" in packed:
        raise UsageError(f"that run scored a controller, so it has no network. {HOW_TO_CLONE}")


def under_limit(packed: Mapping[str, Any], cost_limit: CostLimit) -> dict[str, Any]:
    """A `caps` policy as training under that limit would have left it."""
    if packed["shape"]["kind"] != "switching":
        raise UsageError(
            "this policy was trained for its run's own limit. Only a caps policy takes another."
        )
    weights, limits = packed["weights"], read_cost_limit(cost_limit)[1]
    if len(limits) != 1:
        raise UsageError(f"caps handles one constraint, and {len(limits)} limits were given.")
    budget = np.array(limits) * (1 - weights["margin"])
    return {**packed, "weights": weights | {"budget": budget.astype(np.float32)}}


def observation_space(packed: Mapping[str, Any]) -> spaces.Space:
    return _rebuild(packed["observation"])


def _describe(space: spaces.Space) -> list[Any]:
    """Enough of a space to flatten its values as training did, and to know its bounds."""
    if isinstance(space, spaces.Dict):
        return ["dict", [[key, _describe(part)] for key, part in space.items()]]
    if isinstance(space, spaces.Tuple):
        return ["tuple", [_describe(part) for part in space.spaces]]
    if isinstance(space, spaces.Discrete):
        return ["discrete", int(space.n), int(space.start)]
    if isinstance(space, spaces.MultiDiscrete):
        return ["multi-discrete", space.nvec.tolist(), space.start.tolist()]
    box: Any = space if isinstance(space, spaces.Box) else spaces.Box(0, 1, space.shape, np.int8)
    return ["box", list(box.shape), box.low.ravel(), box.high.ravel()]


def _rebuild(description: list[Any]) -> spaces.Space:
    kind, first, *rest = description
    if kind == "dict":
        return spaces.Dict([(key, _rebuild(part)) for key, part in first])
    if kind == "tuple":
        return spaces.Tuple([_rebuild(part) for part in first])
    if kind == "discrete":
        return spaces.Discrete(first, start=rest[0])
    if kind == "multi-discrete":
        return spaces.MultiDiscrete(first, start=rest[0])
    if rest:  # The files of release 0.1 have no bounds.
        low, high = (end.reshape(first) for end in rest)
        return spaces.Box(low, high, dtype=low.dtype)
    return spaces.Box(-np.inf, np.inf, tuple(first), np.float64)
