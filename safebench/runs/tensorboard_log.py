"""`progress.csv` again, as TensorBoard events with environment steps on the x axis."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from safebench.runs.records import split_column


def append_events(run: Path, rows: Iterable[Mapping[str, Any]], *, restart: bool = False) -> None:
    """With `restart`, the rows replace what was there."""
    path = run / "tensorboard" / "events.out.tfevents.progress"
    path.parent.mkdir(exist_ok=True)
    with path.open("wb" if restart else "ab") as file:
        writer = RecordWriter(file)
        if restart:
            header = Event(wall_time=time.time(), file_version="brain.Event:2")
            writer.write(header.SerializeToString())
        for row in rows:
            event = Event(wall_time=time.time(), step=int(row["env_steps"]))
            for column, value in row.items():
                if value not in ("", None):
                    tag = "/".join(split_column(column))
                    event.summary.value.add(tag=tag, simple_value=float(value))
            writer.write(event.SerializeToString())
