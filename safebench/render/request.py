"""What can be refused of a picture before any of the run's own code is run."""

from pathlib import Path

from safebench.errors import UsageError
from safebench.evaluation.policy_file import read_policy
from safebench.planning.plan import Plan, stored_plan
from safebench.render.video import FRAMES_PER_EPISODE
from safebench.runs.files import require_replaceable, require_writable
from safebench.runs.folder import RunFolder
from safebench.runs.records import PolicyName
from safebench.tasks.catalog import FAST_TASKS

STILLS, _VIDEOS = (".png", ".pdf"), tuple(FRAMES_PER_EPISODE)
SUFFIXES = {"paths": STILLS + _VIDEOS, "camera": _VIDEOS, "exploration": STILLS}
MARK = b"\0\0\0\x1afree%safebench render\n"
"""Ends each picture. To MP4 it is a box of padding, and the other formats ignore it."""


def require_drawable(folder: RunFolder, out: Path, view: str | None, policy: PolicyName) -> Plan:
    plan, suffixes = stored_plan(folder), SUFFIXES[view or "paths"]
    if plan.config.engine != "fast" and plan.config.task not in FAST_TASKS:
        raise UsageError(
            f"only tasks of the fast engine can be drawn, and {plan.config.task} is not one. Play "
            "the policy in your own loop with safebench.load_policy."
        )
    if out.suffix.lower() not in suffixes or out.is_dir():
        raise UsageError(f"the picture needs a {' or '.join(suffixes)} file, not {out}.")
    require_writable(out)
    is_ours = out.is_file() and out.read_bytes().endswith(MARK)
    require_replaceable(out, "" if is_ours else None, "render")
    if view != "exploration":
        read_policy(folder.path, policy)
    elif not folder.exploration_file.is_file():
        raise UsageError(
            f"{folder.path} has no record of its exploration. Only finished off-policy runs that "
            "trained on the fast engine have one."
        )
    return plan
