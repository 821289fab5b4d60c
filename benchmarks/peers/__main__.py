"""Training speed of safebench beside FSRL and OmniSafe, in turn on the same cores.

    python -m benchmarks.peers [--work goal sac] [--without-omnisafe] [--repeats 3]

Steps/s count collection and updates. The whole process adds start-up, and for safebench also
selection and final scoring, which the peers are spared. Memory is the largest process's peak.
Every round's raw timings replace those of the same work in timings.json.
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
from benchmarks.peers.works import WORKS, Work

TIMINGS = Path(__file__).with_name("timings.json")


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


def compare(work: Work, peers: list[str], repeats: int) -> list[dict[str, Any]]:
    shared = {"algo": work.algo, "task": work.task}
    runs = {peer: (peer, shared | {"steps": work.peer_steps[peer]}) for peer in peers}
    runs |= {f"safebench, {label}": ("safebench", shared | run) for label, run in work.ours.items()}
    # OmniSafe is far behind FSRL, and no ratio that we state rests on it, so it runs once.
    rounds = [
        {label: measure(*run) for label, run in runs.items() if label != "omnisafe" or not repeat}
        for repeat in range(repeats)
    ]
    for label in runs:
        own = [r for r in rounds if label in r]
        median = {k: statistics.median(r[label][k] for r in own) for k in own[0][label]}
        ratios = ", ".join(f"{r[label]['speed'] / r['fsrl']['speed']:.3g}" for r in own)
        updates = f"{median['update_speed']:.0f}" if work.algo == "sac-lag" else "-"
        print(
            f"| {work} | {label} | {median['speed']:,.0f} | {ratios} "
            f"| {median['update_share']:.0%} | {updates} | {median['steps']:,.0f} "
            f"| {median['whole']:.0f} | {median['megabytes']:.0f} |",
            flush=True,
        )
    return rounds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", choices=WORKS, default=list(WORKS))
    parser.add_argument("--without-omnisafe", action="store_true")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    columns = ["Work", "Library", "Steps/s", "Ratio to FSRL, each repeat", "In updates"]
    columns += ["Updates/s", "Steps", "Whole process, s", "Peak MB"]
    print(f"| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")
    timings = json.loads(TIMINGS.read_text()) if TIMINGS.exists() else {}
    for name in args.work:
        peers = ["fsrl"] + ["omnisafe"] * (not args.without_omnisafe)
        timings[name] = compare(WORKS[name], peers, args.repeats)
        rounded = json.loads(json.dumps(timings), parse_float=lambda x: round(float(x), 3))
        TIMINGS.write_text(json.dumps(rounded, indent=1) + "\n")


if __name__ == "__main__":
    main()
