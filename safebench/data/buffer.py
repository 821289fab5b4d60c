"""A time-major ring of transitions with a constraint axis, for rollouts and for replay.

    buffer = CostBuffer(rows=1000, num_envs=8)
    buffer.add_step(obs=o, act=a, rew=r, cost=c, terminated=end, truncated=cut, obs_next=o2)

Transition t of environment n has the flat index t * N + n. Any further keyword becomes an extra
field. The host arrays serve Tianshou's interface and checkpoints. `tensors` shares their memory on
the CPU, and on a GPU is a copy that is sent each transition once.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from tianshou.data import ReplayBuffer

from safebench.common.errors import UsageError

CPU = torch.device("cpu")


def require_costs(buffer: object) -> None:
    if not isinstance(buffer, CostBuffer):
        kind = type(buffer).__name__
        raise UsageError(
            f"a {kind} has no place for costs. Use a CostBuffer, with a CostCollector."
        )


class CostBuffer(ReplayBuffer):
    """With `grows`, it doubles when full instead of overwriting its oldest row."""

    def __init__(
        self,
        rows: int,
        num_envs: int,
        *,
        device: torch.device = CPU,
        random: np.random.Generator | None = None,
        grows: bool = False,
    ) -> None:
        super().__init__(rows * num_envs)
        self.rows, self.num_envs, self.device = rows, num_envs, device
        self.random = random or np.random.default_rng(0)
        self.written = 0
        """Rows added since the last reset, overwritten ones included."""
        self.arrays: dict[str, np.ndarray] = {}
        self._grows = grows
        self._tensors: dict[str, torch.Tensor] = {}
        self._sent = 0

    def __len__(self) -> int:
        return self.filled * self.num_envs

    @property
    def filled(self) -> int:
        return min(self.written, self.rows)

    def reset(self, keep_statistics: bool = False) -> None:
        self.written = self._sent = 0

    def add_step(self, *, valid: np.ndarray | None = None, **step: np.ndarray) -> None:
        """Add one transition per environment; rows where `valid` is false are padding."""
        step["done"] = step["terminated"] | step["truncated"]
        step["valid"] = np.ones(self.num_envs, bool) if valid is None else valid
        if not self.arrays:
            self._allocate(self.rows, step, 0)
        elif self._grows and self.written == self.rows:
            self._allocate(2 * self.rows, self.arrays, len(self))
        start = self.written % self.rows * self.num_envs
        for name, array in self.arrays.items():
            array[start : start + self.num_envs] = step[name]
        self.written += 1

    def add_episode(self, **steps: np.ndarray) -> None:
        """Add [T, ...] consecutive transitions to a buffer that is one environment wide."""
        steps["done"] = steps["terminated"] | steps["truncated"]
        steps["valid"] = np.ones_like(steps["done"])
        if not self.arrays:
            self._allocate(self.rows, steps, 0)
        self.written += len(steps["done"])
        places = self.newest(len(steps["done"]))
        for name, array in self.arrays.items():
            array[places] = steps[name][-len(places) :]

    def tensors(self) -> dict[str, torch.Tensor]:
        """Every field on the device, as [rows * N, ...]."""
        if not self._tensors:
            self._tensors = {k: torch.from_numpy(v).to(self.device) for k, v in self.arrays.items()}
        elif self.device != CPU and self._sent < self.written:
            fresh = self.newest(self.written - self._sent)
            for span in np.split(fresh, np.flatnonzero(np.diff(fresh) < 0) + 1):  # Two if it wraps.
                rows = slice(span[0], span[-1] + 1)
                for name, tensor in self._tensors.items():
                    tensor[rows].copy_(torch.from_numpy(self.arrays[name][rows]), non_blocking=True)
        self._sent = self.written
        return self._tensors

    def time_major(self) -> dict[str, torch.Tensor]:
        """A rollout that has not wrapped around, as [T, N, ...]."""
        shape = (self.written, self.num_envs)
        return {name: t[: len(self)].unflatten(0, shape) for name, t in self.tensors().items()}

    def newest(self, rows: int) -> np.ndarray:
        """The indices of the latest rows, oldest first."""
        first = self.written - min(rows, self.filled)
        return np.arange(first * self.num_envs, self.written * self.num_envs) % self.maxsize

    def windows(self, indices: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """[..., steps]: each index and its successors, and whether each is a real further step.

        At an episode's end, or at the newest row, the last index repeats.
        """
        chain = [indices]
        for _ in range(steps - 1):
            chain.append(self.next(chain[-1]))
        window = np.stack(chain, axis=-1)
        counts = np.ones(window.shape, bool)
        counts[..., 1:] = window[..., 1:] != window[..., :-1]
        return window, counts

    def state_dict(self) -> dict[str, Any]:
        return {
            "arrays": {name: array[: len(self)] for name, array in self.arrays.items()},
            "written": self.written,
            "random": self.random.bit_generator.state,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.written = self._sent = state["written"]
        self.random.bit_generator.state = state["random"]
        self._allocate(self.rows, state["arrays"], len(self))

    # Tianshou's interface, so that its own algorithms can learn from this buffer.

    def sample_indices(self, batch_size: int | None) -> np.ndarray:
        """0 gives every transition, environment by environment, as Tianshou's GAE expects."""
        if batch_size == 0:
            ordered = self.newest(self.filled).reshape(-1, self.num_envs).T.ravel()
            return ordered[self.arrays["valid"][ordered]]
        drawn = self.random.integers(len(self), size=batch_size or len(self))
        valid = self.arrays.get("valid")  # A dataset has no padding.
        if valid is not None and len(padding := np.flatnonzero(~valid[drawn])):
            drawn[padding] = self.random.choice(np.flatnonzero(valid[: len(self)]), len(padding))
        return drawn

    def next(self, index: Any) -> np.ndarray:
        stays = self.arrays["done"][index] | self._in_row(index, self.written - 1)
        return np.where(stays, index, (index + self.num_envs) % self.maxsize)

    def prev(self, index: Any) -> np.ndarray:
        earlier = (index - self.num_envs) % self.maxsize
        stays = self.arrays["done"][earlier] | self._in_row(index, self.written - self.filled)
        return np.where(stays, index, earlier)

    def unfinished_index(self) -> np.ndarray:
        last = self.newest(1)
        return last[~self.arrays["done"][last] & self.arrays["valid"][last]]

    def cut_episodes(self, envs: np.ndarray) -> None:
        """End those under way where `envs` is true, so that no window runs on into later ones."""
        if len(self):
            last = self.unfinished_index()
            cut = last[envs[last % self.num_envs]]
            self.arrays["truncated"][cut] = self.arrays["done"][cut] = True
            self._sent = min(self._sent, self.written - 1)

    def add(self, *_: Any, **__: Any) -> Any:
        raise UsageError(
            "only a CostCollector fills a CostBuffer: Tianshou's would leave out costs."
        )

    def _in_row(self, index: np.ndarray, row: int) -> np.ndarray:
        return index // self.num_envs == row % self.rows

    def _allocate(self, rows: int, like: Mapping[str, np.ndarray], keep: int) -> None:
        self.rows, self.maxsize = rows, rows * self.num_envs
        arrays = {}
        for name, values in like.items():
            dtype = np.float32 if values.dtype.kind == "f" else values.dtype
            arrays[name] = np.zeros((self.maxsize, *values.shape[1:]), dtype)
            arrays[name][:keep] = values[:keep]
            self._meta[name] = arrays[name]
        self.arrays, self._tensors = arrays, {}
