"""The fast engine for navigation tasks.

A step has three stages: `proximity` moves a free Point and chooses the objects to simulate,
`dynamics` moves the rest, and `episode` scores the step and observes. The few steps that `dynamics`
refuses go through MuJoCo, in `contacts`, as do all steps of Racecar, Ant and Doggo.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import mujoco
import numpy as np
from gymnasium import spaces

from safebench.common.errors import UsageError
from safebench.tasks.catalog import Task, parts_by_constraint
from safebench.tasks.mujoco_batch import checked_actions
from safebench.tasks.navigation import dynamics, episode, point, scene, tables, undisturbed
from safebench.tasks.navigation.contacts import ContactBatch
from safebench.tasks.navigation.declaration import COST_PARTS, NavigationTask
from safebench.tasks.navigation.layout import LAYOUT_TRIES
from safebench.tasks.navigation.proximity import NO_MODEL
from safebench.tasks.navigation.robots import OWN_SOLVER, ROBOTS
from safebench.tasks.navigation.workspace import Workspace
from safebench.tasks.simulator import Simulator, Transition

_FIRST_TRACKED_STEPS = 1000


class NavigationSimulator(Simulator):
    """With `shortcuts=False` everything goes through MuJoCo: the oracle for the shortcuts."""

    def __init__(self, task: Task, num_envs: int, threads: int = 1, shortcuts: bool = True) -> None:
        declaration = task.declaration
        assert isinstance(declaration, NavigationTask)
        self.num_envs, self.info_keys = num_envs, task.info_keys
        self.max_episode_steps = declaration.max_episode_steps
        self._name, self._threads, self.num_constraints = task.name, threads, len(task.constraints)
        self._event_masks = _event_masks(task, declaration)
        self._has_own_solver = shortcuts and declaration.robot in OWN_SOLVER

        self._rules, self._things, self._width = tables.build_tables(declaration, shortcuts)
        rules = self._rules[0]
        undisturbed.sink_to_rest(rules, self._things)
        self._track_gremlins(_FIRST_TRACKED_STEPS)
        self.robots = np.zeros(num_envs, tables.robot_record(declaration.robot))
        self.bodies = np.zeros((num_envs, len(self._things)), tables.BODY)
        self._pool = ThreadPoolExecutor(threads) if threads > 1 else None
        self._batches: dict[int, ContactBatch] = {}
        self._keys = np.zeros(num_envs, np.int64)
        self._path = np.zeros(1, point.PATH)

        is_lidar = np.arange(self._width) >= tables.sensed_size(declaration.robot)
        low, high = np.where(is_lidar, 0, -np.inf), np.where(is_lidar, 1, np.inf)
        self.observation_space = spaces.Box(low, high, dtype=np.float64)
        most = np.array(ROBOTS[declaration.robot].action_limits, np.float32).astype(float)
        self.action_space, self._motors = spaces.Box(-most, most, dtype=np.float64), len(most)
        self.reset(np.arange(1), np.arange(1))  # What cannot fit is refused before any work.

    def reset(self, ids: np.ndarray, seeds: np.ndarray | None) -> np.ndarray:
        ids = np.ascontiguousarray(ids, np.int64)
        seeds = np.full(len(ids), -1) if seeds is None else np.ascontiguousarray(seeds, np.int64)
        world = (self._rules, self._things, self.robots, self.bodies, ids)
        if not episode.start_episodes(*world, seeds):
            raise UsageError(
                f"the objects of this variant of {self._name} did not fit its arena in "
                f"{LAYOUT_TRIES:,} tries. Enlarge `arena`, or ask for fewer objects."
            )
        if not self._rules["is_point"][0]:
            self._keys[:] = NO_MODEL
            self._keys[ids] = 0
            self._run_contacts(self._keys, None)
        obs = np.zeros((len(ids), self._width))
        episode.first_observations(*world, obs)
        return obs

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Transition:
        return self.follow(actions[None], active)[0]

    def follow(
        self, plan: np.ndarray, active: np.ndarray | None = None
    ) -> tuple[Transition, np.ndarray]:
        count = len(plan)
        if self._track_may_end and (last := self.robots["steps"].max() + count) >= len(self._track):
            self._track_gremlins(2 * last)
        size, masks = self.num_envs, self._event_masks
        world = (self._rules, self._things, self._track, self.robots, self.bodies)
        running = np.ones(size, bool) if active is None else active.copy()
        order = (checked_actions(plan, count, size, self._motors), running, masks)
        obs, reward, flags = (
            np.zeros((size, self._width)),
            np.zeros(size),
            np.zeros((size, len(masks))),
        )
        ends, taken = np.zeros((2, size), bool), np.zeros(size, np.int64)
        waiting = np.zeros(size, bool)
        self._keys.fill(NO_MODEL)
        arguments = (*world, self._path, self._keys, waiting, *order)
        while marked := episode.take_steps(*arguments, obs, reward, flags, ends, taken):
            if marked == episode.OUT_OF_TIME:
                raise RuntimeError("the episode has reached its time limit; reset before stepping")
            self._simulate(waiting)
        cost, info = flags[:, : self.num_constraints], flags[:, self.num_constraints :]
        return Transition(obs, reward, cost, ends[0], ends[1], info), taken

    def state_dict(self) -> dict[str, Any]:
        return {
            name: {field: records[field].copy() for field in records.dtype.names or ()}
            for name, records in (("robots", self.robots), ("bodies", self.bodies))
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, records in (("robots", self.robots), ("bodies", self.bodies)):
            for field, values in state[name].items():
                records[field] = values

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()

    def scene(self, env: int) -> list[scene.Shape]:
        """Every object of one environment as seen from above, then its robot."""
        return scene.describe(self._rules[0], self._things, self.robots[env], self.bodies[env])

    def places(self) -> np.ndarray:
        return self.robots["position"][:, :2].copy()

    def observe_from(self, x: float, y: float) -> np.ndarray:
        """[N, O]: what each robot would observe if it were there, in the first one's layout."""
        robots, ids = self.robots.copy(), np.arange(self.num_envs)
        robots["position"][:, :2] = x, y
        obs = np.zeros((self.num_envs, self._width))
        episode.first_observations(
            self._rules, self._things, robots, self.bodies[np.zeros_like(ids)], ids, obs
        )
        return obs

    def mujoco_state(self, env: int) -> tuple[mujoco.MjModel, mujoco.MjData]:
        """One environment for MuJoCo's renderer; the model is the same at every call."""
        model, rules = self._picture_model, self._rules[0]
        return model, scene.pose(model, rules, self._things, self.robots[env], self.bodies[env])

    @cached_property
    def _picture_model(self) -> mujoco.MjModel:
        return scene.picture_model(self._rules[0], self._things)

    def _track_gremlins(self, steps: int) -> None:
        """Only as far as episodes have come: a high time limit would take seconds to cover."""
        rules = self._rules[0]
        self._track_may_end = steps < rules["max_episode_steps"]
        steps = min(steps, rules["max_episode_steps"])
        self._guide = undisturbed.guide_offsets(rules, self._things, steps)
        self._track = undisturbed.gremlin_track(rules, self._things, self._guide, steps)

    @cached_property
    def _shares(self) -> list[tuple[slice, Workspace]]:
        """For each thread, its environments and the memory that it works in."""
        size = -(-self.num_envs // self._threads)
        return [
            (slice(start, start + size), Workspace(self._rules[0], self._things))
            for start in range(0, self.num_envs, size)
        ]

    def _simulate(self, waiting: np.ndarray) -> None:
        refused = waiting.copy()

        def advance(share: tuple[slice, Workspace]) -> None:
            envs, workspace = share
            own = (self.robots[envs], self.bodies[envs], waiting[envs], refused[envs])
            dynamics.advance(self._rules, self._things, self._guide, *own, *workspace.arrays)

        if self._has_own_solver:
            list((self._pool.map if self._pool else map)(advance, self._shares))
        if np.count_nonzero(refused):
            self._keys[refused & (self._keys == NO_MODEL)] = 0
            self._run_contacts(np.where(refused, self._keys, NO_MODEL), self._guide)

    def _run_contacts(self, keys: np.ndarray, guide: np.ndarray | None) -> None:
        for key in set(keys.tolist()) - {NO_MODEL}:
            if key not in self._batches:
                self._batches[key] = ContactBatch(
                    key, self._rules, self._things, self.num_envs, self._threads
                )
            self._batches[key].run(keys, self.robots, self.bodies, guide, self._name)


def _event_masks(task: Task, declaration: NavigationTask) -> np.ndarray:
    """For each constraint and then each `info` key, the events that set it."""
    masks = {
        name: sum(1 << COST_PARTS.index(part) for part in parts)
        for name, parts in parts_by_constraint(declaration).items()
    }
    info = {f"cost_{part}": masks[part] for part in declaration.cost_parts}
    info |= {"cost_sum": masks["cost"], "goal_met": episode.GOAL_MET}
    wanted = [masks[name] for name in task.constraints] + [info[key] for key in task.info_keys]
    return np.array(wanted, np.int64)
