"""The step of each kind of trainer. The loop around it is `SafeTrainer`'s.

Offline, no real step is taken to learn from, so the loop's clock, `env_steps`, counts updates.
"""

import math
from typing import Any

from tianshou import trainer as tianshou

from safebench.data import seeds
from safebench.data.buffer import CostBuffer
from safebench.data.collector import CostCollector
from safebench.data.dataset import write_dataset
from safebench.data.episodes import Episodes
from safebench.data.recorder import Recorder
from safebench.data.visits import Visits
from safebench.planning.datasets import with_normalised
from safebench.runs.records import constraint_columns
from safebench.runs.results import PolicyName, Score
from safebench.training.exploration import exploration_record
from safebench.training.selection.stopping import StopFn
from safebench.training.session import Session
from safebench.training.sources import DatasetSource, LiveSource
from safebench.training.trainer import Hooks, SafeTrainer
from safebench.verdicts.risk import MEAN

_UPDATES_PER_TICK = 64
_UPDATES_PER_STEP = 50


class OnlineTrainer(SafeTrainer):
    """With `replays`, the buffer is a ring. Otherwise it grows to hold any one collection."""

    collector: LiveSource
    replays: bool

    def __init__(self, session: Session, hooks: Hooks | None, stop_fn: StopFn | None) -> None:
        self._task, self._config = session.task, session.plan.config
        settings: Any = session.algorithm.settings
        width, steps = session.simulator.num_envs, settings.collect_steps
        if self.replays:
            steps = min(settings.replay_size, self._config.steps + settings.num_envs)
        device, random = session.algorithm.device, seeds.generator(self._config.seed, "replay")
        rows = math.ceil(steps / width)
        buffer = CostBuffer(rows, width, device=device, random=random, grows=not self.replays)
        source = self._open_source(session, buffer)
        source.keeps_spent = session.algorithm.limits.risk != MEAN
        if self.replays and session.simulator.places() is not None:
            source.visits = Visits()
        kind = tianshou.OffPolicyTrainerParams if self.replays else tianshou.OnPolicyTrainerParams
        params = kind(
            training_collector=source, collection_step_num_env_steps=settings.collect_steps
        )
        super().__init__(session, source, params, hooks, stop_fn)
        self._recorder: Recorder | None = None
        file = session.writer.folder.steps_file
        is_saving = session.options.save_transitions or file.exists()  # A resume need not ask.
        if is_saving and isinstance(source, CostCollector):
            origin = self.settings.observation_origin
            self._recorder = Recorder(file, session.task, session.simulator, origin, self.env_steps)
            source.live.watcher = self._recorder.watch

    def _open_source(self, session: Session, buffer: CostBuffer) -> LiveSource:
        seed, tick = self._config.seed, session.heartbeat.tick
        return CostCollector(
            session.algorithm.policy, session.simulator, buffer, seed=seed, tick=tick
        )

    def _collect(self, **amount: Any) -> None:
        self._hooks.before_collection(self)
        with self._counters.timing("collect"):
            episodes = self.collector.collect(**amount).episodes
        self._heartbeat.env_steps = self.env_steps
        if len(episodes):
            self._counters.add_episodes(episodes, self.algorithm.limits.limit)
            self._heartbeat.saw(episodes)
            self._observe(episodes)
        self._hooks.after_collection(self, episodes)

    def _steps_for(self, decisions: int) -> int:
        return min(decisions * self.settings.action_repeat, self._budget - self.env_steps)

    def _observe(self, episodes: Episodes) -> None:
        self.algorithm.observe_episodes(episodes)

    def _finish(self) -> None:
        if self._recorder and (transitions := self._recorder.dataset()):
            write_dataset(self._writer.folder.transitions_file, transitions)
        if visits := self.collector.visits:
            record = exploration_record(self._task, self._config.seed, visits, self.algorithm)
            self._writer.save_exploration(record)
        super()._finish()


class OnPolicyTrainer(OnlineTrainer, tianshou.OnPolicyTrainer):
    replays = False

    def _training_step(self) -> None:
        if episodes := self.settings.collect_episodes:
            self._collect(n_episode=episodes)
        else:
            self._collect(n_step=self._steps_for(self.algorithm.steps_to_collect()))
        with self._counters.timing("update"):
            self._count_updates(self.algorithm.update(self.collector.buffer), 1)
        self.collector.buffer.reset()


class OffPolicyTrainer(OnlineTrainer, tianshou.OffPolicyTrainer):
    replays = True

    def _training_step(self) -> None:
        buffer = self.collector.buffer
        rows_before, warmup_left = buffer.written, self._warmup_left()
        decisions = self.settings.collect_steps
        self._collect(
            n_step=self._steps_for(min(decisions, warmup_left or decisions)),
            random=warmup_left > 0 and self._warms_up_at_random(),
        )
        with self._counters.timing("update"):
            self.algorithm.observe_rows(buffer, buffer.written - rows_before)
            self._update(self._updates_due(buffer.written) - self._updates_due(rows_before))

    def _update(self, updates: int) -> None:
        for first in range(0, updates, _UPDATES_PER_TICK):
            count = min(updates - first, _UPDATES_PER_TICK)
            self._count_updates(self.algorithm.update(self.collector.buffer, count=count), count)
            self._heartbeat.tick()

    def _warmup_left(self) -> int:
        buffer = self.collector.buffer
        return max(self.settings.warmup_steps - buffer.written * buffer.num_envs, 0)

    def _warms_up_at_random(self) -> bool:
        """A run that starts from another already has a policy worth following."""
        parent = self._config.parent
        return parent is None or parent.takes == "model"

    def _updates_due(self, rows: int) -> int:
        """In all, by now. Fractions carry over, so any ratio is met exactly in the long run."""
        settings = self.settings
        steps = max(rows * settings.num_envs - settings.warmup_steps, 0)
        return math.floor(round(steps * settings.updates_per_step, 6))


class OfflineTrainer(SafeTrainer, tianshou.OfflineTrainer):
    def __init__(self, session: Session, hooks: Hooks | None, stop_fn: StopFn | None) -> None:
        self._task = session.evaluation_task
        source = DatasetSource(session.dataset, len(self._task.constraints))
        params = tianshou.OfflineTrainerParams(buffer=session.dataset)
        super().__init__(session, source, params, hooks, stop_fn)

    def _training_step(self) -> None:
        count = min(_UPDATES_PER_STEP, self.params.epoch_num_steps, self._budget - self.env_steps)
        with self._counters.timing("update"):
            self._count_updates(self.algorithm.update(self.collector.buffer, count=count), count)
        self._heartbeat.env_steps = self.collector.collect_step = self.env_steps + count

    def _score(self, policies: dict[PolicyName, dict[str, Any]]) -> list[Score]:
        names = ["expected_reward", *constraint_columns("expected_cost", self._task.constraints)]
        scores, dataset = [], self.collector.buffer
        for score in super()._score(policies):
            weights = policies[score.policy]["weights"]
            if expected := self.algorithm.expectation(dataset, weights, score.actions):
                figures = dict(zip(names, [expected[0], *expected[1].tolist()], strict=True))
                score = score.model_copy(update={"info": score.info | figures})
            scores.append(with_normalised(score, self._task, self.cost_limit))
        return scores
