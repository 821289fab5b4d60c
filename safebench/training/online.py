"""The steps of the on-policy and off-policy trainers. The loop around them is `SafeTrainer`'s."""

import math
from typing import Any

from tianshou import trainer as tianshou

from safebench.data import seeds
from safebench.data.buffer import CostBuffer
from safebench.data.collector import CostCollector
from safebench.data.visits import Visits
from safebench.training.epochs import Hooks
from safebench.training.exploration import exploration_record
from safebench.training.selection import StopFn
from safebench.training.session import Session
from safebench.training.trainer import SafeTrainer

_UPDATES_PER_TICK = 64


def _params(session: Session, capacity: int, *, grows: bool) -> dict[str, Any]:
    settings, seed = session.settings, session.config.seed
    buffer = CostBuffer(
        math.ceil(capacity / settings.num_envs),
        settings.num_envs,
        device=session.algorithm.device,
        random=seeds.generator(seed, "replay"),
        grows=grows,
    )
    policy, constraints = session.algorithm.policy, len(session.task.constraints)
    return {
        "training_collector": CostCollector(
            policy, session.simulator, buffer, constraints, seed, session.heartbeat.tick
        ),
        "max_epochs": settings.epochs,
        "epoch_num_steps": math.ceil(session.config.steps / settings.epochs),
        "collection_step_num_env_steps": settings.collect_steps,
    }


class OnPolicyTrainer(SafeTrainer, tianshou.OnPolicyTrainer):
    def __init__(self, session: Session, hooks: Hooks | None, stop_fn: StopFn | None) -> None:
        params = _params(session, session.settings.collect_steps, grows=True)
        super().__init__(session, tianshou.OnPolicyTrainerParams(**params), hooks, stop_fn)

    def _training_step(self) -> None:
        settings = self.algorithm.settings
        if settings.collect_episodes:
            self._collect(n_episode=settings.collect_episodes)
        else:
            self._collect(n_step=min(self.algorithm.steps_to_collect(), self._steps_left()))
        with self._tally.timing("update"):
            self._count_updates(self.algorithm.update(self.collector.buffer), 1)
        self.collector.reset_buffer()


class OffPolicyTrainer(SafeTrainer, tianshou.OffPolicyTrainer):
    def __init__(self, session: Session, hooks: Hooks | None, stop_fn: StopFn | None) -> None:
        settings = session.settings
        capacity = min(settings.replay_size, session.config.steps + settings.num_envs)
        params = _params(session, capacity, grows=False)
        if session.simulator.places() is not None:
            params["training_collector"].visits = Visits()
        super().__init__(session, tianshou.OffPolicyTrainerParams(**params), hooks, stop_fn)

    def _training_step(self) -> None:
        settings, buffer = self.algorithm.settings, self.collector.buffer
        rows_before = buffer.written
        warmup_left = max(settings.warmup_steps - rows_before * buffer.num_envs, 0)
        # A run that starts from another already has a policy worth following.
        parent = self._session.config.parent
        steps = min(settings.collect_steps, self._steps_left())
        self._collect(
            n_step=min(steps, warmup_left or steps),
            random=warmup_left > 0 and (parent is None or parent.takes == "model"),
        )
        with self._tally.timing("update"):
            self.algorithm.observe_rows(buffer, buffer.written - rows_before)
            due = self._updates_due(buffer.written) - self._updates_due(rows_before)
            for first in range(0, due, _UPDATES_PER_TICK):
                count = min(due - first, _UPDATES_PER_TICK)
                self._count_updates(self.algorithm.update(buffer, count=count), count)
                self._session.heartbeat.tick()

    def _finish(self) -> None:
        if visits := self.collector.visits:
            seed = self._session.config.seed
            self._writer.save_exploration(
                exploration_record(self._task, seed, visits, self.algorithm)
            )
        super()._finish()

    def _updates_due(self, rows: int) -> int:
        """In all, by now. Fractions carry over, so any ratio is met exactly in the long run."""
        settings = self.algorithm.settings
        steps = max(rows * settings.num_envs - settings.warmup_steps, 0)
        return math.floor(round(steps * settings.updates_per_step, 6))
