"""`safebench status DIR`: how far the runs in a folder are."""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

from safebench.errors import UsageError

_ORDER = ("running", "failed", "damaged", "interrupted", "finished", "planned")
_ROWS = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="a suite's folder, or one run's")
    parser.add_argument("--all", action="store_true", help=f"list every run, not about {_ROWS}")


def main(args: argparse.Namespace) -> int:
    from safebench.harness import display
    from safebench.harness.jobs import log_file
    from safebench.harness.status import read_state
    from safebench.runs.folder import find_runs

    states = [read_state(folder) for folder in find_runs([args.folder])]
    if not states:
        raise UsageError(f"{args.folder} holds no runs.")
    titles = Counter(state.title for state in states)
    states = [  # Such as a run from before a suite was changed, beside today's.
        replace(state, title=f"{state.title} ({state.folder.path.name})")
        if titles[state.title] > 1
        else state
        for state in states
    ]
    states.sort(key=lambda state: _ORDER.index(state.status))
    counts = Counter[str](state.status for state in states)
    shown = states if args.all else states[: counts["running"] + _ROWS]
    print(display.summary(counts))
    display.console().print(display.table(shown))
    if len(shown) < len(states):
        print(f"... and {len(states) - len(shown):,} more; --all lists them.")
    for state in shown:
        if state.error:
            log = log_file(state.folder)
            where = f" (log: {log})" if log.exists() else ""
            print(display.printable(f"{state.status}: {state.title}: {state.error}{where}"))
    return 0
