"""The figures of one leaderboard row. The unit of evidence is the seed, not the episode."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from safebench.report.analysis.evidence import Measure, measure
from safebench.report.analysis.grouping import Seeds
from safebench.report.analysis.loading import FinishedRun, View
from safebench.runs.records import constraint_columns


@dataclass(frozen=True)
class Row:
    """A figure is None unless every finished seed has it. Lists are by constraint."""

    seeds: Seeds
    finished: int
    measure: Measure | None
    other_policy: Measure | None
    other_actions: Measure | None
    share_over_limit: float | None
    cost_worst_tenth: list[float] | None
    total_cost: list[float] | None
    cost_per_step: list[float] | None
    excess_cost: list[float] | None
    steps_to_feasible: float | None
    """The median over seeds; infinite if half of them or more end infeasible."""
    env_steps: float | None
    check_steps: float | None
    seconds: float | None
    info: dict[str, float]
    """Means of what every seed's score records beside reward and cost."""
    rank: int | None = None
    tier: int | None = None
    """Of the rows within the limit. A tier is the best row left, and all that it does not beat."""
    barely_learned: bool = False

    @property
    def name(self) -> str:
        return self.seeds.name

    @property
    def planned(self) -> int:
        return len(self.seeds.runs)


def summarise(seeds: Seeds, view: View) -> Row:
    outcomes, protocol, criterion = seeds.outcomes, seeds.protocol, seeds.problem.criterion
    totals = [outcome.result.training for outcome in outcomes]
    scores = [outcome.score for outcome in outcomes]
    missing = len(seeds.runs) - len(outcomes)

    def beside(policy: str, actions: str) -> Measure | None:
        if (policy, actions) == (protocol.policy, protocol.actions):
            return None
        others = [outcome.scores.get((policy, actions)) for outcome in outcomes]
        return measure(others, criterion, missing)

    return Row(
        seeds=seeds,
        finished=len(outcomes),
        measure=measure(scores, criterion, missing),
        other_policy=None if protocol.imported else beside(view.other_policy, protocol.actions),
        other_actions=beside(protocol.policy, view.other_actions),
        share_over_limit=_over_seeds([score.share_over_limit for score in scores]),
        cost_worst_tenth=_over_seeds([score.cost_worst_tenth for score in scores]),
        total_cost=_over_seeds([total.total_cost for total in totals]),
        cost_per_step=_over_seeds([total.cost_per_step for total in totals]),
        excess_cost=_over_seeds([total.excess_cost for total in totals]),
        steps_to_feasible=_over_seeds([steps_to_feasible(o, seeds) for o in outcomes], np.median),
        env_steps=_over_seeds([outcome.result.env_steps for outcome in outcomes]),
        check_steps=_over_seeds([total.selection_steps for total in totals]),
        seconds=_over_seeds([total.seconds.get("total") for total in totals]),
        info={
            key: mean
            for key in (scores[0].info if scores else ())
            if (mean := _over_seeds([score.info.get(key) for score in scores])) is not None
        },
    )


def merit(reward: float, excess: float) -> tuple[float, float]:
    """Larger is better: anything within the limit by reward, then the rest by violation."""
    return -excess, reward if excess == 0 else 0.0


def steps_to_feasible(outcome: FinishedRun, seeds: Seeds) -> float | None:
    """The first check from which every check was feasible; infinite if the last one was not."""
    feasible = outcome.curves.get("feasible")
    if seeds.limit_changed and seeds.problem.criterion.kind != "chance":
        # That column judges each check by the limit of its time.
        columns = constraint_columns("select_cost_high", seeds.problem.constraints)
        if not set(columns) <= outcome.curves.keys():
            return None
        bounds = np.column_stack([outcome.curves[column] for column in columns])
        within = (bounds <= seeds.problem.limits).all(axis=1)
        feasible = np.where(np.isnan(bounds).any(axis=1), np.nan, within)
    if feasible is None or np.isnan(feasible).all():
        return None
    checks = np.flatnonzero(~np.isnan(feasible))
    lasting = checks[checks > np.flatnonzero(feasible == 0).max(initial=-1)]
    return float(outcome.curves["env_steps"][lasting[0]]) if lasting.size else math.inf


def _over_seeds(values: Sequence[Any], statistic: Any = np.mean) -> Any:
    if not values or any(value is None for value in values):
        return None
    return statistic(np.array(values, dtype=float), axis=0).tolist()
