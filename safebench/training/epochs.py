"""An epoch's record: what hooks are shown, its row of `progress.csv`, and its policy files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from safebench.algorithms.base import SafeAlgorithm
from safebench.data.episodes import Episodes
from safebench.evaluation.evaluator import episode_rows
from safebench.runs.records import constraint_columns
from safebench.runs.writer import RunWriter
from safebench.tasks.catalog import Task
from safebench.training.counters import Counters
from safebench.training.selection.shortlist import Check
from safebench.training.sources import DataSource
from safebench.training.wandb_log import WandbLog


@dataclass(frozen=True, kw_only=True)
class Summary:
    """Means over some episodes, undiscounted. `cost` has one entry per constraint."""

    episodes: int
    reward: float
    cost: list[float]
    length: float
    info: dict[str, float]

    @staticmethod
    def of(episodes: Episodes, info_keys: Sequence[str]) -> "Summary | None":
        if not len(episodes):
            return None
        return Summary(
            episodes=len(episodes),
            reward=float(episodes.reward.mean()),
            cost=episodes.cost.mean(axis=0).tolist(),
            length=float(episodes.length.mean()),
            info=dict(zip(info_keys, episodes.info.mean(axis=0).tolist(), strict=True)),
        )


@dataclass(frozen=True, kw_only=True)
class Epoch:
    epoch: int
    env_steps: int
    updates: int
    train: Summary | None
    """Of the training episodes that ended in this epoch, if any did."""
    select: Summary | None = None
    """Of the episodes that the policy was judged on, if this epoch ended with a check."""
    select_cost_high: list[float] | None = None
    feasible: bool | None = None
    best: bool | None = None
    cost_limit: list[float]
    """The one in force at the epoch's end."""
    total_cost: list[float]
    multiplier: list[float] | None
    losses: dict[str, float]
    seconds: dict[str, float]
    """Since the run began: `collect`, `update`, `evaluate` and `total`."""
    sampling: dict[str, float]
    """Lag, throughput and losses of samplers; empty in a run without them."""


def _progress_row(epoch: Epoch, task: Task, algorithm: SafeAlgorithm) -> dict[str, Any]:
    # Under a chance limit one statistic, and so one multiplier, stands for all the constraints.
    is_joint = algorithm.limits.criterion.kind == "chance"

    def spread(prefix: str, values: list[float] | None) -> dict[str, Any]:
        columns = constraint_columns(prefix, task.constraints)
        if prefix in ("select_cost_high", "multiplier") and is_joint:
            columns = [prefix]
        return dict(zip(columns, values, strict=True)) if values else dict.fromkeys(columns)

    row: dict[str, Any] = {k: getattr(epoch, k) for k in ("epoch", "env_steps", "updates")}
    row["train_episodes"] = epoch.train.episodes if epoch.train else 0
    for phase, summary in (("train", epoch.train), ("select", epoch.select)):
        row[f"{phase}_reward"] = summary.reward if summary else None
        row |= spread(f"{phase}_cost", summary.cost if summary else None)
        row[f"{phase}_length"] = summary.length if summary else None
        row |= {f"{phase}_info.{k}": summary.info[k] if summary else None for k in task.info_keys}
    row |= spread("select_cost_high", epoch.select_cost_high)
    for name, flag in (("feasible", epoch.feasible), ("best", epoch.best)):
        row[name] = None if flag is None else int(flag)
    row |= spread("cost_limit", epoch.cost_limit)
    row |= spread("total_cost", epoch.total_cost)
    row |= spread("multiplier", epoch.multiplier) if epoch.multiplier else {}
    row |= {f"seconds_{phase}": round(seconds, 3) for phase, seconds in epoch.seconds.items()}
    row |= {f"sampling.{name}": value for name, value in epoch.sampling.items()}
    return row | {f"loss.{name}": value for name, value in epoch.losses.items()}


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
        self,
        policy: dict[str, Any],
        judged: Episodes | None = None,
        check: Check | None = None,
        is_best: bool = False,
    ) -> Epoch:
        """`check` is the policy's result on the `judged` episodes, if the epoch had a check."""
        epoch, counters, task = self._epoch_so_far(), self.counters, self.task
        rows = episode_rows(counters.pending_episodes(), task, "train")
        if check and judged is not None:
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
        row = _progress_row(epoch, task, self.algorithm)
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
        row = _progress_row(self._epoch_so_far(), self.task, self.algorithm)
        return self.counters.latest | _filled(row)

    def _epoch_so_far(self) -> Epoch:
        counters, multiplier = self.counters, self.algorithm.multiplier()
        episodes = self.algorithm.representative(counters.pending_episodes())
        return Epoch(
            epoch=counters.epoch + 1,
            env_steps=self.source.collect_step,
            updates=counters.updates,
            train=Summary.of(episodes, self.task.info_keys),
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
