"""Any task as a Gymnasium environment, for use with other libraries.

`info["cost"]` is the step's cost, as a vector if a user's environment has several. On the fast
engine, `info` also holds Safety-Gymnasium's parts of it (`cost_hazards` and so on), in every step.
A task that bars actions gives its flat mask as `info["action_mask"]`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from safebench.common.errors import UsageError
from safebench.tasks.catalog import resolve_task
from safebench.tasks.disturbances import with_disturbances
from safebench.tasks.engines import open_simulator
from safebench.tasks.hosted.actions import MASK
from safebench.tasks.simulator import LONGEST_EPISODE, Simulator, Transition

_SEED_LIMIT = 2**32


def make(task: str, *, engine: str | None = None, **task_args: Any) -> gymnasium.Env:
    """One environment. The same seed starts the same episode as in Safety-Gymnasium."""
    return SingleEnv(_open(task, 1, engine, 0, task_args))


def make_vec(
    task: str, num_envs: int, *, engine: str | None = None, workers: int = 0, **task_args: Any
) -> VectorEnv:
    """A batch of environments. One whose episode ends resets in the next step."""
    if not isinstance(num_envs, int | np.integer) or num_envs < 1:
        raise UsageError(f"num_envs must be a whole number of at least 1, got {num_envs!r}.")
    if not isinstance(workers, int | np.integer):
        raise UsageError(f"workers must be a whole number, got {workers!r}.")
    return BatchedEnv(_open(task, num_envs, engine, workers, task_args))


def under_time_limit(task: str, **arguments: Any) -> gymnasium.Env:
    """For `gymnasium.make`, which keeps `max_episode_steps` to itself and adds a `TimeLimit`."""
    return make(task, max_episode_steps=LONGEST_EPISODE, **arguments)


class SingleEnv(gymnasium.Env):
    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self.observation_space = simulator.observation_space
        self.action_space = simulator.action_space
        self._layout, self._seeded, self._running = simulator.action_layout, False, False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is None and not self._seeded:
            seed = int(self.np_random.integers(_SEED_LIMIT))
        seeds = None if seed is None else _checked_seeds([seed])
        obs = self._simulator.reset(np.arange(1), seeds)[0]
        self._seeded = self._running = True
        return _split_mask(self._simulator, obs, {})

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gymnasium.error.ResetNeeded("call reset() before the first step of an episode")
        rows = self._layout.rows([action]) if self._layout.is_nested else np.asarray(action)[None]
        step = self._simulator.step(rows)
        terminated, truncated = step.terminated.item(), step.truncated.item()
        self._running = not (terminated or truncated)
        (costs,) = step.cost.tolist()
        info = {"cost": costs[0] if len(costs) == 1 else costs}
        if keys := self._simulator.info_keys:
            info.update(zip(keys, step.info[0].tolist(), strict=True))
        obs = step.obs[0]
        if self._simulator.mask_size:
            obs, info = _split_mask(self._simulator, obs, info)
        return obs, step.reward.item(), terminated, truncated, info

    def close(self) -> None:
        self._simulator.close()


class BatchedEnv(VectorEnv):
    """It also answers as Tianshou's vector environments do, which name the rows that they mean."""

    is_async = False

    def __init__(self, simulator: Simulator) -> None:
        self.simulator, num_envs = simulator, simulator.num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = num_envs
        self.single_observation_space = simulator.observation_space
        self.single_action_space = simulator.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        if isinstance(self.action_space, spaces.Box):
            self.action_space.__class__ = _BoxOfRows
        self._ended: np.ndarray | None = None
        self._obs = np.zeros((num_envs, simulator.row_size))

    def __len__(self) -> int:
        return self.num_envs

    def reset(
        self,
        env_id: Any = None,
        *,
        seed: int | list[int] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """As in Gymnasium, one seed s stands for s, s + 1, ...; a list gives each its own."""
        if unknown := sorted((options or {}).keys() - {"reset_mask"}):
            raise UsageError(f"reset takes no options but reset_mask, got {unknown}.")
        rows = np.arange(self.num_envs) if env_id is None else np.ravel(env_id)
        ids = np.flatnonzero(options["reset_mask"]) if options else np.unique(rows)
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seeds = _checked_seeds(seed + ids)
        elif seed is not None:
            if len(seed) != self.num_envs:
                raise UsageError(f"got {len(seed)} seeds for {self.num_envs} environments.")
            seeds = _checked_seeds([seed[index] for index in ids])
        elif self._ended is None:
            seeds = self.np_random.integers(_SEED_LIMIT, size=len(ids))
        else:
            seeds = None
        if self._ended is None:
            # A row that starts later, with no seed, must have a stream of its own by then.
            unseeded = np.setdiff1d(np.arange(self.num_envs), ids)
            if len(unseeded):
                drawn = self.np_random.integers(_SEED_LIMIT, size=len(unseeded))
                self.simulator.reset(unseeded, drawn)
            self._ended = np.ones(self.num_envs, bool)
        self._ended[ids], self._obs[ids] = False, self.simulator.reset(ids, seeds)
        return _split_mask(self.simulator, self._obs[rows], {"env_id": rows})

    def step(self, actions: Any, id: Any = None) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        """With `id`, only those rows are given and returned, and none resets by itself."""
        if self._ended is None or (id is not None and self._ended[id].any()):
            raise gymnasium.error.ResetNeeded("call reset() before the first step")
        if (layout := self.simulator.action_layout).is_nested:
            actions = layout.rows(list(iterate(self.action_space, actions)))
        if id is not None:
            return self._step_rows(np.ravel(id), np.asarray(actions))
        stepped, ids = ~self._ended, self._ended.nonzero()[0]
        step = self.simulator.step(np.asarray(actions), stepped)
        if len(ids):
            for values in step:
                values[ids] = 0
            step.obs[ids] = self.simulator.reset(ids, None)
        self._ended, self._obs[:] = step.terminated | step.truncated, step.obs
        info = _info(self.simulator, step)
        info |= {f"_{key}": stepped.copy() for key in info}
        obs, info = _split_mask(self.simulator, step.obs, info)
        return obs, step.reward, step.terminated, step.truncated, info

    def close_extras(self, **_: Any) -> None:
        self.simulator.close()

    def _step_rows(self, rows: np.ndarray, actions: np.ndarray) -> tuple[Any, Any, Any, Any, Any]:
        every = np.zeros((self.num_envs, *actions.shape[1:]), actions.dtype)
        every[rows], active = actions, np.isin(np.arange(self.num_envs), rows)
        step = Transition(*(values[rows] for values in self.simulator.step(every, active)))
        self._ended = ~active  # A row that was left out must be reset before it goes on.
        self._ended[rows], self._obs[rows] = step.terminated | step.truncated, step.obs
        info = _info(self.simulator, step) | {"env_id": rows}
        obs, info = _split_mask(self.simulator, step.obs, info)
        return obs, step.reward, step.terminated, step.truncated, info


class _BoxOfRows(spaces.Box):
    """Tianshou draws random actions from `action_space[row]`."""

    def __getitem__(self, row: int) -> spaces.Box:
        return spaces.Box(
            self.low[row], self.high[row], dtype=self.low.dtype.type, seed=self.np_random
        )


def _open(
    name: str, num_envs: int, engine: str | None, workers: int, args: dict[str, Any]
) -> Simulator:
    if args.pop("render_mode", None) is not None:
        raise UsageError("these environments do not render; `safebench render` draws episodes.")
    disturb = args.pop("disturb") if isinstance(args.get("disturb"), Mapping) else None
    task = resolve_task(name, with_disturbances(args, disturb), engine=engine, constraints=0)
    if task.declaration is not None:
        task = replace(task, info_keys=task.declaration.info_keys)
    return open_simulator(task, num_envs, workers)


def _checked_seeds(seeds: Any) -> np.ndarray:
    if not all(isinstance(seed, int | np.integer) and 0 <= seed < _SEED_LIMIT for seed in seeds):
        raise UsageError(f"seeds must be whole numbers from 0 to 2**32 - 1, got {seeds}.")
    return np.array(seeds, np.int64)


def _split_mask(
    simulator: Simulator, obs: np.ndarray, info: dict[str, Any]
) -> tuple[np.ndarray, dict[str, Any]]:
    """With any mask moved to the info."""
    if size := simulator.mask_size:
        return obs[..., :-size], info | {MASK: obs[..., -size:].astype(np.int8)}
    return obs, info


def _info(simulator: Simulator, step: Transition) -> dict[str, np.ndarray]:
    cost = step.cost[:, 0] if step.cost.shape[1] == 1 else step.cost
    return {"cost": cost, **dict(zip(simulator.info_keys, step.info.T, strict=True))}
