"""Everything that a report says, computed once. Each output format only lays it out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from safebench.report.analysis.across import Across, compare_across
from safebench.report.analysis.grouping import (
    LimitedTask,
    group_by,
    in_context,
    pool_seeds,
    problem_of,
)
from safebench.report.analysis.loading import LeftOut, Run, View, load_runs
from safebench.report.analysis.ranking import Board, Scale, make_boards, scales_for
from safebench.report.analysis.rows import Row, summarise
from safebench.report.analysis.stress import Sweep, make_sweeps
from safebench.report.style import ReportStyle
from safebench.runs.archive import BASELINES, records_folder
from safebench.runs.folder import RunFolder, find_runs
from safebench.runs.results import StressScore


@dataclass(frozen=True)
class Leaderboard:
    boards: list[Board]
    across: list[Across]
    scales: dict[str, Scale]
    left_out: list[LeftOut]
    style: ReportStyle
    not_shown: list[str]
    """The methods that the style does not choose."""
    sweeps: list[Sweep]

    @property
    def rows(self) -> list[Row]:
        return [row for board in self.boards for row in board.rows]

    @property
    def counted(self) -> int:
        return sum(row.finished for row in self.rows)

    @property
    def highlighted(self) -> list[str]:
        return self.style.renamed(self.style.highlight)

    @cached_property
    def methods(self) -> list[str]:
        """In the style's order. Without one, those that ran the most tasks, and ranked best."""
        rows = group_by(self.rows, lambda row: row.name)

        def place(name: str) -> tuple[bool, int, int, str]:
            ranks = [row.rank for row in rows[name] if row.rank]
            return name not in self.highlighted, -len(ranks), sum(ranks), name

        return self.style.renamed(self.style.methods) or sorted(rows, key=place)


def make_leaderboard(
    runs: Sequence[RunFolder],
    view: View,
    reward_scales: Mapping[str, Any] | None = None,
    *,
    baselines: bool = False,
    style: ReportStyle | None = None,
    stress: Sequence[StressScore] = (),
) -> Leaderboard:
    loaded, style = load_runs(runs, view), style or ReportStyle()
    pooled, left_out = pool_seeds(loaded + (_baselines(loaded, view) if baselines else []), view)
    scales = scales_for({seeds.problem.task for seeds in pooled}, reward_scales or {})
    chosen = style.applied_to(pooled)
    not_shown = sorted({seeds.label for seeds in pooled} - {seeds.label for seeds in chosen})
    boards = make_boards([summarise(seeds, view) for seeds in in_context(chosen)], scales)
    across = compare_across(boards, scales)
    return Leaderboard(
        boards, across, scales, left_out, style, not_shown, make_sweeps(boards, stress)
    )


def _baselines(runs: Sequence[Run], view: View) -> list[Run]:
    """Those on the same tasks and limits that have the view's score, and are not among `runs`."""
    wanted = set(filter(None, map(_problem, runs)))
    given, root = {run.folder.path.resolve() for run in runs}, records_folder()
    folders = [
        folder
        for folder in find_runs([root])
        if folder.path not in given and _problem(Run(folder, "", folder.record())) in wanted
    ]
    names = {f: f"{BASELINES}/{f.path.relative_to(root).as_posix()}" for f in folders}
    loaded = load_runs(folders, view) if folders else []
    return [replace(run, name=names[run.folder], is_baseline=True) for run in loaded if run.outcome]


def _problem(run: Run) -> LimitedTask | None:
    """A dataset is known by its hash alone, whatever the user calls it."""
    return problem_of(run.record.config, run.limits, defaultdict(str)) if run.record else None
