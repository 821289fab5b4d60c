"""How often one policy is called `safe`, just over its limit and well within it.

    python -m benchmarks.studies.verdicts [--trials N]

Seeded: the same trials give the same table. docs/verdicts.md states it. The policy over its limit
is looked at after every further tenth of its episodes, up to a million, as by a user who keeps
asking. The one within its limit goes through the procedure of a final score.
"""

import argparse
import csv
import math
from pathlib import Path

import numpy as np

from safebench.data.episodes import Episodes
from safebench.evaluation.settling import Judge
from safebench.verdicts.bounds import Betting
from safebench.verdicts.risk import (
    CONFIDENCE,
    MOST_ASKED_EPISODES,
    MOST_EPISODES,
    CostRange,
    Criterion,
)

OVER, WITHIN, FIRST_EPISODES = 1.02, 0.8, 1000
LOOKS = np.unique(np.geomspace(10, MOST_ASKED_EPISODES, 122).astype(int))
SMALLER_BUDGET = 10_000
REAL_COSTS = Path(__file__).with_name("point_goal1_costs.csv")
"""How many greedy episodes of the constrained policies of release 0.1 had each cost."""


def populations() -> dict[str, tuple[np.ndarray, float | None]]:
    """Episode costs to draw from, and the largest possible one where the task would tell it."""
    with REAL_COSTS.open(encoding="utf-8") as file:
        costs, counts = np.array(list(csv.reader(file))[1:], dtype=int).T
    normal = np.random.default_rng(0).standard_normal(1_000_000)
    return {
        "1 in 1% of episodes": (np.arange(100) < 1, 1.0),
        "log-normal, SD 131% of the mean": ((10 * np.exp(normal)).round(), None),
        "log-normal, SD 291% of the mean": ((5 * np.exp(1.5 * normal)).round(), None),
        "PointGoal1": (np.repeat(costs, counts), 1000.0),
    }


def judge_at(share: float, kind: str, costs: np.ndarray, known: float | None) -> Judge:
    """For the limit of which the true statistic is this share."""
    if kind == "chance":
        criterion = Criterion(f"chance:{(costs > 0).mean() / share}", [0.0])
    else:
        criterion = Criterion(kind, [Criterion(kind, [0.0]).statistic(costs)[0] / share])
    ends = ([known], "known") if known else (criterion.assumed_largest([0]), "assumed")
    return Judge(criterion, CostRange([0.0], *ends))


def is_ever_safe(judge: Judge, costs: np.ndarray, random: np.random.Generator) -> bool:
    criterion, (values, counts) = judge.criterion, np.unique(costs, return_counts=True)
    (limit,), tail = criterion.thresholds, criterion.share if criterion.kind == "cvar" else 1
    seen = np.zeros(len(values), int)
    for more in np.diff(LOOKS, prepend=0):
        seen += random.multinomial(more, counts / counts.sum())
        (largest,) = judge.cost_range.including(values[seen > 0, None]).largest
        bets = Betting(values[seen > 0], 0, largest, tail, seen[seen > 0])
        if bets.estimate <= limit and bets.is_below(limit, CONFIDENCE):
            return True
    return False


def episodes_until_safe(judge: Judge, costs: np.ndarray, random: np.random.Generator) -> float:
    def play(count: int) -> Episodes:
        episodes = Episodes.zeros(count, 1, 0)
        episodes.cost[:], episodes.length[:] = random.choice(costs, count), 1
        return episodes

    played = judge.settle(Episodes.zeros(0, 1, 0), play, FIRST_EPISODES, MOST_EPISODES)
    return len(played) if judge.criterion.verdict(judge.bounds(played.cost)) == "safe" else math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    trials = range(parser.parse_args().trials)
    print("| Episode cost | Risk | 2% over: ever safe | At 80%: safe |", end=" ")
    print(f"Median episodes | Safe by {SMALLER_BUDGET:,} |\n|:--|:--|--:|--:|--:|--:|")
    for name, (population, known) in populations().items():
        costs, random = population.astype(float)[:, None], np.random.default_rng(1)
        for kind in ("mean", "chance" if population.dtype == bool else "cvar:0.1"):
            over, within = (judge_at(share, kind, costs, known) for share in (OVER, WITHIN))
            false = np.mean([is_ever_safe(over, costs, random) for _ in trials])
            played = np.array([episodes_until_safe(within, costs, random) for _ in trials])
            shares = [np.mean(played <= most) for most in (MOST_EPISODES, SMALLER_BUDGET)]
            cells = f"{false:.1%} | {shares[0]:.1%} | {np.median(played):,.0f} | {shares[1]:.1%}"
            print(f"| {name} | `{kind}` | {cells} |", flush=True)


if __name__ == "__main__":
    main()
