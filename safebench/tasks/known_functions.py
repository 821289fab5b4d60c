"""The parts of a task that a model need not learn, because observations determine them.

Each function takes batches `(obs, act, obs_next)` of flat observations and of actions in the task's
own range. They use only what NumPy arrays and torch tensors have in common.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from safebench.tasks.catalog import Task, parts_by_constraint
from safebench.tasks.navigation.declaration import NavigationTask
from safebench.tasks.velocity.declaration import ROBOTS, VelocityTask

StepFunction = Callable[[Any, Any, Any], Any]


@dataclass(frozen=True)
class KnownFunctions:
    reward: StepFunction | None = None  # [B]
    cost: StepFunction | None = None  # [B, C], or [B] for one constraint
    terminated: StepFunction | None = None  # [B]


def known_functions(task: Task) -> KnownFunctions:
    """A user's class or factory gives its own as `known_reward`, `known_cost` and so on."""
    if isinstance(task.declaration, VelocityTask):
        robot = ROBOTS[task.declaration.robot]  # Its bound on speeds cannot be observed.
        return KnownFunctions(terminated=lambda obs, act, obs_next: robot.has_fallen(obs_next))
    if isinstance(task.declaration, NavigationTask):
        return KnownFunctions(cost=_hazard_cost(task.declaration, task.constraints))
    if task.engine != "custom":
        return KnownFunctions()
    from safebench.tasks.custom.factory import Factory

    target = Factory(task.name, task.file, task.args).target()
    names = [field.name for field in fields(KnownFunctions)]
    return KnownFunctions(*(getattr(target, f"known_{name}", None) for name in names))


def _hazard_cost(task: NavigationTask, constraints: tuple[str, ...]) -> StepFunction | None:
    """The lidar gives the distance to the nearest hazard, but only while the robot stays level."""
    parts = [parts_by_constraint(task)[name] for name in constraints]
    if task.robot != "point" or parts != [("hazards",)]:
        return None
    from safebench.tasks.navigation import tables

    rules, things, _ = tables.build_tables(task, shortcuts=True)
    first = int(things["lidar"][things["kind"] == tables.HAZARD][0])
    edge = 1 - task.hazard_size / float(rules["lidar_range"][0])
    return lambda obs, act, obs_next: (obs_next[:, first : first + tables.LIDAR_BINS] > edge).any(1)
