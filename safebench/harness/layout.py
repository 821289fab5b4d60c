"""The folders that a suite's jobs live in.

A run's folder is `DIR/TASK/LABEL_limit25_seed0_IDENTITY`, and is found again by its identity. So a
new label reuses finished work, and a new setting or an edit to the user's code never does. After an
upgrade the identity may differ, and the folder is found by what the user gave.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from safebench.common.errors import UsageError
from safebench.common.locks import locked
from safebench.harness.jobs import Job, PlannedRun, safe_name
from safebench.planning.stored import changed_settings, is_same_command, without_defaults
from safebench.runs.files import DamagedFile, replace_file
from safebench.runs.folder import RunFolder, encode
from safebench.runs.records import RunConfig, RunRecord
from safebench.runs.writer import RunBusy, RunWriter


def require_suite_folder(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file; a suite needs a folder.")
    if RunFolder(out).record_file.exists():
        raise UsageError(f"{out} is a single run's folder; a suite needs one of its own.")


def locate(jobs: Sequence[Job], out: Path, new_defaults: bool = False) -> list[PlannedRun]:
    """Each job with the folder that it has or would get. Nothing is written."""
    existing = {path.name[-16:]: path for path in sorted(out.glob("*/*_seed*_*"), reverse=True)}
    paths = [existing.pop(job.plan.config.identity(), None) for job in jobs]
    earlier = _by_command(() if all(paths) else existing.values())
    runs = [
        PlannedRun(job, RunFolder(path)) if path else _claim(job, earlier, new_defaults)
        for job, path in zip(jobs, paths, strict=True)
    ]
    # A seed that is added to a row gets the settings and the engine of that row's other seeds.
    kept = {_row(run.job): run.config for run in runs if run and run.is_outdated}
    return [run or _new_run(job, out, kept) for run, job in zip(runs, jobs, strict=True)]


def _row(job: Job) -> tuple[object, ...]:
    unseeded = without_defaults(job.plan.config).model_copy(update={"seed": 0})
    given = {key: job.plan.config.settings.get(key) for key in job.plan.given}
    return (
        job.label,
        json.dumps(given, sort_keys=True),
        unseeded.identity(),
        job.plan.insists_on_engine and job.plan.config.engine,
    )


def _with_config(job: Job, config: RunConfig) -> Job:
    return replace(job, plan=replace(job.plan, config=config))


def _new_run(job: Job, out: Path, kept: dict[tuple[object, ...], RunConfig]) -> PlannedRun:
    config = job.plan.config
    if kept and _row(job) in kept:
        config = config.model_copy(
            update=kept[_row(job)].model_dump(include={"settings", "engine"})
        )
    limits = safe_name("-".join(f"{limit:g}" for limit in config.cost_limit))
    name = f"{safe_name(job.label or config.algorithm)}_limit{limits}_seed{config.seed}"
    path = out / safe_name(config.task) / f"{name}_{config.identity()}"
    return PlannedRun(_with_config(job, config), RunFolder(path), config != job.plan.config)


def _by_command(paths: Iterable[Path]) -> dict[str, dict[Path, RunRecord]]:
    found: dict[str, dict[Path, RunRecord]] = defaultdict(dict)
    for path in paths:
        with suppress(UsageError):
            record = RunFolder(path).record()
            found[without_defaults(record.config).identity()][path] = record
    return found


def _claim(
    job: Job, earlier: dict[str, dict[Path, RunRecord]], new_defaults: bool
) -> PlannedRun | None:
    """The run that this job once made. One with no given setting must also have its label."""
    plan = job.plan
    alike = earlier.get(without_defaults(plan.config).identity(), {}) if earlier else {}
    fitting = {
        path: (record.label != job.label, len(changed_settings(plan, record)))
        for path, record in alike.items()
        if (record.given or record.label == job.label) and is_same_command(plan, record)
    }
    if (path := min(fitting, key=fitting.__getitem__, default=None)) is None:
        return None
    is_outdated = alike[path].config.identity() != plan.config.identity()
    if is_outdated and new_defaults:
        return None
    return PlannedRun(_with_config(job, alike.pop(path).config), RunFolder(path), is_outdated)


def lay_out(jobs: Sequence[Job], out: Path, new_defaults: bool = False) -> list[PlannedRun]:
    """Give every job a prepared folder, so that `status` and reports see what is still to come."""
    try:
        with locked(out / ".layout"):  # Two harnesses must agree on each run's folder.
            runs = locate(jobs, out, new_defaults)
            datasets: dict[str, Path] = {}
            for run in runs:
                _prepare(run, datasets)
    except OSError as error:
        raise UsageError(f"cannot write to {out}: {error}") from None
    return runs


def _prepare(run: PlannedRun, datasets: dict[str, Path]) -> None:
    plan, label, folder = run.job.plan, run.job.label, run.folder
    try:
        record = folder.prepare(
            plan.config, plan.sources, label, given=plan.given, datasets=datasets
        )
    except DamagedFile:
        # The folder's name says which run it holds, so its work need not be lost with the record.
        record = RunRecord(
            config=plan.config,
            label=label,
            status="finished" if folder.is_finished() else "planned",
            notes=["run.json was damaged and written again; what ran on which stack was lost."],
        )
        folder.record_file.replace(folder.record_file.with_suffix(".damaged"))
        replace_file(folder.record_file, encode(record))
    if (record.label, record.given, record.tuning) != (label, list(plan.given), run.job.tuning):
        with suppress(RunBusy), RunWriter(folder) as writer:
            writer.update(label=label, given=list(plan.given), tuning=run.job.tuning)
