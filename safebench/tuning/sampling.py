"""New settings to try, from Optuna's tree-structured Parzen estimator (TPE).

The study is built afresh from the trials each time. So Optuna stores nothing, and the same trials
always lead to the same proposals.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna import distributions

from safebench.tuning.ranges import OneOf
from safebench.tuning.space import Axis, Values

_RANDOM_TRIALS = 6
_TRIES = 200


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
