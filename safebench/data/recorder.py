"""Keeps the steps of live episodes in a file, from which a dataset is made.

Each record carries its step's number and its episode's seed, so the file is its own state: a run
that resumes cuts it back to the checkpoint's step.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from safebench.common.private import redacted
from safebench.data.dataset import KEYS, Dataset
from safebench.data.episodes import LiveEpisodes, Steps
from safebench.runs.files import writing
from safebench.tasks.catalog import Task
from safebench.tasks.simulator import Simulator


class Recorder:
    """Give `watch` to `LiveEpisodes` as its `watcher`."""

    def __init__(
        self,
        file: Path,
        task: Task,
        simulator: Simulator,
        origin: Sequence[float],
        env_steps: int = 0,
    ) -> None:
        """`origin` is what the policy subtracts from observations, if anything."""
        self._file, self._task, self._origin = file, task, np.array(origin or 0.0)
        self._size = simulator.observation_space.shape[0]
        observed = ("<f8" if origin else "<f4", (self._size,))
        self._record = np.dtype(
            [
                *((name, "<i8") for name in ("env_steps", "seed", "age")),
                *((name, *observed) for name in ("observations", "next_observations")),
                ("actions", "<f4", (simulator.action_layout.width,)),
                ("costs", "<f4", (len(task.constraints),)),
                ("rewards", "<f4"),
                *((name, "?") for name in ("terminals", "timeouts")),
            ]
        )
        file.touch()
        kept = int(np.count_nonzero(self._read()["env_steps"] <= env_steps))
        with file.open("r+b") as stream:
            stream.truncate(kept * self._record.itemsize)

    def watch(self, live: LiveEpisodes, action: np.ndarray, steps: Steps) -> Steps:
        rows = np.empty(len(action), self._record)
        rows["env_steps"], rows["seed"] = live.env_steps, live.totals.seed
        rows["age"] = live.totals.length
        rows["next_observations"] = live.inputs[:, : self._size] + self._origin
        for step, running in steps:
            rows["env_steps"] += running.sum()
            rows["age"] += 1
            rows["actions"] = live.simulator.taken(action).reshape(len(action), -1)
            rows["observations"] = rows["next_observations"]
            rows["next_observations"] = step.obs[:, : self._size]
            rows["rewards"], rows["costs"] = step.reward, step.cost
            rows["terminals"], rows["timeouts"] = step.terminated, step.truncated & ~step.terminated
            with writing(self._file), self._file.open("ab") as stream:
                stream.write(rows[running].tobytes())
            yield step, running

    def dataset(self) -> Dataset | None:
        """The whole episodes, if there are any. Part of one would pass for a cheap episode."""
        rows = self._read()
        order = np.argsort(rows["seed"], kind="stable")
        _, first, lengths = np.unique(rows["seed"][order], return_index=True, return_counts=True)
        last = rows[order[first + lengths - 1]]
        whole = (last["terminals"] | last["timeouts"]) & (last["age"] == lengths)
        if not whole.any():
            return None
        kept = order[np.repeat(whole, lengths)]
        arrays = {key: rows[key][kept] for key in KEYS}
        task = self._task
        return Dataset(
            **arrays,
            task=task.name,
            constraints=task.constraints,
            task_args=redacted(task.recorded_args),
        )

    def _read(self) -> np.ndarray:
        """A kill may have left part of a record at the end."""
        count = self._file.stat().st_size // self._record.itemsize
        return np.fromfile(self._file, self._record, count)
