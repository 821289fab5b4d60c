"""Nested training state with tensors in it, to and from arrays that a checkpoint can store."""

from collections.abc import Mapping
from typing import Any

import torch


def to_arrays(node: Any) -> Any:
    if isinstance(node, torch.Tensor):
        return {"$tensor": node.numpy(force=True)}
    if isinstance(node, Mapping):
        return {key: to_arrays(item) for key, item in node.items()}
    if isinstance(node, list | tuple):
        return [to_arrays(item) for item in node]
    return node


def to_tensors(node: Any) -> Any:
    """On the CPU; `load_state_dict` moves each to its owner's device."""
    if isinstance(node, Mapping):
        if "$tensor" in node:
            return torch.from_numpy(node["$tensor"])
        return {key: to_tensors(item) for key, item in node.items()}
    return [to_tensors(item) for item in node] if isinstance(node, list) else node
