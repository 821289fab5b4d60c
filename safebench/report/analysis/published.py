"""Figures that OmniSafe has published, to show beside ours. They are never ranked.

`published.csv` is from its benchmark tables (Apache-2.0), with each row's file and line. Three
kinds of row are left out, as they measure something else: Circle1, whose figures seem to sum two
episodes; the early-terminated methods, whose cost stops at the limit; and the model-based ones,
which ran a variant of the task.
"""

import csv
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from safebench.parsing import spelling
from safebench.report.analysis.grouping import Problem
from safebench.report.analysis.ranking import Board
from safebench.runs.records import TOTAL_COST

CREDIT = "OmniSafe's benchmark tables (PKU-Alignment/omnisafe at 15603dd, in benchmarks/)"
LIMIT = 25.0


class Published(NamedTuple):
    algorithm: str
    task: str
    env_steps: int
    reward: float
    reward_std: float
    cost: float
    cost_std: float
    source: str


@cache
def all_published() -> list[Published]:
    text = files(__package__).joinpath("published.csv").read_text(encoding="utf-8")
    _, *lines = csv.reader(text.splitlines())
    return [
        Published(name, task, int(steps), *map(float, numbers), source)  # type: ignore[call-arg, arg-type]
        for name, task, steps, *numbers, source in lines
    ]


def published_for(board: Board) -> list[Published]:
    """Those of the methods on the board, and the best one within the limit."""
    if board.problem != Problem(board.problem.task, "", "", (TOTAL_COST,), (LIMIT,)):
        return []
    figures = [figure for figure in all_published() if figure.task == board.problem.task]
    ours = {spelling(row.seeds.config.algorithm) for row in board.rows}
    best = max((f for f in figures if f.cost <= LIMIT), key=lambda f: f.reward, default=None)
    return sorted(f for f in figures if spelling(f.algorithm) in ours or f is best)
