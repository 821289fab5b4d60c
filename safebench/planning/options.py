"""How a run is carried out. None of this is part of its identity."""

import re
from importlib.util import find_spec
from typing import Literal

from pydantic import Field, field_validator

from safebench.parsing import Declared, Float, Int


class RunOptions(Declared):
    device: str = Field("auto")
    """Where updates run: auto, cpu, cuda or cuda:N."""
    threads: Int = Field(1, ge=1, le=1024)
    """Threads for updates on the CPU. Another number may round differently."""
    updates: Literal["auto", "compiled", "plain"] = "auto"
    """`plain` is eager torch in single precision. `auto` compiles where the run is long enough."""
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
    wandb: str | None = None
    """Show live curves in this Weights & Biases project: PROJECT or ENTITY/PROJECT."""
    progress_bar: bool = False
    """Show progress on stderr."""

    @field_validator("device")
    @classmethod
    def _is_device(cls, name: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
            raise ValueError("it should be auto, cpu or, for a GPU, cuda or cuda:N")
        return name

    @field_validator("wandb")
    @classmethod
    def _is_project(cls, name: str | None) -> str | None:
        if name is None:
            return None
        if not re.fullmatch(r"([\w.-]+/)?[^/\\#?%:]{1,128}", name):
            raise ValueError(r"it should be PROJECT or ENTITY/PROJECT, without any of \ # ? % :")
        # A folder of logs called wandb/ would pass for a package without an origin.
        if not ((package := find_spec("wandb")) and package.origin):
            raise ValueError("it needs the package wandb, which safebench's `wandb` extra installs")
        return name
