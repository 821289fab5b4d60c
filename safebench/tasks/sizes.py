"""The sizes of a task's observations and actions, where no engine is needed to tell them."""

from safebench.tasks.catalog import Task
from safebench.tasks.navigation.declaration import NavigationTask
from safebench.tasks.navigation.tables import build_tables

_RUNNERS = {
    "Hopper": (11, 3),
    "HalfCheetah": (17, 6),
    "Walker2d": (17, 6),
    "Swimmer": (8, 2),
    "Ant": (27, 8),
    "Humanoid": (376, 17),
}


def sizes_of(task: Task) -> tuple[int, int] | None:
    if isinstance(task.declaration, NavigationTask):
        return build_tables(task.declaration, shortcuts=False)[2], 2
    return _RUNNERS[task.declaration.robot] if task.declaration else None
