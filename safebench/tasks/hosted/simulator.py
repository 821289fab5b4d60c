"""A `Simulator` whose environments are shared out among hosts, in order."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from safebench.common.errors import RunError
from safebench.tasks.hosted.group import Group, Recipe
from safebench.tasks.hosted.hosts import InProcess, Interpreter, Worker
from safebench.tasks.simulator import Simulator, Transition

Host = InProcess | Worker


class HostedSimulator(Simulator):
    """With no `workers`, the environments run in this process."""

    def __init__(
        self,
        recipe: Recipe,
        num_envs: int,
        workers: int = 0,
        python: Interpreter | None = None,
        versions: Mapping[str, str] | None = None,
    ) -> None:
        self.num_envs = num_envs
        self.info_keys = recipe.info_keys
        self.num_constraints = len(recipe.constraints)
        self._versions = dict(versions or {})
        self._shares = np.array_split(np.arange(num_envs), min(max(workers, 1), num_envs))
        self._every = list(range(num_envs))
        self.hosts: list[Host] = []
        try:
            for count in map(len, self._shares):
                host = Worker(recipe, count, python) if workers else InProcess(recipe, count)
                self.hosts.append(host)
            described = self._call("describe", dict.fromkeys(self.hosts, ()))[0]
        except BaseException:
            self.close()
            raise
        self._raw_space, self.action_space, self.max_episode_steps = described
        flat: Any = spaces.flatten_space(self._raw_space)
        low, high = flat.low.astype(float), flat.high.astype(float)
        self.observation_space = spaces.Box(low, high, dtype=np.float64)
        self.mask_size = self.action_layout.mask_size * recipe.masked

    @property
    def raw_observation_space(self) -> spaces.Space:
        return self._raw_space

    def reset(self, ids: np.ndarray, seeds: np.ndarray | None) -> np.ndarray:
        chosen = [None] * len(ids) if seeds is None else np.asarray(seeds).tolist()
        nothing = np.empty((0, self.row_size))
        return np.concatenate([nothing, *self._call("reset", self._split(ids, chosen))])

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Transition:
        count, is_all = self.num_envs, active is None or active.all()
        if is_all and len(self.hosts) == 1 and isinstance(host := self.hosts[0], InProcess):
            return Transition._make(host.step(self._every, np.asarray(actions)))
        ids = np.arange(count) if active is None else np.flatnonzero(active)
        calls = self._split(ids, np.asarray(actions)[ids])
        result = Transition(
            obs=np.zeros((count, self.row_size)),
            reward=np.zeros(count),
            cost=np.zeros((count, self.num_constraints)),
            terminated=np.zeros(count, dtype=bool),
            truncated=np.zeros(count, dtype=bool),
            info=np.zeros((count, len(self.info_keys))),
        )
        for index, parts in enumerate(zip(*self._call("step", calls), strict=True)):
            result[index][ids] = np.concatenate(parts)
        return result

    def state_dict(self) -> dict[str, Any] | None:
        shares = self._call("states", dict.fromkeys(self.hosts, ()))
        if any(share is None for share in shares):
            return None
        return {"envs": [state for share in shares for state in share]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        shares = [([state["envs"][i] for i in ids],) for ids in self._shares]
        self._call("load_states", dict(zip(self.hosts, shares, strict=False)))

    def apply(self, function: Callable[[Group], Any]) -> Any:
        """Call it on the first host's environments, in that host's process."""
        return self._call("apply", dict.fromkeys(self.hosts[:1], (function,)))[0]

    def versions(self) -> dict[str, str]:
        return self._versions

    def close(self) -> None:
        while self.hosts:
            self.hosts.pop().close()

    def _split(self, ids: np.ndarray, values: Any) -> dict[Host, tuple[list[int], Any]]:
        """For each host that has any of `ids`, its own numbers for them, and their values."""
        ids, parts = np.asarray(ids), {}
        for host, share in zip(self.hosts, self._shares, strict=False):
            first, end = ids.searchsorted([share[0], share[-1] + 1])
            if first < end:
                parts[host] = (ids[first:end] - share[0]).tolist(), values[first:end]
        return parts

    def _call(self, method: str, calls: Mapping[Host, tuple[Any, ...]]) -> list[Any]:
        """Give these hosts their arguments, and return their replies."""
        if not self.hosts:
            raise RunError("the environments have been closed.")
        for host, arguments in calls.items():
            host.send(method, *arguments)
        replies = [host.receive() for host in calls]
        for reply in replies:
            if isinstance(reply, RunError):
                raise reply
        return replies
