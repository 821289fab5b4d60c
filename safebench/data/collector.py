"""Fills a buffer from a simulator, by steps or by whole episodes, and counts every cost."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from gymnasium import Env
from gymnasium.vector import VectorEnv
from tianshou.algorithm.algorithm_base import Algorithm, Policy
from tianshou.data import Batch, CollectStats, to_numpy
from tianshou.data.collector import BaseCollector

from safebench.common.errors import UsageError
from safebench.data import seeds
from safebench.data.buffer import CPU, CostBuffer, require_costs
from safebench.data.episodes import STEPS_PER_TICK, Agent, Episodes, LiveEpisodes
from safebench.data.visits import Visits
from safebench.tasks.custom.environments import host_existing
from safebench.tasks.gymnasium_api import BatchedEnv
from safebench.tasks.simulator import Simulator


@dataclass(kw_only=True)
class CostCollectStats(CollectStats):
    episodes: Episodes
    """Those that ended in this collection, whole, even if they began in an earlier one."""

    @staticmethod
    def of(steps: int, episodes: Episodes) -> "CostCollectStats":
        return CostCollectStats(
            n_collected_steps=steps,
            n_collected_episodes=len(episodes),
            returns=episodes.reward,
            lens=episodes.length,
            episodes=episodes,
        )


class CostCollector(BaseCollector):
    """Episodes run on across collections. `tick` is called every few steps, as a sign of life.

    Given one of our algorithms in the place of its policy, it tells that of all that it collects.
    """

    def __init__(
        self,
        policy: Policy | Algorithm,
        env: Simulator | VectorEnv | Env,
        buffer: CostBuffer | None = None,
        exploration_noise: bool = False,
        *,
        seed: int = 0,
        tick: Callable[[], None] = lambda: None,
    ) -> None:
        simulator = _as_simulator(env)
        if buffer is None:
            buffer = CostBuffer(
                1, simulator.num_envs, device=getattr(policy, "device", CPU), grows=True
            )
        self._learner: Any = policy if hasattr(policy, "observe_episodes") else None
        self._num_envs = simulator.num_envs
        super().__init__(policy, simulator, buffer, exploration_noise, raise_on_nan_in_buffer=False)
        if simulator.mask_size and not getattr(getattr(self.policy, "shape", None), "masked", 0):
            raise UsageError(
                "these environments have action masks, which this policy would ignore. Build one "
                "of safebench's algorithms on Problem.of(envs, ...)."
            )
        self.live = LiveEpisodes(simulator, self._actor())
        self.total_cost = np.zeros(simulator.num_constraints)
        """Of every step so far, in finished episodes or not."""
        self.keeps_spent = False
        """Whether to store, with each step, what its episode had cost before it."""
        self.visits: Visits | None = None
        """Set it to count where the robots go, if the simulator has `places`."""
        self._seed, self._tick = seed, tick
        self._random = seeds.generator(seed, "train")
        self._episodes_started = 0
        self._idle = np.ones(self.env_num, bool)

    @property
    def env_num(self) -> int:
        return self._num_envs

    def reset_env(self, gym_reset_kwargs: dict[str, Any] | None = None) -> tuple[Any, Any]:
        self._start(np.arange(self.env_num))
        return self.live.inputs, None

    def state_dict(self) -> dict[str, Any]:
        return {
            "simulator": self.live.simulator.state_dict(),
            "inputs": self.live.inputs,
            "totals": vars(self.live.totals),
            "idle": self._idle,
            "random": self._random.bit_generator.state,
            "episodes_started": self._episodes_started,
            "env_steps": self.collect_step,
            "episodes": self.collect_episode,
            "total_cost": self.total_cost,
            "visits": self.visits.state_dict() if self.visits else None,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> bool:
        """False if episodes were in progress and must start afresh. Load the buffer first."""
        self._random.bit_generator.state = state["random"]
        self._episodes_started = state["episodes_started"]
        self.collect_step = self.live.env_steps = state["env_steps"]
        self.collect_episode, self.total_cost = state["episodes"], state["total_cost"]
        if self.visits and state.get("visits"):
            self.visits.load_state_dict(state["visits"])
        if state["simulator"] is None:
            self.buffer.cut_episodes(np.ones(self.env_num, bool))
            return bool(state["idle"].all())
        self.live.simulator.load_state_dict(state["simulator"])
        self.live.inputs, self.live.totals = state["inputs"], Episodes(**state["totals"])
        self._idle = state["idle"]
        return True

    def _collect(
        self,
        n_step: int | None = None,
        n_episode: int | None = None,
        random: bool = False,
        render: float | None = None,
        gym_reset_kwargs: dict[str, Any] | None = None,
    ) -> CostCollectStats:
        live, envs = self.live, np.arange(self.env_num)
        first_step, live.actor = live.env_steps, self._actor()
        # A fixed quota per environment: stopping at the first n to end would favour short ones.
        quota = np.full(self.env_num, np.iinfo(np.int64).max)
        if n_episode:
            quota = n_episode // self.env_num + (envs < n_episode % self.env_num)
            self.buffer.cut_episodes(quota == 0)  # An episode cannot wait while the others play.
            self._idle = self._idle | (quota == 0)
        self._start(envs[self._idle & (quota > 0)])
        active = None if quota.all() else quota > 0
        finished, rows = [live.totals[:0]], 0
        while quota.any() if n_step is None else live.env_steps - first_step < n_step:
            ended = self._step(random, active).nonzero()[0]
            if len(ended):
                finished.append(live.finished(ended))
                quota[ended] -= 1
                self._idle[ended] = True
                self._start(ended[quota[ended] > 0])
                active = None if quota.all() else quota > 0
            rows += 1
            if rows % STEPS_PER_TICK == 0:
                self._tick()
        episodes = Episodes.join(finished)
        self.collect_step += live.env_steps - first_step
        self.collect_episode += len(episodes)
        if self._learner is not None:
            self._learner.observe_rows(self.buffer, rows)
            if len(episodes):
                self._learner.observe_episodes(episodes)
        return CostCollectStats.of(live.env_steps - first_step, episodes)

    def _actor(self) -> Agent:
        if hasattr(self.policy, "weights"):  # Ours; a policy of Tianshou's has an `actor` too.
            return self.policy.actor()
        return _TianshouAgent(self.policy, self.exploration_noise)

    def _step(self, random: bool, active: np.ndarray | None) -> np.ndarray:
        """Store one transition per environment; return where an episode ended."""
        spent = {"spent": self.live.totals.cost.copy()} if self.keeps_spent else {}
        row = self.live.explore(self._random, active, uniform=random)
        self.total_cost = self.total_cost + row["cost"].sum(axis=0)
        if self.visits and (places := self.live.simulator.places()) is not None:
            self.visits.add(places if active is None else places[active])
        self.buffer.add_step(valid=active, **row, **spent)
        return row["terminated"] | row["truncated"]

    def _start(self, ids: np.ndarray) -> None:
        if len(ids):
            chosen = seeds.episode_seeds(self._seed, "train", self._episodes_started, len(ids))
            self._episodes_started += len(ids)
            self.live.start(ids, chosen)
            self._idle[ids] = False

    def _validate_buffer(self) -> None:
        require_costs(self.buffer)
        if self.buffer.num_envs != self.env_num:
            raise UsageError(f"the buffer is for {self.buffer.num_envs} envs, not {self.env_num}")

    def _validate_n_step_n_episode(self, n_episode: int | None, n_step: int | None) -> None:
        if bool(n_episode) == bool(n_step):
            raise ValueError("give a positive n_step or n_episode, and not both")


def _as_simulator(envs: object) -> Simulator:
    if isinstance(envs, BatchedEnv):
        return envs.simulator
    if isinstance(envs, Simulator):
        return envs
    if not isinstance(envs, VectorEnv | Env):
        raise UsageError(
            f"CostCollector cannot step a {type(envs).__name__}, because it seeds each episode by "
            "itself. Give it what safebench.make_vec returns, or a Gymnasium vector environment."
        )
    return host_existing(envs)


class _TianshouAgent:
    """One of Tianshou's own policies. It draws from torch's global generator, as it always does."""

    action_repeat = 1

    def __init__(self, policy: Policy, exploration_noise: bool) -> None:
        self._policy, self._exploration_noise = policy, exploration_noise

    def first_input(self, obs: np.ndarray, seeds: Any = None) -> np.ndarray:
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

    def random_actions(self, inputs: np.ndarray, random: np.random.Generator) -> np.ndarray:
        space = self._policy.action_space
        space.seed(int(random.integers(2**32)))
        return self._policy.map_action_inverse(np.array([space.sample() for _ in inputs]))

    def to_environment(self, act: np.ndarray) -> np.ndarray:
        return self._policy.map_action(act)
