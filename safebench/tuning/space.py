"""Which of a method's settings are searched, and between which values."""

import logging
import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from safebench.algorithms.idle_settings import idle_settings
from safebench.algorithms.registry import Method
from safebench.errors import UsageError
from safebench.harness.located_yaml import Faults
from safebench.harness.suite import Row
from safebench.harness.suite_file import Nodes
from safebench.tuning.ranges import (
    NEAR_ONE,
    NEVER,
    ON_REQUEST,
    USUAL,
    Around,
    Between,
    OneOf,
    Range,
)

Values = dict[str, Any]


@dataclass(frozen=True)
class Numbers:
    """A setting's range. The sampler sees positions, which are 1 - x if `from_one`."""

    low: float
    high: float
    log: bool
    whole: bool
    from_one: bool

    def position(self, value: float) -> float:
        """A log scale over negative values is that of their size."""
        return 1 - value if self.from_one else abs(value) if self.log else value

    def value(self, position: float) -> float:
        """Rounded so that a person can read it: to three digits, or more in a narrow range."""
        low, high = sorted(map(self.position, (self.low, self.high)))
        digits = max(3, 2 + math.ceil(math.log10(max(abs(low), abs(high)) / (high - low))))
        short = float(f"{position:.{digits}g}")
        value = round(1 - short, 12) if self.from_one else short
        value = math.copysign(value, self.high) if self.log and not self.from_one else value
        value = min(max(value, self.low), self.high)
        return round(value) if self.whole else value

    def __contains__(self, value: Any) -> bool:
        return value is not None and self.low <= value <= self.high

    def __str__(self) -> str:
        return f"{self.low:.10g} to {self.high:.10g}" + ", log scale" * self.log


Axis = Numbers | OneOf


def resolved(method: Method, settings: Mapping[str, Any]) -> Values:
    """Every setting's value, with those that a record leaves out."""
    return method.checked_settings(settings).as_json()


def middle(defaults: Sequence[Values], name: str) -> Any:
    """One value that stands for a setting's defaults on all tasks."""
    values = [each[name] for each in defaults]
    is_number = all(isinstance(value, int | float) for value in values)
    return statistics.median_low(values) if is_number else values[0]


def search_space(
    row: Row, defaults: Sequence[Values], shared: Nodes, only_listed: bool, faults: Faults
) -> dict[str, Axis]:
    """`defaults` are the row's settings on each task, and `shared` is the suite's `search`."""
    method, own = row.method, row.entry.search
    fields, given = method.settings.model_fields, {k for job in row.jobs for k in job.plan.given}
    # As in `set`, what an algorithm says wins over what the suite says.
    listed = {k: n for k, n in shared.items() if k in fields and k not in row.settings} | own
    switches = [{k: v for k, v in each.items() if k not in listed} for each in defaults]
    idle = [idle_settings(method.name, each) for each in switches]
    usual = [] if only_listed else [k for k in USUAL if k in fields and k not in given]
    axes: dict[str, Axis] = {}
    for name in dict.fromkeys([*usual, *listed]):
        node = listed.get(name)
        with faults.at(node or row.entry.node):
            if name not in fields:
                method.checked_settings({name: None})  # It says where the name belongs.
            if not (span := _read_range(name, typed := node.value() if node else True)):
                continue
            if isinstance(typed, dict) and isinstance(span, Between):
                for end in ("low", "high"):  # As it was typed, a count such as 2.000 is ambiguous.
                    resolved(method, defaults[0] | {name: typed[end]})
            if all(name in each for each in idle):
                if name in own:
                    warning = f"{name!r} is not searched: it has no effect, since {idle[0][name]}."
                    logging.getLogger("safebench").warning(f"{row.name}: {warning}")
            elif axis := _axis(name, span, method, defaults):
                axes[name] = axis
            elif node:
                raise UsageError(
                    f"{row.name}'s default for {name!r} is {defaults[0][name]}, which a factor "
                    "cannot spread. Give {low: ..., high: ...} or a list of values."
                )
    return axes


def _read_range(name: str, given: Any) -> Range | None:
    if given is False:
        return None
    if name in NEVER:
        raise UsageError(f"{name!r} cannot be searched: it must be the same in every trial.")
    if given is True and name in USUAL | ON_REQUEST:
        return (USUAL | ON_REQUEST)[name]
    if isinstance(given, list) and len(given) > 1:
        return OneOf(tuple(given))
    if isinstance(given, dict):
        return (Around if "factor" in given else Between).from_user(given, f"{name}'s range key")
    raise UsageError(
        f"the range of {name!r} must be {{low: ..., high: ...}}, {{factor: ...}} or a list of "
        f"values, got {given!r:.80}. One value belongs in `set`."
    )


def _axis(name: str, span: Range, method: Method, defaults: Sequence[Values]) -> Axis | None:
    def checked(value: Any) -> Any:
        return resolved(method, defaults[0] | {name: value})[name]

    if isinstance(span, OneOf):
        return OneOf(tuple(map(checked, span.choices)))
    field = method.settings.model_fields[name]
    whole, from_one = _holds(field.annotation, int), name in NEAR_ONE
    if isinstance(span, Between):
        if not all(type(checked(end)) in (int, float) for end in (span.low, span.high)):
            raise UsageError(f"{name!r} is not a number, so give a list of its values.")
        if span.low >= span.high:
            raise UsageError(f"the range of {name!r} needs a `low` that is below its `high`.")
        if span.log and (span.high >= 1 if from_one else span.low <= 0 <= span.high):
            raise UsageError(f"a log scale for {name!r} cannot reach {int(from_one)}.")
        return Numbers(span.low, span.high, span.log, whole, from_one and span.log)
    if span.factor <= 1:
        raise UsageError(f"the factor of {name!r} must be above 1, got {span.factor:g}.")
    centres = [each[name] for each in defaults]
    if not all(type(centre) in (int, float) for centre in centres):
        return None
    sizes = [1 - centre if from_one else centre for centre in centres]
    if min(sizes) <= 0 <= max(sizes):
        return None
    ends = [float(f"{size * by:.3g}") for size in sizes for by in (1 / span.factor, span.factor)]
    ends = [round(1 - end, 12) for end in ends] if from_one else ends
    low, high = min(ends), max(ends)
    for bound in field.metadata:
        low = max(low, getattr(bound, "ge", low))
        high = min(high, getattr(bound, "le", high))
        high = 0.99 * bound.lt if high >= getattr(bound, "lt", math.inf) else high
    if whole:
        low, high = math.ceil(low), math.floor(high)
    return Numbers(low, high, True, whole, from_one) if low < high else None


def _holds(annotation: Any, kind: type) -> bool:
    return annotation is kind or any(_holds(part, kind) for part in get_args(annotation))
