"""The commands that train a suite: run and tune."""

import argparse
import json
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from safebench.algorithms.declaring import OneOf
from safebench.cli.options import add_options, given_options
from safebench.common.errors import RunError, UsageError, require_posix
from safebench.common.locks import locked
from safebench.common.text import counted, printable, say
from safebench.harness import find_suite, jobs, layout
from safebench.harness.jobs import PlannedRun
from safebench.harness.resources import OPTIONS, Resources
from safebench.harness.status import Display, summary
from safebench.harness.suite import load_suite
from safebench.runs.folder import find_runs

if TYPE_CHECKING:
    from safebench.tuning.search import Search


def run_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("suite", metavar="SUITE", help="a suite file, or a name from `safebench list suites`")
    add("--out", metavar="DIR", type=Path, help="the suite's folder (runs/NAME)")
    add("--dry-run", action="store_true", help="check the suite and print its plan")
    add("--new-defaults", action="store_true", help="train again what has older defaults")
    add("--shard", metavar="I/N", help="run part I of N, counted from 0, and write no report")
    add_options(parser, OPTIONS)


def run_command(args: argparse.Namespace) -> int:
    from safebench.evaluation.held import require_unchanged_tasks

    resources = Resources.from_user(given_options(args, *OPTIONS))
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
            display.event(f"{suite.name}: {_progress(mine)}, in {out}")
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


def _progress(runs: Sequence[PlannedRun]) -> str:
    return summary(Counter("finished" if run.folder.is_finished() else "to do" for run in runs))


def _print_plan(runs: Sequence[PlannedRun], out: Path) -> None:
    for run in runs:
        state = "finished" if run.folder.is_finished() else "to do"
        budget = f"{run.config.steps:,} steps, {run.config.engine} engine"
        print(printable(f"{state:<9}{run.title}, {budget}: {run.folder.path.relative_to(out)}"))
    print(printable(f"{_progress(runs)}, in {out}"))


def _report(runs: Sequence[PlannedRun], out: Path) -> None:
    from safebench.report.build import write_report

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


def tune_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("suite", metavar="SUITE", help="a suite file, or a name from `safebench list suites`")
    add("--out", metavar="DIR", required=True, help="the folder for the trials and tuned.yaml")
    add("--trials", metavar="N", required=True, help="for each method; the first is its defaults")
    add("--dry-run", action="store_true", help="check the suite and print what would be searched")
    add_options(parser, OPTIONS)


def tune_command(args: argparse.Namespace) -> int:
    from safebench.tuning.api import Tuner

    resources = Resources.from_user(given_options(args, *OPTIONS))
    tuner = Tuner(args.suite, args.out, args.trials)
    result = None if args.dry_run else tuner.run(resources)
    for search in tuner.searches:
        for line in _outcome(search) if result else _search_plan(search):
            print(printable(line))
    if result:
        print("\nThese scores chose the settings, so they are too high to report. For fresh seeds:")
        print(f"  safebench run {shlex.quote(str(result.suite))}\nEvery trial: {result.table}")
    return 0


def _search_plan(search: "Search") -> Iterator[str]:
    halving, cells = search.halving, len(search.row.jobs)
    yield (
        f"{search.row.name}: {counted(search.budget, 'trial')} on seeds {list(halving.seeds)}, the "
        f"leaders again on {list(halving.rerun_seeds)}; {counted(cells, 'run')} for each seed"
    )
    for name, axis in search.axes.items():
        yield f"  {name}: {json.dumps(axis.choices) if isinstance(axis, OneOf) else axis}"


def _outcome(search: "Search") -> Iterator[str]:
    from safebench.tuning.trials import mean_scores

    halving = search.halving
    winner, seeds = halving.winner(), halving.all_seeds
    assert winner is not None
    failed = sum(trial.error is not None for trial in halving.trials)
    count = counted(len(halving.trials), "trial") + f", of which {failed} failed" * (failed > 0)
    values = " ".join(f"{key}={json.dumps(value)}" for key, value in winner.values.items())
    yield f"{search.row.name}: {count}. Chose trial {winner.number}: {values or 'the defaults'}"
    shown = {"chosen": winner, "defaults": halving.trials[0]}
    means = {name: mean_scores(t, seeds) for name, t in shown.items() if t.error is None}
    for index, base in enumerate(search.history.bases):
        scores = (
            f"{name} {each[index].reward:.4g} at cost {_joined(each[index].cost)}"
            for name, each in means.items()
        )
        yield f"  {base.config.task}, limit {_joined(base.config.cost_limit)}: {'; '.join(scores)}"
    if not halving.standings(seeds)[winner.number].within_limit:
        yield "  No leader kept the limit. Try more trials, more steps or wider ranges."


def _joined(costs: list[float]) -> str:
    return "/".join(f"{cost:.4g}" for cost in costs)
