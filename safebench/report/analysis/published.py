"""Figures that others have published, to show beside ours. They are never ranked.

`published.csv` gives each row's source. Three kinds of OmniSafe's rows are left out, as they
measure something else: Circle1, whose episodes have 1,000 steps and not 500; the early-terminated
methods, whose cost stops at the limit; and the model-based ones, which ran a variant of the task.
"""

import csv
from functools import cache
from importlib.resources import files

from safebench.common.names import TOTAL_COST
from safebench.common.parsing import spelling
from safebench.report.analysis.grouping import LimitedTask
from safebench.report.analysis.ranking import Board
from safebench.runs.records import Record
from safebench.verdicts.numbers import compact

CREDITS = {
    "OmniSafe": "OmniSafe's benchmark tables (PKU-Alignment/omnisafe at 15603dd, in benchmarks/)",
    "SafePO": (
        "SafePO's paper (Ji et al. 2023, arXiv 2310.12567), by way of a text copy. Only its best "
        "row within the limit is kept, and 10M steps is the library's default"
    ),
    "FCSRL": (
        "FCSRL's paper (Cen et al. 2024, arXiv 2405.11718), as an independent rerun quotes it. It "
        "ran 5 seeds and repeated each action 4 times, so 8M steps are 2M decisions"
    ),
}
# Our multipliers are PID-controlled. The others' -Lag methods have a plain one.
_COUNTERPARTS = {
    "ppo-lag": "CPPOPID",
    "trpo-lag": "TRPOPID",
    "sac-lag": "SACPID",
    "td3-lag": "TD3PID",
    "ddpg-lag": "DDPGPID",
}


class Published(Record):
    publisher: str
    algorithm: str
    task: str
    cost_limit: float
    env_steps: int
    reward: float
    reward_std: float | None = None
    cost: float
    cost_std: float | None = None
    source: str

    @property
    def budget(self) -> str:
        repeat = "action repeat 4" if self.publisher == "FCSRL" else "no action repeat"
        return f"{compact(self.env_steps)} steps, {repeat}"

    @property
    def origin(self) -> str:
        return f"{self.publisher}'s {self.algorithm} at {self.budget}"

    def is_counterpart_of(self, algorithm: str) -> bool:
        return spelling(self.algorithm) == spelling(_COUNTERPARTS.get(algorithm, algorithm))


@cache
def all_published() -> list[Published]:
    text = files(__package__).joinpath("published.csv").read_text(encoding="utf-8")
    rows = csv.DictReader(text.splitlines())
    return [Published.model_validate({k: v for k, v in row.items() if v}) for row in rows]


def _comparable(problem: LimitedTask) -> list[Published]:
    if problem != LimitedTask(problem.task, "", "", (TOTAL_COST,), problem.limits):
        return []
    return [f for f in all_published() if (f.task, f.cost_limit) == (problem.task, *problem.limits)]


def best_published(problem: LimitedTask) -> Published | None:
    """The highest reward within the limit."""
    feasible = (figure for figure in _comparable(problem) if figure.cost <= figure.cost_limit)
    return max(feasible, key=lambda figure: figure.reward, default=None)


def published_for(board: Board) -> list[Published]:
    """Those of the methods on the board, and each publisher's best. Feasible ones come first."""
    figures = sorted(
        _comparable(board.problem), key=lambda f: (max(f.cost - f.cost_limit, 0), -f.reward)
    )
    best = {figure.publisher: figure for figure in reversed(figures)}
    ours = {row.seeds.config.algorithm for row in board.rows}
    return [
        figure
        for figure in figures
        if figure is best[figure.publisher]
        or any(map(figure.is_counterpart_of, ours))
        or spelling(figure.algorithm) in map(spelling, ours)
    ]
