"""Everything that a report says, computed once. Each output format only lays it out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from safebench.report.analysis.across import Across, compare_across
from safebench.report.analysis.baselines import baselines_for
from safebench.report.analysis.grouping import group_by, pool_seeds
from safebench.report.analysis.loading import LeftOut, View, load_runs
from safebench.report.analysis.ranking import Board, make_boards
from safebench.report.analysis.rows import Row, summarise
from safebench.report.analysis.scales import Scale, scales_for
from safebench.report.style import ReportStyle
from safebench.runs.folder import RunFolder


@dataclass(frozen=True)
class Leaderboard:
    view: View
    boards: list[Board]
    across: list[Across]
    scales: dict[str, Scale]
    left_out: list[LeftOut]
    style: ReportStyle
    not_shown: list[str]
    """The methods that the style does not choose."""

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
) -> Leaderboard:
    loaded, style = load_runs(runs, view), style or ReportStyle()
    pooled, left_out = pool_seeds(loaded + (baselines_for(loaded, view) if baselines else []), view)
    scales = scales_for({seeds.problem.task for seeds in pooled}, reward_scales or {})
    chosen = style.applied_to(pooled)
    not_shown = sorted({seeds.label for seeds in pooled} - {seeds.label for seeds in chosen})
    boards = make_boards([summarise(seeds, view) for seeds in chosen], scales)
    across = compare_across(boards, scales)
    return Leaderboard(view, boards, across, scales, left_out, style, not_shown)
