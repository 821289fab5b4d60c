"""Rows that a method keeps for itself on its device, and saves with its checkpoints."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

Steps = dict[str, Tensor]
"""Transitions by field, named as in `CostBuffer`."""


def join(parts: Sequence[Steps]) -> Steps:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def stack(steps: Sequence[Steps]) -> Steps:
    """Successive steps [B, ...] as [T, B, ...]."""
    return {name: torch.stack([step[name] for step in steps]) for name in steps[0]}


def valid_rows(steps: Steps) -> Steps:
    """[T, B, ...] as [rows, ...], without padding."""
    valid = steps["valid"]
    kept = valid.flatten().cpu().nonzero()[:, 0].to(valid.device)
    return {name: values.flatten(0, 1).index_select(0, kept) for name, values in steps.items()}


class Pool(nn.Module):
    """First in, first out. Its capacity may differ at every addition."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device, self.added = device, 0
        self.rows: Steps = {}

    def __len__(self) -> int:
        return len(next(iter(self.rows.values()), ()))

    def add(self, rows: Steps, capacity: int) -> None:
        self.added += len(next(iter(rows.values())))
        joined = join([self.rows, rows]) if self.rows else rows
        self.rows = {name: values[-capacity:] for name, values in joined.items()}

    def sample(self, count: int, generator: torch.Generator) -> Steps:
        index = torch.randint(len(self), (count,), generator=generator).to(self.device)
        return {name: values.index_select(0, index) for name, values in self.rows.items()}

    def get_extra_state(self) -> dict[str, Any]:
        return {"rows": self.rows, "added": self.added}

    def set_extra_state(self, state: Mapping[str, Any]) -> None:
        self.rows = {name: values.to(self.device) for name, values in state["rows"].items()}
        self.added = state["added"]
