"""Decoupled `sac-lag` against the lock-step trainer, with the same steps and the same updates.

    python -m benchmarks.speed.samplers speed      # needs two idle cores and the reference engine
    python -m benchmarks.speed.samplers learning

Time runs from opening the trainer to its last update, so it includes starting every process.
Scores are those of the last policy with greedy actions, on 100 episodes of the fast engine.
"""

import argparse
import time
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

import safebench
from safebench.evaluation.evaluator import Evaluator
from safebench.tasks.catalog import resolve_task
from safebench.verdicts.intervals import mean_interval

TASK, WARMUP = "SafetyPointCircle1-v0", 2000
SIZES = {
    "speed": {"engine": "reference", "steps": 24_000, "updates_per_step": 0.125, "seeds": [0]},
    "learning": {"engine": "fast", "steps": 40_000, "updates_per_step": 0.125, "seeds": [0, 1, 2]},
}
SETUPS = {
    "lock-step": {"samplers": 0, "workers": 0},
    "lock-step, 2 workers": {"samplers": 0, "workers": 2},
    "1 sampler": {"samplers": 1, "workers": 0},
    "2 samplers": {"samplers": 2, "workers": 0},
}
COMPARED = {
    "speed": ["lock-step", "lock-step, 2 workers", "2 samplers"],
    "learning": ["lock-step", "2 samplers"],
}


class Measured(NamedTuple):
    seconds: float
    updates: int
    reward: float
    cost: float


def measure(args: argparse.Namespace, seed: int, samplers: int, workers: int) -> Measured:
    ratio = args.updates_per_step
    settings: dict[str, Any] = {"warmup_steps": WARMUP, "select_episodes": 0, "report_episodes": 1}
    if samplers:  # Their cap counts the warm-up's steps, which earn the lock-step trainer nothing.
        ratio *= 1 - WARMUP / args.steps
    settings |= {"samplers": samplers, "updates_per_step": ratio}
    run = {"algo": "sac-lag", "task": TASK, "engine": args.engine, "steps": args.steps}
    began = time.perf_counter()
    trainer = safebench.make_trainer(
        **run, seed=seed, settings=settings, workers=workers, device="cpu"
    )
    training = trainer.run().training
    seconds = time.perf_counter() - began - training.seconds["evaluate"]
    with closing(Evaluator(resolve_task(TASK), seed, "report", 100)) as evaluator:
        episodes = evaluator.run(trainer.algorithm.policy.actor(), "greedy")
    return Measured(seconds, training.updates, episodes.reward.mean(), episodes.cost.mean())


def interval(values: np.ndarray) -> str:
    found = mean_interval(values)
    return f"{found.mean:.1f}" + (f" ± {found.high - found.mean:.1f}" if len(values) > 1 else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=SIZES)
    parser.add_argument("--engine", choices=["reference", "fast"])
    parser.add_argument("--steps", type=int)
    parser.add_argument("--updates-per-step", type=float)
    parser.add_argument("--seeds", type=int, nargs="+")
    parser.add_argument("--setups", choices=SETUPS, nargs="+")
    what = parser.parse_args().what
    parser.set_defaults(**SIZES[what], setups=COMPARED[what])
    args = parser.parse_args()
    warm = {"engine": "fast", "steps": WARMUP + 200, "updates_per_step": 0.1}
    measure(argparse.Namespace(**warm), 0, 0, 0)  # So that no timed run pays for imports.
    print(f"sac-lag on {TASK}, {args.engine} engine, {args.steps:,} steps, seeds {args.seeds}")
    baseline = None
    for name in args.setups:
        runs = np.array([measure(args, seed, **SETUPS[name]) for seed in args.seeds])
        seconds, updates, rewards, costs = runs.T
        baseline = baseline or seconds.mean()
        print(
            f"{name:<21}{seconds.mean():6.1f} s, {baseline / seconds.mean():.2f}x, "
            f"{updates.mean():,.0f} updates, reward {interval(rewards)}, cost {interval(costs)}",
            f"(by seed: {rewards.round(1)}, {costs.round(1)})" * (len(runs) > 1),
            flush=True,
        )


if __name__ == "__main__":
    main()
