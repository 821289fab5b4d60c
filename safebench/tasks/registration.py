"""Registers the fast engine's tasks with Gymnasium as `safebench/<id>`."""

import gymnasium

from safebench.tasks.navigation.declaration import NAVIGATION_TASKS
from safebench.tasks.velocity.declaration import VELOCITY_TASKS


def register_tasks() -> None:
    for name, declaration in (NAVIGATION_TASKS | VELOCITY_TASKS).items():
        gymnasium.register(
            f"safebench/{name}",
            entry_point="safebench.tasks.gymnasium_api:under_time_limit",
            vector_entry_point="safebench.tasks.gymnasium_api:BatchedEnv",
            max_episode_steps=declaration.max_episode_steps,
            kwargs={"task": name},
        )
