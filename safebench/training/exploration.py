"""What a navigation run keeps of its exploration, for `safebench render --view exploration`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from safebench.algorithms.base import SafeAlgorithm
from safebench.data import seeds
from safebench.data.visits import Visits
from safebench.tasks.catalog import Task
from safebench.tasks.navigation.declaration import NavigationTask

_GRID, _HEADINGS = 41, 16
_MARGIN = 1.0
"""How far the map goes beyond the arena, in metres."""


def exploration_record(
    task: Task, seed: int, visits: Visits, algorithm: SafeAlgorithm
) -> dict[str, Any]:
    """The content of `exploration.safetensors`. `bonus` is None without `rnd_weight`."""
    assert isinstance(task.declaration, NavigationTask)
    half_side = task.declaration.arena + _MARGIN
    layouts = seeds.episode_seeds(seed, "report", 0, _HEADINGS)
    bonus = None
    if (novelty := getattr(algorithm, "novelty", None)) is not None:
        policy, actor = algorithm.policy, algorithm.policy.actor()

        def bonus_of(obs: np.ndarray) -> np.ndarray:
            inputs = torch.from_numpy(actor.first_input(obs)).to(algorithm.device)
            with torch.no_grad():
                return novelty.bonus(policy.features(inputs)).numpy(force=True)

        bonus = _over_the_floor(bonus_of, task, layouts, half_side)
    return visits.state_dict() | {
        "half_side": half_side,
        "layout_seed": layouts[0],
        "bonus": bonus,
    }


def _over_the_floor(
    value_of: Callable[[np.ndarray], np.ndarray], task: Task, layouts: np.ndarray, half_side: float
) -> np.ndarray:
    """[y, x] at the centres of a grid of squares.

    A robot observes the objects around it and not its place, so a map is of one layout: the first.
    The others only supply headings, over which the value is averaged.
    """
    from safebench.tasks.navigation.simulator import NavigationSimulator  # Slow to load.

    centres = ((np.arange(_GRID) + 0.5) / _GRID * 2 - 1) * half_side
    with NavigationSimulator(task.behind(None), len(layouts)) as simulator:
        simulator.reset(np.arange(len(layouts)), layouts)
        rows = [np.concatenate([simulator.observe_from(x, y) for x in centres]) for y in centres]
    return np.array([value_of(row).reshape(_GRID, -1).mean(axis=1) for row in rows])
