"""The one training loop: collect, update, check, select and stop.

    for epoch in trainer:        # or `while not trainer.done: trainer.step()`, or `trainer.run()`
        print(epoch.env_steps, epoch.train)

A subclass supplies the source of data, and `_training_step`: one collection and its updates.
Between steps all state is whole, and a checkpoint taken there resumes exactly.
"""

import logging
import math
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from tianshou.trainer import Trainer, TrainerParams

from safebench.algorithms.base import SafeAlgorithm, UpdateStats
from safebench.common.errors import RunError, UsageError, unknown_name
from safebench.data.episodes import Episodes
from safebench.policy.files import pack_policy
from safebench.policy.preference import at_preference
from safebench.runs.provenance import describe_session
from safebench.runs.records import GROUPS, split_column
from safebench.runs.results import Headline, PolicyName, Result, Score, TradeOff
from safebench.runs.trees import save_tree
from safebench.training.checkpoints import Checkpoints
from safebench.training.counters import Counters
from safebench.training.device import computing_on, describe_machine
from safebench.training.epochs import Epoch, EpochLog
from safebench.training.final_scores import advice_if_unsafe, final_scores, warnings_about
from safebench.training.frontier_report import frontier_files, trade_off
from safebench.training.live_changes import LiveChanges
from safebench.training.selection.calibration import Calibrated
from safebench.training.selection.selector import Selector
from safebench.training.selection.shortlist import Policy
from safebench.training.selection.stopping import StopFn, Stopping
from safebench.training.session import Session
from safebench.training.sources import DataSource
from safebench.training.wandb_log import WandbLog


