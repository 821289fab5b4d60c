"""From a task's name and arguments to a checked description of it. Nothing here simulates."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from safebench.errors import UsageError, unknown_name
from safebench.parsing import spelling
from safebench.tasks.navigation.declaration import NAVIGATION_TASKS, NavigationTask
from safebench.tasks.velocity.declaration import VELOCITY_TASKS, VelocityTask

Declaration = NavigationTask | VelocityTask
Engine = Literal["fast", "reference", "custom"]
Family = Literal["point", "point-circle", "car", "velocity", "other"]

FAST_TASKS: dict[str, Declaration] = {**NAVIGATION_TASKS, **VELOCITY_TASKS}
REVISION = "1"
"""Raised whenever a built-in task's episodes change, so that old runs are never reused."""
TOTAL = "cost"


@dataclass(frozen=True)
class Task:
    """All that it takes to build a task's simulator, in this process or another."""

    name: str
    """As recorded: a built-in id, a Gymnasium id, `module:factory`, or `file.py:factory`."""
    engine: Engine
    args: dict[str, Any] = field(default_factory=dict)
    constraints: tuple[str, ...] = (TOTAL,)
    """The names of the C costs that its simulator reports."""
    info_keys: tuple[str, ...] = ()
    """The K `info` values that its simulator reports."""
    file: Path | None = None
    """Where `file.py` is."""
    declaration: Declaration | None = None
    """What the fast engine simulates; set on the reference engine too where there is one."""
    revision: str = REVISION
    max_episode_steps: int | None = None

    @property
    def family(self) -> Family:
        """The group of tasks that shares default settings."""
        if isinstance(self.declaration, NavigationTask):
            if self.declaration.robot == "car":
                return "car"
            return "point-circle" if self.declaration.objective in ("circle", "run") else "point"
        return "velocity" if self.declaration else "other"


def resolve_task(
    name: str,
    args: Mapping[str, Any] | None = None,
    *,
    engine: str | None = None,
    constraints: Sequence[str] | int = 1,
    info_keys: Sequence[str] = (),
    base: Path | None = None,
) -> Task:
    """Check a task as a user gave it. `base` is the folder that `file.py` is relative to.

    `constraints` is their names, or their number where the limits were given in order.
    """
    by_spelling = {spelling(known): known for known in FAST_TASKS}
    if spelling(name) not in by_spelling:
        raise unknown_name("task", name, FAST_TASKS)
    if engine not in (None, "fast"):
        raise unknown_name("engine", engine, ["fast"])
    name = by_spelling[spelling(name)]
    standard = FAST_TASKS[name].model_dump(mode="json")
    declaration = type(FAST_TASKS[name]).from_user({**standard, **(args or {})}, "task argument")
    changed = {k: v for k, v in declaration.model_dump(mode="json").items() if v != standard[k]}
    return Task(
        name=name,
        engine="fast",
        args=json.loads(json.dumps(changed)),
        constraints=_constraint_names(name, declaration, constraints),
        info_keys=tuple(info_keys),
        declaration=declaration,
        max_episode_steps=declaration.max_episode_steps,
    )


def parts_by_constraint(declaration: Declaration) -> dict[str, tuple[str, ...]]:
    """Every name that can be limited on a built-in task. A step costs 1 if any part occurs."""
    singles = {part: (part,) for part in declaration.cost_parts}
    return {TOTAL: declaration.cost_parts, **declaration.cost_groups, **singles}


def _constraint_names(
    task: str, declaration: Declaration, constraints: Sequence[str] | int
) -> tuple[str, ...]:
    if isinstance(constraints, int):
        groups = tuple(declaration.cost_groups)
        if constraints not in (1, len(groups)):
            raise UsageError(
                f"got {constraints} cost limits, but {task} has {len(groups)} kinds of cost "
                f"({', '.join(groups) or 'none'}). Give one limit for the total, or name each."
            )
        return (TOTAL,) if constraints == 1 else groups
    for name in constraints:
        if name not in parts_by_constraint(declaration):
            raise unknown_name(f"cost of {task}:", name, parts_by_constraint(declaration))
    return tuple(constraints)
