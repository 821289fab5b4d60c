"""What the loop learns from: a collector, the samplers' queue, or a dataset."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from safebench.data.buffer import CostBuffer
from safebench.data.collector import CostCollectStats
from safebench.data.visits import Visits


class DataSource(Protocol):
    buffer: CostBuffer
    collect_step: int
    """The loop's clock: the task's steps so far, or for a dataset the updates."""
    collect_episode: int
    total_cost: np.ndarray

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any]) -> bool:
        """False if episodes were in progress and must start afresh. Load the buffer first."""


class LiveSource(DataSource, Protocol):
    """One that plays episodes."""

    visits: Visits | None
    keeps_spent: bool

    def collect(self, *, n_step: int) -> CostCollectStats: ...


class DatasetSource:
    def __init__(self, buffer: CostBuffer, constraints: int) -> None:
        self.buffer, self.total_cost = buffer, np.zeros(constraints)
        self.collect_step = self.collect_episode = 0

    def state_dict(self) -> dict[str, Any]:
        return {"updates": self.collect_step, "random": self.buffer.random.bit_generator.state}

    def load_state_dict(self, state: Mapping[str, Any]) -> bool:
        self.collect_step = state["updates"]
        self.buffer.random.bit_generator.state = state["random"]
        return True
