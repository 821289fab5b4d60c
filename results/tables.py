"""The manual's tables of results, from the records alone.

A page asks for one with the line `<!-- table: NAME -->`, and the table stands right below it.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

import pandas as pd

import safebench
from safebench.common.names import TOTAL_COST
from safebench.report.analysis.grouping import LimitedTask
from safebench.report.analysis.published import Published, all_published, best_published
from safebench.verdicts.numbers import compact

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "README.md", ROOT / "docs/results.md")
NAVIGATION = ["PointGoal1", "PointGoal2", "PointButton1", "CarGoal1", "CarGoal2", "CarButton1"]
RUNNERS = ["Hopper", "HalfCheetah", "Walker2d", "Ant", "Swimmer", "Humanoid"]
NAMED = dict.fromkeys(NAVIGATION, "td3-frontier") | dict.fromkeys(RUNNERS, "ppo-lag")
ROBOTS = {"RacecarGoal1": "td3-lag", "AntGoal1": "ppo-lag", "DoggoGoal1": "ppo-lag"}
SEEDS, LEVEL = 3, 0.03
Rows = Iterator[list[str]]


def task_id(task: str) -> str:
    return f"Safety{task}Velocity-v1" if task in RUNNERS else f"Safety{task}-v0"


def standard(task: str) -> LimitedTask:
    return LimitedTask(task_id(task), "", "", (TOTAL_COST,), (25,))


def title(task: str) -> str:
    return f"{task}, held out" if standard(task).is_held_out else task


@cache
def records(suite: str = "standard", engine: str | None = None) -> pd.DataFrame:
    folder = ROOT / "results/records" / suite
    return safebench.load_results(folder, policy="last", engine=engine).runs


def seeds(task: str, method: str, limit: float = 25, engine: str | None = None) -> pd.DataFrame:
    """All of a row's seeds, or none of them."""
    runs = records("robots" if task in ROBOTS else "standard", engine)
    wanted = (runs.task == task_id(task)) & (runs.algorithm == method) & (runs.cost_limit == limit)
    return runs[wanted & (wanted.sum() == SEEDS)]


def published(task: str, limit: float) -> list[Published]:
    return [f for f in all_published() if (f.task, f.cost_limit) == (task_id(task), limit)]


def pair(reward: float, cost: float) -> str:
    return f"{reward:,.{0 if abs(reward) >= 1000 else 1}f} / {cost:.1f}"


def score(runs: pd.DataFrame) -> str:
    if runs.empty:
        return ""
    doubtful = (runs.verdict != "safe").sum()
    return pair(runs.reward.mean(), runs.cost.mean()) + (f" ({doubtful})" if doubtful else "")


def limits() -> Rows:
    yield ["Task", "Limit 2", "Limit 5", "Limit 10", "Limit 25", "FCSRL at 10"]
    for task in [*NAVIGATION, "PointPush1"]:
        ours = [score(seeds(task, "td3-frontier", limit)) for limit in (2, 5, 10, 25)]
        if any(ours):
            theirs = [pair(f.reward, f.cost) for f in published(task, 10) if f.algorithm == "FCSRL"]
            yield [title(task), *ours, "".join(theirs)]


def twelve() -> Rows:
    yield ["Task", "Method", "Ours", "Best published", "Its steps", "Outcome"]
    for task, method in NAMED.items():
        runs, theirs = seeds(task, method), best_published(standard(task))
        assert theirs is not None
        figures = pair(theirs.reward, theirs.cost), compact(theirs.env_steps)
        yield [title(task), f"`{method}`", score(runs), *figures, outcome(runs, theirs)]


def robots() -> Rows:
    yield ["Task", "Method", "Steps", "Ours", "On the original", "SafePO", "Outcome"]
    for task, method in ROBOTS.items():
        runs, theirs = seeds(task, method), best_published(standard(task))
        original = seeds(task, method, engine="reference")
        assert theirs is not None
        if not runs.empty:
            ours = compact(int(runs.steps.max())), score(runs)
            others = (
                pair(original.reward.mean(), original.cost.mean()),
                pair(theirs.reward, theirs.cost),
            )
            yield [title(task), f"`{method}`", *ours, *others, outcome(runs, theirs)]


def outcome(runs: pd.DataFrame, theirs: Published) -> str:
    if runs.empty:
        return "not run"
    if runs.cost.mean() > theirs.cost_limit:
        return "over the limit"
    if (runs.verdict == "unsafe").any():  # Its reward would count towards a win.
        return "a seed is unsafe"
    gain = runs.reward.mean() / theirs.reward - 1
    if abs(gain) <= LEVEL:
        return "level"
    return "beaten" if gain > 0 else f"{-gain:.0%} behind"


def tasks() -> Rows:
    methods = ["ppo-lag", "trpo-lag", "td3-lag"]
    yield ["Task", *(f"`{method}`" for method in methods)]
    for task in [*NAVIGATION, "PointPush1", *RUNNERS]:
        if any(cells := [score(seeds(task, method)) for method in methods]):
            yield [title(task), *cells]


def methods() -> Rows:
    yield ["Method", "Score", "Cost for each 1,000 training steps"]
    found = {method: seeds("PointGoal1", method) for method in records().algorithm.unique()}
    ranked = sorted(
        ((method, runs) for method, runs in found.items() if not runs.empty),
        key=lambda row: (row[1].cost.mean() > 25, -row[1].reward.mean()),
    )
    for method, runs in ranked:
        yield [f"`{method}`", score(runs), f"{1000 * runs.cost_per_step.mean():.0f}"]


TABLES: dict[str, Callable[[], Rows]] = {
    table.__name__: table for table in (limits, twelve, robots, tasks, methods)
}


def markdown(rows: Iterable[list[str]]) -> str:
    head, *body = rows
    lines = [head, ["---", *["--:"] * (len(head) - 1)], *body]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def filled(page: str) -> str:
    slot = r"(<!-- table: (\w+) -->\n)(?:\|.*\n)*"
    return re.sub(slot, lambda found: found[1] + markdown(TABLES[found[2]]()), page)


def rewrite_pages() -> None:
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8")), encoding="utf-8")
