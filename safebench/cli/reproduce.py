"""`safebench reproduce RUN`: train a run again and compare. Exit status 0 means identical."""

import argparse
import tempfile
from pathlib import Path

from safebench.cli.check import add_trust_code, heed_trust_code


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", type=Path, help="a finished run")
    add("--out", metavar="DIR", type=Path, help="keep the new run here, and resume it if stopped")
    add("--device", help="auto, cpu, cuda or cuda:N (the kind that the run used)")
    add_trust_code(parser)


def main(args: argparse.Namespace) -> int:
    from safebench.harness.reproduce import reproduce
    from safebench.runs.archive import baseline_folder
    from safebench.runs.folder import RunFolder
    from safebench.text import printable

    original = RunFolder(args.run if args.run.exists() else baseline_folder(args.run))
    heed_trust_code(args, original.path)
    with tempfile.TemporaryDirectory(prefix="safebench-") as scratch:
        comparison = reproduce(original, args.out or Path(scratch), args.device)
    stack = "another stack" if comparison.stack else "the same stack"
    if comparison.numbers:
        print(f"Different results, on {stack}.")
    elif comparison.is_archived:
        print(f"Identical results and logs, on {stack}. The record has no policies to compare.")
    else:
        print(f"Identical results, logs and policies, on {stack}.")
    sections = {"Stack": comparison.stack, "Numbers": comparison.numbers}
    if comparison.numbers:
        record = original.record()
        timed = record.config.settings.get("max_seconds")
        sections["Notes"] = record.notes + ["max_seconds stops a run by the clock."] * bool(timed)
    for heading, lines in sections.items():
        if lines:
            print(f"\n{heading}:", *(f"  {printable(line)}" for line in lines), sep="\n")
    return 1 if comparison.numbers else 0
