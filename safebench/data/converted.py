"""Logs whose meaning depends on the task, as files in our own format.

All that follows, from the checks to the run's copy, then needs neither the log nor its library.
"""

import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from safebench.common.errors import UsageError
from safebench.data import csv_steps
from safebench.data.dataset import Dataset, write_dataset
from safebench.data.other_layouts import from_minari
from safebench.tasks.catalog import Task
from safebench.tasks.engines import open_simulator
from safebench.tasks.hosted.observations import Flattener

_CONVERTED: dict[str, Path] = {}
"""A suite plans many runs on each log."""


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="safebench-")


def in_own_format(path: Path, task: Task) -> Path:
    """A CSV file or a Minari folder is converted, for as long as this process lives."""
    if not (path.is_dir() or (path.is_file() and path.suffix.lower() in csv_steps.SUFFIXES)):
        return path
    files = [each.stat() for each in (path, *path.glob("data/*"), *path.glob("*.*"))]
    versions = [(each.st_size, each.st_mtime_ns) for each in files]
    key = repr([path, versions, task.name, task.args, task.revision, task.constraints])
    if key not in _CONVERTED:
        with open_simulator(task.behind(None), 1) as simulator:
            spaces = Flattener(simulator.raw_observation_space), simulator.action_layout
        read = from_minari if path.is_dir() else csv_steps.from_csv
        try:
            arrays: Any = read(path, *spaces, task.constraints)
        except UsageError as error:
            raise UsageError(f"the dataset {path} {str(error).removesuffix('.')}.") from None
        except OSError as error:
            raise UsageError(f"cannot read the dataset {path}: {error}") from None
        write_dataset(file := Path(_scratch().name, f"{len(_CONVERTED)}.hdf5"), Dataset(**arrays))
        _CONVERTED[key] = file
    return _CONVERTED[key]
