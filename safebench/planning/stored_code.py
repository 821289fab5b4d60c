"""The code that a run's folder names. A folder may come from anyone, so it runs only if trusted."""

import os

from safebench import own_files, user_code
from safebench.errors import UsageError
from safebench.planning.plan import Plan
from safebench.private import left_out
from safebench.runs.folder import RunFolder


def trust(run: str | os.PathLike[str]) -> None:
    """`--trust-code`. It holds from now on, for this code with these arguments."""
    own_files.trust(RunFolder(run).record().config.code_key())


def require_trusted(plan: Plan, *roles: str) -> None:
    """Before the code of the `task` or `algorithm` runs. A copy that was changed is refused.

    Call it after every check that needs no such code.
    """
    config, places = plan.config, []
    for role in roles:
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
    if places and not own_files.is_trusted(config.code_key()):
        raise UsageError(
            f"this would run code that came with the run's folder: {' and '.join(places)}. If "
            "you trust it, and the task arguments in run.json, give --trust-code once."
        )
