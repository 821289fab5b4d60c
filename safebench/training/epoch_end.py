"""Ends epochs: checks the policy, keeps the best one, and writes the logs."""

from dataclasses import replace
from typing import Any

from safebench.data.collector import CostCollector
from safebench.data.episodes import Episodes
from safebench.training.counters import Counters
from safebench.training.hooks import Epoch, Summary
from safebench.training.log_rows import episode_rows, progress_row
from safebench.training.selection import Check, Selector, StopFn
from safebench.training.session import Session


class EpochEnd:
    def __init__(
        self, session: Session, counters: Counters, collector: CostCollector, stop_fn: StopFn | None
    ) -> None:
        self.selector = Selector(session.algorithm.limits)
        self._session, self._counters, self._collector = session, counters, collector
        self._stop_fn = stop_fn

    def end_epoch(self, *, with_check: bool, may_stop: bool) -> Epoch:
        """With `may_stop`, a check that calls for an early stop sets the counters's stop reason."""
        counters, session, task = self._counters, self._session, self._session.task
        env_steps, trained = self._collector.collect_step, counters.pending_episodes()
        policy, rows = session.pack_policy(env_steps), episode_rows(trained, task, "train")
        judged = trained if with_check else trained[:0]
        if with_check and session.selection:
            judged = self._run_selection(policy)
            rows += episode_rows(judged, task, "select", env_steps, actions="greedy")
        epoch = self._epoch_so_far()
        if len(judged):
            check, counters.last_check_at = Check.of(judged, env_steps), env_steps
            epoch = replace(
                epoch,
                select=Summary.of(judged, task.info_keys),
                select_cost_high=check.cost_high,
                feasible=check.is_feasible(epoch.cost_limit),
                best=self.selector.consider(check, policy),
            )
            if may_stop and not counters.stop_reason:
                settings = session.algorithm.settings
                counters.stop_reason = self.selector.reason_to_stop(check, settings, self._stop_fn)
        if epoch.best:
            self.save_best()
        row = progress_row(epoch, task)
        session.writer.log(progress=[row], episodes=rows)
        session.writer.save_policy("last", policy)
        if session.options.snapshot_every and epoch.epoch % session.options.snapshot_every == 0:
            session.writer.save_snapshot(env_steps, policy)
        counters.latest |= _filled(row)
        counters.close_epoch(env_steps)
        return epoch

    def save_best(self) -> None:
        if best := self.selector.best():
            self._session.writer.save_policy("best", best[1])

    def current_row(self) -> dict[str, float]:
        """Each column of `progress.csv` as it is in the epoch so far, or else as it last was."""
        return self._counters.latest | _filled(
            progress_row(self._epoch_so_far(), self._session.task)
        )

    def _epoch_so_far(self) -> Epoch:
        counters, algorithm = self._counters, self._session.algorithm
        multiplier = algorithm.multiplier()
        return Epoch(
            epoch=counters.epoch + 1,
            env_steps=self._collector.collect_step,
            updates=counters.updates,
            train=Summary.of(counters.pending_episodes(), self._session.task.info_keys),
            cost_limit=algorithm.limits.limit.tolist(),
            total_cost=self._collector.total_cost.tolist(),
            multiplier=None if multiplier is None else multiplier.tolist(),
            losses=counters.mean_losses(),
            seconds=counters.seconds(),
            sampling=counters.sampling,
        )

    def _run_selection(self, policy: dict[str, Any]) -> Episodes:
        self._session.heartbeat.phase = "selecting"
        with self._counters.timing("evaluate"):
            episodes = self._session.select(policy)
        self._counters.selection_steps += int(episodes.length.sum())
        self._counters.selection_cost = self._counters.selection_cost + episodes.cost.sum(axis=0)
        return episodes


def _filled(row: dict[str, Any]) -> dict[str, float]:
    """With no training episode, their count stays with the means that it belongs to."""
    row = row | {"train_episodes": row["train_episodes"] or None}
    return {column: value for column, value in row.items() if value is not None}
