"""`safebench run SUITE`: train every run of a suite, then write its report."""

import argparse
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from safebench.cli.resources import add_resource_arguments, given_resources
from safebench.errors import RunError, UsageError, require_posix
from safebench.text import printable, say

if TYPE_CHECKING:
    from safebench.harness.jobs import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("suite", metavar="SUITE", help="a suite file, or a name from `safebench list suites`")
    add("--out", metavar="DIR", type=Path, help="the suite's folder (runs/NAME)")
    add("--dry-run", action="store_true", help="check the suite and print its plan")
    add("--new-defaults", action="store_true", help="train again what has older defaults")
    add("--shard", metavar="I/N", help="run part I of N, counted from 0, and write no report")
    add_resource_arguments(parser)


def main(args: argparse.Namespace) -> int:
    from safebench.evaluation.same_task import require_unchanged_tasks
    from safebench.harness import jobs, layout
    from safebench.harness.builtin_suites import find_suite
    from safebench.harness.display import Display
    from safebench.harness.resources import Resources
    from safebench.harness.suite import load_suite

    resources = Resources.from_user(given_resources(args))
    shard = jobs.read_shard(args.shard) if args.shard is not None else None
    suite = load_suite(find_suite(args.suite))
    out = (args.out or Path("runs") / jobs.safe_name(suite.name)).expanduser()
    layout.require_suite_folder(out)
    planned = jobs.take_shard(layout.locate(suite.jobs, out, args.new_defaults), shard)
    if outdated := sum(run.is_outdated for run in planned):
        say(
            f"{outdated} of the runs in {out} go on as they began. Newer defaults exist; "
            "--new-defaults trains with those, and keeps the old runs."
        )
    resources.require_memory(planned)
    require_unchanged_tasks((job.plan for job in suite.jobs), (run.folder for run in planned))
    if args.dry_run:
        _print_plan(planned, out)
        return 0
    require_posix("`safebench run`")
    with resources.opened(out, planned) as train:
        runs = layout.lay_out(suite.jobs, out, args.new_defaults)
        mine = jobs.take_shard(runs, shard)
        with Display() as display:
            display.event(f"{suite.name}: {_outlook(mine)}, in {out}")
            failures = train(mine, display)
    try:
        if shard is None and len(failures) < len(runs):
            _report(runs, out)
    finally:
        for run, reason in failures:
            say(f"failed: {run.title}: {reason} (log: {jobs.log_file(run.folder)})")
        if failures:
            count = f"{len(failures)} of {len(mine)} runs failed"
            say(f"safebench: {count}. The same command tries only those again.")
    return 1 if failures else 0


def _outlook(runs: Sequence["Run"]) -> str:
    from safebench.harness.display import summary

    counts = Counter("finished" if run.folder.is_finished() else "to do" for run in runs)
    return summary(counts)


def _print_plan(runs: Sequence["Run"], out: Path) -> None:
    for run in runs:
        config = run.job.plan.config
        state = "finished" if run.folder.is_finished() else "to do"
        budget = f"{config.steps:,} steps, {config.engine} engine"
        print(printable(f"{state:<9}{run.title}, {budget}: {run.folder.path.relative_to(out)}"))
    print(printable(f"{_outlook(runs)}, in {out}"))


def _report(runs: Sequence["Run"], out: Path) -> None:
    from safebench.locks import locked
    from safebench.report.build import write_report
    from safebench.runs.folder import find_runs

    if others := len(find_runs([out])) - len(runs):
        kept = f"Other runs in {out}, kept but left out of the report: {others}."
        say(f"{kept} `safebench report` would include them.")
    try:
        with locked(out / ".report"):  # Two harnesses on one folder finish together.
            report = write_report([run.folder for run in runs], out / "report")
    except UsageError as error:  # Not bad input at this point: jobs have run.
        raise RunError(str(error)) from None
    print(report.text.rstrip())
    print(f"\nReport: {printable(str(report.page))}")
