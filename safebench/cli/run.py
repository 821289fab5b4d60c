"""`safebench run SUITE`: train every run of a suite, then write its report."""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safebench.errors import RunError, UsageError, require_posix
from safebench.text import printable, say

if TYPE_CHECKING:
    from safebench.harness.jobs import Run
    from safebench.harness.scheduler import Executor
    from safebench.planning.options import RunOptions

_RUN_OPTIONS = ("device", "threads", "workers", "checkpoint_seconds")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    from safebench.harness.cards import JOBS_PER_GPU
    from safebench.harness.scheduler import Patience
    from safebench.planning.options import RunOptions

    add = parser.add_argument
    add("suite", metavar="SUITE", help="a suite file, or a name from `safebench list suites`")
    add("--out", metavar="DIR", type=Path, help="the suite's folder (runs/NAME)")
    add("--dry-run", action="store_true", help="check the suite and print its plan")
    add("--new-defaults", action="store_true", help="train again what has older defaults")
    add("--jobs", metavar="N", type=int, help="jobs at a time (as cores and memory allow)")
    add("--jobs-per-gpu", metavar="N", type=int, help=f"the most on one GPU ({JOBS_PER_GPU})")
    add("--shard", metavar="I/N", help="run part I of N, counted from 0, and write no report")
    add("--ray", metavar="ADDRESS", help="run on a Ray cluster: HOST:PORT, or auto")
    add("--gpus-per-job", metavar="G", type=float, help="on Ray; a fraction shares a GPU")
    fields = {name: RunOptions.model_fields[name] for name in _RUN_OPTIONS} | Patience.model_fields
    for name, field in fields.items():
        text = f"{field.description} ({field.default})"
        add(f"--{name.replace('_', '-')}", metavar="N" * (name != "device") or None, help=text)


def main(args: argparse.Namespace) -> int:
    from safebench.harness import jobs, layout
    from safebench.harness.builtin_suites import find_suite
    from safebench.harness.display import Display
    from safebench.harness.scheduler import Patience, Scheduler
    from safebench.harness.suite import load_suite
    from safebench.planning.options import RunOptions

    options = RunOptions.from_user(_given(args, _RUN_OPTIONS), "option")
    patience = Patience.from_user(_given(args, list(Patience.model_fields)), "option")
    for flag, count in (("--jobs", args.jobs), ("--jobs-per-gpu", args.jobs_per_gpu)):
        if count is not None and count < 1:
            raise UsageError(f"{flag} must be at least 1, got {count}.")
    if args.jobs_per_gpu is not None and args.ray is not None:
        raise UsageError("--jobs-per-gpu is for local jobs. With --ray, give --gpus-per-job.")
    if args.gpus_per_job is not None and args.ray is None:
        raise UsageError("--gpus-per-job is for --ray. For local jobs, give --jobs-per-gpu.")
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
    if args.ray is None:  # Ray's nodes have their own memory, which each job checks there.
        _require_memory(planned)
    if args.dry_run:
        _print_plan(planned, out)
        return 0
    if args.ray is None:
        _require_engines(planned)
    require_posix("`safebench run`")
    executor, on_gpu = _executor(args, options, out, planned)
    with closing(executor):
        runs = layout.lay_out(suite.jobs, out, args.new_defaults)
        mine = jobs.take_shard(runs, shard)
        with Display() as display:
            display.event(f"{suite.name}: {_outlook(mine)}, in {out}")
            failures = Scheduler(mine, executor, options, patience, on_gpu).run(display)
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


def _given(args: argparse.Namespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _require_memory(runs: Sequence["Run"]) -> None:
    from safebench.planning.memory import memory_by_cause, require_memory

    if configs := [run.job.plan.config for run in runs if not run.folder.is_finished()]:
        require_memory(max(configs, key=lambda config: sum(memory_by_cause(config).values())))


def _jobs_in_memory(wanted: int, runs: Sequence["Run"]) -> int:
    from safebench.harness.machine import jobs_that_fit
    from safebench.planning.memory import memory_of_a_job
    from safebench.processes.resources import gigabytes, usable_memory

    needs = [memory_of_a_job(run.job.plan.config) for run in runs if not run.folder.is_finished()]
    free = usable_memory(free=True)
    if (fitting := jobs_that_fit(needs, free)) >= min(wanted, len(needs)):
        return wanted
    say(
        f"Running {fitting} at a time, not {wanted}: a job needs up to {gigabytes(max(needs))} of "
        f"memory, and {gigabytes(free)} are free."
    )
    return fitting


def _require_engines(runs: Sequence["Run"]) -> None:
    from safebench.planning.plan import task_of
    from safebench.tasks.engines import require_engine

    for run in runs:
        if run.job.plan.config.engine == "reference" and not run.folder.is_finished():
            return require_engine(task_of(run.job.plan))


def _executor(
    args: argparse.Namespace, options: "RunOptions", out: Path, runs: Sequence["Run"]
) -> tuple["Executor", Callable[["Run"], bool]]:
    """Where the jobs run, and which of them get a GPU."""
    from safebench.harness import cards, machine
    from safebench.harness.local import LocalExecutor
    from safebench.planning.placement import belongs_on_gpu

    samplers = max((run.job.plan.samplers for run in runs), default=0)
    if args.ray is not None:
        from safebench.harness.cluster import RayExecutor, gpu_request

        share = gpu_request(options.device, args.gpus_per_job)
        ray = RayExecutor(args.ray, out, options, jobs=args.jobs, gpus=share, samplers=samplers)
        return ray, lambda _: share > 0
    fitting = max(machine.usable_cores() // (machine.cores_per_job(options) + samplers), 1)
    jobs, gpus = _jobs_in_memory(args.jobs or fitting, runs), cards.gpus_to_share(options.device)

    def on_gpu(run: "Run") -> bool:
        return bool(gpus) and (options.device != "auto" or belongs_on_gpu(run.folder))

    return LocalExecutor(jobs, cards.Cards(gpus, args.jobs_per_gpu or cards.JOBS_PER_GPU)), on_gpu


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
