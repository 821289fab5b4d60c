"""How a method's trials are judged, and which of them get another seed.

This is asynchronous successive halving (Li et al. 2020) with seeds as the resource. Every answer
follows from the trials' scores alone, so there is no state to lose.
"""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from safebench.statistics import violation
from safebench.tuning.ledger import RunScore, Trial

_PENALTY = 3
"""Being a third over the limit cancels the whole gap between the worst reward and the best."""
_SHARE_KEPT = 1 / 3


class Standing(NamedTuple):
    """Larger is better."""

    within_limit: bool
    score: float


def mean_scores(trial: Trial, seeds: Sequence[int]) -> list[RunScore]:
    """For each task and cost limit, the mean over those of the seeds that the trial has."""
    by_seed = [trial.scores[seed] for seed in seeds if seed in trial.scores]
    return [
        RunScore(
            reward=fmean(run.reward for run in runs),
            cost=np.mean([run.cost for run in runs], axis=0).tolist(),
            judged=np.mean([run.judged for run in runs], axis=0).tolist(),
            thresholds=runs[0].thresholds,
            seconds=fmean(run.seconds for run in runs),
        )
        for runs in zip(*by_seed, strict=True)
    ]


@dataclass(frozen=True)
class Race:
    trials: list[Trial]
    seeds: Sequence[int]
    rerun_seeds: Sequence[int]
    leaders: int
    ignores_cost: bool = False
    dropped: Container[int] = ()
    """The numbers of trials with a value that the ranges no longer hold."""
    defaults_may_win: bool = True

    @property
    def entrants(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.number not in self.dropped]

    @property
    def all_seeds(self) -> list[int]:
        return [*self.seeds, *self.rerun_seeds]

    def with_seeds(self, seeds: Sequence[int]) -> list[Trial]:
        """The trials that have not failed, and have a score on each of these seeds."""
        return [t for t in self.entrants if t.error is None and t.scores.keys() >= set(seeds)]

    def standings(self, seeds: Sequence[int]) -> dict[int, Standing]:
        """By number, of each trial that has the first seed, on those of `seeds` that it has.

        Rewards count from 0, the worst trial's on the first seed, to 1, the best's, so that every
        task has the same weight. The penalty is gradual since one seed's cost is noisy.
        """
        scored = self.with_seeds(self.seeds[:1])
        if not scored:
            return {}
        first = np.array([[run.reward for run in t.scores[self.seeds[0]]] for t in scored])
        worst, spread = first.min(axis=0), np.ptp(first, axis=0)
        found = {}
        for trial in scored:
            means = mean_scores(trial, seeds)
            reward = ([run.reward for run in means] - worst) / np.where(spread > 0, spread, 1)
            excess = (
                0 if self.ignores_cost else fmean(violation(r.judged, r.thresholds) for r in means)
            )
            found[trial.number] = Standing(excess == 0, float(reward.mean() - _PENALTY * excess))
        return found

    def promotions(self, is_closing: bool) -> list[tuple[Trial, int]]:
        """The trials that have earned their next seed, each with that seed.

        The defaults always go on. Once no new trial is coming, enough go on to fill the leaders.
        """
        found = []
        for done, seed in enumerate(self.seeds[1:], start=1):
            standings = self.standings(self.seeds[:done])
            ranked = sorted(
                self.with_seeds(self.seeds[:done]), key=lambda t: -standings[t.number].score
            )
            kept = max(math.ceil(_SHARE_KEPT * len(ranked)), self.leaders * is_closing)
            found += [(t, seed) for t in self._with_defaults(ranked, kept) if seed not in t.scores]
        return found

    def reruns(self) -> list[tuple[Trial, int]]:
        """What the leaders and the defaults have yet to run, before one is chosen."""
        leaders = self._with_defaults(self._ranked(self.seeds), self.leaders)
        return [(t, seed) for t in leaders for seed in self.rerun_seeds if seed not in t.scores]

    def winner(self) -> Trial | None:
        ranked = self._ranked(self.all_seeds)
        allowed = [trial for trial in ranked if trial.number or self.defaults_may_win]
        return next(iter(allowed or ranked), None)

    def _ranked(self, seeds: Sequence[int]) -> list[Trial]:
        """Any trial within the limit comes before all that are not. Ties go to the earlier."""
        standings = self.standings(seeds)
        return sorted(self.with_seeds(seeds), key=lambda t: standings[t.number], reverse=True)

    def _with_defaults(self, ranked: Sequence[Trial], count: int) -> list[Trial]:
        leaders = [trial for trial in ranked if trial.number or self.defaults_may_win][:count]
        return [trial for trial in ranked if trial in leaders or trial.number == 0]
