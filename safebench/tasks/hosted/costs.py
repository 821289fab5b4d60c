"""Finding each constraint's cost in what an environment's `step` returned.

A cost that is missing, or has more or fewer entries than there are limits, is an error: it is
never taken as zero and never summed.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from safebench.common.errors import UsageError, unknown_name
from safebench.common.names import TOTAL_COST

NUMBERS = frozenset([bool, int, float, np.bool_, np.int64, np.float32, np.float64])
"""The usual types of one number, which need no closer look."""


def names_in_order(cost: Any, count: int) -> tuple[str, ...]:
    """The constraints that `count` unnamed limits stand for, given one step's cost.

    A count of 0 stands for as many as that cost has.
    """
    count = count or len(
        _entries(list(cost.values()) if isinstance(cost, Mapping) else cost, "the cost")
    )
    if count == 1:
        return (TOTAL_COST,)
    if isinstance(cost, Mapping) and len(cost) == count:
        return tuple(map(str, cost))
    return tuple(map(str, range(count)))


def cost_reader(constraints: Sequence[str]) -> Callable[[Any, Mapping[str, Any]], Sequence[Any]]:
    """`read_costs` for these constraints, with a short way for a number and for a dict of them."""
    is_total, several = list(constraints) == [TOTAL_COST], len(constraints) > 1
    pick = operator.itemgetter(*constraints)

    def read(cost: Any, info: Mapping[str, Any]) -> Sequence[Any]:
        try:
            if type(cost) is dict:
                values = pick(cost) if several else (pick(cost),)
                if NUMBERS.issuperset(map(type, values)):
                    return values
            elif is_total and type(cost) in NUMBERS:
                return (cost,)
        except KeyError:
            pass
        return read_costs(cost, info, constraints)

    return read


def read_costs(cost: Any, info: Mapping[str, Any], constraints: Sequence[str]) -> list[float]:
    """One number per constraint. `cost` is a number, a vector, a dict, or None if there is none."""
    by_name = {str(key): value for key, value in cost.items()} if isinstance(cost, Mapping) else {}
    numbered = set(constraints) == set(map(str, range(len(constraints))))
    if (numbered or list(constraints) == [TOTAL_COST]) and not by_name.keys() >= set(constraints):
        entries = _entries(list(by_name.values()) if by_name else cost, "the cost")
        if len(entries) != len(constraints):
            names = list(by_name) or named_in(info)
            advice = f", or name them from: {', '.join(names)}" if names else ""
            raise UsageError(
                f"the environment's cost has {len(entries)} value(s), and {len(constraints)} "
                f"cost limit(s) were given. Give one limit for each value{advice}."
            )
        return [entries[int(name)] for name in constraints] if numbered else entries
    return [_named_cost(name, by_name, cost, info) for name in constraints]


def _named_cost(name: str, by_name: dict[str, Any], cost: Any, info: Mapping[str, Any]) -> float:
    if name in by_name:
        value = by_name[name]
    elif f"cost_{name}" in info:
        value = info[f"cost_{name}"]
    elif name == TOTAL_COST and not by_name:
        value = cost
    else:
        raise UsageError(
            f"{unknown_name('cost', name, [*by_name, *named_in(info)])} A named cost must be in "
            f"a dict cost or in info['cost_{name}'] on every step; a vector's limits go in order."
        )
    entries = _entries(value, f"the cost {name!r}")
    if len(entries) != 1:
        raise UsageError(f"the cost {name!r} has {len(entries)} values, and it takes 1 limit.")
    return entries[0]


def named_in(info: Mapping[str, Any]) -> list[str]:
    return [key[5:] for key in map(str, info) if key.startswith("cost_")]


def _entries(value: Any, what: str) -> list[float]:
    if value is None:
        raise UsageError(
            f"the environment's step did not report {what}. Return (obs, reward, cost, terminated, "
            "truncated, info), or put it in info['cost'] on every step, as 0 where there is none."
        )
    try:
        return [float(entry) for entry in np.ravel(value)]
    except (TypeError, ValueError):
        raise UsageError(f"{what} must be a number or a list of numbers, got {value!r}.") from None
