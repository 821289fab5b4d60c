"""Which of a method's settings are searched, between which values, and which to try next.

Proposals come from Optuna's tree-structured Parzen estimator (TPE). Its study is built afresh from
the trials each time, so Optuna stores nothing, and the same trials lead to the same proposals.
"""

import logging
import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import optuna
from optuna import distributions

from safebench.algorithms.declaring import Around, Between, OneOf, Range
from safebench.algorithms.off_policy.settings import SamplerSettings
from safebench.algorithms.registry import Method
from safebench.algorithms.settings import Protocol
from safebench.common.errors import UsageError
from safebench.common.located_yaml import Faults
from safebench.common.parsing import Declared, Float
from safebench.harness.suite import SuiteRow
from safebench.harness.suite_file import Nodes

Values = dict[str, Any]
_RANDOM_TRIALS = 6
_TRIES = 200


class _Factor(Declared):
    factor: Float


class _Bounds(Declared):
    low: Float
    high: Float
    log: bool = False


@dataclass(frozen=True)
class NumericRange:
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


Axis = NumericRange | OneOf


def resolved(method: Method, settings: Mapping[str, Any]) -> Values:
    return method.checked_settings(settings).as_json()


def middle(defaults: Sequence[Values], name: str) -> Any:
    """One value that stands for a setting's defaults on all tasks."""
    values = [each[name] for each in defaults]
    is_number = all(isinstance(value, int | float) for value in values)
    return statistics.median_low(values) if is_number else values[0]


def search_space(
    row: SuiteRow, defaults: Sequence[Values], shared: Nodes, only_listed: bool, faults: Faults
) -> dict[str, Axis]:
    """`defaults` are the row's settings on each task, and `shared` is the suite's `search`."""
    method, own = row.method, row.entry.search
    fields, given = method.settings.offered(), {k for job in row.jobs for k in job.plan.given}
    # As in `set`, what an algorithm says wins over what the suite says.
    listed = {k: n for k, n in shared.items() if k in fields and k not in row.settings} | own
    switches = [{k: v for k, v in each.items() if k not in listed} for each in defaults]
    idle = list(map(method.idle, switches))
    usual = [k for k in fields if method.settings.use_of(k).is_usually_searched and k not in given]
    axes: dict[str, Axis] = {}
    for name in dict.fromkeys([*([] if only_listed else usual), *listed]):
        node = listed.get(name)
        with faults.at(node or row.entry.node):
            if name not in fields:
                method.checked_settings({name: None})  # It says where the name belongs.
            if not (span := _read_range(method, name, typed := node.value() if node else True)):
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


def _read_range(method: Method, name: str, given: Any) -> Range | None:
    if given is False:
        return None
    if name in Protocol.model_fields | SamplerSettings.model_fields:
        raise UsageError(f"{name!r} cannot be searched: it must be the same in every trial.")
    if given is True:
        return method.settings.use_of(name).search
    if isinstance(given, list) and len(given) > 1:
        return OneOf(tuple(given))
    if isinstance(given, dict):
        kind, keys = (Around, _Factor) if "factor" in given else (Between, _Bounds)
        return kind(**dict(keys.from_user(given, f"{name}'s range key")))
    raise UsageError(
        f"the range of {name!r} must be {{low: ..., high: ...}}, {{factor: ...}} or a list of "
        f"values, got {given!r:.80}. One value belongs in `set`."
    )


def _axis(name: str, span: Range, method: Method, defaults: Sequence[Values]) -> Axis | None:
    def checked(value: Any) -> Any:
        return resolved(method, defaults[0] | {name: value})[name]

    if isinstance(span, OneOf):
        return OneOf(tuple(map(checked, span.choices)))
    field = method.settings.offered()[name]
    whole, from_one = _holds(field.annotation, int), method.settings.use_of(name).near_one
    if isinstance(span, Between):
        if not all(type(checked(end)) in (int, float) for end in (span.low, span.high)):
            raise UsageError(f"{name!r} is not a number, so give a list of its values.")
        if span.low >= span.high:
            raise UsageError(f"the range of {name!r} needs a `low` that is below its `high`.")
        if span.log and (span.high >= 1 if from_one else span.low <= 0 <= span.high):
            raise UsageError(f"a log scale for {name!r} cannot reach {int(from_one)}.")
        return NumericRange(span.low, span.high, span.log, whole, from_one and span.log)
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
    return NumericRange(low, high, True, whole, from_one) if low < high else None


def _holds(annotation: Any, kind: type) -> bool:
    return annotation is kind or any(_holds(part, kind) for part in get_args(annotation))


def propose(
    axes: Mapping[str, Axis], tried: Sequence[tuple[Values, float | None]], count: int
) -> list[Values]:
    """`count` points that are not among those `tried`, or fewer if there are no more.

    A point that was tried has its score, or None if it has yet to get one.
    """
    space = {name: _distribution(axis) for name, axis in axes.items()}
    study = _new_study(seed=len(tried))
    for values, score in tried:
        at = {name: _position(axes[name], values[name]) for name in axes}
        inside = {name: position for name, position in at.items() if position is not None}
        if score is not None:
            known = {name: space[name] for name in inside}
            study.add_trial(optuna.create_trial(params=inside, distributions=known, value=score))
    seen = [{name: values[name] for name in axes} for values, _ in tried]
    found: list[Values] = []
    while len(found) < count:
        for _ in range(_TRIES):
            values = {k: _value(axes[k], at) for k, at in study.ask(space).params.items()}
            if values not in seen + found:
                found.append(values)
                break
            # Among few choices, TPE would offer its favourite for ever.
            study.sampler = optuna.samplers.RandomSampler(seed=len(study.get_trials(False)))
        else:
            break
    return found


def _new_study(seed: int) -> optuna.Study:
    sampler = optuna.samplers.TPESampler(
        n_startup_trials=_RANDOM_TRIALS, multivariate=True, constant_liar=True, seed=seed
    )
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # It announces every study.
    study = optuna.create_study(direction="maximize", sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    return study


def _distribution(axis: Axis) -> distributions.BaseDistribution:
    if isinstance(axis, OneOf):
        return distributions.CategoricalDistribution(range(len(axis.choices)))
    low, high = sorted((axis.position(axis.low), axis.position(axis.high)))
    if axis.whole:
        return distributions.IntDistribution(int(low), int(high), log=axis.log)
    return distributions.FloatDistribution(low, high, log=axis.log)


def _position(axis: Axis, value: Any) -> float | None:
    """None for a value outside the range, as a default may be."""
    if value not in axis:
        return None
    return axis.choices.index(value) if isinstance(axis, OneOf) else axis.position(value)


def _value(axis: Axis, position: Any) -> Any:
    return axis.choices[position] if isinstance(axis, OneOf) else axis.value(position)
