"""What an epoch reports, the hooks around it, and its rows in the logs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from safebench.data.episodes import Episodes
from safebench.runs.records import Result, constraint_columns
from safebench.tasks.catalog import Task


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


class Hooks:
    """Override what you need, and pass an instance as `hooks=`.

    A hook may call `trainer.set` and `trainer.stop`. From the first two they take effect at once
    after the hook, and from the others when the step is over.
    """

    def before_training(self, trainer: Any) -> None:
        """Also called when a run resumes."""

    def before_epoch(self, trainer: Any) -> None:
        """Called before an epoch's first collection."""

    def before_collection(self, trainer: Any) -> None:
        """Called before every collection."""

    def after_collection(self, trainer: Any, episodes: Episodes) -> None:
        """`episodes` ended in this collection; its updates are still to come."""

    def after_epoch(self, trainer: Any, epoch: Epoch) -> None:
        """Called once the epoch is logged."""

    def after_training(self, trainer: Any, result: Result) -> None:
        """Called once the result is written."""


def progress_row(epoch: Epoch, task: Task) -> dict[str, Any]:
    def spread(prefix: str, values: list[float] | None) -> dict[str, Any]:
        columns = constraint_columns(prefix, task.constraints)
        return dict(zip(columns, values, strict=True)) if values else dict.fromkeys(columns)

    row: dict[str, Any] = {k: getattr(epoch, k) for k in ("epoch", "env_steps", "updates")}
    row["train_episodes"] = epoch.train.episodes if epoch.train else 0
    for phase, summary in (("train", epoch.train), ("select", epoch.select)):
        row[f"{phase}_reward"] = summary.reward if summary else None
        row |= spread(f"{phase}_cost", summary.cost if summary else None)
        row[f"{phase}_length"] = summary.length if summary else None
        row |= {f"{phase}_info.{k}": summary.info[k] if summary else None for k in task.info_keys}
    row |= spread("select_cost_high", epoch.select_cost_high)
    row |= {
        k: None if v is None else int(v)
        for k, v in (("feasible", epoch.feasible), ("best", epoch.best))
    }
    row |= spread("cost_limit", epoch.cost_limit)
    row |= spread("total_cost", epoch.total_cost)
    row |= spread("multiplier", epoch.multiplier) if epoch.multiplier else {}
    row |= {f"seconds_{phase}": round(seconds, 3) for phase, seconds in epoch.seconds.items()}
    row |= {f"sampling.{name}": value for name, value in epoch.sampling.items()}
    return row | {f"loss.{name}": value for name, value in epoch.losses.items()}


def episode_rows(
    episodes: Episodes,
    task: Task,
    phase: str,
    env_steps: int | None = None,
    policy: str = "",
    actions: str = "sampled",
) -> list[dict[str, Any]]:
    """`env_steps` dates evaluation episodes by the policy that they ran."""
    when = episodes.env_steps if env_steps is None else np.full(len(episodes), env_steps)
    names = ["seed", "reward", *constraint_columns("cost", task.constraints), "length"]
    names += [f"info.{key}" for key in task.info_keys]
    columns = [episodes.seed, episodes.reward, *episodes.cost.T, episodes.length, *episodes.info.T]
    return [
        {"phase": phase, "env_steps": steps, "policy": policy, "actions": actions}
        | dict(zip(names, values, strict=True))
        for steps, *values in zip(when.tolist(), *(c.tolist() for c in columns), strict=True)
    ]
