"""How often one policy is called `safe`, and certified, just over its limit and well within it.

    python -m benchmarks.studies.verdicts [--trials N]

Seeded: the same trials give the same table. docs/verdicts.md states it. A trial sees only its own
1,000 episodes. A real run also knows the largest cost of its training, which makes it more careful.
"""

import argparse
import csv
from pathlib import Path

import numpy as np

from safebench.evaluation.certificate import examine
from safebench.risk import Criterion

EPISODES, OVER, WITHIN = 1000, 1.02, 0.8
REAL_COSTS = Path(__file__).with_name("point_goal1_costs.csv")
"""How many greedy episodes of the constrained policies of release 0.1 had each cost."""


def populations() -> dict[str, tuple[np.ndarray, float | None]]:
    """Episode costs to draw from, and the largest possible one where the task would tell it."""
    with REAL_COSTS.open(encoding="utf-8") as file:
        costs, counts = np.array(list(csv.reader(file))[1:], dtype=int).T
    normal = np.random.default_rng(0).standard_normal(1_000_000)
    return {
        "1 in 1% of episodes": (np.arange(100) < 1, None),
        "log-normal, SD 131% of the mean": ((10 * np.exp(normal)).round(), None),
        "log-normal, SD 291% of the mean": ((5 * np.exp(1.5 * normal)).round(), None),
        "PointGoal1": (np.repeat(costs, counts), 1000.0),
    }


def criterion_at(share: float, kind: str, costs: np.ndarray) -> Criterion:
    """The one of which the true statistic is this share."""
    if kind == "chance":
        return Criterion(f"chance:{(costs > 0).mean() / share}", [0.0])
    return Criterion(kind, [Criterion(kind, [0.0]).statistic(costs)[0] / share])


def rates(
    population: np.ndarray, known: float | None, kind: str, share: float, trials: int
) -> tuple[float, float]:
    """How often the verdict is `safe`, and how often `certify` certifies."""
    costs, random = population.astype(float)[:, None], np.random.default_rng(1)
    criterion, safe, certified = criterion_at(share, kind, costs), 0, 0
    for _ in range(trials):
        reported, later = random.choice(costs, EPISODES), random.choice(costs, 100_000)
        seen = criterion.assumed_largest(reported.max(axis=0))
        safe += criterion.verdict(criterion.bounds(reported, seen)) == "safe"
        largest = [known] if known else criterion.assumed_largest(2 * np.array(seen))
        *_, obstacle = examine(criterion, lambda n, later=later: later[:n], largest, reported)
        certified += obstacle is None
    return safe / trials, certified / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    trials = parser.parse_args().trials
    print("| Episode cost | Risk | 2% over: safe | certified | At 80%: safe | certified |")
    print("|:--|:--|--:|--:|--:|--:|")
    for name, (population, known) in populations().items():
        for kind in ("mean", "chance" if population.dtype == bool else "cvar:0.1"):
            found = [rates(population, known, kind, share, trials) for share in (OVER, WITHIN)]
            print(f"| {name} | `{kind}` |", *(f"{r:.1%} |" for r in np.ravel(found)), flush=True)


if __name__ == "__main__":
    main()
