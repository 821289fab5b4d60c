"""What both fast simulators need of `mujoco.batch`."""

import mujoco
import numpy as np
from mujoco.batch import Batch

from safebench.errors import RunError


def require_stable(batch: Batch, task: str) -> None:
    """MuJoCo resets a diverged simulation and only counts a warning; that must not pass."""
    if batch.warning.any():
        counts = batch.warning.reshape(batch.nsim, mujoco.mjtWarning.mjNWARNING.value, -1)
        warning = mujoco.mjtWarning(int(np.flatnonzero(counts.any(axis=(0, 2)))[0]))
        raise RunError(f"the simulation of {task} diverged (MuJoCo warned {warning.name}).")


def checked_actions(actions: np.ndarray, num_envs: int, size: int) -> np.ndarray:
    actions = np.ascontiguousarray(actions, dtype=np.float64)
    if actions.shape != (num_envs, size):
        raise ValueError(f"expected actions of shape {(num_envs, size)}, got {actions.shape}")
    if not np.isfinite(actions).all():
        raise RunError("an action is NaN or infinite.")
    return actions
