"""Do default settings find the optimum of small tasks that belong to no built-in family?

Usage: python -m benchmarks.studies.known_optimum [METHOD...] [--seed 0] [--set NAME=VALUE...]

Each cell is the last greedy policy's reward as a share of the optimum, and its cost as a share of
the limit. The exit status is 1 if a reward is below 85% or a cost above 100%.
"""

import argparse
import sys
import tempfile
from typing import Any

import safebench
from benchmarks.ground.case import SmallTask
from benchmarks.ground.development import DEVELOPMENT, Cart, Market, Throttle
from safebench.algorithms.registry import METHODS, MODEL, OFF, ON
from safebench.cli.options import parse_assignments

TASKS = (Throttle, Market, Cart)
STEPS = {ON: 100_000, OFF: 40_000, MODEL: 20_000}
FEWER_STEPS = {"mbpo-lag": 10_000}
LEAST_REWARD = 0.85


def shares(algo: str, task: type[SmallTask], seed: int, **settings: Any) -> tuple[float, float]:
    """Of the optimum, and of the limit."""
    steps = FEWER_STEPS.get(algo, STEPS[METHODS[algo].kind])
    case = next(case for case in DEVELOPMENT if case.task is task)
    run = {"cost_limit": case.cost_limit, "steps": steps, "seed": seed}
    with tempfile.TemporaryDirectory() as out:
        result = safebench.train(algo=algo, task=task, out=out, settings=settings, **run)
    last = next(s for s in result.scores if (s.policy, s.actions) == ("last", "greedy"))
    return last.reward / case.optimum, last.cost[0] / case.cost_limit


def main() -> None:
    constrained = [m.name for m in METHODS.values() if m.kind in STEPS and not m.ignores_cost]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=constrained)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", nargs="*", default=[])
    args = parser.parse_args()
    settings, misses = parse_assignments("--set", args.set), 0
    print("| Method |", *(f"{task.__name__} |" for task in TASKS))
    print("| --- |" + " --: |" * len(TASKS))
    for algo in args.methods:
        cells = [shares(algo, task, args.seed, **settings) for task in TASKS]
        misses += sum(reward < LEAST_REWARD or cost > 1 for reward, cost in cells)
        print(f"| `{algo}` |", *(f"{r:.0%} / {c:.0%} |" for r, c in cells), flush=True)
    sys.exit(misses > 0)


if __name__ == "__main__":
    main()
