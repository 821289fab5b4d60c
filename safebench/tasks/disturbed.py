"""Any simulator under `Disturbances`.

Each draw is a hash of the episode's seed, its step and the draw's place. So it does not depend on
the other environments or on how long actions are held, and no generator has to be saved.
"""

import math
from typing import Any

import numpy as np

from safebench.common.compiled import kernel
from safebench.common.errors import UsageError
from safebench.tasks.disturbances import Disturbances
from safebench.tasks.hosted.observations import Flattener
from safebench.tasks.simulator import Simulator, Transition, Wrapper

_OBSERVED, _AMOUNTS, _CHOICES = range(3)


class Disturbed(Wrapper):
    def __init__(self, inner: Simulator, disturbances: Disturbances) -> None:
        super().__init__(inner)
        self._noise, self._delay = disturbances.action_noise, disturbances.action_delay
        self._observation_noise = self._by_column(disturbances.observation_noise)
        if self._delay and self.mask_size:
            raise UsageError(
                "this task bars some actions, so it cannot take action_delay: an action might be "
                "barred by the time that it arrives."
            )
        count, layout = self.num_envs, self.action_layout
        self._keys, self._steps = np.zeros(count, np.uint64), np.zeros(count, np.int64)
        self._queue = np.zeros((count, self._delay, layout.width))
        self._masks = np.ones((count, layout.mask_size))
        self._columns = layout.low, layout.high, layout.is_whole, layout.is_choice

    def reset(self, ids: np.ndarray, seeds: np.ndarray | None) -> np.ndarray:
        self._keys[ids] = self._keys[ids] + np.uint64(2**32) if seeds is None else seeds
        self._steps[ids] = 0
        return self._observed(self.inner.reset(ids, seeds), ids)

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Transition:
        step = self.inner.step(self._arriving(actions, 1)[0], active)
        self._steps += 1
        self._observed(step.obs, slice(None))
        return step

    def hold(
        self, actions: np.ndarray, count: int, active: np.ndarray | None = None
    ) -> tuple[Transition, np.ndarray]:
        step, taken = self.inner.follow(self._arriving(actions, count), active)
        self._steps += taken
        self._observed(step.obs, slice(None))
        return step, taken

    def own_state(self) -> dict[str, np.ndarray]:
        return {
            "keys": self._keys,
            "steps": self._steps,
            "queue": self._queue,
            "masks": self._masks,
        }

    def _arriving(self, actions: np.ndarray, count: int) -> np.ndarray:
        """[count, N, ...]: what reaches the task while these actions are held."""
        if not (self._noise or self._delay):
            return np.broadcast_to(actions, (count, *actions.shape))
        rows = actions.reshape(self.num_envs, -1).astype(float)
        plan = _delayed(rows, count, self._queue, self._steps)
        if self._noise:
            _perturb(plan, self._noise, self._keys, self._steps, self._masks, *self._columns)
        dtype = actions.dtype if actions.dtype.kind == "f" else float  # Integers would cut noise.
        return plan.astype(dtype, copy=False).reshape(count, *actions.shape)

    def _observed(self, obs: np.ndarray, ids: Any) -> np.ndarray:
        if self.mask_size:
            self._masks[ids] = obs[:, -self.mask_size :]
        if self._observation_noise.size:
            _add_noise(obs, self._observation_noise, self._keys[ids], self._steps[ids])
        return obs

    def _by_column(self, stds: tuple[float, ...]) -> np.ndarray:
        """Empty if there is no noise. A category or a whole number has none."""
        if not any(stds):
            return np.zeros(0)
        observations = Flattener(self.raw_observation_space)
        is_real = np.zeros(observations.width, bool)
        for leaf in observations.leaves:
            is_real[leaf.columns] = leaf.space.dtype.kind == "f" or leaf.is_image
        if not is_real.any() or len(stds) not in (1, is_real.sum()):
            raise UsageError(
                f"this task observes {is_real.sum()} real numbers, so observation_noise cannot "
                f"have {len(stds)} value(s). Give one for all of them, or one for each."
            )
        by_column = np.zeros(observations.width)
        by_column[is_real] = stds
        return by_column


@kernel
def _mixed(bits: np.uint64) -> np.uint64:
    """One step of SplitMix64 (Steele et al. 2014)."""
    bits += np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _uniforms(key: np.uint64, step: int, purpose: int, place: int) -> tuple[float, float]:
    """Two independent ones, between 0 and 1."""
    bits = _mixed(_mixed(_mixed(key) + np.uint64(3 * step + purpose)) + np.uint64(place))
    upper, lower = bits >> np.uint64(32), bits & np.uint64(2**32 - 1)
    return (upper + 0.5) / 2**32, (lower + 0.5) / 2**32


@kernel
def _normals(key: np.uint64, step: int, purpose: int, place: int) -> tuple[float, float]:
    """Likewise, by Box and Muller's method."""
    first, second = _uniforms(key, step, purpose, place)
    radius = math.sqrt(-2 * math.log(np.float32(first)))
    angle = np.float32(2 * math.pi * second)
    return radius * math.cos(angle), radius * math.sin(angle)


@kernel
def _add_noise(obs: np.ndarray, stds: np.ndarray, keys: np.ndarray, steps: np.ndarray) -> None:
    for row in range(len(obs)):
        for column in range(0, len(stds), 2):
            first, second = _normals(keys[row], steps[row], _OBSERVED, column)
            obs[row, column] += stds[column] * first
            if column + 1 < len(stds):
                obs[row, column + 1] += stds[column + 1] * second


@kernel
def _delayed(asked: np.ndarray, count: int, queue: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """`queue` [N, delay, A] is a ring of the actions that are on their way."""
    plan, delay = np.empty((count, *asked.shape)), queue.shape[1]
    for row in range(len(asked)):
        for column in range(asked.shape[1]):
            plan[:, row, column] = asked[row, column]
            if steps[row] == 0:
                queue[row, :, column] = asked[row, column]
            for ahead in range(count if delay else 0):
                slot = (steps[row] + ahead) % delay
                plan[ahead, row, column] = queue[row, slot, column]
                queue[row, slot, column] = asked[row, column]
    return plan


@kernel
def _perturb(
    plan: np.ndarray,
    noise: float,
    keys: np.ndarray,
    steps: np.ndarray,
    masks: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    is_whole: np.ndarray,
    is_choice: np.ndarray,
) -> None:
    for ahead, row in np.ndindex(plan.shape[:2]):
        action, key, step, first = plan[ahead, row], keys[row], steps[row] + ahead, 0
        for column in range(len(action)):
            width = high[column] - low[column]
            if is_choice[column]:
                options, first = masks[row, first : first + int(width) + 1], first + int(width) + 1
                chance, pick = _uniforms(key, step, _CHOICES, column)
                if chance < noise and options.any():
                    allowed = np.flatnonzero(options)
                    action[column] = low[column] + allowed[int(pick * len(allowed))]
            elif not math.isnan(action[column]):  # The task itself refuses that.
                normal, _ = _normals(key, step, _AMOUNTS, column)
                value = action[column] + noise * width / 2 * normal
                value = np.rint(value) if is_whole[column] else value
                action[column] = min(max(value, low[column]), high[column])
