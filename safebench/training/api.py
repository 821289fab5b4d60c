"""Training from Python: `train`, `make_trainer`, and the entry point of suite workers."""

import tempfile
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tianshou.algorithm.algorithm_base import OnPolicyAlgorithm

from safebench.common import user_code
from safebench.common.errors import UsageError
from safebench.common.notebooks import is_in_notebook
from safebench.evaluation.held import require_unchanged, reusable_result
from safebench.planning.options import PathLike, RunOptions, split_arguments
from safebench.planning.plan import Plan, finished_result, plan_run, stored_plan
from safebench.planning.resources import belongs_on_gpu
from safebench.planning.stored import as_recorded, require_trusted, set_crashed_try_aside, trust
from safebench.runs.folder import RunFolder
from safebench.runs.results import Result
from safebench.training.calibrating import plan_calibration, share_training
from safebench.training.decoupled.trainer import DecoupledTrainer
from safebench.training.selection.stopping import StopFn
from safebench.training.session import Session
from safebench.training.trainer import Hooks, SafeTrainer
from safebench.training.trainers import OfflineTrainer, OffPolicyTrainer, OnPolicyTrainer
from safebench.verdicts.limits import CostLimit


class AlreadyFinished(UsageError):
    def __init__(self, folder: RunFolder, result: Result) -> None:
        super().__init__(f"{folder.path} has finished training; there is nothing left to step.")
        self.result = result


def make_trainer(
    *,
    out: PathLike | None = None,
    hooks: Hooks | None = None,
    stop_fn: StopFn | None = None,
    **arguments: Any,
) -> SafeTrainer:
    """A trainer to iterate over, step or run. An unfinished run in `out` is resumed.

    Without `out`, the run lives in a temporary folder that goes when the trainer does. `arguments`
    are the fields of `RunArguments` and of `RunOptions`, which docs/reference.md lists.
    """
    planned, options = split_arguments(arguments)
    plan = plan_run(**planned)
    if misplaced := sorted(options.keys() & plan.config.settings.keys()):
        raise UsageError(f"{misplaced[0]} is a setting: give settings={{{misplaced[0]!r}: ...}}.")
    checked = RunOptions.from_user({"progress_bar": is_in_notebook()} | options, "argument")
    scratch = tempfile.TemporaryDirectory(prefix="safebench-") if out is None else None
    folder = RunFolder(scratch.name if scratch else out or "")
    set_crashed_try_aside(plan, folder)
    if result := reusable_result(plan := as_recorded(plan, folder), folder):
        raise AlreadyFinished(folder, result)
    trainer = open_trainer(plan, folder, checked, hooks, stop_fn)
    if scratch:
        weakref.finalize(trainer, scratch.cleanup)
    return trainer


def train(*, out: PathLike, **arguments: Any) -> Result:
    """Train to the end, with `make_trainer`'s arguments. A finished run just gives its result."""
    try:
        return make_trainer(out=out, **arguments).run()
    except AlreadyFinished as finished:
        return finished.result


def calibrate(
    run: PathLike,
    *,
    cost_limit: CostLimit,
    out: PathLike,
    risk: str | None = None,
    trust_code: bool = False,
    **options: Any,
) -> Result:
    """An ordinary run folder for another limit, from a finished frontier run and no training."""
    checked = RunOptions.from_user({"device": "cpu"} | options, "argument")
    plan, trained, folder = plan_calibration(run, cost_limit, risk), RunFolder(run), RunFolder(out)
    if folder.path.resolve().is_relative_to(trained.path.resolve()):
        raise UsageError("the new run's folder must lie outside the run that is calibrated.")
    if trust_code:
        trust(run)
    require_trusted(plan, "algorithm", "task")
    if result := reusable_result(plan, folder):
        return result
    require_unchanged(plan, [trained])
    folder.prepare(plan.config, plan.sources, trained.record().label, given=plan.given)
    share_training(trained, folder)
    return train_plan(plan, folder, checked)


def train_plan(plan: Plan, folder: RunFolder, options: RunOptions) -> Result:
    try:
        return open_trainer(plan, folder, options).run()
    except AlreadyFinished as finished:
        return finished.result


def train_folder(
    path: PathLike, options: RunOptions | None = None, sources: Mapping[str, Path] | None = None
) -> Result:
    """Train or resume the run that a prepared folder holds.

    The user's own files are taken from `sources` while they are unchanged, since data may lie
    beside them, and otherwise from the folder's copies. Its `training` may be a finished run whose
    training is the same.
    """
    folder = RunFolder(path)
    if trained := (sources or {}).get("training"):
        share_training(RunFolder(trained), folder)
    plan = stored_plan(folder)
    unchanged = {
        role: file
        for role, file in (sources or {}).items()
        if role in plan.config.revisions
        and user_code.has_revision(file, plan.config.revisions[role])
    }
    return train_plan(Plan(plan.config, plan.sources | unchanged), folder, options or RunOptions())


def open_trainer(
    plan: Plan,
    folder: RunFolder,
    options: RunOptions,
    hooks: Hooks | None = None,
    stop_fn: StopFn | None = None,
) -> SafeTrainer:
    if not isinstance(hooks, Hooks | None):
        raise UsageError(f"hooks must be one instance of safebench.extend.Hooks, got {hooks!r}.")
    if not (stop_fn is None or callable(stop_fn)):
        raise UsageError(f"stop_fn must be a function of reward and cost, got {stop_fn!r}.")
    _require_unfinished(plan, folder)
    if options.device == "auto" and not belongs_on_gpu(plan.config, folder):
        options = options.model_copy(update={"device": "cpu"})
    session = Session(plan, options, folder)
    try:
        _require_unfinished(plan, folder)  # Its last owner may have finished it just now.
        if plan.config.dataset:
            return OfflineTrainer(session, hooks, stop_fn)
        if plan.samplers:
            return DecoupledTrainer(session, hooks, stop_fn)
        on_policy = isinstance(session.algorithm, OnPolicyAlgorithm)
        return (OnPolicyTrainer if on_policy else OffPolicyTrainer)(session, hooks, stop_fn)
    except BaseException:
        session.resources.close()
        raise


def _require_unfinished(plan: Plan, folder: RunFolder) -> None:
    if result := finished_result(plan, folder):
        raise AlreadyFinished(folder, result)
