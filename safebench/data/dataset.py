"""Datasets of whole episodes, as HDF5 files in DSRL's layout. Nothing here imports torch.

Observations are flat and raw, and actions are in the task's own range. Files that safebench writes
also say, in attributes, which task, task arguments and constraints they are of.
"""

import hashlib
import io
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import h5py
import numpy as np

from safebench.common.errors import UsageError
from safebench.common.machine import gigabytes, memory_of_a_process
from safebench.data.other_layouts import from_episode_groups, from_npz, require_room, stored_array
from safebench.runs.files import replace_file
from safebench.tasks.simulator import LARGE_OBSERVATION

FORMAT = 1
_MATRICES = ("observations", "next_observations", "actions", "costs")
_FLAGS = ("terminals", "timeouts")
KEYS = (*_MATRICES, "rewards", *_FLAGS)
_FORMAT_KEY = "safebench_format"


@dataclass(frozen=True)
class Dataset:
    """N transitions, episode after episode. An episode ends where either flag is set."""

    observations: np.ndarray  # [N, O]
    next_observations: np.ndarray  # [N, O]
    actions: np.ndarray  # [N, A]
    costs: np.ndarray  # [N, C]
    rewards: np.ndarray  # [N]
    terminals: np.ndarray  # [N]
    timeouts: np.ndarray  # [N]
    task: str | None = None
    constraints: tuple[str, ...] | None = None
    task_args: dict[str, Any] | None = None
    ends_mid_episode: bool = False
    """Whether it is only the end of the file that ends the last episode."""

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def first_rows(self) -> np.ndarray:
        """[E]: where each episode starts."""
        return np.flatnonzero(np.roll(self.terminals | self.timeouts, 1))

    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """Each episode's reward [E] and cost [E, C]."""
        reward, cost = (
            np.add.reduceat(values, self.first_rows, dtype=np.float64)
            for values in (self.rewards, self.costs)
        )
        return reward, cost

    def hash(self) -> str:
        """Of the values as they are learned from, however the file stores them."""
        digest = hashlib.sha256()
        for key in KEYS:
            values = np.ascontiguousarray(getattr(self, key), bool if key in _FLAGS else np.float32)
            digest.update(f"{key}{values.shape}".encode())
            digest.update(values.data)
        return digest.hexdigest()[:16]

    def without(self, episodes: Sequence[int]) -> "Dataset":
        ends = self.terminals | self.timeouts
        kept = ~np.isin(ends.cumsum() - ends, episodes)
        arrays: Any = {key: getattr(self, key)[kept] for key in KEYS} if episodes else {}
        return replace(self, **arrays)

    def follows_on(self) -> np.ndarray:
        """[N - 1]: whether each row's next observation is the observation of the row after it."""
        later, told = self.observations[1:], self.next_observations[:-1]
        follows = (later == told).all(axis=1)
        follows[~follows] = np.isclose(later[~follows], told[~follows], 1e-3, 1e-6).all(axis=1)
        return follows

    @staticmethod
    def join(parts: Sequence["Dataset"]) -> "Dataset":
        arrays: Any = {key: np.concatenate([getattr(part, key) for part in parts]) for key in KEYS}
        return replace(parts[0], **arrays)


@dataclass(frozen=True)
class DatasetOutline:
    """What a file says of itself before any of its values is read."""

    observation_size: int
    action_size: int
    costs: int
    task: str | None = None
    constraints: tuple[str, ...] | None = None
    task_args: dict[str, Any] | None = None


def write_dataset(path: Path, dataset: Dataset) -> None:
    content = io.BytesIO()
    with h5py.File(content, "w") as file:
        file.attrs[_FORMAT_KEY] = FORMAT
        if dataset.task and dataset.constraints:
            file.attrs["task"], file.attrs["constraints"] = dataset.task, list(dataset.constraints)
        if dataset.task_args is not None:
            file.attrs["task_args"] = json.dumps(dataset.task_args)
        for key in KEYS:
            values = getattr(dataset, key)
            one_cost = key == "costs" and values.shape[1] == 1
            file.create_dataset(key, data=values[:, 0] if one_cost else values, compression="gzip")
    replace_file(path, content.getvalue())


def read_dataset(path: Path) -> Dataset:
    """Checked for keys, shapes and finite values. Other keys are ignored."""
    with _opened(path) as file:
        origin = _origin(file.attrs)
        _require_readable(file)
        arrays: Any = {key: _values(key, file[key]) for key in KEYS}
    ends_mid_episode = not (arrays["terminals"][-1] or arrays["timeouts"][-1])
    arrays["timeouts"][-1] |= ends_mid_episode
    return Dataset(**arrays, **origin, ends_mid_episode=ends_mid_episode)


