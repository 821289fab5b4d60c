"""A folder's trials: their record in `tuning.json`, their ranking, and which get another seed.

This is asynchronous successive halving (Li et al. 2020) with seeds as the resource. Every answer
follows from the trials' scores alone, so the record is all that a resume needs.
"""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from safebench.runs.files import DamagedFile, digest, replace_together, require_replaceable
from safebench.runs.folder import read_record
from safebench.runs.records import FORMAT, Record, RunRecord
from safebench.runs.results import PolicyName, Result
from safebench.verdicts.intervals import violation

_PENALTY = 3
"""Being a third over the limit cancels the whole gap between the worst reward and the best."""
_SHARE_KEPT = 1 / 3


class RunScore(Record):
    """What a trial's run earned with greedy actions."""

    reward: float
    cost: list[float]
    judged: list[float]
    """The statistic that the risk puts under `thresholds`."""
    thresholds: list[float]
    seconds: float

    @classmethod
    def of(cls, result: Result, policy: PolicyName) -> Self:
        score = result.score(policy, "greedy")
        return cls(
            reward=score.reward,
            cost=score.cost,
            judged=score.judged or score.cost,
            thresholds=result.criterion.thresholds,
            seconds=result.training.seconds.get("total", 0),
        )


class Trial(BaseModel):
    number: int
    values: dict[str, Any]
    """The settings that it changes. Trial 0 changes none."""
    scores: dict[int, list[RunScore]] = {}
    """By seed, one for each task and cost limit."""
    error: str | None = None


class History(BaseModel):
    """One method's trials."""

    policy: PolicyName
    bases: list[RunRecord]
    """For each task and cost limit, the run that the trials vary."""
    trials: list[Trial] = []

    @property
    def defaults(self) -> list[dict[str, Any]]:
        """On each task and cost limit, as they were when the search began."""
        return [base.config.settings for base in self.bases]


class Ledger(BaseModel):
    format: int = FORMAT
    methods: dict[str, History] = {}
    sha256: dict[str, str] = {}
    """Of the files that `tune` last wrote beside it."""

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return read_record(path, cls) if path.exists() else cls()
        except DamagedFile as error:
            raise DamagedFile(
                f"{str(error).removesuffix('.')}. Delete it, with trials.csv and tuned.yaml, to "
                "search again. That reuses the runs that have finished."
            ) from None

    def write(self, path: Path, beside: dict[str, bytes]) -> None:
        """With the files beside it, by name."""
        for name in beside:
            require_replaceable(path.with_name(name), self.sha256.get(name), "tune")
        self.sha256 = self.sha256 | {name: digest(content) for name, content in beside.items()}
        files = beside | {path.name: self.model_dump_json().encode() + b"\n"}
        replace_together({path.with_name(name): content for name, content in files.items()})


class TrialStanding(NamedTuple):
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
class SuccessiveHalving:
    trials: list[Trial]
    seeds: Sequence[int]
    rerun_seeds: Sequence[int]
    leaders: int
    ignores_cost: bool = False
    dropped: Container[int] = ()
    """The numbers of trials with a value that the ranges no longer hold."""
    defaults_may_win: bool = True

    @property
    def candidates(self) -> list[Trial]:
        return [trial for trial in self.trials if trial.number not in self.dropped]

    @property
    def all_seeds(self) -> list[int]:
        return [*self.seeds, *self.rerun_seeds]

    def with_seeds(self, seeds: Sequence[int]) -> list[Trial]:
        """The trials that have not failed, and have a score on each of these seeds."""
        return [t for t in self.candidates if t.error is None and t.scores.keys() >= set(seeds)]

    def standings(self, seeds: Sequence[int]) -> dict[int, TrialStanding]:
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
            found[trial.number] = TrialStanding(
                excess == 0, float(reward.mean() - _PENALTY * excess)
            )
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
