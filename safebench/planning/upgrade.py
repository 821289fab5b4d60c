"""The same command on an existing folder goes on as that folder began, whatever has changed since.

Defaults improve and methods are corrected, so today's plan may differ from the recorded one. Where
it differs only in settings that the user left open, or in a built-in method's revision, the
recorded plan wins.
"""

import logging
from dataclasses import replace

from safebench.algorithms.registry import METHODS
from safebench.planning.plan import Plan
from safebench.runs.folder import RunFolder
from safebench.runs.records import RunConfig, RunRecord


def without_defaults(config: RunConfig) -> RunConfig:
    """What no upgrade changes."""
    revisions = config.revisions | ({"algorithm": ""} if config.algorithm in METHODS else {})
    return config.model_copy(update={"settings": {}, "revisions": revisions})


def changed_settings(plan: Plan, record: RunRecord) -> list[str]:
    ours, theirs = plan.config.settings, record.config.settings
    return [name for name in ours | theirs if ours.get(name) != theirs.get(name)]


def is_same_command(plan: Plan, record: RunRecord) -> bool:
    """A record of release 0.1 does not say what was given, so all of it may be defaults."""
    given = {*plan.given, *(record.given or ())}
    same_rest = (
        without_defaults(plan.config).identity() == without_defaults(record.config).identity()
    )
    return same_rest and given.isdisjoint(changed_settings(plan, record))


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
        newer = ", ".join(changed_settings(plan, record)) or f"{plan.config.algorithm}'s revision"
        warn(
            f"{folder.path} goes on as it began. Newer defaults exist ({newer}); "
            "to use them, choose another folder."
        )
    return replace(plan, config=record.config)
