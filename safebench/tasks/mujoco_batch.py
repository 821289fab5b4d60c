"""What both fast simulators need of `mujoco.batch`."""

from functools import cache
from typing import Any

import mujoco
import numba
import numpy as np
from mujoco.batch import Batch

from safebench.common.errors import RunError


@cache
def _stopped_clock() -> Any:
    return numba.cfunc("float64()")(lambda: 0.0)


def open_batch(model: mujoco.MjModel, size: int, threads: int) -> Batch:
    # MuJoCo's profiler cannot be switched off from Python, and reading its clock takes a sixth of
    # a small model's step. The clock is the whole process's, so a user's own is left alone.
    if mujoco.get_mjcb_time() is None:
        mujoco.set_mjcb_time(_stopped_clock().ctypes)
    return Batch(model, size, threads)


def require_stable(batch: Batch, task: str) -> None:
    """MuJoCo resets a diverged simulation and only counts a warning; that must not pass."""
    if np.count_nonzero(batch.warning):
        counts = batch.warning.reshape(batch.nsim, mujoco.mjtWarning.mjNWARNING.value, -1)
        warning = mujoco.mjtWarning(int(np.flatnonzero(counts.any(axis=(0, 2)))[0]))
        raise RunError(f"the simulation of {task} diverged (MuJoCo warned {warning.name}).")


def checked_actions(actions: np.ndarray, num_envs: int, size: int) -> np.ndarray:
    actions = np.ascontiguousarray(actions, dtype=np.float64)
    if actions.shape != (num_envs, size):
        raise ValueError(f"expected actions of shape {(num_envs, size)}, got {actions.shape}")
    if np.count_nonzero(np.isfinite(actions)) < actions.size:
        raise RunError("an action is NaN or infinite.")
    return actions
