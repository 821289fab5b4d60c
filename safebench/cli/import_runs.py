"""`safebench import PATH... --out DIR`"""

import argparse
from pathlib import Path

from safebench.errors import UsageError
from safebench.text import printable, say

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
            folder = write_run(run := read_run(log, given), args.out)
        except (UsageError, OSError) as error:
            faults.append(f"{log.parent}: {error}")
        else:
            print(printable(str(folder.path)) + " (unfinished)" * (not folder.is_finished()))
            for remark in run.remarks:
                say(f"{log.parent}: {remark}")
    if len(faults) == len(logs):
        raise UsageError("\n".join(f"cannot import {fault}" for fault in faults))
    for fault in faults:
        say(f"safebench: skipped {fault}")
    say(f"Imported {len(logs) - len(faults)} of {len(logs)} runs.")
    return 1 if faults else 0
