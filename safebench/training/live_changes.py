"""Keeps a live run's settings and limit at what its schedule and its recorded changes say.

A request is written to `run.json` before it takes effect, and only between steps. A resumed or
repeated run finds it there and makes the same change at the same step.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from safebench.algorithms.base import SafeAlgorithm
from safebench.planning.changes import LIMIT, all_changes, checked_values, values_at
from safebench.runs.records import Change
from safebench.runs.writer import RunWriter

_MOST_RETRACES = 3
"""Compiling a step for a new value takes seconds, so a setting that keeps changing ends that."""


class LiveChanges:
    def __init__(
        self, algorithm: SafeAlgorithm, writer: RunWriter, on_new_limit: Callable[[], None]
    ) -> None:
        self._algorithm, self._writer, self._on_new_limit = algorithm, writer, on_new_limit
        self._changes = all_changes(writer.record)
        self._first = algorithm.settings.as_json() | {LIMIT: algorithm.limits.limit.tolist()}
        self._in_force: dict[str, Any] = {}
        self._requested: dict[str, Any] = {}
        self.stop_requested = False

    def request(self, given: Mapping[str, Any]) -> None:
        settings, constraints = self._algorithm.settings, self._writer.record.config.constraints
        self._requested |= checked_values(given, settings, constraints)

    def commit(self, env_steps: int) -> None:
        """Record what was requested, and put it in force."""
        if not self._requested and not self.stop_requested:
            return
        requested, self._requested = self._requested, {}
        # After a resume, the code that asked for a change may ask again. It is recorded once.
        due = self._first | values_at(self._changes, env_steps)
        new = {key: value for key, value in requested.items() if value != due[key]}
        if new or self.stop_requested:
            self._record(env_steps, new)
        self._apply(requested)

    def replay(self, env_steps: int) -> str | None:
        """Put in force all that is due by this step. Returns a stop reason if one is due."""
        if not self._changes:
            return None
        self._apply(values_at(self._changes, env_steps))
        made = Counter(key for c in self._changes if c.env_steps <= env_steps for key in c.values)
        self._algorithm.runner.volatile = {key for key in made if made[key] > _MOST_RETRACES}
        return next((c.stop for c in self._changes if c.stop and c.env_steps <= env_steps), None)

    def limit_is_final(self, env_steps: int) -> bool:
        """Whether the schedule has made its last change of limit by this step."""
        schedule = self._algorithm.settings.schedule
        last = max((step for step, values in schedule.items() if LIMIT in values), default=-1)
        return last <= env_steps

    def conclude(self, env_steps: int) -> None:
        """A run that ends before its schedule does is still judged by its own limit."""
        if not self.limit_is_final(env_steps):
            self._apply({LIMIT: self._first[LIMIT]})

    def state_dict(self) -> dict[str, Any]:
        return self._in_force

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._apply(state)

    def _record(self, env_steps: int, values: dict[str, Any]) -> None:
        writer = self._writer
        by_step = {change.env_steps: change for change in writer.record.changes}
        earlier = by_step.get(env_steps, Change(env_steps=env_steps))
        by_step[env_steps] = Change(
            env_steps=env_steps,
            values=earlier.values | values,
            stop="stopped" if self.stop_requested else earlier.stop,
        )
        writer.update(changes=[by_step[step] for step in sorted(by_step)])
        self._changes = all_changes(writer.record)

    def _apply(self, values: Mapping[str, Any]) -> None:
        if values.items() <= self._in_force.items():
            return
        self._in_force = self._in_force | dict(values)
        algorithm, current = self._algorithm, self._first | self._in_force
        limit = current.pop(LIMIT)
        algorithm.settings = algorithm.settings.from_record(current)
        if limit != algorithm.limits.limit.tolist():
            algorithm.limits.limit = np.array(limit)
            self._on_new_limit()
        algorithm.follow_margin()
