"""A source of data that fills the buffer from the samplers' queue, and its gate on updates."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from safebench.algorithms.off_policy.settings import OffPolicySettings
from safebench.data.buffer import CostBuffer
from safebench.data.collector import CostCollectStats
from safebench.data.episodes import Episodes
from safebench.data.visits import Visits
from safebench.training.decoupled.pool import Counts, Layout, SamplerPool
from safebench.training.decoupled.sampler import Trajectory


def block_size(settings: OffPolicySettings) -> int:
    """E: as many updates as follow one collection of the lock-step trainer."""
    return max(round(settings.collect_steps * settings.updates_per_step), 1)


@dataclass
class Gate:
    """Open once the buffer holds the warm-up, (updates + E) / N <= updates_per_step, and
    N - N_last >= min_new_steps. N counts all steps received, and N_last those at the last block.

    The cap is kept as a balance, so that a change to it applies only to steps still to come.
    """

    updates_earned: float = 0.0
    new_steps: int = 0

    def receive(self, steps: int, settings: OffPolicySettings) -> None:
        self.updates_earned += steps * settings.updates_per_step
        self.new_steps += steps

    def steps_needed(self, stored: int, settings: OffPolicySettings) -> int:
        """How many more steps must arrive; 0 if the gate is open."""
        short = (block_size(settings) - self.updates_earned) / settings.updates_per_step
        for_cap = math.ceil(round(short, 6))
        for_buffer = max(settings.warmup_steps, 1) - stored
        return max(for_cap, for_buffer, settings.min_new_steps - self.new_steps, 0)

    def spend(self, updates: int) -> None:
        self.updates_earned -= updates
        self.new_steps = 0


class QueueCollector:
    """Episodes lie end to end in a buffer one environment wide, so no window crosses two."""

    def __init__(
        self,
        pool: SamplerPool,
        buffer: CostBuffer,
        layout: Layout,
        budget: int,
        tick: Callable[[], None],
    ) -> None:
        self.pool, self.buffer, self.gate = pool, buffer, Gate()
        self.collect_step = self.collect_episode = self.stale_episodes = 0
        self.total_cost = np.zeros(layout.constraints)
        self.visits: Visits | None = None
        self.keeps_spent = False
        self.versions = np.zeros(0, np.int64)
        """Of the policies that played the latest collection's episodes."""
        self.unobserved = Episodes.zeros(0, layout.constraints, layout.info_keys)
        """Episodes that the multiplier has yet to see."""
        self._budget, self._tick = budget, tick

    def collect(self, n_step: float) -> CostCollectStats:
        """Whole episodes, until there are `n_step` steps. At the budget's end, all that remain."""
        first_step, episodes, versions = self.collect_step, [self.unobserved[:0]], []
        while self.collect_step - first_step < n_step or self.collect_step >= self._budget:
            if (trajectory := self.pool.take(self._tick)) is None:
                break
            episodes.append(self._store(trajectory))
            versions.append(trajectory.version)
        self.versions = np.array(versions, np.int64)
        return CostCollectStats.of(self.collect_step - first_step, Episodes.join(episodes))

    def collect_rest(self) -> Episodes:
        """The episodes that are queued or under way; no further one starts."""
        self.pool.wind_down()
        return self.collect(math.inf).episodes

    def state_dict(self) -> dict[str, Any]:
        totals = ("collect_step", "collect_episode", "stale_episodes", "total_cost")
        return {
            "totals": {name: getattr(self, name) for name in totals},
            "gate": asdict(self.gate),
            "counts": asdict(self.pool.counts),
            "unobserved": vars(self.unobserved),
            "visits": self.visits.state_dict() if self.visits else None,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> bool:
        vars(self).update(state["totals"])
        self.gate, self.pool.counts = Gate(**state["gate"]), Counts(**state["counts"])
        self.unobserved = Episodes(**state["unobserved"])
        if self.visits and state["visits"]:
            self.visits.load_state_dict(state["visits"])
        return True

    def _store(self, trajectory: Trajectory) -> Episodes:
        steps, totals = dict(trajectory.steps), trajectory.totals[[0]]
        if (places := steps.pop("places", None)) is not None and self.visits:
            self.visits.add(places)
        if self.keeps_spent:
            steps["spent"] = steps["cost"].cumsum(axis=0) - steps["cost"]
        self.buffer.add_episode(**steps, version=np.full(len(steps["rew"]), trajectory.version))
        self.collect_step += len(trajectory)
        self.collect_episode += 1
        self.total_cost = self.total_cost + totals.cost[0]
        totals.env_steps[:] = self.collect_step
        return totals
