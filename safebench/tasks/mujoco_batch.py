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


def scale_robot(
    model: mujoco.MjModel, mass: float, friction: float, motor_strength: float
) -> mujoco.MjModel:
    """By the factors of `tasks.physics`, in place. The robot is the model's first body."""
    if mass == friction == motor_strength == 1:
        return model
    is_own = model.body_rootid == 1
    model.body_mass[is_own] *= mass
    model.body_inertia[is_own] *= mass
    model.dof_armature[is_own[model.dof_bodyid]] *= mass  # Nearly all of Ant's inertia is there.
    for values in (model.actuator_gainprm, model.actuator_biasprm, model.actuator_forcerange):
        values *= motor_strength
    if not model.geom_contype[1] & model.geom_conaffinity[0]:
        model.dof_damping[is_own[model.dof_bodyid]] *= friction  # It glides above the floor.
    else:
        # A contact has the larger friction of its two geoms, so objects keep theirs.
        sliding, own = model.geom_friction[:, 0], is_own[model.geom_bodyid]
        sliding[own] = friction * np.maximum(sliding[own], sliding[0])
        sliding[0] *= min(friction, 1)
    model.opt.viscosity *= friction
    model.opt.density *= friction
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def require_stable(batch: Batch, task: str) -> None:
    """MuJoCo resets a diverged simulation and only counts a warning; that must not pass."""
    if np.count_nonzero(batch.warning):
        counts = batch.warning.reshape(batch.nsim, mujoco.mjtWarning.mjNWARNING.value, -1)
        warning = mujoco.mjtWarning(int(np.flatnonzero(counts.any(axis=(0, 2)))[0]))
        raise RunError(f"the simulation of {task} diverged (MuJoCo warned {warning.name}).")


def checked_actions(actions: np.ndarray, *shape: int) -> np.ndarray:
    actions = np.ascontiguousarray(actions, dtype=np.float64)
    if actions.shape != shape:
        raise ValueError(
            f"expected actions of shape {shape[-2:]}, got {actions.shape[len(shape) - 2 :]}"
        )
    if np.count_nonzero(np.isfinite(actions)) < actions.size:
        raise RunError("an action is NaN or infinite.")
    return actions
