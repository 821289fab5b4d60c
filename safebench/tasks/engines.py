"""Opens the simulator that a task calls for. Engines load on demand: each is slow to import."""

from safebench.tasks.catalog import Task
from safebench.tasks.navigation.declaration import NavigationTask
from safebench.tasks.reference.install import require_installed
from safebench.tasks.simulator import Simulator


def require_engine(task: Task) -> None:
    """Refuse a task whose engine is not installed on this machine, before any work starts."""
    if task.engine == "reference":
        require_installed(task.name)


def open_simulator(task: Task, num_envs: int, workers: int = 0) -> Simulator:
    """`workers` is how many threads or processes share the stepping; it never changes results."""
    if task.engine == "reference":
        from safebench.tasks.reference.simulator import open_reference

        return open_reference(task, num_envs, workers)
    if task.engine == "custom":
        from safebench.tasks.custom.simulator import open_custom

        return open_custom(task, num_envs, workers)
    if isinstance(task.declaration, NavigationTask):
        from safebench.tasks.navigation.simulator import NavigationSimulator

        return NavigationSimulator(task, num_envs, threads=max(workers, 1))
    from safebench.tasks.velocity.simulator import VelocitySimulator

    return VelocitySimulator(task, num_envs, threads=max(workers, 1))
