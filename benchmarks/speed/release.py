"""Speed against release 0.1, on one core.

    python -m benchmarks.speed.release [PROBE ...] [--rounds 5]

The release is unpacked into runs/, and the two take turns in processes of their own. Each ratio is
the median over rounds, and is above 1 where today's code is quicker.
"""

import argparse
import io
import os
import statistics
import subprocess
import sys
import tarfile
from pathlib import Path

from benchmarks.speed.probes import PROBES
from safebench.harness.machine import thread_limits
from safebench.planning.options import RunOptions

RELEASE = "cfbc81e"
ROOT = Path(__file__).parents[2]


def release_checkout() -> Path:
    folder = ROOT / "runs" / f"release-{RELEASE}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "safebench"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def microseconds(probe: str, checkout: Path) -> float:
    paths = {"PYTHONPATH": os.pathsep.join([str(checkout), str(ROOT)])}
    command = [sys.executable, "-P", "-m", "benchmarks.speed.probes", probe]
    variables = os.environ | thread_limits(RunOptions()) | paths
    return float(subprocess.check_output(command, env=variables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("probes", nargs="*", default=list(PROBES), help=", ".join(PROBES))
    parser.add_argument("--rounds", type=int, default=5)
    args, checkouts = parser.parse_args(), (release_checkout(), ROOT)
    print("| Probe | Release, µs | Today, µs | Ratio | Range of ratios |\n" + "| --- " * 5 + "|")
    for probe in args.probes:
        rounds = [[microseconds(probe, each) for each in checkouts] for _ in range(args.rounds)]
        old, new = map(statistics.median, zip(*rounds, strict=True))
        ratios = sorted(before / after for before, after in rounds)
        ratio, spread = statistics.median(ratios), f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        print(f"| {probe} | {old:,.1f} | {new:,.1f} | {ratio:.2f} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
