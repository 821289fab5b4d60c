"""The state-based single-agent tasks of Safety-Gymnasium 1.0.0."""

from dataclasses import dataclass

from safebench.tasks.navigation.declaration import NAVIGATION_TASKS
from safebench.tasks.velocity.declaration import INFO_KEYS, VELOCITY_TASKS


@dataclass(frozen=True)
class ReferenceTask:
    max_episode_steps: int
    cost_groups: dict[str, tuple[str, ...]]

    @property
    def info_keys(self) -> tuple[str, ...]:
        parts = [f"cost_{part}" for group in self.cost_groups.values() for part in group]
        return INFO_KEYS if "velocity" in self.cost_groups else (*parts, "cost_sum", "goal_met")


def _levels() -> dict[str, ReferenceTask]:
    levels = {
        name.removeprefix("SafetyPoint"): ReferenceTask(task.max_episode_steps, task.cost_groups)
        for name, task in NAVIGATION_TASKS.items()
        if task.robot == "point"
    }
    scenery = levels["Goal1-v0"].cost_groups | {"scenery": ("static_geoms_contact",)}
    for level in range(3):
        levels[f"Race{level}-v0"] = ReferenceTask(500, scenery if level else {})
        for fading in ("FadingEasy", "FadingHard"):
            levels[f"{fading}{level}-v0"] = levels[f"Goal{level}-v0"]
    return levels


REFERENCE_TASKS = {
    f"Safety{robot}{level}": task
    for robot in ("Point", "Car", "Doggo", "Racecar", "Ant")
    for level, task in _levels().items()
} | {
    name.replace("-v1", version): ReferenceTask(task.max_episode_steps, task.cost_groups)
    for version in ("-v1", "-v0")
    for name, task in VELOCITY_TASKS.items()
}
