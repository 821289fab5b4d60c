"""Speed against the last release, on one core.

    python -m benchmarks.speed.release [PROBE ...] [--rounds 5] [--updates plain]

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
from safebench.harness.local import thread_limits
from safebench.planning.options import RunOptions

RELEASES = {"0.1": "cfbc81e", "0.2": "9c29b79"}
ROOT = Path(__file__).parents[2]


def release_checkout(version: str = "0.1") -> Path:
    commit = RELEASES[version]
    folder = ROOT / "runs" / f"release-{commit}"
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", commit, "safebench"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
    return folder


def microseconds(probe: str, checkout: Path, *updates: str) -> float:
    paths = {"PYTHONPATH": os.pathsep.join([str(checkout), str(ROOT)])}
    command = [sys.executable, "-P", "-m", "benchmarks.speed.probes", probe, *updates]
    variables = os.environ | thread_limits(RunOptions()) | paths
    return float(subprocess.check_output(command, env=variables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("probes", nargs="*", default=list(PROBES), help=", ".join(PROBES))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--updates", default="auto", help="that option, for today's code")
    args = parser.parse_args()
    sides = [(release_checkout("0.2"),), (ROOT, args.updates)]
    print("| Probe | Release, µs | Today, µs | Ratio | Range of ratios |\n" + "| --- " * 5 + "|")
    for probe in args.probes:
        rounds = [[microseconds(probe, *side) for side in sides] for _ in range(args.rounds)]
        old, new = map(statistics.median, zip(*rounds, strict=True))
        ratios = sorted(before / after for before, after in rounds)
        ratio, spread = statistics.median(ratios), f"{ratios[0]:.2f} to {ratios[-1]:.2f}"
        print(f"| {probe} | {old:,.2f} | {new:,.2f} | {ratio:.2f} | {spread} |", flush=True)


if __name__ == "__main__":
    main()
