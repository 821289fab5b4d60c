"""`safebench bundle DIR... --out FILE.zip`: a paper's supplement."""

import argparse
from functools import partial
from pathlib import Path

from safebench.cli import report
from safebench.text import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="runs, or folders that hold runs")
    add("--out", type=Path, required=True, metavar="FILE.zip", help="the file to write")
    add("--suite", help="the suite that made the runs, to add with the files that it names")
    add(
        "--include",
        action="extend",
        nargs="+",
        default=[],
        type=Path,
        metavar="PATH",
        help="more files or folders, such as modules and data that your code reads",
    )
    report.add_report_arguments(parser)


def main(args: argparse.Namespace) -> int:
    from safebench.harness.builtin_suites import find_suite
    from safebench.harness.bundle.build import Reporting, write_bundle
    from safebench.runs.folder import find_runs

    runs, suite = find_runs(args.folders), find_suite(args.suite) if args.suite else None
    options = [f"--policy={args.policy}", f"--actions={args.actions}"]
    options += [f"--engine={args.engine}"] if args.engine else []
    options += [f"--{flag}" for flag in ("published", "baselines") if getattr(args, flag)]
    options += [f"--reward-scale={scale}" for scale in args.reward_scale]
    reporting = Reporting(partial(report.write, args, runs), options, args.style)
    write_bundle(runs, args.out, reporting, suite, args.include)
    say(f"Wrote {args.out} ({args.out.stat().st_size / 1e6:.1f} MB).")
    return 0
