"""Opens the simulator that a task calls for. Engines load on demand: each is slow to import."""

from safebench.tasks.catalog import Task
from safebench.tasks.navigation.declaration import NavigationTask
from safebench.tasks.simulator import Simulator


def open_simulator(task: Task, num_envs: int, workers: int = 0) -> Simulator:
    """`workers` is how many threads or processes share the stepping; it never changes results."""
    if isinstance(task.declaration, NavigationTask):
        from safebench.tasks.navigation.simulator import NavigationSimulator

        return NavigationSimulator(task, num_envs, threads=max(workers, 1))
    from safebench.tasks.velocity.simulator import VelocitySimulator

    return VelocitySimulator(task, num_envs, threads=max(workers, 1))
