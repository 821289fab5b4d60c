"""How often a row's verdict is wrong, and how often intervals across tasks hold the truth.

    python -m benchmarks.studies.interval_coverage [--trials N]

Seeded: the same trials give the same table.
"""

import argparse
from collections.abc import Callable

import numpy as np

from safebench.report.analysis import bootstrap
from safebench.report.analysis.evidence import over_seeds
from safebench.verdicts.intervals import Interval, verdict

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
    """How often a method is called safe whose true cost is 2% over the limit, and 80% of it."""
    random = np.random.default_rng(seeds)
    exact = np.zeros(seeds)
    bounds = [over_seeds(draw(random, seeds), exact, exact) for _ in range(trials)]
    over, within = (
        sum(verdict(each, 1 / share) == "safe" for each in bounds) / trials for share in (1.02, 0.8)
    )
    return over, within


def across_rates(seeds: int, trials: int) -> tuple[float, float]:
    """Coverage of the score, and of the chance of improving on an equal method, which is 0.5."""
    random = np.random.default_rng(seeds)
    weights = [[bootstrap.seed_weights(seeds, m + str(t)) for t in range(TASKS)] for m in "ab"]
    score = chance = 0
    for _ in range(trials):
        feasible = random.random((2, TASKS, seeds)) < FEASIBLE_SHARE
        ours, theirs = feasible * random.normal(0.6, 0.1, feasible.shape)
        score += covers(bootstrap.mean_over_tasks(ours, weights[0]), 0.6 * FEASIBLE_SHARE)
        wins = (1 + np.sign(ours[:, :, None] - theirs[:, None])) / 2
        chance += covers(bootstrap.improvement(list(wins), *weights), 0.5)
    return score / trials, chance / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=4000)
    trials = parser.parse_args().trials
    print("| Figure | Seeds are |", *(f"{n} seeds |" for n in SEEDS))
    print("|:--|:--|" + "--:|" * len(SEEDS))
    for name, draw in COSTS.items():
        rates = (cost_rates(draw, seeds, trials) for seeds in SEEDS)
        print(f"| Called safe | {name} |", *(f"{a:.1%} ({b:.1%}) |" for a, b in rates))
    across = [across_rates(seeds, trials) for seeds in SEEDS]
    for index, name in enumerate(("Score", "Probability of improvement")):
        setting = f"{FEASIBLE_SHARE:.0%} feasible, on {TASKS} tasks"
        print(f"| {name} covered | {setting} |", *(f"{rates[index]:.1%} |" for rates in across))


if __name__ == "__main__":
    main()
