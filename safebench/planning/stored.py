"""Taking up the run that a folder holds, whose defaults may be old and whose code a stranger's.

The same command on an existing folder goes on as that folder began. Where today's plan differs only
in settings that the user left open, or in a built-in method's revision, the recorded plan wins.
"""

import logging
import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from safebench.algorithms.registry import METHODS
from safebench.common import own_files, user_code
from safebench.common.errors import UsageError
from safebench.common.locks import Timeout
from safebench.common.private import left_out
from safebench.planning.plan import Plan
from safebench.runs.folder import RunFolder
from safebench.runs.records import RunConfig, RunRecord
from safebench.tasks.catalog import ONCE_REFERENCE_ONLY


def without_defaults(config: RunConfig) -> RunConfig:
    """What no upgrade changes."""
    revisions = config.revisions | ({"algorithm": ""} if config.algorithm in METHODS else {})
    engine = "" if config.task in ONCE_REFERENCE_ONLY else config.engine
    changes = {"settings": {}, "revisions": revisions, "masked": False, "engine": engine}
    return config.model_copy(update=changes)


def changed_settings(plan: Plan, record: RunRecord) -> list[str]:
    ours, theirs = plan.config.settings, record.config.settings
    return [name for name in ours | theirs if ours.get(name) != theirs.get(name)]


def is_same_command(plan: Plan, record: RunRecord) -> bool:
    given = {*plan.given, *record.given}
    same_rest = (
        without_defaults(plan.config).identity() == without_defaults(record.config).identity()
    )
    is_other_engine = plan.insists_on_engine and plan.config.engine != record.config.engine
    return same_rest and not is_other_engine and given.isdisjoint(changed_settings(plan, record))


def as_recorded(plan: Plan, folder: RunFolder) -> Plan:
    """The folder's own plan if this command made it, and otherwise the plan as it is.

    It also says what the user should know before the run starts.
    """
    warn = logging.getLogger("safebench").warning
    for caution in plan.cautions:
        warn(caution)
    if not folder.record_file.exists() or not is_same_command(plan, record := folder.record()):
        return plan
    if record.config.identity() != plan.config.identity():
        others = ["action masks"] * (plan.config.masked != record.config.masked)
        others += ["the fast engine"] * (plan.config.engine != record.config.engine)
        newer = ", ".join(changed_settings(plan, record) + others)
        newer = newer or f"{plan.config.algorithm}'s revision"
        warn(
            f"{folder.path} goes on as it began. Newer defaults exist ({newer}); "
            "to use them, choose another folder."
        )
    return replace(plan, config=record.config)


def set_crashed_try_aside(plan: Plan, folder: RunFolder) -> None:
    """Corrected code may use the folder of a try that ended before its first checkpoint.

    Nothing of that could be resumed. Its files move to a hidden folder within.
    """
    if not folder.record_file.exists() or folder.checkpoints() or folder.result_file.exists():
        return
    record, place = folder.record(), folder.path.resolve()
    ours, theirs = ((c.algorithm, c.task, c.filter, c.seed) for c in (plan.config, record.config))
    has_code = any(":" in str(name) for name in ours) or plan.config.engine == "custom"
    is_copy = any(file.resolve().is_relative_to(place) for file in plan.sources.values())
    if record.status in ("failed", "interrupted") and ours == theirs and has_code and not is_copy:
        with suppress(Timeout), folder.lock(seconds=0):
            aside = Path(tempfile.mkdtemp(prefix=".crashed-", dir=place))
            for entry in sorted(place.glob("[!.]*"), key=lambda each: each.name == "run.json"):
                entry.rename(aside / entry.name)
            logging.getLogger("safebench").warning(
                f"The last try in {folder.path} ended before its first checkpoint, so the run "
                f"starts anew. Its files are in {aside.name} there."
            )


def trust(run: str | os.PathLike[str]) -> None:
    """`--trust-code`. It holds from now on, for this code with these arguments."""
    own_files.trust(RunFolder(run).record().config.code_keys())


def require_trusted(plan: Plan, *roles: str) -> None:
    """Before the code of the `task` or `algorithm` runs, and any filter. A changed copy is refused.

    Call it after every check that needs no such code.
    """
    config, places = plan.config, []
    for role in (*roles, *["filter"] * bool(config.filter)):
        name = getattr(config, role)
        if copy := plan.sources.get(role):
            if not copy.is_file():
                raise UsageError(f"{copy} is missing, and the run's {role} is in it.")
            if not config.revisions.get(role, "").endswith(user_code.fingerprint(copy)):
                raise UsageError(f"{copy} has changed since this run was trained. Restore it.")
            places.append(str(copy))
        elif ":" in name:
            places.append(f"the module {name.rpartition(':')[0]}")
    if missing := [name for each in config.arguments() for name in left_out(each)]:
        raise UsageError(
            f"the value of {missing[0]} is private, and was left out when this run was shared. "
            "Put your own in its place in run.json."
        )
    if places and not own_files.is_trusted(config.code_keys()):
        raise UsageError(
            f"this would run code that came with the run's folder: {' and '.join(places)}. If "
            "you trust it, and the task arguments in run.json, give --trust-code once."
        )
