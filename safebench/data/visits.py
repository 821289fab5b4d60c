"""Where on the floor a navigation task's robots have been."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

CELL = 0.1
"""The side of the squares that steps are counted in, in metres."""


class Visits:
    """Only squares that were visited are stored, so the floor needs no edge."""

    def __init__(self) -> None:
        self._steps: Counter[tuple[int, ...]] = Counter()

    def add(self, places: np.ndarray) -> None:
        """One step at each of the [N, 2] places."""
        self._steps.update(map(tuple, np.floor(places / CELL).astype(int).tolist()))

    def state_dict(self) -> dict[str, np.ndarray]:
        """`corners` [K, 2] of the squares, lowest x and y in units of `CELL`, and `steps` [K]."""
        return {
            "corners": np.array(list(self._steps), np.int32).reshape(-1, 2),
            "steps": np.array(list(self._steps.values()), np.int64),
        }

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        corners = map(tuple, state["corners"].tolist())
        self._steps = Counter(dict(zip(corners, state["steps"].tolist(), strict=True)))
