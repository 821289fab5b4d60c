"""Scoring a run's policy over a range of one task argument or disturbance.

Every value plays the same list of episodes, so its change from the run's own task is paired.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from safebench.common.errors import UsageError
from safebench.common.parsing import Declared, Float, Items
from safebench.evaluation.rescoring import Playing, Rescoring
from safebench.runs.folder import RunFolder
from safebench.runs.results import Evaluation, StressScore
from safebench.tasks.catalog import Task
from safebench.tasks.disturbances import PREFIX, Disturbances
from safebench.verdicts.intervals import mean_interval

MOST_VALUES = 100


class _Ranges(Declared):
    vary: dict[str, Items[Float]] = Field(min_length=1)


class _Case(NamedTuple):
    key: str
    value: float
    changed: Rescoring
    origin: Rescoring


def read_ranges(vary: Any) -> dict[str, list[float]]:
    ranges = _Ranges.from_user({"vary": vary}, "argument").vary
    for key, values in ranges.items():
        if not 0 < len(values) <= MOST_VALUES:
            raise UsageError(f"{key} needs 1 to {MOST_VALUES} numbers, such as {key}=1,2,4.")
    names = (key.replace("-", "_").removeprefix(PREFIX) for key in ranges)
    return {name: list(values) for name, values in zip(names, ranges.values(), strict=True)}


def stress_scores(
    runs: Sequence[RunFolder],
    ranges: Mapping[str, Sequence[float]],
    playing: Playing,
    jobs: int,
    on_progress: Callable[[int, int], None],
) -> list[StressScore]:
    """All that can be refused is refused before any episode is played."""
    own = (Rescoring(run, policy=playing.policy, actions=playing.actions) for run in runs)
    cases = [case for each in own for case in _cases(each, ranges)]
    distinct = list(dict.fromkeys(each for case in cases for each in case[2:]))

    def play(each: Rescoring) -> Evaluation:
        return each.settle(playing.episodes or each.usual_episodes, playing.workers)

    # The fast engine's kernels release the GIL. Users' code may draw from global generators.
    is_compiled = all(each.task.engine == "fast" and not _runs_code(each) for each in distinct)
    played = {}
    with ExitStack() as stack:
        pool = ThreadPoolExecutor(jobs)
        stack.callback(pool.shutdown, cancel_futures=True)
        results = (pool.map if is_compiled else map)(play, distinct)
        for each, evaluation in zip(distinct, results, strict=True):
            played[each] = evaluation
            on_progress(len(played), len(distinct))
    return [_paired(case, played[case.changed], played[case.origin]) for case in cases]


def _cases(own: Rescoring, ranges: Mapping[str, Sequence[float]]) -> Iterator[_Case]:
    """The run's own value is always among them. Where it is not known, the first stands for it."""
    unchanged = own.under({})
    for key, values in ranges.items():
        name = PREFIX + key if key in Disturbances.model_fields else key
        trained = _own_value(own.task, name)
        changed = {} if trained is None else {trained: unchanged}
        for value in (value for value in values if value not in changed):
            try:
                changed[value] = own.under({name: int(value) if value.is_integer() else value})
            except UsageError as error:
                raise UsageError(f"{own.folder.path} with {key}={value:g}: {error}") from None
        origin = next(iter(changed.values()))
        yield from (_Case(key, value, changed[value], origin) for value in sorted(changed))


def _runs_code(each: Rescoring) -> bool:
    return bool(each.task.filter) or "controller" in each.packed


def _own_value(task: Task, name: str) -> float | None:
    declared = task.declaration.model_dump() if task.declaration else {}
    value = (declared | task.recorded_args).get(name, 0 if name.startswith(PREFIX) else None)
    return float(value) if isinstance(value, int | float) else None


def _paired(case: _Case, changed: Evaluation, origin: Evaluation) -> StressScore:
    costs = np.subtract(changed.costs, origin.costs).T
    return StressScore(
        run=case.changed.folder.record().key(),
        key=case.key,
        value=case.value,
        is_origin=case.changed is case.origin,
        score=changed.score,
        reward_change=mean_interval(np.subtract(changed.rewards, origin.rewards)),
        cost_change=list(map(mean_interval, costs)),
    )
