"""`safebench report`"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from safebench.text import say

if TYPE_CHECKING:
    from safebench.report.build import Report
    from safebench.runs.folder import RunFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="runs, or folders that hold runs")
    add("--out", type=Path, required=True, metavar="REPORT", help="the folder to write")
    add_report_arguments(parser)


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_view_arguments(parser)
    add("--baselines", action="store_true", help="add safebench's own runs on the same tasks")
    add("--style", type=Path, metavar="FILE", help="methods, names and figure sizes, in YAML")
    add("--published", action="store_true", help="put others' published figures in every format")
    add(
        "--reward-scale",
        action="extend",
        nargs="+",
        default=[],
        metavar="TASK=REWARD",
        help="the reward that scores 1 across tasks, or [LOW,HIGH] for those that score 0 and 1",
    )


def add_view_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--policy", default="best", metavar="best|last", help="default: best")
    add("--actions", default="greedy", metavar="greedy|sampled", help="default: greedy")
    add("--engine", help="report the scores on this engine; default: the one each run trained on")


def main(args: argparse.Namespace) -> int:
    from safebench.runs.folder import find_runs

    report = write(args, find_runs(args.folders), args.out)
    print(report.text)
    print(f"Wrote {report.page}", file=sys.stderr)
    return 0


def write(args: argparse.Namespace, runs: Sequence["RunFolder"], out: Path) -> "Report":
    from safebench.cli.assignments import parse_assignments
    from safebench.harness.style_file import read_style
    from safebench.report.build import write_report

    report = write_report(
        runs,
        out,
        policy=args.policy,
        actions=args.actions,
        engine=args.engine,
        published=args.published,
        reward_scales=parse_assignments("--reward-scale", args.reward_scale),
        baselines=args.baselines,
        style=read_style(args.style) if args.style else None,
    )
    shown = (run for row in report.leaderboard.rows for run in row.seeds.runs)
    if args.baselines and not any(run.is_baseline for run in shown):
        say("No baseline was added: `--baselines` has none with this task, limit and score.")
    return report
