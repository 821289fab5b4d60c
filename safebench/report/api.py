"""`safebench report`, from Python."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safebench.errors import UsageError
from safebench.report.build import Report, write_report
from safebench.report.style import ReportStyle
from safebench.runs.folder import find_runs


def report(
    *folders: str | os.PathLike[str],
    out: str | os.PathLike[str],
    policy: str = "best",
    actions: str = "greedy",
    engine: str | None = None,
    published: bool = False,
    reward_scales: Mapping[str, Any] | None = None,
    baselines: bool = False,
    style: Mapping[str, Any] | None = None,
) -> Report:
    """Write the report of the runs at or below the folders. `style` has a style file's keys."""
    if not isinstance(style, Mapping | None):
        raise UsageError(f"style must be a dictionary of a style file's keys, got {style!r:.80}.")
    return write_report(
        find_runs(folders),
        Path(out),
        policy=policy,
        actions=actions,
        engine=engine,
        published=published,
        reward_scales=reward_scales,
        baselines=baselines,
        style=ReportStyle.from_user(style or {}, "style key"),
    )
