"""Epochs and episodes as rows of `progress.csv` and `episodes.csv`."""

from typing import Any

import numpy as np

from safebench.data.episodes import Episodes
from safebench.runs.records import constraint_columns
from safebench.tasks.catalog import Task
from safebench.training.hooks import Epoch


def progress_row(epoch: Epoch, task: Task, is_joint: bool) -> dict[str, Any]:
    """`is_joint`: one statistic, and so one multiplier, stands for all the constraints."""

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
