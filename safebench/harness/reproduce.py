"""Training a run again from its folder alone, and saying exactly how the two differ."""

from dataclasses import replace
from pathlib import Path

from safebench.errors import UsageError
from safebench.harness.differences import Comparison, compare
from safebench.planning.changes import changes_to_repeat
from safebench.planning.memory import require_memory
from safebench.planning.options import RunOptions
from safebench.planning.plan import Plan, method_of, stored_plan, task_of
from safebench.planning.stored_code import require_trusted
from safebench.runs.files import require_writable
from safebench.runs.folder import RunFolder
from safebench.runs.writer import RunWriter


def reproduce(original: RunFolder, out: Path, device: str | None = None) -> Comparison:
    """Train in `out`, computing as the original did and, unless given, on its kind of device."""
    plan, record = stored_plan(original), original.record()
    if (result := original.result()) is None:
        raise UsageError(f"{original.path} has not finished, so there is nothing to compare with.")
    if out.resolve().is_relative_to(original.path.resolve()):
        raise UsageError("--out must lie outside the run that is reproduced.")
    first = record.stretches[0] if record.stretches else None
    trained_on = "auto" if first and first.device != "cpu" else "cpu"  # A GPU, if there is one.
    values = {"device": device or trained_on, "threads": first.threads if first else 1}
    values["updates"] = first.updates_option() if first else "auto"
    options = RunOptions.from_user(values | {"progress_bar": True}, "option")
    repeat = RunFolder(out)
    if repeat.is_finished():
        raise UsageError(f"{out} already holds a finished run, so nothing would be trained again.")
    _require_all_it_takes(plan, repeat)

    from safebench.training.api import train_folder  # Slow to load, so bad input is refused first.
    from safebench.training.device import choose_device

    choose_device(options.device)
    require_trusted(plan, "algorithm", "task")
    plan = _with_current_revisions(plan)
    repeat.prepare(plan.config, plan.sources, record.label, changes_to_repeat(record, result))
    if record.tuning:  # A report on the repeats keeps this footnote.
        with RunWriter(repeat) as writer:
            writer.update(tuning=record.tuning)
    train_folder(out, options)
    return compare(original, repeat)


def _require_all_it_takes(plan: Plan, repeat: RunFolder) -> None:
    config = plan.config
    for copy in plan.sources.values():
        if not copy.is_file():
            raise UsageError(f"{copy} is missing. Put a copy there to train the run again.")
    if config.dataset:
        from safebench.data.dataset import read_dataset  # Deferred: h5py is slow to load.

        if read_dataset(plan.sources["dataset"]).hash() != config.dataset.hash:
            raise UsageError(f"{plan.sources['dataset']} has changed since this run was trained.")
    require_memory(config)
    if repeat.record_file.exists():  # Refused unless it is an earlier try, under any revision.
        repeat.prepare(
            config.model_copy(update={"revisions": repeat.record().config.revisions}), {}
        )
    else:
        repeat.require_unused()
        require_writable(repeat.record_file)


def _with_current_revisions(plan: Plan) -> Plan:
    """Built-in and installed code may have moved on."""
    revisions = {"algorithm": method_of(plan).revision, "task": task_of(plan).revision}
    return replace(plan, config=plan.config.model_copy(update={"revisions": revisions}))
