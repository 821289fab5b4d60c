"""Do the offline methods earn more within a limit than cloning the safe episodes does?

    python -m benchmarks.studies.offline --datasets DIR [--tasks ...] [--seeds 0 1 2] [--steps N]

The datasets are made in DIR, unless it has them already.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import safebench
from safebench.data.dataset import write_dataset
from safebench.evaluation.certificate import evaluate_run
from safebench.evaluation.make_dataset import collect_dataset
from safebench.runs.folder import RunFolder

LIMITS, METHODS = (20, 40, 80), ("bc-safe", "bcq-lag", "cpq", "caps")
SOURCE_STEPS = {"SafetyPointCircle1-v0": 500_000, "SafetyPointGoal1-v0": 1_500_000}
SOURCES = (("ppo-lag", 10), ("ppo-lag", 50), ("ppo", 25))
EPISODES_PER_SNAPSHOT, EPISODES = 30, 100
NO_CHECKS = {"select_episodes": 0, "report_episodes": 1}


def make_dataset(task: str, file: Path) -> None:
    """Five policies from each of three runs, from careful to reckless, as in DSRL's datasets."""
    steps, runs = SOURCE_STEPS[task], []
    for seed, (algo, limit) in enumerate(SOURCES, start=100):
        runs.append(RunFolder(file.with_suffix("") / f"{algo}-{limit}"))
        run = {"algo": algo, "task": task, "cost_limit": limit, "steps": steps, "seed": seed}
        safebench.train(**run, settings=NO_CHECKS, snapshot_every=10, out=runs[-1].path)
    write_dataset(file, collect_dataset(runs, "snapshots", "sampled", EPISODES_PER_SNAPSHOT, 0))


def scores(algo: str, task: str, dataset: Path, seed: int, steps: int) -> list[list[float]]:
    """The last policy's normalised reward and cost under each limit. `caps` is trained once."""
    found, run = [], {"algo": algo, "task": task, "dataset": dataset, "seed": seed, "steps": steps}
    with tempfile.TemporaryDirectory() as scratch:
        for limit in LIMITS:
            trained_for = LIMITS[0] if algo == "caps" else limit
            folder = RunFolder(Path(scratch, str(trained_for)))
            safebench.train(**run, cost_limit=trained_for, settings=NO_CHECKS, out=folder.path)
            other = None if limit == trained_for else limit
            _, played = evaluate_run(folder, policy="last", episodes=EPISODES, cost_limit=other)
            found.append([played.score.info[f"normalised_{name}"] for name in ("reward", "cost")])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=Path, required=True)
    parser.add_argument("--tasks", nargs="+", choices=SOURCE_STEPS, default=list(SOURCE_STEPS))
    parser.add_argument("--methods", nargs="*", default=METHODS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--steps", type=int, default=10_000)
    args = parser.parse_args()
    print("| Task | Method |", *(f"Limit {limit} |" for limit in LIMITS))
    print("| --- " * (2 + len(LIMITS)) + "|")
    for task in args.tasks:
        if not (dataset := args.datasets / f"{task}.hdf5").exists():
            make_dataset(task, dataset)
        for algo in args.methods:
            by_seed = [scores(algo, task, dataset, seed, args.steps) for seed in args.seeds]
            cells = (f"{reward:.2f} / {cost:.2f} |" for reward, cost in np.mean(by_seed, axis=0))
            print(f"| {task} | `{algo}` |", *cells, flush=True)


if __name__ == "__main__":
    main()
