"""CPU-seconds that a first run spends starting, with an empty Numba cache, against release 0.1.

    python -m benchmarks.speed.first_step [TASK ...] [--rounds 3]

Each figure is the median over new processes, from their start, imports included. The first batch
holds whole episodes and an update, so by its end everything that training needs is compiled.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.release import ROOT, release_checkout
from safebench.harness.local import thread_limits
from safebench.planning.options import RunOptions

_RUN = """
import json, sys, time, safebench
from safebench.tasks.navigation.simulator import NavigationSimulator

def note(method):
    def noting(*arguments):
        result = method(*arguments)
        times.setdefault("first step", time.process_time())
        return result
    return noting

times = {}
for name in {"step", "hold"} & vars(NavigationSimulator).keys():
    setattr(NavigationSimulator, name, note(getattr(NavigationSimulator, name)))
with safebench.make_trainer(algo="ppo-lag", task=sys.argv[1], device="cpu") as trainer:
    trainer.step()
    print(json.dumps(times | {"first batch": time.process_time()}))
"""


def seconds(task: str, checkout: Path, cache: str) -> dict[str, float]:
    paths = {"PYTHONPATH": str(checkout), "NUMBA_CACHE_DIR": cache}
    variables = os.environ | thread_limits(RunOptions()) | paths
    command = [sys.executable, "-P", "-c", _RUN, task]
    return json.loads(subprocess.check_output(command, env=variables))


def cold_and_warm(task: str, checkout: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        cold = seconds(task, checkout, cache)
        return cold | {"first step, cached": seconds(task, checkout, cache)["first step"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", metavar="TASK", default=["SafetyPointGoal1-v0"])
    parser.add_argument("--rounds", type=int, default=3)
    args, checkouts = parser.parse_args(), (release_checkout(), ROOT)
    print("| Task | Until the end of the | Release, s | Today, s | Share |\n" + "| --- " * 5 + "|")
    for task in args.tasks:
        rounds = [[cold_and_warm(task, each) for each in checkouts] for _ in range(args.rounds)]
        for moment in rounds[0][0]:
            sides = zip(*rounds, strict=True)
            old, new = (statistics.median(times[moment] for times in side) for side in sides)
            print(f"| {task} | {moment} | {old:.1f} | {new:.1f} | {new / old:.2f} |", flush=True)


if __name__ == "__main__":
    main()