def read_outline(path: Path) -> DatasetOutline:
    with _opened(path) as file:
        observed, _, actions, costs = (math.prod(file[key].shape[1:]) for key in _MATRICES)
        return DatasetOutline(observed, actions, costs, **_origin(file.attrs))


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    if not path.is_file():
        raise UsageError(
            f"there is no dataset at {path}. docs/environments.md shows how to make one."
        )
    try:
        with _in_our_layout(path) as file:
            _origin(file.attrs)  # A newer format may have another layout.
            _require_layout(file)
            yield file
    except UsageError as error:
        raise UsageError(f"the dataset {path} {error}.") from None
    except (OSError, EOFError, KeyError, RuntimeError, TypeError, ValueError, BadZipFile) as error:
        kind = "an .npz" if path.suffix == ".npz" else "an HDF5"
        raise UsageError(f"cannot read {path} as {kind} dataset: {error}") from None


def _in_our_layout(path: Path) -> h5py.File:
    if path.suffix == ".npz":
        arrays = from_npz(path)
    elif "episode_0" in (file := h5py.File(path, "r", locking=False)):
        with file:
            arrays = from_episode_groups(file)
    else:
        return file
    file = h5py.File(io.BytesIO(), "w")
    file.update(arrays)
    return file


def _origin(attributes: Mapping[str, Any]) -> dict[str, Any]:
    if _FORMAT_KEY not in attributes:
        return {}
    if (version := int(attributes[_FORMAT_KEY])) > FORMAT:
        raise UsageError(f"has format {version}, and this safebench reads up to {FORMAT}")
    if "task" not in attributes:
        return {}
    names = tuple(map(str, attributes["constraints"]))
    args = json.loads(attributes.get("task_args", "null"))
    return {"task": str(attributes["task"]), "constraints": names, "task_args": args}


def _require_layout(file: h5py.File) -> None:
    """All that can be told without reading a value."""
    if missing := [key for key in KEYS if file.get(key, getlink=True) is None]:
        raise UsageError(f"lacks {', '.join(missing)}; it needs {', '.join(KEYS)}")
    shapes = {key: stored_array(file, key).shape for key in KEYS}
    rows = shapes["observations"][0]
    for key, shape in shapes.items():
        if not math.prod(shape):
            raise UsageError(f"is empty: {key} has the shape {shape}")
        if shape[0] != rows:
            raise UsageError(f"has {rows:,} observations but {shape[0]:,} {key}")
        if key not in _MATRICES and math.prod(shape) != rows:
            raise UsageError(f"needs one value of {key} per step, and has the shape {shape}")
    now, later = shapes["observations"], shapes["next_observations"]
    if math.prod(now) != math.prod(later):
        raise UsageError(f"has observations of shape {now} but next_observations of {later}")
    require_room(sum(map(math.prod, shapes.values())))


def _require_readable(file: h5py.File) -> None:
    """A small file can claim any shape: HDF5 reads what was never written as zeros."""
    stored = file["observations"]
    if not stored.id.get_storage_size() or (stored.chunks and _lacks_chunks(stored)):
        raise UsageError(f"claims observations of the shape {stored.shape}, but does not hold them")
    kept, being_converted = 4 * sum(file[key].size for key in KEYS), stored.nbytes
    needed, memory = kept + being_converted, memory_of_a_process()
    if needed > memory:
        raise UsageError(
            f"has observations of the shape {stored.shape} and takes {gigabytes(needed)} of "
            f"memory, and there are {gigabytes(memory)}"
        )


def _lacks_chunks(stored: h5py.Dataset) -> bool:
    counts = (
        math.ceil(size / part) for size, part in zip(stored.shape, stored.chunks, strict=True)
    )
    return stored.id.get_num_chunks() < math.prod(counts)


def _values(key: str, stored: h5py.Dataset) -> np.ndarray:
    with np.errstate(over="ignore"):
        exact = stored[()].reshape(len(stored), -1)
        values = np.asarray(exact, np.float32)
    allowed = (values == 0) | (values == 1) if key in _FLAGS else np.isfinite(values)
    if not allowed.all():
        row, column = np.unravel_index(allowed.argmin(), allowed.shape)
        expected = "0 or 1" if key in _FLAGS else "finite in single precision"
        raise UsageError(f"has {values[row, column]} in row {row} of {key}; it must be {expected}")
    if key.endswith("observations") and max(values.max(), -values.min()) >= LARGE_OBSERVATION:
        return exact.astype(np.result_type(exact, np.float32), copy=False)
    if key in _MATRICES:
        return values
    return values[:, 0] == 1 if key in _FLAGS else values[:, 0]
