"""Steps, through `mujoco.batch`, the environments that the shortcuts cannot.

There is one batch for each combination of movable objects, made when first needed. State is copied
in before a step and out after it, so nothing but our own records carries over between steps.
"""

import math

import mujoco
import numpy as np

from safebench.common.compiled import engine_kernel
from safebench.tasks.mujoco_batch import open_batch, require_stable
from safebench.tasks.navigation.models import build_model
from safebench.tasks.navigation.proximity import KEY_BASE
from safebench.tasks.navigation.tables import BOX, GREMLIN, SUBSTEPS, VASE

_STATE = mujoco.mjtState
_FIELDS = ("QPOS", "QVEL", "WARMSTART", "CTRL", "MOCAP_POS", "MOCAP_QUAT")
_WITH_SENSORS = mujoco.mjtStage.mjSTAGE_ACC.value


class ContactBatch:
    """The environments whose movable objects, counted by kind, give one key."""

    def __init__(
        self, key: int, rules: np.ndarray, things: np.ndarray, num_envs: int, threads: int
    ) -> None:
        solids = list(things[things["solid"] & ~things["movable"]])
        for digit, kind in enumerate((VASE, BOX, GREMLIN)):
            solids += list(things[things["kind"] == kind][: key // KEY_BASE**digit % KEY_BASE])
        model = build_model(rules[0], solids)
        self._key, self._rules, self._things = key, rules, things
        self._gremlins = key // KEY_BASE**2
        self._batch = open_batch(model, num_envs, threads)
        self._sensors = self._batch.bind("sensordata")
        self._slots = np.arange(num_envs, dtype=np.int32)
        # A state row holds its fields in the order of their bits.
        bits = [int(getattr(_STATE, f"mjSTATE_{name}")) for name in _FIELDS]
        self._offsets = np.array([mujoco.mj_stateSize(model, bit - 1) for bit in bits])

    def run(
        self,
        keys: np.ndarray,
        robots: np.ndarray,
        bodies: np.ndarray,
        guide: np.ndarray | None,
        task: str,
    ) -> None:
        """Advance the environments with our key by one step; without `guide`, only sense."""
        batch = self._batch
        envs = (keys == self._key).nonzero()[0]
        slots = self._slots[: len(envs)]
        shared = (self._rules, self._things, robots, bodies, envs, batch.state, self._offsets)
        _copy_in(*shared)
        if guide is None:
            batch.forward(slots)
        elif self._gremlins:
            # Guides move at every substep.
            control = np.repeat(batch.mocap_pos[slots, None], SUBSTEPS, axis=1)
            control[:, :, -self._gremlins :] += guide[robots["steps"][envs]][:, :, None]
            control = control.reshape(len(envs), SUBSTEPS, -1)
            batch.rollout(SUBSTEPS, control, _STATE.mjSTATE_MOCAP_POS, record=(), ids=slots)
            require_stable(batch, task)
            batch.forward(slots)
        else:
            batch.step(slots, SUBSTEPS, _WITH_SENSORS)
        require_stable(batch, task)
        _copy_out(*shared, self._sensors)


@engine_kernel
def _copy_in(
    rules_row: np.ndarray,
    things: np.ndarray,
    robots: np.ndarray,
    bodies: np.ndarray,
    envs: np.ndarray,
    state: np.ndarray,
    offsets: np.ndarray,
) -> None:
    rules = rules_row[0]
    for slot in range(len(envs)):
        robot, row = robots[envs[slot]], state[slot]
        qpos = _put(row, offsets[0], robot.qpos[: rules.nq])
        qvel = _put(row, offsets[1], robot.qvel[: rules.nv])
        qacc = _put(row, offsets[2], robot.qacc[: rules.nv])
        _put(row, offsets[3], robot.ctrl[: rules.nu])
        mocap_pos, mocap_quat = offsets[4], offsets[5]
        for index in range(len(things)):
            thing, body = things[index], bodies[envs[slot], index]
            if body.simulated:
                qpos = _put(row, qpos, body.qpos[:])
                qvel = _put(row, qvel, body.qvel[:])
                qacc = _put(row, qacc, body.qacc[:])
            guided = body.simulated and thing.kind == GREMLIN
            if guided or (thing.solid and not thing.movable):
                row[mocap_pos], row[mocap_pos + 1] = body.home[0], body.home[1]
                row[mocap_pos + 2] = 0.0 if guided else thing.height
                row[mocap_quat] = math.cos(body.home[2] / 2)
                row[mocap_quat + 3] = math.sin(body.home[2] / 2)
                mocap_pos, mocap_quat = mocap_pos + 3, mocap_quat + 4


@engine_kernel
def _copy_out(
    rules_row: np.ndarray,
    things: np.ndarray,
    robots: np.ndarray,
    bodies: np.ndarray,
    envs: np.ndarray,
    state: np.ndarray,
    offsets: np.ndarray,
    sensors: np.ndarray,
) -> None:
    rules = rules_row[0]
    for slot in range(len(envs)):
        robot, row = robots[envs[slot]], state[slot]
        qpos = _put_back(row, offsets[0], robot.qpos[: rules.nq])
        qvel = _put_back(row, offsets[1], robot.qvel[: rules.nv])
        qacc = _put_back(row, offsets[2], robot.qacc[: rules.nv])
        sensor = _put_back(sensors[slot], 0, robot.sensors[: rules.sensors])
        for index in range(len(things)):
            thing, body = things[index], bodies[envs[slot], index]
            if body.simulated:
                qpos = _put_back(row, qpos, body.qpos[:])
                qvel = _put_back(row, qvel, body.qvel[:])
                qacc = _put_back(row, qacc, body.qacc[:])
            if body.simulated or (thing.solid and not thing.movable):
                body.touched = sensors[slot, sensor] > 0
                sensor += 1


@engine_kernel
def _put(row: np.ndarray, start: int, values: np.ndarray) -> int:
    for index in range(len(values)):
        row[start + index] = values[index]
    return start + len(values)


@engine_kernel
def _put_back(row: np.ndarray, start: int, values: np.ndarray) -> int:
    for index in range(len(values)):
        values[index] = row[start + index]
    return start + len(values)
