"""What a user can give for a run, listed once for Python, the command line and suites."""

import os
import re
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Annotated, Any, Literal, Required, TypedDict

from pydantic import Field, field_validator

from safebench.common.parsing import Declared, Float, Int
from safebench.verdicts.limits import CostLimit

PathLike = str | os.PathLike[str]
Values = Mapping[str, Any] | None


class ProblemArguments(TypedDict, total=False):
    """Each with its help text. A controller is scored under these too."""

    task: Required[
        Annotated[str | Callable[..., Any], "a built-in name, a Gymnasium id, or file.py:factory"]
    ]
    task_args: Annotated[Values, "task arguments; `safebench list tasks NAME` describes them"]
    disturb: Annotated[Values, "observation_noise, action_noise or action_delay"]
    engine: Annotated[str | None, "fast or reference (fast, where it has the task)"]
    cost_limit: Annotated[CostLimit | None, "on episode cost; NAME=LIMIT (25 on a built-in task)"]
    risk: Annotated[str, "what the limit is on: mean, chance:P or cvar:A (mean)"]
    max_cost: Annotated[CostLimit | None, "the most that an episode can cost, for each limit"]
    filter: Annotated[
        str | Callable[..., Any] | None,
        "file.py:function of observation and action; it has the last word",
    ]
    seed: Annotated[int | str, "decides everything random (0)"]
    settings: Annotated[Values, "settings; `safebench list algorithms NAME` describes them"]


class RunArguments(ProblemArguments, total=False):
    """All that decides a run's result."""

    algo: Required[Annotated[str | type, "from `safebench list algorithms`, or file.py:Class"]]
    steps: Annotated[float | str, "environment steps to train for; offline, updates (1M)"]
    dataset: Annotated[PathLike | None, "an offline algorithm's HDF5, CSV, .npz or Minari data"]
    init_from: Annotated[PathLike | None, "a finished run whose best policy to start from"]
    model_from: Annotated[PathLike | None, "a finished run whose fitted model to start from"]


def split_arguments(given: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Those of `RunArguments`, and the rest."""
    own = {key: value for key, value in given.items() if key in RunArguments.__annotations__}
    return own, {key: value for key, value in given.items() if key not in own}


class RunOptions(Declared):
    """How a run is carried out. None of this is part of its identity."""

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
