"""Do the default settings find the optimum of small tasks that belong to no built-in family?

Usage: python -m benchmarks.ground [METHOD...] [--cases NAME...] [--held-out] [--seeds N...]
                                   [--steps N] [--set NAME=VALUE...]

A cell is the greedy policy's reward as a percentage above or below the optimum, and then its cost
as a percentage of the limit. Defaults are tuned on seeds from 100 up, and never with --held-out.
"""

import argparse
import logging
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import safebench
from benchmarks.ground.case import Case
from benchmarks.ground.development import DEVELOPMENT
from benchmarks.ground.held_out import HELD_OUT
from safebench.algorithms.registry import METHODS, MODEL, OFF, ON
from safebench.cli.options import parse_assignments
from safebench.harness.suite import one_training
from safebench.tasks.hosted.actions import ActionLayout

STEPS = {ON: 1_000_000, OFF: 200_000, MODEL: 20_000}


class Outcome(NamedTuple):
    gain: float
    """Reward less the optimum, as a share of the optimum's size."""
    cost: float
    """As a share of the limit, for the constraint that is nearest to its own."""

    def __str__(self) -> str:
        return f"{100 * self.gain:+z.0f} / {100 * self.cost:.0f}"


def outcome(result: safebench.Result, policy: Any, optimum: float) -> Outcome:
    score = result.score(policy, "greedy")
    shares = np.divide(score.judged or score.cost, result.criterion.thresholds)
    return Outcome((score.reward - optimum) / abs(optimum), max(shares))


def outcomes(algo: str, case: Case, seed: int, steps: Any, **settings: Any) -> dict[str, Outcome]:
    """Of the `best` policy and the `last`. A frontier is calibrated for the `other` limit too."""
    run = {"task_args": dict(case.task_args), "cost_limit": case.cost_limit, "risk": case.risk}
    limits = [np.ravel(limit).tolist() for limit in case.optima]
    shared = one_training(METHODS[algo], "other", limits)
    with tempfile.TemporaryDirectory() as scratch:
        out, chosen = Path(scratch, "first"), shared | settings
        result = safebench.train(
            algo=algo, task=case.task, seed=seed, steps=steps, out=out, settings=chosen, **run
        )
        found = {policy: outcome(result, policy, case.optimum) for policy in ("best", "last")}
        for limit, optimum in case.other_optima.items() if shared else ():
            other = safebench.calibrate(out, cost_limit=limit, out=Path(scratch, "other"))
            found["other"] = outcome(other, "best", optimum)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["ppo-lag", "trpo-lag", "sac-lag", "td3-lag"])
    parser.add_argument("--cases", nargs="+")
    parser.add_argument("--held-out", action="store_true")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--steps")
    parser.add_argument("--set", nargs="*", default=[])
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    settings = parse_assignments("--set", args.set)
    cases = HELD_OUT if args.held_out else DEVELOPMENT
    print("| Method | Case | Best policy, by seed | Last policy | At another limit |")
    print("| --- " * 5 + "|")
    for algo in args.methods:
        method = METHODS[algo]
        for case in (case for case in cases if case.name in (args.cases or [case.name])):
            if ActionLayout(case.make().action_space).kind not in method.action_kinds:
                continue
            steps = args.steps or STEPS[method.kind]
            runs = [outcomes(algo, case, seed, steps, **settings) for seed in args.seeds]
            cells = (
                ", ".join(str(run[name]) for run in runs if name in run)
                for name in ("best", "last", "other")
            )
            print(f"| `{algo}` | {case.name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
