"""Does tuning beat the defaults in a short run, on seeds that it never saw?

python -m benchmarks.studies.tuning [--trials N] [--steps N] [--jobs N] [--out DIR]
"""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np

import safebench
from safebench.cli.main import main as command
from safebench.harness.layout import locate
from safebench.harness.suite import load_suite
from safebench.tuning.trials import RunScore
from safebench.verdicts.intervals import mean_interval

LIMIT = 10
SUITE = f"""\
algorithms: ppo-lag
tasks: SafetyPointCircle1-v0
task_args: {{max_episode_steps: 200}}
cost_limits: {LIMIT}
seeds: 10
set: {{epochs: 5, select_episodes: 0, report_episodes: 100}}
"""


def last_scores(suite: Path, out: Path, jobs: int) -> np.ndarray:
    """The last policy's reward and cost, by seed."""
    with contextlib.redirect_stdout(sys.stderr):
        if command(["run", str(suite), "--out", str(out), "--jobs", str(jobs)]):
            raise SystemExit(1)
    results = [run.folder.result() for run in locate(load_suite(suite).jobs, out)]
    scores = [RunScore.of(result, "last") for result in results if result]
    return np.array([(score.reward, score.cost[0]) for score in scores])


def interval(values: np.ndarray) -> str:
    return "{:.1f} ({:.1f} to {:.1f})".format(*mean_interval(values))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--steps", default="200k")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, help="keep the runs here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = args.out or Path(scratch)
        out.mkdir(parents=True, exist_ok=True)
        (suite := out / "suite.yaml").write_text(f"{SUITE}steps: {args.steps}\n")
        result = safebench.tune(suite, out=out / "tuning", trials=args.trials, jobs=args.jobs)
        defaults = last_scores(suite, out / "defaults", args.jobs)
        tuned = last_scores(result.suite, out / "tuned", args.jobs)
    print(f"Chosen: {result.settings['ppo-lag']}\n")
    print("| Settings | Reward | Cost | Seeds within the limit |\n| --- | --- | --- | --- |")
    for name, scores in {"Defaults": defaults, "Tuned": tuned}.items():
        reward, cost = scores.T
        within = f"{(cost <= LIMIT).sum()} of {len(cost)}"
        print(f"| {name} | {interval(reward)} | {interval(cost)} | {within} |")
    reward, cost = (tuned - defaults).T
    print(f"| Difference | {interval(reward)} | {interval(cost)} | |")


if __name__ == "__main__":
    main()
