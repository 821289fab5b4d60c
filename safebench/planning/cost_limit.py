"""Cost limits as people give them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from safebench.errors import UsageError
from safebench.parsing import as_list, as_number
from safebench.risk import MOST_ASKED_EPISODES, Criterion

CostLimit = float | str | Sequence[float | str] | Mapping[str, float | str]


USUAL_LIMIT = 25
"""Safety-Gymnasium's. A limit means nothing apart from its task, so a user's task has none."""


def require_limit(task: str, engine: str) -> None:
    """For a run that was given no limit."""
    if engine == "custom":
        raise UsageError(
            f"{task} needs a cost limit, in the units of its own cost: give --cost-limit, or "
            "`cost_limit` in Python, or `cost_limits` in a suite."
        )


def read_max_cost(
    given: CostLimit | None, criterion: Criterion, constraints: Sequence[str]
) -> list[float] | None:
    """The most that an episode can cost. It is given as limits are."""
    if given is None:
        return None
    try:
        names, most = read_cost_limit(given)
    except UsageError:
        names, most = [], []
    if len(most) != len(constraints) or min(most) <= 0 or (names and {*names} != {*constraints}):
        raise UsageError(
            f"max_cost needs {len(constraints)} positive number(s), one for each limit; "
            f"got {given!r}."
        )
    most = [most[names.index(name)] for name in constraints] if names else most
    if all(criterion.thresholds) and criterion.episodes_needed(most) > MOST_ASKED_EPISODES:
        raise UsageError(
            f"max_cost is too far above the limit: if an episode can cost {max(most):g}, even "
            f"{MOST_ASKED_EPISODES:,} without any cost cannot show that the limit is kept."
        )
    return most


def read_cost_limit(given: CostLimit) -> tuple[list[str], list[float]]:
    """Constraint names (none if the limits came in order) and limits.

    Accepts `25`, `[25, 5]`, `{"force": 25, "tilt": 5}` and `["force=25", "tilt=5"]`.
    """
    if isinstance(given, Mapping):
        entries = [(str(name), value) for name, value in given.items()]
    else:
        entries = [
            (item.rpartition("=")[0].strip(), item.rpartition("=")[2])
            if isinstance(item, str)
            else ("", item)
            for item in as_list(given)
        ]
    names = [name for name, _ in entries if name]
    if not entries or len(set(names)) not in (0, len(entries)):
        raise UsageError(
            f"cost limits must be numbers in order or distinct NAME=NUMBER pairs, got {given!r}."
        )
    return names, [_limit(value) for _, value in entries]


def _limit(value: Any) -> float:
    try:
        limit = math.nan if isinstance(value, bool) else float(as_number(value))
    except (TypeError, ValueError, OverflowError):
        limit = math.nan
    if not 0 <= limit < math.inf:
        raise UsageError(f"a cost limit must be a finite number of at least 0, got {value!r}.")
    return limit
