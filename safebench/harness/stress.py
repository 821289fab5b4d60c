"""A stress study: many runs, scored as their task changes, and its report."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from safebench.common.errors import UsageError
from safebench.common.machine import usable_cores
from safebench.common.parsing import Declared, Int
from safebench.common.text import say
from safebench.evaluation.rescoring import Playing
from safebench.evaluation.stress import read_ranges, stress_scores
from safebench.planning.options import PathLike
from safebench.planning.stored import trust
from safebench.report.analysis.leaderboard import make_leaderboard
from safebench.report.analysis.loading import View
from safebench.report.build import Report, require_report_folder, write_report
from safebench.report.style import ReportStyle
from safebench.runs.folder import find_runs
from safebench.runs.results import ActionMode, PolicyName

_SECONDS_BETWEEN_LINES = 10


class _Jobs(Declared):
    jobs: Int | None = Field(ge=1, le=1024)


def stress(
    *folders: PathLike,
    vary: Mapping[str, Sequence[float]],
    out: PathLike,
    policy: PolicyName = "best",
    actions: ActionMode = "greedy",
    episodes: int | None = None,
    jobs: int | None = None,
    style: Mapping[str, Any] | ReportStyle | None = None,
    trust_code: bool = False,
) -> Report:
    """Score the runs at or below the folders over each range in `vary`, one range at a time."""
    given = {"policy": policy, "actions": actions, "episodes": episodes}
    playing, ranges = Playing.from_user(given, "argument"), read_ranges(vary)
    jobs = _Jobs.from_user({"jobs": jobs}, "argument").jobs or usable_cores()
    look = ReportStyle.from_user(dict(style or {}), "style key")
    look = look if look.plots is not None else look.model_copy(update={"plots": ("stress",)})
    require_report_folder(Path(out))
    runs = find_runs(folders)
    rows = make_leaderboard(runs, View(policy, actions), style=look).rows
    finished = [run.folder for row in rows for run in row.seeds.runs if run.outcome]
    if not finished:
        raise UsageError("there is no finished run to stress.")
    for run in finished if trust_code else ():
        trust(run.path)
    next_line = time.monotonic() + _SECONDS_BETWEEN_LINES

    def on_progress(done: int, total: int) -> None:
        nonlocal next_line
        if time.monotonic() >= next_line:
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            say(f"stress: {done:,} of {total:,} scores")

    scores = stress_scores(finished, ranges, playing, jobs, on_progress)
    return write_report(runs, Path(out), policy=policy, actions=actions, style=look, stress=scores)
