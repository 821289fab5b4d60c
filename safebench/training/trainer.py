"""The one training loop: it decides when to check, stop, checkpoint and score.

    for epoch in trainer:        # or `while not trainer.done: trainer.step()`, or `trainer.run()`
        print(epoch.env_steps, epoch.train)

Subclasses supply only `_training_step`: one collection and its updates. Between steps all state is
whole, and a checkpoint taken there resumes exactly.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from tianshou.trainer import Trainer

from safebench.algorithms.base import UpdateStats
from safebench.data.collector import CostCollector
from safebench.data.dataset import write_dataset
from safebench.data.episodes import Episodes
from safebench.data.recorder import Recorder
from safebench.errors import RunError, UsageError, unknown_name
from safebench.runs.records import GROUPS, Result, split_column
from safebench.runs.trees import save_tree
from safebench.training.checkpoints import Checkpoints
from safebench.training.counters import Counters
from safebench.training.device import computing_on
from safebench.training.epoch_end import EpochEnd
from safebench.training.final_scores import final_result, warnings_about
from safebench.training.hooks import Epoch, Hooks
from safebench.training.live_changes import LiveChanges
from safebench.training.selection import StopFn
from safebench.training.session import Session


class SafeTrainer(Trainer):
    """Owns its run folder until it finishes, fails or is closed."""

    collector: CostCollector

    def __init__(
        self, session: Session, params: Any, hooks: Hooks | None, stop_fn: StopFn | None
    ) -> None:
        super().__init__(session.algorithm, params)
        self.result: Result | None = None
        """Set once the run has finished."""
        self.collector = params.training_collector
        self._session, self._writer, self._task = session, session.writer, session.task
        self._hooks = hooks or Hooks()
        self._counters = Counters(len(self._task.constraints), len(self._task.info_keys))
        self._epoch_end = EpochEnd(session, self._counters, self.collector, stop_fn)
        self._live_changes = LiveChanges(session, self._epoch_end.save_best)
        self._began = self._stepping = self._closed = False
        parts = {
            "selector": self._epoch_end.selector,
            "steering": self._live_changes,
            "tally": self._counters,
        }
        self._checkpoints = Checkpoints(session, self.collector, **parts)
        self._recorder: Recorder | None = None
        with self._recording_failure():
            self._checkpoints.take_over()
            self._epoch_end.save_best()
            if session.options.save_transitions:
                steps = self._writer.folder.steps_file
                self._recorder = Recorder(steps, self._task, session.simulator, self.env_steps)
                self.collector.live.on_step = self._recorder.add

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

    def step(self) -> Epoch | None:
        """Collect once and update. Returns the epoch's record if this ended one."""
        self._require_open()
        counters, live_changes = self._counters, self._live_changes
        with self._between_steps("step"), self._recording_failure(), counters.timing("total"):
            self._call_opening_hooks()
            epoch = self._steer()
            if not counters.stop_reason:
                epoch = self._advance()
                live_changes.commit(self.env_steps)
                if counters.stop_reason or live_changes.stop_requested:
                    epoch = self._steer() or epoch
            if counters.stop_reason:
                self._finish()
            elif self._checkpoints.is_due():
                self._checkpoints.save()
            return epoch

    def set(self, **values: Any) -> None:
        """Change `cost_limit` or changeable settings, from this step on and on the record."""
        self._require_open()
        self._live_changes.request(values)
        if not self._stepping:
            with self._recording_failure():
                self._live_changes.commit(self.env_steps)

    def stop(self) -> None:
        """End training here: check the policy once more, then score the run."""
        if not self.done:
            self._live_changes.stop_requested = True
            if not self._stepping:
                self.step()

    def metrics(self, group: str | None = None) -> dict[str, Any]:
        """The current values of one group of `progress.csv`'s columns, or of all by group."""
        groups: dict[str, dict[str, float]] = {name: {} for name in GROUPS}
        for column, value in self._epoch_end.current_row().items():
            owner, name = split_column(column)
            groups[owner][name] = value
        if group not in (None, *groups):
            raise unknown_name("group of metrics", group, groups)
        return groups if group is None else groups[group]

    def save_policy(self, path: str | os.PathLike[str]) -> None:
        """Write the policy as it is now to a file that `load_policy` reads."""
        save_tree(Path(path), self._session.pack_policy(self.env_steps))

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

    def execute_epoch(self) -> Epoch:
        return next(self)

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

    # For subclasses.

    def _training_step(self) -> None:
        raise NotImplementedError

    def _collect(self, **amount: Any) -> None:
        self._hooks.before_collection(self)
        with self._counters.timing("collect"):
            episodes = self.collector.collect(**amount).episodes
        self._session.heartbeat.env_steps = self.env_steps
        if len(episodes):
            self._counters.add_episodes(episodes, self.algorithm.limits.limit)
            self._session.heartbeat.saw(episodes)
            self._observe(episodes)
        self._hooks.after_collection(self, episodes)

    def _observe(self, episodes: Episodes) -> None:
        self.algorithm.observe_episodes(episodes)

    def _count_updates(self, stats: UpdateStats, count: int) -> None:
        for name, value in stats.losses.items():
            if not np.isfinite(value):
                raise RunError(
                    f"training diverged: its {name} loss is {value} after {self.env_steps:,} "
                    "steps. Try a lower learning rate, or set max_grad_norm."
                )
        self._counters.updates += count
        self._counters.add_losses(stats.losses)

    def _steps_left(self) -> int:
        return self._session.config.steps - self.env_steps

    # The loop.

    def _call_opening_hooks(self) -> None:
        if not self._began:
            self._began = True
            self._hooks.before_training(self)
        ending = self._counters.stop_reason or self._live_changes.stop_requested
        if self.env_steps == self._counters.epoch_began_at and not ending:
            self._hooks.before_epoch(self)

    def _steer(self) -> Epoch | None:
        """Make the changes that are due. A stop ends with a check, unless there just was one."""
        counters = self._counters
        self._live_changes.commit(self.env_steps)
        stop = self._live_changes.replay(self.env_steps)
        if not stop or counters.stop_reason:
            return None
        counters.stop_reason = stop
        is_checked = counters.epoch and counters.last_check_at == self.env_steps
        return None if is_checked else self._end_epoch(with_check=True, may_stop=False)

    def _advance(self) -> Epoch | None:
        counters, settings, budget = (
            self._counters,
            self.algorithm.settings,
            self._session.config.steps,
        )
        # Being feasible under a limit that is still to tighten is no reason to stop.
        may_stop = self._live_changes.limit_is_final(self.env_steps)
        torch.set_num_threads(self._session.options.threads)
        self._session.heartbeat.phase = "training"
        self.algorithm.progress = self.env_steps / budget
        with computing_on(self.algorithm.device):
            self._training_step()
        self._session.heartbeat.tick()
        counters.stop_reason = self._spent_budget()

        def passed_a_mark(since: int, marks: int) -> bool:
            passed = self.env_steps * marks // budget > since * marks // budget
            return passed or counters.stop_reason is not None

        if not passed_a_mark(counters.epoch_began_at, settings.epochs):
            return None
        with_check = passed_a_mark(counters.last_check_at, settings.checks)
        return self._end_epoch(with_check=with_check, may_stop=may_stop)

    def _spent_budget(self) -> str | None:
        settings = self.algorithm.settings
        if self._steps_left() <= 0:
            return "steps"
        if settings.max_seconds and self._counters.seconds()["total"] >= settings.max_seconds:
            return "max_seconds"
        most = settings.max_total_cost
        spent = most is not None and (self.collector.total_cost > most).any()
        return "max_total_cost" if spent else None

    def _end_epoch(self, *, with_check: bool, may_stop: bool) -> Epoch:
        epoch = self._epoch_end.end_epoch(with_check=with_check, may_stop=may_stop)
        self._hooks.after_epoch(self, epoch)
        return epoch

    def _finish(self) -> None:
        self._live_changes.conclude(self.env_steps)
        # Replay is dropped: nothing after this point reads it.
        self.algorithm.drop_replay()
        self._checkpoints.save(with_replay=False)
        if self._recorder and (transitions := self._recorder.dataset()):
            write_dataset(self._writer.folder.transitions_file, transitions)
        for warning in warnings_about(self._session, self._counters, self.collector):
            logging.getLogger("safebench").warning(warning)
            self._writer.note(warning)
        last, best = self._session.pack_policy(self.env_steps), self._epoch_end.selector.best()
        result = self._final_result(best[1] if best else last, last)
        self._writer.finish(result)
        self._writer.folder.steps_file.unlink(missing_ok=True)
        self.result = result
        self._release()
        self._hooks.after_training(self, result)

    def _final_result(self, best: dict[str, Any], last: dict[str, Any]) -> Result:
        return final_result(self._session, self._counters, self.collector, best, last)

    # Guards.

    def _require_open(self) -> None:
        if self._closed:
            raise UsageError("this trainer has finished or was closed.")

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
        self._session.close()

    def _create_epoch_pbar_data_dict(self, training_step_result: Any) -> dict[str, str]:
        return {}  # Tianshou's bar is not used.
