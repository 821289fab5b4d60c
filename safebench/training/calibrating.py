"""Another limit for a trained frontier, with no training.

A run for another limit is an ordinary run whose `training_limit` is the first one's. Its training
would be the same to the last bit, so it takes that run's last checkpoint and logs, and only ends.
"""

from dataclasses import replace

from safebench.common.errors import UsageError
from safebench.planning.changes import LIMIT
from safebench.planning.options import PathLike
from safebench.planning.plan import Plan, stored_plan
from safebench.runs.files import copy_file
from safebench.runs.folder import RunFolder
from safebench.runs.records import Change
from safebench.runs.writer import RunWriter
from safebench.verdicts.limits import CostLimit, ordered_limit, read_max_cost
from safebench.verdicts.risk import Criterion, read_risk

NO_PREFERENCE = (
    "No multiplier was shown to keep the limit, so this policy only comes nearest to it. Train "
    "with more steps, a lower `training_limit`, or a lower first number of `reach`."
)


def plan_calibration(run: PathLike, cost_limit: CostLimit, risk: str | None = None) -> Plan:
    folder = RunFolder(run)
    plan = stored_plan(folder)
    config = plan.config
    if "training_limit" not in config.settings:
        raise UsageError(
            f"{folder.path} was trained by {config.algorithm}, for one limit. Only a frontier "
            f"method can be calibrated. {folder.for_another_limit()}"
        )
    if not folder.is_finished():
        raise UsageError(f"{folder.path} has not finished training, so it cannot be calibrated.")
    if not folder.checkpoints():
        raise UsageError(f"{folder.path} no longer has its checkpoint, which holds its frontier.")
    limit = ordered_limit(cost_limit, config.constraints)
    criterion = Criterion(config.risk if risk is None else read_risk(risk), limit)
    read_max_cost(config.max_cost, criterion, config.constraints)
    given = {*folder.record().given, "training_limit", "training_risk"}
    return replace(plan, config=config.judged_by(criterion), given=tuple(sorted(given)))


def share_training(trained: RunFolder, folder: RunFolder) -> None:
    """Give a prepared run all that another has done up to its last checkpoint."""
    with RunWriter(folder) as writer:
        if folder.checkpoints():
            return
        theirs, checkpoint = trained.record(), trained.checkpoints()[0]
        notes = [note for note in theirs.notes if note != NO_PREFERENCE]
        changes = list(theirs.changes)
        if any(LIMIT in each.values for each in changes) and (result := trained.result()):
            # A limit that was set during training would otherwise be the one that judges this run.
            first = list(theirs.config.training_criterion().limit)
            changes.append(Change(env_steps=result.env_steps, values={LIMIT: first}))
        writer.update(
            stretches=theirs.stretches, behaviour=theirs.behaviour, changes=changes, notes=notes
        )
        # The checkpoint comes last, so that an interrupted copy is simply made again.
        for file in (trained.progress_log.path, trained.episode_log.path, checkpoint):
            if file.exists():
                copy_file(file, folder.path / file.relative_to(trained.path))
