"""The fast engine for velocity tasks: Gymnasium's robot models, stepped by `mujoco.batch`."""

import math
import re
from importlib import resources
from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces

from safebench.common.errors import RunError
from safebench.tasks.catalog import Task
from safebench.tasks.mujoco_batch import checked_actions, open_batch, require_stable, scale_robot
from safebench.tasks.simulator import Simulator, Transition
from safebench.tasks.velocity.declaration import ROBOTS, Robot, VelocityTask

_BODY_FIELDS = ("cinert", "cvel", "qfrc_actuator", "cfrc_ext", "xipos")  # Observed, but the last.
_STATE = mujoco.mjtState.mjSTATE_INTEGRATION


def load_model(robot: Robot) -> mujoco.MjModel:
    assets = resources.files("gymnasium") / "envs/mujoco/assets"
    xml = (assets / robot.model_file).read_text("utf-8")
    # `settotalmass` is deprecated; scaling the compiled model is what it did.
    total_mass = re.search(r'settotalmass="([\d.]+)"', xml)
    model = mujoco.MjModel.from_xml_string(xml.replace(total_mass[0], "") if total_mass else xml)
    if total_mass:
        scale = float(total_mass[1]) / model.body_mass.sum()
        model.body_mass *= scale
        model.body_inertia *= scale
        mujoco.mj_setConst(model, mujoco.MjData(model))
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND  # One robot is one island.
    # The original's MuJoCo takes the larger of two geoms' margins; this one adds them.
    model.geom_margin /= 2
    return model


