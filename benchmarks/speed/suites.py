"""What the harness costs: two jobs against one, and commands over a very large suite.

    python -m benchmarks.speed.suites jobs     # needs two idle cores
    python -m benchmarks.speed.suites scale
    python -m benchmarks.speed.suites short

Each figure is the wall time of a whole `safebench` command, start-up included.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import yaml

from safebench.runs.folder import RunFolder, find_runs
from safebench.tasks.catalog import FAST_TASKS

ROOT = Path(__file__).parents[2]
NO_REPORT = ("--shard", "0/1")
TASKS, LIMITS, SEEDS = list(FAST_TASKS)[:10], [10, 25], 5


class Timing(NamedTuple):
    wall: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.wall:6.1f} s ({self.cpu:.1f} s of CPU)"


def timed(*words: object) -> Timing:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began, used = time.perf_counter(), cpu()
    command = [sys.executable, "-m", "safebench", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return Timing(time.perf_counter() - began, cpu() - used)


def write_suite(path: Path, **keys: object) -> Path:
    path.write_text(
        yaml.safe_dump({"algorithms": "ppo-lag", "tasks": "SafetyPointGoal1-v0"} | keys)
    )
    return path


def tiny_run(home: Path) -> RunFolder:
    """Also fills the compiler's cache, so that no timed command pays for that."""
    suite = write_suite(home / "tiny.yaml", seeds=1, steps=1, task_args={"max_episode_steps": 10})
    timed("run", suite, "--out", home / "tiny", "--device", "cpu", *NO_REPORT)
    return find_runs([home / "tiny"])[0]


def two_jobs_against_one(home: Path, args: argparse.Namespace) -> None:
    tiny_run(home)
    suite = write_suite(home / "suite.yaml", seeds=args.runs, steps=args.steps)
    print(f"{args.runs} runs of ppo-lag on SafetyPointGoal1-v0, {args.steps} steps each")
    seconds = {}
    for jobs in (1, 2):
        flags = ("--out", home / str(jobs), "--jobs", jobs, "--device", "cpu", *NO_REPORT)
        seconds[jobs] = timed("run", suite, *flags)
        print(f"--jobs {jobs} {seconds[jobs]}")
    print(f"two jobs have {seconds[1].wall / seconds[2].wall:.2f} times the throughput of one")


def short_jobs(home: Path, args: argparse.Namespace) -> None:
    """What one more job adds when it has next to no work, on a user's own task."""
    least = {"epochs": 1, "select_episodes": 0, "report_episodes": 1, "num_envs": 1}
    keys = {"tasks": f"{ROOT}/examples/reactor.py:Reactor", "steps": 1, "set": least}
    seconds = {}
    for name, runs in (("warm-up", 1), ("one", 1), ("many", args.runs + 1)):
        suite = write_suite(home / "suite.yaml", seeds=runs, cost_limits=1, **keys)
        flags = ("--out", home / name, "--jobs", 1, "--device", "cpu", *NO_REPORT)
        seconds[name] = timed("run", suite, *flags).wall
    each = (seconds["many"] - seconds["one"]) / args.runs
    print(f"A suite of one job takes {seconds['one']:.2f} s, and each further job {each:.2f} s.")


def large_suite(home: Path, args: argparse.Namespace) -> None:
    rows = max(args.runs // (len(TASKS) * len(LIMITS) * SEEDS), 1)
    grid = {"name": "ppo-lag", "grid": {"lr": [(row + 1) / 1e5 for row in range(rows)]}}
    keys = {"algorithms": grid, "tasks": TASKS, "cost_limits": LIMITS, "seeds": SEEDS}
    run = ("run", write_suite(home / "suite.yaml", **keys), "--out", home / "out")
    print(f"{rows} settings x {len(TASKS)} tasks x {len(LIMITS)} limits x {SEEDS} seeds")
    print("check and plan (--dry-run)       ", timed(*run, "--dry-run"))
    beyond_the_last = f"{10**8}/{10**8 + 1}"  # A shard with no jobs, which only lays folders out.
    print("create every run's folder        ", timed(*run, "--shard", beyond_the_last))
    print("status, none started             ", timed("status", home / "out"))
    result = tiny_run(home).result_file
    for folder in find_runs([home / "out"]):  # One real result stands in for each run's own.
        shutil.copy(result, folder.result_file)
    print("status, all finished             ", timed("status", home / "out"))
    print("plan again, all finished         ", timed(*run, "--dry-run"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(required=True)
    jobs, scale = commands.add_parser("jobs"), commands.add_parser("scale")
    jobs.add_argument("--steps", default="1M")
    jobs.add_argument("--runs", type=int, default=4)
    jobs.set_defaults(measure=two_jobs_against_one)
    scale.add_argument("--runs", type=int, default=10_000)
    scale.set_defaults(measure=large_suite)
    short = commands.add_parser("short")
    short.add_argument("--runs", type=int, default=10)
    short.set_defaults(measure=short_jobs)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="safebench-") as home:
        args.measure(Path(home), args)


if __name__ == "__main__":
    main()
