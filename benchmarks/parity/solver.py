"""Whole episodes with our contact solver, against release 0.1, where MuJoCo solves every contact.

    python -m benchmarks.parity.solver TASK [--episodes 900]

Both play under the controller of the parity table, from the seeds after its first hundred.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.speed.release import ROOT, release_checkout
from safebench.verdicts.intervals import mean_interval

_PLAY = """
import json, sys
import numpy as np
from benchmarks.parity.controllers import controller_for, play
from safebench.tasks.catalog import resolve_task
from safebench.tasks.engines import open_simulator

name, seeds = sys.argv[1], 100 + np.arange(int(sys.argv[2]))
episodes = play(open_simulator(resolve_task(name), len(seeds)), controller_for(name), seeds)
print(json.dumps({key: episodes[key].tolist() for key in ("reward", "cost")}))
"""


def scores(task: str, episodes: int, checkout: Path) -> dict[str, list[float]]:
    paths = {"PYTHONPATH": os.pathsep.join([str(checkout), str(ROOT)])}
    command = [sys.executable, "-P", "-c", _PLAY, task, str(episodes)]
    return json.loads(subprocess.check_output(command, env=os.environ | paths))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("task")
    parser.add_argument("--episodes", type=int, default=900)
    args = parser.parse_args()
    old, new = (scores(args.task, args.episodes, each) for each in (release_checkout(), ROOT))
    for key in old:
        gap = mean_interval(np.subtract(new[key], old[key]))
        means = f"release {np.mean(old[key]):.2f}, today {np.mean(new[key]):.2f}"
        print(f"{key}: {means}, difference {gap.mean:+.2f} ± {gap.high - gap.mean:.2f}")


if __name__ == "__main__":
    main()
