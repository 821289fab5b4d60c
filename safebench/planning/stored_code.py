"""The code that a run's folder names. A folder may come from anyone, so none runs unannounced."""

from safebench import user_code
from safebench.errors import UsageError
from safebench.planning.plan import Plan
from safebench.text import say


def announce_code(plan: Plan, *roles: str) -> None:
    """Say that the code of the `task` or `algorithm` is about to run, unless it is built in.

    Call it after every check that needs no such code. A copy that was changed is refused.
    """
    places = []
    for role in roles:
        name = getattr(plan.config, role)
        if copy := plan.sources.get(role):
            if not copy.is_file():
                raise UsageError(f"{copy} is missing, and the run's {role} is in it.")
            if not plan.config.revisions.get(role, "").endswith(user_code.fingerprint(copy)):
                raise UsageError(f"{copy} has changed since this run was trained. Restore it.")
            places.append(str(copy))
        elif ":" in name:
            places.append(f"the module {name.rpartition(':')[0]}")
    if places:
        say(f"Running the run's own code: {' and '.join(places)}")
