"""The steps of the on-policy and off-policy trainers. The loop around them is `SafeTrainer`'s."""

import math
from typing import Any

from tianshou import trainer as tianshou

from safebench.data import seeds
from safebench.data.buffer import CostBuffer
from safebench.data.collector import CostCollector
from safebench.data.visits import Visits
from safebench.training.exploration import exploration_record
from safebench.training.hooks import Hooks
from safebench.training.selection import StopFn
from safebench.training.session import Session
from safebench.training.trainer import SafeTrainer

_UPDATES_PER_TICK = 64


def _buffer(session: Session, capacity: int, *, grows: bool) -> CostBuffer:
    width = session.simulator.num_envs
    return CostBuffer(
        math.ceil(capacity / width),
        width,
        device=session.algorithm.device,
        random=seeds.generator(session.config.seed, "replay"),
        grows=grows,
    )


def _collector(session: Session, buffer: CostBuffer) -> CostCollector:
    policy, constraints = session.algorithm.policy, len(session.task.constraints)
    seed, tick = session.config.seed, session.heartbeat.tick
    return CostCollector(policy, session.simulator, buffer, constraints, seed, tick)


def _params(session: Session, collector: CostCollector) -> dict[str, Any]:
    settings = session.settings
    return {
        "training_collector": collector,
        "max_epochs": settings.epochs,
        "epoch_num_steps": math.ceil(session.config.steps / settings.epochs),
        "collection_step_num_env_steps": settings.collect_steps,
    }


class OnPolicyTrainer(SafeTrainer, tianshou.OnPolicyTrainer):
    def __init__(self, session: Session, hooks: Hooks | None, stop_fn: StopFn | None) -> None:
        buffer = _buffer(session, session.settings.collect_steps, grows=True)
        params = _params(session, _collector(session, buffer))
        super().__init__(session, tianshou.OnPolicyTrainerParams(**params), hooks, stop_fn)

    def _training_step(self) -> None:
        settings = self.algorithm.settings
        if settings.collect_episodes:
            self._collect(n_episode=settings.collect_episodes)
        else:
            self._collect(n_step=min(self.algorithm.steps_to_collect(), self._steps_left()))
        with self._counters.timing("update"):
            self._count_updates(self.algorithm.update(self.collector.buffer), 1)
        self.collector.reset_buffer()


class OffPolicyTrainer(SafeTrainer, tianshou.OffPolicyTrainer):
    def __init__(self, session: Session, hooks: Hooks | None, stop_fn: StopFn | None) -> None:
        settings = session.settings
        capacity = min(settings.replay_size, session.config.steps + settings.num_envs)
        collector = self._open_collector(session, _buffer(session, capacity, grows=False))
        if session.simulator.places() is not None:
            collector.visits = Visits()
        params = _params(session, collector)
        super().__init__(session, tianshou.OffPolicyTrainerParams(**params), hooks, stop_fn)

    def _open_collector(self, session: Session, buffer: CostBuffer) -> CostCollector:
        return _collector(session, buffer)

    def _training_step(self) -> None:
        settings, buffer = self.algorithm.settings, self.collector.buffer
        rows_before, warmup_left = buffer.written, self._warmup_left()
        steps = min(settings.collect_steps, self._steps_left())
        self._collect(
            n_step=min(steps, warmup_left or steps),
            random=warmup_left > 0 and self._warms_up_at_random(),
        )
        with self._counters.timing("update"):
            self.algorithm.observe_rows(buffer, buffer.written - rows_before)
            self._update(self._updates_due(buffer.written) - self._updates_due(rows_before))

    def _update(self, updates: int) -> None:
        for first in range(0, updates, _UPDATES_PER_TICK):
            count = min(updates - first, _UPDATES_PER_TICK)
            self._count_updates(self.algorithm.update(self.collector.buffer, count=count), count)
            self._session.heartbeat.tick()

    def _warmup_left(self) -> int:
        buffer = self.collector.buffer
        return max(self.algorithm.settings.warmup_steps - buffer.written * buffer.num_envs, 0)

    def _warms_up_at_random(self) -> bool:
        """A run that starts from another already has a policy worth following."""
        parent = self._session.config.parent
        return parent is None or parent.takes == "model"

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
