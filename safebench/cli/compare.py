"""`safebench compare`"""

import argparse
import sys
from pathlib import Path

from safebench.cli.report import add_view_arguments
from safebench.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="runs, or folders that hold runs")
    add("--method", required=True, metavar="LABEL", help="the leaderboard's name for your method")
    add("--against", action="extend", nargs="+", metavar="LABEL", help="default: every other")
    add_view_arguments(parser)
    add("--json", action="store_true", help="print one JSON object per task and limit")


def main(args: argparse.Namespace) -> int:
    from safebench.report.comparison import compare

    view = {"policy": args.policy, "actions": args.actions, "engine": args.engine}
    for found in compare(*args.folders, method=args.method, against=args.against, **view):
        print(found.model_dump_json() if args.json else printable(found.sentence))
        for caution in found.cautions:
            print(f"  {printable(caution)}", file=sys.stderr)
    return 0
