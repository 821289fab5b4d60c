"""`safebench report`"""

import argparse
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="runs, or folders that hold runs")
    add("--out", type=Path, required=True, metavar="REPORT", help="the folder to write")
    add_view_arguments(parser)
    add("--published", action="store_true", help="show OmniSafe's published figures beside ours")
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
    from safebench.harness.located_yaml import parse_assignments
    from safebench.report.build import write_report
    from safebench.runs.folder import find_runs

    report = write_report(
        find_runs(args.folders),
        args.out,
        policy=args.policy,
        actions=args.actions,
        engine=args.engine,
        published=args.published,
        reward_scales=parse_assignments("--reward-scale", args.reward_scale),
    )
    print(report.text)
    print(f"Wrote {report.page}", file=sys.stderr)
    return 0
