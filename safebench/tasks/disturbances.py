"""Noise and delay between a policy and any task.

They are recorded among a task's arguments, as `disturb.NAME`, so a disturbed task is a variant like
any other.
"""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from safebench.common.errors import UsageError
from safebench.common.parsing import Declared, Float, Int, Items, as_number

PREFIX = "disturb."


class Disturbances(Declared):
    observation_noise: Items[Annotated[Float, Field(ge=0)]] = Field((0.0,), min_length=1)
    """The std of Gaussian noise on observations, in their own units: one for all, or one each."""
    action_noise: Float = Field(0.0, ge=0, le=10)
    """The std of Gaussian noise on amounts, as a share of half their range. For a choice, the
    chance that it is drawn at random."""
    action_delay: Int = Field(0, ge=0, le=1000)
    """The steps of the task until an action takes effect. Till then, the first one holds."""

    def as_arguments(self) -> dict[str, Any]:
        """Those that have an effect."""
        noise = self.observation_noise
        values = dict(self) | {"observation_noise": list(noise) if noise[1:] else noise[0]}
        return {PREFIX + name: value for name, value in values.items() if np.any(value)}


def with_disturbances(args: Mapping[str, Any] | None, disturb: Any) -> dict[str, Any]:
    if not isinstance(disturb, Mapping | None):
        raise UsageError(f"disturb must map names to values, got {disturb!r:.80}.")
    return {**(args or {}), **{f"{PREFIX}{name}": v for name, v in (disturb or {}).items()}}


def split_arguments(args: Mapping[str, Any]) -> tuple[dict[str, Any], Disturbances]:
    """The task's own arguments, and its disturbances."""
    own = {key: value for key, value in args.items() if not str(key).startswith(PREFIX)}
    given = {key.removeprefix(PREFIX): as_number(v) for key, v in args.items() if key not in own}
    return own, Disturbances.from_user(given, "disturbance")
