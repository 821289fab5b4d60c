"""Cost limits as people give them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from safebench.errors import UsageError
from safebench.parsing import as_list, as_number

CostLimit = float | str | Sequence[float | str] | Mapping[str, float | str]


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
