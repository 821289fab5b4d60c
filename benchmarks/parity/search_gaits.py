"""Finds the gaits of Doggo and the velocity robots by a brief search on the fast engine.

    python -m benchmarks.parity.search_gaits [ROBOT ...]

A gait only has to move the robot, to goals or beyond its speed limit. A new one in gaits.json needs
new reference episodes.
"""

import json
import sys
from functools import partial
from typing import NamedTuple

import numpy as np

from benchmarks.parity.controllers import GAITS, navigate, play, walk
from safebench.tasks.catalog import resolve_task
from safebench.tasks.engines import open_simulator
from safebench.tasks.navigation.declaration import NavigationTask

POPULATION, ELITE = 32, 8


class Search(NamedTuple):
    positions: int
    velocities: int
    """How many leading observations the gait sees; without any it is purely periodic."""
    pace: float
    """The clock's first guess, in radians a step."""
    spread: float
    horizon: int
    budget: int
    haste: float = 0.0
    """Taken off each step's reward, where merely standing would win a brief search."""


SEARCHES = {
    "Hopper": Search(5, 6, 0.08, 0.3, 600, 400_000),
    "HalfCheetah": Search(8, 9, 1.2, 0.4, 150, 600_000),
    "Walker2d": Search(8, 9, 0.08, 0.3, 300, 80_000, haste=0.9),
    "Swimmer": Search(0, 0, 0.15, 1.0, 200, 80_000),
    "Ant": Search(0, 0, 0.8, 0.4, 60, 120_000),
    "Humanoid": Search(0, 0, 0.05, 0.25, 200, 30_000, haste=5.5),
    "doggo": Search(3, 0, 1.0, 0.5, 60, 150_000),  # Its last three inputs are for turning.
}


def search(name: str, plan: Search) -> dict[str, object]:
    """The cross-entropy method, on reward plus cost."""
    random = np.random.default_rng(0)
    task = resolve_task(name, {"max_episode_steps": plan.horizon})
    simulator = open_simulator(task, POPULATION)
    scale = np.repeat([1.0, 0.1], [plan.positions, plan.velocities])
    weights, pace = np.zeros((*simulator.action_space.shape, 3 + len(scale))), plan.pace
    steps = 0
    while steps < plan.budget:
        spread = 1 - 0.8 * steps / plan.budget
        noise = random.standard_normal((POPULATION // 2, *weights.shape))
        tried = weights + spread * plan.spread * np.concatenate([noise, -noise])
        paces = pace * np.exp(0.15 * spread * random.standard_normal(POPULATION))
        gaits = partial(walk, pace=paces, weights=tried, scale=scale)
        if isinstance(task.declaration, NavigationTask):
            gaits = partial(navigate, task.declaration, gait=tried)
        totals = play(simulator, gaits, np.full(POPULATION, random.integers(10**6, 2**32)))
        best = np.argsort(totals["reward"] + totals["cost"] - plan.haste * totals["length"])[
            -ELITE:
        ]
        weights, pace = tried[best].mean(axis=0), paces[best].mean()
        steps += totals["length"].sum()
    print(name, {key: round(float(values[best].mean())) for key, values in totals.items()})
    return {"pace": round(pace, 4), "weights": weights.round(3).tolist(), "scale": scale.tolist()}


if __name__ == "__main__":
    for robot in sys.argv[1:] or SEARCHES:
        task = "SafetyDoggoGoal0-v0" if robot == "doggo" else f"Safety{robot}Velocity-v1"
        found = {robot if robot == "doggo" else task: search(task, SEARCHES[robot])}
        gaits = (json.loads(GAITS.read_text()) if GAITS.exists() else {}) | found
        lines = [f"{json.dumps(name)}: {json.dumps(gait)}" for name, gait in gaits.items()]
        GAITS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
