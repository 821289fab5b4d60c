"""Training speed of safebench beside FSRL and OmniSafe, in turn on the same cores.

    python -m benchmarks.peers [--work goal sac] [--without-omnisafe] [--repeats 3]

Steps/s count collection and updates. The whole process adds start-up, and for safebench also
selection and final scoring, which the peers are spared. Memory is the largest process's peak.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.peers import environment

GOAL, CAR = "SafetyPointGoal1-v0", "SafetyCarGoal1-v0"
HOPPER, CHEETAH = "SafetyHopperVelocity-v1", "SafetyHalfCheetahVelocity-v1"
_LIKE_FSRL = {"hidden": [128, 128], "minibatch": 256}
_PPO_LIKE_FSRL = _LIKE_FSRL | {"passes": 4, "critic_passes": 4}
_SAC_LIKE_FSRL = _LIKE_FSRL | {"updates_per_step": 0.2, "warmup_steps": 0, "n_step": 3}

# Each work: the algorithm, the task, the peers' steps, and safebench's runs by label.
WORKS: dict[str, tuple[str, str, int, dict[str, dict[str, Any]]]] = {
    "goal": (
        "ppo-lag",
        GOAL,
        20_000,
        {
            "defaults": {"steps": "2M"},
            "FSRL's sizes": {"steps": "320k", "settings": _PPO_LIKE_FSRL, "threads": 2},
        },
    ),
    "car": ("ppo-lag", CAR, 20_000, {"defaults": {"steps": "320k"}}),
    "hopper": ("ppo-lag", HOPPER, 20_000, {"defaults": {"steps": "200k", "workers": 2}}),
    "sac": (
        "sac-lag",
        CHEETAH,
        8000,
        {"FSRL's sizes": {"steps": 16_000, "settings": _SAC_LIKE_FSRL, "threads": 2}},
    ),
}


def measure(library: str, work: dict[str, Any]) -> dict[str, float]:
    python = sys.executable if library == "safebench" else environment.interpreter()
    command = [python, Path(__file__).with_name("trainers.py"), library, json.dumps(work)]
    began, variables = time.perf_counter(), os.environ | environment.VARIABLES
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{library} failed on {work}.")
    timings = json.loads(output.splitlines()[-1])
    return timings | {
        "speed": timings["steps"] / (timings["collect"] + timings["update"]),
        "update_speed": timings.get("updates", 0) / timings["update"],
        "update_share": timings["update"] / (timings["collect"] + timings["update"]),
        "whole": time.perf_counter() - began,
        "megabytes": usage.ru_maxrss / 1024,
    }


def compare(name: str, peers: list[str], repeats: int) -> None:
    algo, task, peer_steps, ours = WORKS[name]
    shared = {"algo": algo, "task": task}
    # OmniSafe's off-policy methods need longer than this to leave their warm-up.
    peers = [peer for peer in peers if peer == "fsrl" or algo == "ppo-lag"]
    runs = {peer: (peer, shared | {"steps": peer_steps}) for peer in peers}
    runs |= {f"safebench, {label}": ("safebench", shared | run) for label, run in ours.items()}
    rounds = [{label: measure(*run) for label, run in runs.items()} for _ in range(repeats)]
    for label in runs:
        median = {k: statistics.median(r[label][k] for r in rounds) for k in rounds[0][label]}
        ratios = ", ".join(f"{r[label]['speed'] / r['fsrl']['speed']:.3g}" for r in rounds)
        updates = f"{median['update_speed']:.0f}" if algo == "sac-lag" else "-"
        print(
            f"| {algo}, {task} | {label} | {median['speed']:,.0f} | {ratios} "
            f"| {median['update_share']:.0%} | {updates} | {median['steps']:,.0f} "
            f"| {median['whole']:.0f} | {median['megabytes']:.0f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=WORKS, default=list(WORKS))
    parser.add_argument("--without-omnisafe", action="store_true", help="it takes half the time")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    columns = ["Work", "Library", "Steps/s", "Ratio to FSRL, each repeat", "In updates"]
    columns += ["Updates/s", "Steps", "Whole process, s", "Peak MB"]
    print(f"| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")
    for name in args.work:
        compare(name, ["fsrl"] if args.without_omnisafe else ["fsrl", "omnisafe"], args.repeats)


if __name__ == "__main__":
    main()
