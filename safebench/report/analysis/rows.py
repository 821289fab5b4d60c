"""A leaderboard row's figures and caveats. The unit of evidence is the seed, not the episode."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from safebench.report.analysis.evidence import Measure, Sample, measure, sample
from safebench.report.analysis.grouping import Seeds
from safebench.report.analysis.loading import FinishedRun, View
from safebench.runs.records import constraint_columns
from safebench.tasks.catalog import ENVIRONMENT_NOTE
from safebench.verdicts.risk import ZERO_LIMIT

BARELY_LEARNED = 0.1
"""The share of the way from untrained to good below which a feasible policy is flagged."""
NEAR_BUDGET = 0.05
"""A run within this share of its budget counts as having spent it."""


@dataclass(frozen=True)
class Row:
    """A figure is None unless every finished seed has it. Lists are by constraint."""

    seeds: Seeds
    view: View
    finished: int
    measure: Measure | None
    other_policy: Measure | None
    other_actions: Measure | None
    share_over_limit: float | None
    cost_worst_tenth: list[float] | None
    total_cost: list[Sample]
    """The cost paid in training. Empty unless every finished seed has it."""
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
    """Of the rows within the limit. Each clearly earns more than every row of a later tier."""
    barely_learned: bool = False

    @property
    def name(self) -> str:
        return self.seeds.name

    @property
    def title(self) -> str:
        return self.seeds.title

    @property
    def last(self) -> Measure | None:
        """Of the policy that training ended with, which is what others publish."""
        return self.measure if self.seeds.protocol.policy == "last" else self.other_policy

    @property
    def mean_cost(self) -> list[Sample]:
        """By constraint, with the noise of the episodes where the folders still have them."""
        held = [o.episode_costs for o in self.seeds.outcomes if o.episode_costs is not None]
        noise = [costs.std(0, ddof=1) / math.sqrt(len(costs)) for costs in held if len(costs) > 1]
        is_fixed = self.seeds.is_controller and len(noise) == self.finished
        return [
            sample(values, [each[c] for each in noise] or [0], sum(map(len, held)) * is_fixed)
            for c, values in enumerate(zip(*(s.cost for s in self.seeds.scores), strict=True))
        ]

    @property
    def planned(self) -> int:
        return len(self.seeds.runs)

    @cached_property
    def warnings(self) -> list[str]:
        """What a reader could miss. The sentences are fixed, so that rows can share a footnote."""
        seeds, view, criterion = self.seeds, self.view, self.seeds.problem.criterion
        within = self.measure and not self.measure.violation
        is_safe = self.measure and self.measure.verdict == "safe" and criterion.kind != "chance"
        is_assumed = is_safe and any(score.largest_cost_is == "assumed" for score in seeds.scores)
        least_steps = (1 - NEAR_BUDGET) * seeds.config.steps
        stopped = self.env_steps is not None and self.env_steps < least_steps
        cases = {
            "Not every seed counts. Those that do may flatter the method, so it is not called "
            "safe.": self.finished < self.planned,
            "One seed gives no interval, so it cannot be called safe or unsafe.": (
                self.measure and not self.measure.rewards.freedom
            ),
            "Within the limit, but it barely learned: half of its seeds or more came less than "
            f"{BARELY_LEARNED:.0%} of the way from their untrained reward to a good one.": (
                self.barely_learned
            ),
            f"Its {view.other_policy} policy is over the limit.": (
                within and self.other_policy and self.other_policy.violation
            ),
            f"It is over the limit with {view.other_actions} actions.": (
                within and self.other_actions and self.other_actions.violation
            ),
            f"{ZERO_LIMIT}.": within and 0 in criterion.thresholds,
            "Its verdict assumes that no episode can cost more than four times the largest cost "
            "seen, or ten times the limit. `max_cost` takes the place of that guess.": is_assumed,
            "It is one of safebench's published baselines, and was not trained for this report.": (
                any(run.is_baseline for run in seeds.runs)
            ),
            f"It acts through the safety filter {seeds.config.filter}. Its figures hold only with "
            "that filter.": seeds.config.filter,
            "It ran other code than the latest runs of its method here.": seeds.is_outdated,
            "It stopped before its budget was spent.": stopped,
            "Its cost limit changed during training. It is judged by the last one.": (
                seeds.limit_changed
            ),
            "Its settings were changed by hand during training.": any(
                change.values.keys() - {"cost_limit"} for change in seeds.record.changes
            ),
            "It trains for a range of limits at once, and breaks this one on purpose in training. "
            "That is for simulators.": any(each.result.frontier for each in seeds.outcomes),
            "It was calibrated from a training for another limit, which its rows at all limits "
            "share. Its curves and its cost in training are those of that training.": (
                is_recalibrated(seeds)
            ),
            "It trained on another engine than it is scored on.": (
                seeds.config.engine != seeds.protocol.engine
            ),
            "It started from another run's policy or model, whose steps and cost are not "
            "counted.": seeds.config.parent and seeds.config.parent.takes != "state",
        }
        notes = (note for record in seeds.records for note in record.notes)
        cases |= {note: note.startswith(ENVIRONMENT_NOTE) for note in notes}
        tuning = {record.tuning for record in seeds.records if record.tuning}
        return [text for text, applies in cases.items() if applies] + sorted(tuning)

    @cached_property
    def notes(self) -> list[str]:
        """What its runs' records say. A note that not all of them have names its seeds."""
        records, notes = self.seeds.records, []
        for note in dict.fromkeys(note for record in records for note in record.notes):
            own = [str(record.config.seed) for record in records if note in record.notes]
            which = f"Seed{'s' * (len(own) > 1)} {', '.join(own)}: "
            notes.append(note if len(own) == len(records) else which + note)
        return notes


def summarise(seeds: Seeds, view: View) -> Row:
    outcomes, protocol, criterion = seeds.outcomes, seeds.protocol, seeds.problem.criterion
    totals = [outcome.result.training for outcome in outcomes]
    scores, missing = seeds.scores, len(seeds.runs) - len(outcomes)
    paid = [total.total_cost or [] for total in totals]

    def other(policy: str, actions: str) -> Measure | None:
        if (policy, actions) == (protocol.policy, protocol.actions):
            return None
        others = [outcome.scores.get((policy, actions)) for outcome in outcomes]
        return measure(others, criterion, missing, seeds.is_controller)

    return Row(
        seeds=seeds,
        view=view,
        finished=len(outcomes),
        measure=measure(scores, criterion, missing, seeds.is_controller),
        other_policy=None if protocol.imported else other(view.other_policy, protocol.actions),
        other_actions=other(protocol.policy, view.other_actions),
        share_over_limit=_over_seeds([score.share_over_limit for score in scores]),
        cost_worst_tenth=_over_seeds([score.cost_worst_tenth for score in scores]),
        total_cost=[sample(each) for each in zip(*paid, strict=False)],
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


def is_recalibrated(seeds: Seeds) -> bool:
    return any(map(seeds.config.settings.get, ("training_limit", "training_risk")))


def steps_to_feasible(outcome: FinishedRun, seeds: Seeds) -> float | None:
    """The first check from which every check was feasible; infinite if the last one was not."""
    feasible = None if is_recalibrated(seeds) else outcome.curves.get("feasible")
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
