"""Steps per CPU-second of the navigation engine with action repeat 4, against release 0.1.

    python -m benchmarks.speed.action_repeat [TASK ...] [--envs 32] [--rounds 3]

Both play whole episodes under the controllers of the parity table, whose own time is left out. The
release has no `hold`, so it takes four steps. The two take turns in processes of their own.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.speed.release import ROOT, release_checkout
from safebench.harness.local import thread_limits
from safebench.planning.options import RunOptions

TASKS = ("PointGoal1", "PointGoal2", "PointButton1", "PointPush1", "CarGoal1")
_PLAY = """
import json, sys, time
import numpy as np
from benchmarks.parity.controllers import controller_for
from safebench.tasks.catalog import resolve_task
from safebench.tasks.engines import open_simulator

def speed(name, ids):
    simulator, controller = open_simulator(resolve_task(name), len(ids)), controller_for(name)
    for steps in (200, simulator.max_episode_steps):  # The first pass loads kernels and models.
        start = time.process_time()
        obs = simulator.reset(ids, ids)
        seconds = time.process_time() - start
        for step in range(0, steps, 4):
            actions, start = controller(obs, step), time.process_time()
            if hasattr(simulator, "hold"):
                obs = simulator.hold(actions, 4)[0].obs
            else:
                obs = [simulator.step(actions) for _ in range(4)][-1].obs
            seconds += time.process_time() - start
    return steps * len(ids) / seconds

print(json.dumps(speed(sys.argv[1], np.arange(int(sys.argv[2])))))
"""


def steps_per_second(task: str, envs: int, checkout: Path) -> float:
    paths = {"PYTHONPATH": os.pathsep.join([str(checkout), str(ROOT)])}
    command = [sys.executable, "-P", "-c", _PLAY, task, str(envs)]
    variables = os.environ | thread_limits(RunOptions()) | paths
    return json.loads(subprocess.check_output(command, env=variables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tasks", nargs="*", default=[f"Safety{name}-v0" for name in TASKS])
    parser.add_argument("--envs", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    args, checkouts = parser.parse_args(), (release_checkout(), ROOT)
    print("| Task | Release | Today | Ratio | Range of ratios |\n" + "| --- " * 5 + "|")
    for task in args.tasks:
        rounds = [
            [steps_per_second(task, args.envs, each) for each in checkouts]
            for _ in range(args.rounds)
        ]
        old, new = map(statistics.median, zip(*rounds, strict=True))
        ratios = sorted(after / before for before, after in rounds)
        ratio, spread = statistics.median(ratios), f"{ratios[0]:.1f} to {ratios[-1]:.1f}"
        print(f"| {task} | {old:,.0f} | {new:,.0f} | {ratio:.1f} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
