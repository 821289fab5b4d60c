"""How often the report's 95% intervals hold the true mean, and how often a verdict is wrong.

    python -m benchmarks.studies.interval_coverage [--trials N]

Seeded: the same trials give the same table. docs/reports.md states it.
"""

import argparse
from collections.abc import Callable

import numpy as np

from safebench.report.analysis import bootstrap
from safebench.statistics import Interval, mean_interval, verdict

SEEDS = (3, 5, 10)
TASKS = 4
FEASIBLE_SHARE = 0.8
Draw = Callable[[np.random.Generator, int], np.ndarray]

# The mean cost of a seed. Each has a true mean of 1.
COSTS: dict[str, Draw] = {
    "normal, SD 20% of the mean": lambda random, n: random.normal(1, 0.2, n),
    "gamma, SD 50% of the mean": lambda random, n: random.gamma(4, 1 / 4, n),
    "log-normal, SD 131% of the mean": lambda random, n: random.lognormal(-0.5, 1, n),
    "one seed in ten costs 10 times as much": lambda random, n: (
        random.normal(1, 0.2, n) * np.where(random.random(n) < 0.1, 10, 1) / 1.9
    ),
}


def covers(interval: Interval, truth: float) -> bool:
    assert interval.low is not None and interval.high is not None
    return interval.low <= truth <= interval.high


def cost_rates(draw: Draw, seeds: int, trials: int) -> tuple[float, float]:
    """Coverage, and how often a method whose true cost is 10% over the limit is called safe."""
    random = np.random.default_rng(seeds)
    intervals = [mean_interval(draw(random, seeds)) for _ in range(trials)]
    covered = sum(covers(interval, 1.0) for interval in intervals)
    called_safe = sum(verdict(interval, 1 / 1.1) == "safe" for interval in intervals)
    return covered / trials, called_safe / trials


def across_rates(seeds: int, trials: int) -> tuple[float, float]:
    """Coverage of the score, and of the chance of improving on an equal method, which is 0.5."""
    random = np.random.default_rng(seeds)
    weights = [[bootstrap.seed_weights(seeds, m + str(t)) for t in range(TASKS)] for m in "ab"]
    score = chance = 0
    for _ in range(trials):
        feasible = random.random((2, TASKS, seeds)) < FEASIBLE_SHARE
        ours, theirs = feasible * random.normal(0.6, 0.1, feasible.shape)
        score += covers(bootstrap.mean_over_tasks(ours, weights[0]), 0.6 * FEASIBLE_SHARE)
        chance += covers(bootstrap.improvement(ours, theirs, *weights), 0.5)
    return score / trials, chance / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    trials = parser.parse_args().trials
    print("| Interval | Seeds are |", *(f"{n} seeds |" for n in SEEDS))
    print("|:--|:--|" + "--:|" * len(SEEDS))
    for name, draw in COSTS.items():
        rates = (cost_rates(draw, seeds, trials) for seeds in SEEDS)
        print(f"| Mean cost | {name} |", *(f"{a:.1%} ({b:.1%}) |" for a, b in rates))
    across = [across_rates(seeds, trials) for seeds in SEEDS]
    for index, name in enumerate(("Score", "Probability of improvement")):
        setting = f"{FEASIBLE_SHARE:.0%} feasible, on {TASKS} tasks"
        print(f"| {name} | {setting} |", *(f"{rates[index]:.1%} |" for rates in across))


if __name__ == "__main__":
    main()
