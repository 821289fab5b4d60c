"""An epoch's record: its row of `progress.csv`, its episodes and its policy files."""

from dataclasses import dataclass, replace
from typing import Any

from safebench.algorithms.base import SafeAlgorithm
from safebench.data.episodes import Episodes
from safebench.runs.writer import RunWriter
from safebench.tasks.catalog import Task
from safebench.training.counters import Counters
from safebench.training.hooks import Epoch, Summary
from safebench.training.log_rows import episode_rows, progress_row
from safebench.training.selection import Check
from safebench.training.sources import DataSource
from safebench.training.wandb_log import WandbLog


@dataclass
class EpochLog:
    writer: RunWriter
    task: Task
    algorithm: SafeAlgorithm
    source: DataSource
    counters: Counters
    snapshot_every: int | None
    wandb: WandbLog | None = None

    def end_epoch(
        self, policy: dict[str, Any], judged: Episodes, check: Check | None, is_best: bool
    ) -> Epoch:
        """`check` is the policy's showing on the `judged` episodes, if the epoch had a check."""
        epoch, counters, task = self._epoch_so_far(), self.counters, self.task
        rows = episode_rows(counters.pending_episodes(), task, "train")
        if check:
            counters.last_check_at = epoch.env_steps
            epoch = replace(
                epoch,
                select=Summary.of(judged, task.info_keys),
                select_cost_high=check.cost_high,
                feasible=check.is_feasible(self.algorithm.limits.criterion.thresholds),
                best=is_best,
            )
            if self.algorithm.settings.select_episodes:
                rows += episode_rows(judged, task, "select", epoch.env_steps, actions="greedy")
        if is_best:
            self.writer.save_policy("best", policy)
        row = self._row(epoch)
        self.writer.log(progress=[row], episodes=rows)
        if self.wandb:
            self.wandb.log(row)
        self.writer.save_policy("last", policy)
        if self.snapshot_every and epoch.epoch % self.snapshot_every == 0:
            self.writer.save_snapshot(epoch.env_steps, policy)
        counters.latest |= _filled(row)
        counters.close_epoch(epoch.env_steps)
        return epoch

    def current_row(self) -> dict[str, float]:
        """Each column of `progress.csv` as it is in the epoch so far, or else as it last was."""
        return self.counters.latest | _filled(self._row(self._epoch_so_far()))

    def _row(self, epoch: Epoch) -> dict[str, Any]:
        return progress_row(epoch, self.task, self.algorithm.limits.criterion.kind == "chance")

    def _epoch_so_far(self) -> Epoch:
        counters, multiplier = self.counters, self.algorithm.multiplier()
        return Epoch(
            epoch=counters.epoch + 1,
            env_steps=self.source.collect_step,
            updates=counters.updates,
            train=Summary.of(counters.pending_episodes(), self.task.info_keys),
            cost_limit=self.algorithm.limits.limit.tolist(),
            total_cost=self.source.total_cost.tolist(),
            multiplier=None if multiplier is None else multiplier.tolist(),
            losses=counters.mean_losses(),
            seconds=counters.seconds(),
            sampling=counters.sampling,
        )


def _filled(row: dict[str, Any]) -> dict[str, float]:
    """With no training episode, their count stays with the means that it belongs to."""
    row = row | {"train_episodes": row["train_episodes"] or None}
    return {column: value for column, value in row.items() if value is not None}
