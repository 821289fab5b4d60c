"""`safebench import PATH... --out DIR`"""

import argparse
import sys
from pathlib import Path

from safebench.errors import UsageError

_FACTS = ("algorithm", "task", "seed", "cost_limit")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="runs, or folders that hold runs")
    add("--out", type=Path, required=True, metavar="DIR", help="where to write run folders")
    add = parser.add_argument_group("for runs whose files do not record it").add_argument
    add("--algo", dest="algorithm")
    add("--task")
    add("--seed")
    add("--cost-limit")


def main(args: argparse.Namespace) -> int:
    from safebench.importers.importing import find_logs, write_run
    from safebench.importers.reading import Facts, read_run

    given = Facts.from_user({fact: getattr(args, fact) for fact in _FACTS}, "option")
    if args.out.exists() and not args.out.is_dir():
        raise UsageError(f"{args.out} is a file; imported runs need a folder.")
    logs, faults = find_logs(args.paths), []
    for log in logs:
        try:
            folder = write_run(read_run(log, given), args.out)
        except (UsageError, OSError) as error:
            faults.append(f"{log.parent}: {error}")
        else:
            print(folder.path if folder.is_finished() else f"{folder.path} (unfinished)")
    if len(faults) == len(logs):
        raise UsageError("\n".join(f"cannot import {fault}" for fault in faults))
    for fault in faults:
        print(f"safebench: skipped {fault}", file=sys.stderr)
    print(f"Imported {len(logs) - len(faults)} of {len(logs)} runs.", file=sys.stderr)
    return 1 if faults else 0
