"""The counts and clocks of a run, and what has piled up in the current epoch."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from safebench.data.episodes import Episodes
from safebench.runs.results import TrainingTotals
from safebench.training.sources import DatasetSource, DataSource


class Counters:
    def __init__(self, constraints: int, info_keys: int) -> None:
        self.epoch = self.updates = self.selection_steps = 0
        self.epoch_began_at = self.last_check_at = 0
        """In environment steps."""
        self.latest: dict[str, float] = {}
        """The latest value that each column of `progress.csv` has had."""
        self.sampling: dict[str, float] = {}
        """The figures of a run with samplers."""
        self.excess_cost, self.selection_cost = np.zeros(constraints), np.zeros(constraints)
        self.smallest_cost, self.largest_cost = np.full(constraints, np.inf), np.zeros(constraints)
        """Of any episode so far."""
        self.fresh_episodes = self.confirmations = 0
        self._episodes = [Episodes.zeros(0, constraints, info_keys)]
        self._loss_sums: dict[str, list[float]] = {}
        self._seconds = dict.fromkeys(("collect", "update", "evaluate", "total"), 0.0)
        self._running_since: dict[str, float] = {}

    def add_episodes(self, episodes: Episodes, limit: np.ndarray) -> None:
        self._episodes.append(episodes)
        self._widen_cost_range(episodes)
        self.excess_cost = self.excess_cost + np.maximum(episodes.cost - limit, 0).sum(axis=0)

    def add_selection(self, episodes: Episodes) -> None:
        self._widen_cost_range(episodes)
        self.selection_steps += int(episodes.length.sum())
        self.selection_cost = self.selection_cost + episodes.cost.sum(axis=0)

    def _widen_cost_range(self, episodes: Episodes) -> None:
        self.smallest_cost = np.vstack([self.smallest_cost, episodes.cost]).min(axis=0)
        self.largest_cost = np.vstack([self.largest_cost, episodes.cost]).max(axis=0)

    def cost_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Both are 0 until an episode has ended."""
        return np.minimum(self.smallest_cost, self.largest_cost), self.largest_cost

    def add_updates(self, updates: int, losses: Mapping[str, float]) -> None:
        self.updates += updates
        for name, value in losses.items():
            total, count = self._loss_sums.get(name, (0.0, 0))
            self._loss_sums[name] = [total + value, count + 1]

    def pending_episodes(self) -> Episodes:
        self._episodes = [Episodes.join(self._episodes)]
        return self._episodes[0]

    def mean_losses(self) -> dict[str, float]:
        return {name: total / count for name, (total, count) in self._loss_sums.items()}

    def close_epoch(self, env_steps: int) -> None:
        self.epoch, self.epoch_began_at = self.epoch + 1, env_steps
        self._episodes, self._loss_sums = [self._episodes[0][:0]], {}

    @contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        """Only time inside the trainer counts, so trainers that take turns are timed apart."""
        self._running_since[phase] = time.perf_counter()
        try:
            yield
        finally:
            self._seconds[phase] += time.perf_counter() - self._running_since.pop(phase)

    def seconds(self) -> dict[str, float]:
        now = time.perf_counter()
        return {k: v + now - self._running_since.get(k, now) for k, v in self._seconds.items()}

    def totals(self, source: DataSource, stop_reason: str | None, selects: bool) -> TrainingTotals:
        collected = {
            "episodes": source.collect_episode,
            "total_cost": source.total_cost.tolist(),
            "cost_per_step": (source.total_cost / max(source.collect_step, 1)).tolist(),
            "excess_cost": self.excess_cost.tolist(),
            "selected_on": "training episodes",
        }
        known: dict[str, Any] = {} if isinstance(source, DatasetSource) else collected
        return TrainingTotals(
            **known | ({"selected_on": "selection episodes"} if selects else {}),
            updates=self.updates,
            selection_steps=self.selection_steps,
            selection_cost=self.selection_cost.tolist(),
            smallest_cost=self.cost_range()[0].tolist(),
            largest_cost=self.largest_cost.tolist(),
            stop_reason=stop_reason,
            seconds=self.seconds(),
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "counts": {name: value for name, value in vars(self).items() if name[0] != "_"},
            "episodes": vars(self.pending_episodes()),
            "loss_sums": self._loss_sums,
            "seconds": self.seconds(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state["counts"])
        self._episodes = [Episodes(**state["episodes"])]
        self._loss_sums, self._seconds = state["loss_sums"], state["seconds"]
