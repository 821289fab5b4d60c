"""How a run is carried out. None of this is part of its identity."""

import re

from pydantic import Field, field_validator

from safebench.parsing import Declared, Float, Int


class RunOptions(Declared):
    device: str = Field("auto")
    """Where updates run: auto, cpu, cuda or cuda:N."""
    threads: Int = Field(1, ge=1, le=1024)
    """Threads for updates on the CPU. Another number may round differently."""
    workers: Int = Field(0, ge=0, le=1024)
    """Threads (fast engine) or processes (other tasks) that step the environments."""
    checkpoint_seconds: Float = Field(60, ge=0)
    """Wall time between checkpoints."""
    snapshot_every: Int | None = Field(None, ge=1)
    """Keep the policy in snapshots/ every so many epochs."""
    save_transitions: bool = False
    """Write training's whole episodes to transitions.hdf5, as a dataset."""
    ray: str | None = None
    """Place samplers on this Ray cluster: HOST:PORT, or auto."""
    progress_bar: bool = False
    """Show progress on stderr."""

    @field_validator("device")
    @classmethod
    def _is_device(cls, name: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
            raise ValueError("it should be auto, cpu or, for a GPU, cuda or cuda:N")
        return name