class VelocitySimulator(Simulator):
    def __init__(self, task: Task, num_envs: int, threads: int = 1) -> None:
        declaration = task.declaration
        assert isinstance(declaration, VelocityTask)
        self.num_envs, self.info_keys = num_envs, task.info_keys
        self.max_episode_steps = self._time_limit = declaration.max_episode_steps
        self._name, self.num_constraints = task.name, len(task.constraints)
        self._robot, self._speed_limit = ROBOTS[declaration.robot], declaration.speed_limit

        factors = declaration.mass, declaration.friction, declaration.motor_strength
        self._model = model = scale_robot(load_model(self._robot), *factors)
        self.batch = open_batch(model, num_envs, threads)
        self._qpos, self._qvel, self._ctrl = map(self.batch.bind, ("qpos", "qvel", "ctrl"))
        self._data = mujoco.MjData(model)
        fields = _BODY_FIELDS if self._robot.observes_bodies else ()
        self._bodies = {f: np.zeros((num_envs, *getattr(self._data, f).shape)) for f in fields}
        self._duration = model.opt.timestep * self._robot.substeps
        self._generators = [np.random.default_rng(0) for _ in range(num_envs)]
        self._steps = np.zeros(num_envs, np.int64)
        self._place = self._tracked_place()

        self.observation_space = spaces.Box(-np.inf, np.inf, self._observe().shape[1:], np.float64)
        low, high = model.actuator_ctrlrange.T.astype(np.float32)
        self.action_space = spaces.Box(low, high)

    def reset(self, ids: np.ndarray, seeds: np.ndarray | None) -> np.ndarray:
        noise, model = self._robot.reset_noise, self._model
        self.batch.reset(ids, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        for row, env in enumerate(ids):
            if seeds is not None:
                self._generators[env] = np.random.default_rng(int(seeds[row]))
            random = self._generators[env]
            self._qpos[env] = model.qpos0 + random.uniform(-noise, noise, model.nq)
            if self._robot.normal_velocity_noise:
                self._qvel[env] = noise * random.standard_normal(model.nv)
            else:
                self._qvel[env] = random.uniform(-noise, noise, model.nv)
            mujoco.mj_normalizeQuat(model, self._qpos[env])
            if self._bodies:
                mujoco.mj_resetData(model, self._data)
                self._run_alone(env, mujoco.mj_forward)
        self.batch.forward(ids)
        self._steps[ids] = 0
        self._place[ids] = self._tracked_place()[ids]
        return self._observe()[ids]

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Transition:
        robot = self._robot
        self._ctrl[:] = actions = checked_actions(actions, self.num_envs, self._ctrl.shape[1])
        self.batch.step(active, robot.substeps - robot.observes_bodies)
        if robot.observes_bodies:
            # Contact forces need a call right after the last substep, which a batch cannot make.
            for env in range(self.num_envs) if active is None else active.nonzero()[0].tolist():
                self._run_alone(env, mujoco.mj_step, mujoco.mj_rnePostConstraint)
        require_stable(self.batch, self._name)
        self._steps += 1
        before, self._place = self._place, self._tracked_place()
        velocity = (self._place - before) / self._duration
        forward = velocity[:, 0]
        speed = forward if robot.tracks == "root joint" else np.hypot(forward, velocity[:, 1])
        effort = robot.control_weight * np.einsum("na,na->n", actions, actions)
        cost = (speed > self._speed_limit).astype(np.float64)
        values = {"cost_velocity": cost, "x_position": self._place[:, 0], "x_velocity": forward}
        return Transition(
            obs=self._observe(),
            reward=robot.forward_weight * forward + robot.alive_reward - effort,
            cost=cost[:, None].repeat(self.num_constraints, axis=1),
            terminated=self._has_fallen(),
            truncated=self._steps >= self._time_limit,
            info=np.array([values[key] for key in self.info_keys]).reshape(-1, self.num_envs).T,
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "physics": self.batch.state.copy(),
            "place": self._place.copy(),
            "steps": self._steps.copy(),
            "generators": [generator.bit_generator.state for generator in self._generators],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.batch.state[:] = state["physics"]
        self._place[:], self._steps[:] = state["place"], state["steps"]
        for generator, saved in zip(self._generators, state["generators"], strict=True):
            generator.bit_generator.state = saved

    def mujoco_state(self, env: int) -> tuple[mujoco.MjModel, mujoco.MjData]:
        """One environment for MuJoCo's renderer; the model is the same at every call."""
        data = mujoco.MjData(self._model)
        data.qpos[:] = self._qpos[env]
        mujoco.mj_forward(self._model, data)
        return self._model, data

    def _run_alone(self, env: int, *functions: Any) -> None:
        model, data, row = self._model, self._data, self.batch.state[env]
        mujoco.mj_setState(model, data, row, _STATE)
        for function in functions:
            function(model, data)
        if data.warning.number.any():
            raise RunError(f"the simulation of {self._name} diverged.")
        mujoco.mj_getState(model, data, row, _STATE)
        for field, values in self._bodies.items():
            values[env] = getattr(data, field)

    def _tracked_place(self) -> np.ndarray:
        """[N, 2]. Body positions lag the joints by a substep, exactly as in the original."""
        if self._robot.tracks == "root joint":
            return self._qpos[:, :2].copy()
        if self._robot.tracks == "torso":
            return self.batch.bind("xpos")[:, 1, :2].copy()
        mass = self._model.body_mass
        return (mass[:, None] * self._bodies["xipos"][:, :, :2]).sum(axis=1) / mass.sum()

    def _observe(self) -> np.ndarray:
        clip = self._robot.observed_speed_clip
        speeds = self._qvel if clip == math.inf else np.minimum(np.maximum(self._qvel, -clip), clip)
        bodies = [self._bodies[f].reshape(self.num_envs, -1) for f in self._bodies if f != "xipos"]
        return np.concatenate([self._qpos[:, self._robot.hidden_positions :], speeds, *bodies], 1)

    def _has_fallen(self) -> np.ndarray:
        robot = self._robot
        fallen = robot.has_fallen(self._qpos[:, robot.hidden_positions :])
        if robot.max_state < math.inf:  # Joint ranges keep the positions far below it.
            fallen |= np.abs(self._qvel).max(axis=1) >= robot.max_state
        return fallen
