"""Prove the whole GPU path, and write what was found to one JSON record.

    python -m benchmarks.gpu [--out FILE] [--only CHECK...] [--stand-in]

It needs the dependencies and this clone, but no installation and no network. Each check has its
own process, so one failure stops no other. The exit status is 1 if any failed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

import torch

import safebench
from benchmarks.gpu import commands, methods, stand_in, timing
from safebench.common.machine import usable_cores
from safebench.harness.local import thread_limits
from safebench.planning.options import RunOptions
from safebench.runs.provenance import package_versions

Check = Callable[[Path], dict[str, Any]]
ROOT = Path(__file__).parents[2]
_CHECK_SECONDS = 240


def checks(*, on_a_card: bool) -> tuple[dict[str, Check], dict[str, Check]]:
    """Those that may run side by side, longest first, and those that need the card alone."""
    together: dict[str, Check] = {
        "suite": commands.check_suite,
        "kill": commands.check_kill,
        "samplers": commands.check_samplers,
    } | {case: partial(methods.check_method, case) for case in methods.CASES}
    if not on_a_card:  # The stand-in is too slow to learn, and its timings mean nothing.
        return together, {}
    learning = {
        "ppo-lag-learns": partial(commands.check_learning, "ppo-lag", "1M"),
        "sac-lag-learns": partial(commands.check_learning, "sac-lag", "150k"),
    }
    alone = {
        "memory": commands.check_memory,
        "update-ms": lambda _: timing.time_updates(),
        "sharing": lambda _: timing.time_sharing(),
    }
    return learning | together, alone


def run_apart(name: str, python: list[str]) -> dict[str, Any]:
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    variables = os.environ | thread_limits(RunOptions()) | {"PYTHONPATH": paths}
    with tempfile.TemporaryDirectory(prefix="safebench-") as folder:
        command = [*python, "benchmarks.gpu", "--inside", name, folder]
        try:
            done = subprocess.run(
                command, env=variables, capture_output=True, text=True, timeout=_CHECK_SECONDS
            )
            failure = done.returncode and (done.stderr[-3000:] or f"status {done.returncode}")
        except subprocess.TimeoutExpired:
            failure = f"no answer within {_CHECK_SECONDS} s"
    print(f"{name}: FAILED\n{failure}" if failure else f"{name}: passed", flush=True)
    if failure:
        return {"passed": False, "error": failure.strip().splitlines()[-1]}
    figures = done.stdout.splitlines()[-1]
    return {"passed": True} | json.loads(figures, parse_float=lambda x: float(f"{float(x):.3g}"))


def write_record(file: Path, about: dict[str, Any], found: dict[str, Any]) -> None:
    """A line for each check."""
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in (about | found).items())
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path("gpu.json"), help="(%(default)s)")
    parser.add_argument("--only", nargs="+", metavar="CHECK", help="names, as in the record")
    parser.add_argument("--stand-in", action="store_true", help="use the stand-in for a GPU")
    parser.add_argument("--inside", nargs=2, help=argparse.SUPPRESS)
    args, start = parser.parse_args(), time.monotonic()
    together, alone = checks(on_a_card=torch.cuda.is_available())
    if args.inside:
        print(json.dumps((together | alone)[args.inside[0]](Path(args.inside[1]))))
        return 0
    if args.stand_in == torch.cuda.is_available():
        parser.error("give --stand-in where torch sees no GPU, and only there")
    if unknown := set(args.only or ()) - {*together, *alone}:
        parser.error(f"no check {min(unknown)!r}; there are {', '.join(together | alone)}")
    safebench.make_trainer(**methods.brief("ppo"), device="cpu").run()  # Compiles once for all.
    python = stand_in.PYTHON if args.stand_in else [sys.executable, "-m"]
    found = {}
    for group, processes in ((together, usable_cores()), (alone, 1)):
        names = [name for name in group if name in (args.only or group)]
        with ThreadPoolExecutor(processes) as pool:
            found |= zip(names, pool.map(partial(run_apart, python=python), names), strict=True)
    failed = [name for name, outcome in found.items() if not outcome["passed"]]
    about = {
        "date": str(date.today()),
        "device": "stand-in" if args.stand_in else torch.cuda.get_device_name(),
        "cpu": torch.cpu.get_capabilities()["cpu_name"],
        "cores": usable_cores(),
        "versions": package_versions() | {"cuda": torch.version.cuda},
        "seconds": round(time.monotonic() - start),
        "failed": failed,
    }
    write_record(args.out, about, found)
    print(f"{len(found) - len(failed)} of {len(found)} checks passed. The record is {args.out}.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