class SafeTrainer(Trainer):
    """Owns its run folder until it finishes, fails or is closed."""

    algorithm: SafeAlgorithm

    def __init__(
        self,
        session: Session,
        source: DataSource,
        params: TrainerParams,
        hooks: "Hooks | None",
        stop_fn: StopFn | None,
    ) -> None:
        super().__init__(session.algorithm, params)
        algorithm, writer, task = session.algorithm, session.writer, session.task
        self.result: Result | None = None
        """Set once the run has finished."""
        self.collector, self._hooks, self._options = source, hooks or Hooks(), session.options
        self._session, self._writer, self._heartbeat = session, writer, session.heartbeat
        self._budget, params.max_epochs = session.plan.config.steps, self.settings.epochs
        params.epoch_num_steps = math.ceil(self._budget / params.max_epochs)
        self._counters = counters = Counters(len(task.constraints), len(task.info_keys))
        self._stopping = Stopping(algorithm, self._budget, stop_fn)
        self._selector = Selector(session, counters, self._stopping)
        self._changes = LiveChanges(algorithm, writer, self._selector.save_best)
        self._log = EpochLog(
            writer, task, algorithm, source, counters, self._options.snapshot_every
        )
        parts = {
            "selector": self._selector.shortlist,
            "changes": self._changes,
            "counters": counters,
        }
        self._checkpoints = Checkpoints(writer, algorithm, source, self._stopping, parts)
        self._first_params = dict(vars(params))
        self._began = self._stepping = self._closed = False
        with self._recording_failure():
            self._checkpoints.take_over(session.plan, session.method)
            self._record_start(session.simulator.versions())
            self._selector.save_best()
            if project := self._options.wandb:
                self._log.wandb = session.resources.enter_context(
                    closing(WandbLog(project, writer.folder))
                )

    # The loop.

    def step(self) -> Epoch | None:
        """Collect once and update. Returns the epoch's record if this ended one."""
        self._require_open()
        with self._between_steps("step"), self._recording_failure(), self._counters.timing("total"):
            self._call_opening_hooks()
            epoch = self._make_changes()
            if not self._stopping.reason:
                epoch = self._advance()
                self._changes.commit(self.env_steps)
                if self._stopping.reason or self._changes.stop_requested:
                    epoch = self._make_changes() or epoch
            if self._stopping.reason:
                self._finish()
            elif time.monotonic() - self._checkpoints.saved_at >= self._options.checkpoint_seconds:
                self._checkpoints.save()
            return epoch

    def _advance(self) -> Epoch | None:
        # Being feasible under a limit that is still to tighten is no reason to stop.
        counters, may_stop = self._counters, self._changes.limit_is_final(self.env_steps)
        self._heartbeat.phase, self.algorithm.progress = "training", self.env_steps / self._budget
        torch.set_num_threads(self._options.threads)
        with computing_on(self.algorithm.device):
            self._training_step()
        self._record_runner()
        self._heartbeat.tick()
        self._stopping.consider_budgets(self.collector, counters.seconds()["total"])
        if not self._is_due(self.settings.epochs, since=counters.epoch_began_at):
            return None
        with_check = self._is_due(self.settings.checks, since=counters.last_check_at)
        return self._end_epoch(with_check=with_check, may_stop=may_stop)

    def _end_epoch(self, *, with_check: bool, may_stop: bool) -> Epoch:
        policy, self._heartbeat.phase = self._packed_policy(), "selecting"
        checked = self._selector.check(policy, may_stop=may_stop) if with_check else ()
        epoch = self._log.end_epoch(policy, *checked)
        self._hooks.after_epoch(self, epoch)
        return epoch

    def _finish(self) -> None:
        self._changes.conclude(self.env_steps)
        self.algorithm.drop_replay()  # Nothing after this point reads it.
        self._checkpoints.save(with_replay=False)
        self._heartbeat.phase = "selecting"
        last, chosen = self._whole_policy(), None
        if self.algorithm.policy.shape.preferences:
            self._heartbeat.phase = "calibrating"
            chosen = self._selector.calibrate(last)
            last = at_preference(last, chosen.preference)
        scores = self._score(
            {"best": last if chosen else self._selector.choose_best(last), "last": last}
        )
        frontier = chosen and self._trade_off(chosen)
        selects = self._session.selection is not None or chosen is not None
        training = self._counters.totals(self.collector, self._stopping.reason, selects)
        headline = Headline.of(scores[0], self.env_steps, self.algorithm.limits.criterion)
        result = Result(**dict(headline), scores=scores, training=training, frontier=frontier)
        for warning in warnings_about(self.algorithm, result):
            logging.getLogger("safebench").warning(warning)
            self._writer.note(warning)
        advice = None if chosen else advice_if_unsafe(self.algorithm, scores)
        if advice and not self._session.method.ignores_cost:
            logging.getLogger("safebench").warning(advice)
        constraints = self._session.plan.config.constraints
        self._writer.finish(result, frontier_files(result, constraints) if frontier else {})
        self.result = result
        self._release()
        self._hooks.after_training(self, result)

    # The public interface.

    @property
    def env_steps(self) -> int:
        return self.collector.collect_step

    @property
    def done(self) -> bool:
        return self.result is not None

    @property
    def settings(self) -> Any:
        """Those now in force."""
        return self.algorithm.settings

    @property
    def cost_limit(self) -> list[float]:
        return self.algorithm.limits.limit.tolist()

    def set(self, **values: Any) -> None:
        """Change `cost_limit` or changeable settings, from this step on and on the record."""
        self._require_open()
        self._changes.request(values)
        if not self._stepping:
            with self._recording_failure():
                self._changes.commit(self.env_steps)

    def stop(self) -> None:
        """End training here: check the policy once more, then score the run."""
        if not self.done:
            self._changes.stop_requested = True
            if not self._stepping:
                self.step()

    def metrics(self, group: str | None = None) -> dict[str, Any]:
        """The current values of one group of `progress.csv`'s columns, or of all by group."""
        groups: dict[str, dict[str, float]] = {name: {} for name in GROUPS}
        for column, value in self._log.current_row().items():
            owner, name = split_column(column)
            groups[owner][name] = value
        if group not in (None, *groups):
            raise unknown_name("group of metrics", group, groups)
        return groups if group is None else groups[group]

    def save_policy(self, path: str | os.PathLike[str]) -> None:
        """Write the policy as it is now to a file that `load_policy` reads."""
        save_tree(Path(path), self._packed_policy())

    def run(self, *_: Any, **__: Any) -> Result:
        while self.result is None:
            self.step()
        return self.result

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Epoch:
        while not self.done:
            if epoch := self.step():
                return epoch
        raise StopIteration

    execute_epoch = __next__

    def reset(self, *_: Any, **__: Any) -> None:
        """Tianshou's trainers need this before their first epoch. Here it would lose a resume."""

    def close(self) -> None:
        """Leave an unfinished run, with a checkpoint from which it can be resumed."""
        if not self._closed:
            with self._between_steps("close"), self._recording_failure():
                self._checkpoints.save()
                self._writer.update(status="interrupted")
            self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # The loop's details.

    def _count_updates(self, stats: UpdateStats, count: int) -> None:
        for name, value in stats.losses.items():
            if not np.isfinite(value):
                raise RunError(
                    f"training diverged: its {name} loss is {value} after {self.env_steps:,} "
                    "steps. Try a lower learning rate, or set max_grad_norm."
                )
        self._counters.add_updates(count, stats.losses)

    def _is_due(self, marks: int, since: int) -> bool:
        """Whether the run has ended, or passed one of so many evenly spread marks."""
        passed = self.env_steps * marks // self._budget > since * marks // self._budget
        return passed or self._stopping.reason is not None

    def _call_opening_hooks(self) -> None:
        if not self._began:
            self._began = True
            self._hooks.before_training(self)
        ending = self._stopping.reason or self._changes.stop_requested
        if self.env_steps == self._counters.epoch_began_at and not ending:
            self._hooks.before_epoch(self)

    def _make_changes(self) -> Epoch | None:
        """Make those that are due. A stop ends with a check, unless there just was one."""
        self._changes.commit(self.env_steps)
        stop = self._changes.replay(self.env_steps)
        if not stop or self._stopping.reason:
            return None
        self._stopping.stop(stop)
        is_checked = self._counters.epoch and self._counters.last_check_at == self.env_steps
        return None if is_checked else self._end_epoch(with_check=True, may_stop=False)

    def _score(self, policies: dict[PolicyName, Policy]) -> list[Score]:
        self._heartbeat.phase, settings = "scoring", self.settings
        evaluator = self._session.open_evaluator("report", settings.report_episodes)
        with self._counters.timing("evaluate"), closing(evaluator):
            judge = self._selector.judge()
            if self.algorithm.policy.shape.preferences:  # It was put near its limit on purpose.
                judge = replace(judge, near=0)
            return final_scores(policies, evaluator, judge, settings, self._writer)

    def _trade_off(self, chosen: Calibrated) -> TradeOff:
        count, criterion = max(self.settings.sampled_episodes, 2), self.algorithm.limits.criterion
        evaluator = self._session.open_evaluator("report", count)
        with self._counters.timing("evaluate"), closing(evaluator):
            return trade_off(self._whole_policy(), chosen, evaluator, criterion, count)

    def _packed_policy(self) -> Policy:
        return at_preference(self._whole_policy())

    def _whole_policy(self) -> Policy:
        policy, space = self.algorithm.policy, self._session.simulator.raw_observation_space
        code = self._session.task.filter
        return pack_policy(policy.shape, policy.weights(), space, self.env_steps, code)

    def _record_start(self, versions: dict[str, str]) -> None:
        device, threads, earlier = self.algorithm.device, self._options.threads, self._writer.record
        now = describe_session(
            self.env_steps, device.type, describe_machine(device), threads, versions
        )
        now = now.model_copy(update=self.algorithm.runner.describe())
        self._writer.update(status="running", error=None, stretches=[*earlier.stretches, now])
        self._heartbeat.env_steps = self.env_steps

    def _record_runner(self) -> None:
        """Its mode changes if the compiler turns out not to work."""
        *earlier, now = self._writer.record.stretches
        if now.updates != (mode := self.algorithm.runner.mode):
            self._writer.update(stretches=[*earlier, now.model_copy(update={"updates": mode})])

    # Guards.

    def _require_open(self) -> None:
        if self._closed:
            raise UsageError("this trainer has finished or was closed.")
        for name, value in vars(self.params).items():
            if value is not self._first_params.get(name):
                raise UsageError(
                    f"params.{name} was changed, and this trainer would ignore it. Give stop_fn= "
                    "or hooks= to make_trainer, or call trainer.set."
                )

    @contextmanager
    def _between_steps(self, action: str) -> Iterator[None]:
        if self._stepping:
            raise UsageError(f"a hook cannot {action} its trainer; to end the run, call stop().")
        self._stepping = True
        try:
            yield
        finally:
            self._stepping = False

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        """State is not whole in the middle of a step, so the last checkpoint is left as it is."""
        try:
            yield
        except BaseException as error:
            if not self._closed:
                with suppress(OSError, RunError):  # The disk may be full, or the run taken over.
                    if isinstance(error, Exception):
                        self._writer.update(
                            status="failed", error=f"{type(error).__name__}: {error}"
                        )
                    else:
                        self._writer.update(status="interrupted")
                self._release()
            raise

    def _release(self) -> None:
        self._closed = True
        self._session.resources.close()

    def _create_epoch_pbar_data_dict(self, training_step_result: Any) -> dict[str, str]:
        return {}  # Tianshou's bar is not used.


class Hooks:
    """Override what you need, and pass an instance as `hooks=`.

    A hook may call `trainer.set` and `trainer.stop`. From the first two they take effect at once
    after the hook, and from the others when the step is over.
    """

    def before_training(self, trainer: SafeTrainer) -> None:
        """Also called when a run resumes."""

    def before_epoch(self, trainer: SafeTrainer) -> None:
        """Called before an epoch's first collection."""

    def before_collection(self, trainer: SafeTrainer) -> None:
        """Called before every collection."""

    def after_collection(self, trainer: SafeTrainer, episodes: Episodes) -> None:
        """`episodes` ended in this collection; its updates are still to come."""

    def after_epoch(self, trainer: SafeTrainer, epoch: Epoch) -> None:
        """Called once the epoch is logged."""

    def after_training(self, trainer: SafeTrainer, result: Result) -> None:
        """Called once the result is written."""
