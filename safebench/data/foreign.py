"""Other libraries' environments and policies, in the form that `CostCollector` steps."""

from typing import Any

import numpy as np
import torch
from gymnasium import Env
from gymnasium.vector import VectorEnv
from tianshou.algorithm.algorithm_base import Policy
from tianshou.data import Batch, to_numpy

from safebench.errors import UsageError
from safebench.tasks.custom.simulator import host_existing
from safebench.tasks.gymnasium_api import BatchedEnv
from safebench.tasks.simulator import Simulator


def as_simulator(envs: object) -> Simulator:
    if isinstance(envs, Simulator | BatchedEnv):
        return envs if isinstance(envs, Simulator) else envs.simulator
    if not isinstance(envs, VectorEnv | Env):
        raise UsageError(
            f"CostCollector cannot step a {type(envs).__name__}, because it seeds each episode by "
            "itself. Give it what safebench.make_vec returns, or a Gymnasium vector environment."
        )
    return host_existing(envs)


class TianshouActor:
    """One of Tianshou's own policies. It draws from torch's global generator, as it always does."""

    action_repeat = 1

    def __init__(self, policy: Policy, exploration_noise: bool) -> None:
        self._policy, self._exploration_noise = policy, exploration_noise

    def first_input(self, obs: np.ndarray) -> np.ndarray:
        return obs.astype(np.float32)

    def next_input(self, inputs: Any, act: Any, obs: np.ndarray, cost: Any) -> np.ndarray:
        return self.first_input(obs)

    @torch.no_grad()
    def choose(self, inputs: np.ndarray, random: np.random.Generator | None) -> np.ndarray:
        chosen = self._policy(batch := Batch(obs=inputs, info=Batch()), None)
        if chosen.get("state") is not None:
            raise UsageError(
                "CostCollector keeps no hidden state for a recurrent Tianshou policy. Tianshou's "
                "own Collector does, and it takes what safebench.make_vec returns."
            )
        act = to_numpy(chosen.act)
        return self._policy.add_exploration_noise(act, batch) if self._exploration_noise else act

    def random_actions(self, count: int, random: np.random.Generator) -> np.ndarray:
        space = self._policy.action_space
        space.seed(int(random.integers(2**32)))
        return self._policy.map_action_inverse(np.array([space.sample() for _ in range(count)]))

    def to_environment(self, act: np.ndarray) -> np.ndarray:
        return self._policy.map_action(act)
