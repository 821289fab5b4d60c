"""Everything that a report says, computed once. Each output format only lays it out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from safebench.report.analysis.across import Across, compare_across
from safebench.report.analysis.grouping import pool_seeds
from safebench.report.analysis.loading import LeftOut, View, load_runs
from safebench.report.analysis.ranking import Board, make_boards
from safebench.report.analysis.rows import Row, summarise
from safebench.report.analysis.scales import Scale, scales_for
from safebench.runs.folder import RunFolder


@dataclass(frozen=True)
class Leaderboard:
    view: View
    boards: list[Board]
    across: list[Across]
    scales: dict[str, Scale]
    left_out: list[LeftOut]

    @property
    def rows(self) -> list[Row]:
        return [row for board in self.boards for row in board.rows]

    @property
    def counted(self) -> int:
        return sum(row.finished for row in self.rows)


def make_leaderboard(
    runs: Sequence[RunFolder], view: View, reward_scales: Mapping[str, Any] | None = None
) -> Leaderboard:
    pooled, left_out = pool_seeds(load_runs(runs, view), view)
    scales = scales_for({seeds.problem.task for seeds in pooled}, reward_scales or {})
    boards = make_boards([summarise(seeds, view) for seeds in pooled], scales)
    return Leaderboard(view, boards, compare_across(boards, scales), scales, left_out)
