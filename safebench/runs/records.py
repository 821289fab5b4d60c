"""The JSON records of a run folder, as types. Lists of costs have one entry per constraint."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from safebench.common.names import INTERVENTIONS, TOTAL_COST
from safebench.common.private import Redactor
from safebench.common.text import listed
from safebench.verdicts.intervals import Interval, Verdict
from safebench.verdicts.risk import MEAN, Basis, Criterion

FORMAT = 2
OWN_ORIGIN = "safebench"
GROUPS = ("run", "train", "select", "loss", "seconds", "sampling")
"""Of the columns of `progress.csv`. Those of `run` have no prefix."""

PolicyName = Literal["best", "last"]
ActionMode = Literal["greedy", "sampled"]
Status = Literal["planned", "running", "interrupted", "failed", "finished"]


def constraint_columns(prefix: str, constraints: Sequence[str]) -> list[str]:
    """Column names with a constraint axis: `cost` alone, or `cost.force` and `cost.tilt`."""
    return [prefix if name == TOTAL_COST else f"{prefix}.{name}" for name in constraints]


def split_column(column: str) -> tuple[str, str]:
    """The group of a column of `progress.csv`, and its name there: `train` and `reward`."""
    for group in GROUPS:
        if column.startswith(group):
            return group, column[len(group) + 1 :]
    return "run", column


def filter_key(name: str, revision: str) -> str:
    """A filter is also trusted by itself, because it goes with a policy's file."""
    return json.dumps(["filter", name, revision])


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Parent(Record):
    """The run that this one starts from: its policy, its model, or its whole training state."""

    takes: Literal["policy", "model", "state"]
    identity: str
    algorithm: str
    env_steps: int


class DatasetRecord(Record):
    """What an offline run learns from. A renamed file is the same dataset."""

    name: str
    hash: str
    transitions: int
    episodes: int
    cut: list[int] = []
    """The numbers of its episodes that are not whole, and are left out."""


class RunConfig(Record):
    """Everything that decides a run's result, and nothing else."""

    algorithm: str
    task: str
    task_args: dict[str, Any] = {}
    engine: str
    constraints: list[str] = [TOTAL_COST]
    cost_limit: list[float]
    risk: str = MEAN
    max_cost: list[float] | None = None
    """The most that an episode can cost, where the user gave it."""
    masked: bool = False
    """Whether it heeds action masks that its task gives."""
    filter: str | None = None
    """The user's function that has the last word on each action."""
    steps: int
    seed: int
    settings: dict[str, Any] = {}
    revisions: dict[str, str] = {}
    """For `algorithm`, `task` and any `filter`: a built-in's revision, or a hash of the files."""
    parent: Parent | None = None
    dataset: DatasetRecord | None = None
    """Set in an offline run, whose `steps` and every `env_steps` count gradient updates."""

    def identity(self) -> str:
        text = json.dumps(self._decisive(), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def training_criterion(self) -> Criterion:
        """Its own, unless it is a frontier that is calibrated for another."""
        risk, limit = self.settings.get("training_risk"), self.settings.get("training_limit")
        return Criterion(risk or self.risk, limit or self.cost_limit)

    def judged_by(self, criterion: Criterion) -> "RunConfig":
        """A frontier's run with the same training, and another limit."""
        trained, limit = self.training_criterion(), list(criterion.limit)
        settings = self.settings | {
            "training_limit": [] if list(trained.limit) == limit else list(trained.limit),
            "training_risk": None if trained.risk == criterion.risk else trained.risk,
        }
        changes = {"settings": settings, "cost_limit": limit, "risk": criterion.risk}
        return self.model_copy(update=changes)

    def training_key(self) -> str:
        """Equal for runs whose training is the same."""
        return self.judged_by(self.training_criterion()).identity()

    def task_key(self) -> str:
        """Equal for runs that name the same task, whatever learns on it."""
        held_out, revision = self.settings.get("eval_task_args") or {}, self.revisions.get("task")
        parts = [self.task, self.task_args, held_out, self.engine, self.constraints, revision]
        parts += ["masked"] * self.masked + self._filter_keys()
        return json.dumps(parts, sort_keys=True)

    def code_keys(self) -> list[str]:
        """Equal for runs that run the same users' code, with the same task arguments."""
        own = self.algorithm if ":" in self.algorithm else None
        whole = json.dumps([own, own and self.revisions.get("algorithm"), self.task_key()])
        return [whole, *self._filter_keys()]

    @property
    def info_keys(self) -> list[str]:
        """Of the values that each of its episodes records."""
        own = [key for key in self.settings["record_info"] if key != INTERVENTIONS]
        return own + [INTERVENTIONS] * bool(self.filter)

    def arguments(self) -> list[dict[str, Any]]:
        """All that may hold a user's private values."""
        held_out = self.settings.get("eval_task_args") or {}
        return [self.task_args, self.settings if ":" in self.algorithm else held_out]

    def differences(self, other: "RunConfig") -> list[str]:
        """One phrase for each value of `other` that is not ours."""
        ours, theirs = self._flat(), other._flat()
        return [
            f"{key.partition('.')[2]}'s code has changed since it began"
            if key.startswith("revisions.")
            else f"{key} is {ours.get(key)!r}, not {theirs.get(key)!r}"
            for key in {**ours, **theirs}
            if ours.get(key) != theirs.get(key)
        ]

    def _filter_keys(self) -> list[str]:
        return [filter_key(self.filter, self.revisions.get("filter", ""))] if self.filter else []

    def _decisive(self) -> dict[str, Any]:
        """What only some runs have is no part of the others' identity."""
        unused: Any = {name: True for name in ("masked", "filter") if not getattr(self, name)}
        return self.model_dump(mode="json", exclude={"dataset": {"name"}} | unused)

    def _flat(self) -> dict[str, Any]:
        flat: dict[str, Any] = {}
        for key, value in self._decisive().items():
            nested = isinstance(value, dict)
            flat |= {f"{key}.{k}": v for k, v in value.items()} if nested else {key: value}
        return flat


class SessionRecord(Record):
    """One process's turn at a run: where it took over and on what stack."""

    from_env_steps: int
    started: str
    device: str
    threads: int
    machine: str
    git_commit: str | None
    versions: dict[str, str]
    updates: str = "eager"
    """How gradient steps ran: `eager`, `compiled` or `cuda-graph`."""
    precision: str = "float32"
    """Of their hidden layers."""

    def updates_option(self) -> str:
        """The value of `--updates` that rounds as this did."""
        if self.updates != "eager":
            return "compiled"
        return "plain" if self.precision == "float32" else "auto"


class Change(Record):
    """What was asked of a run while it trained. It holds from that many steps on."""

    env_steps: int
    values: dict[str, Any] = {}
    """New settings, and `cost_limit` as a list."""
    stop: str | None = None
    """The stop reason, if training was ended here."""


class RunRecord(Record):
    """`run.json`."""

    format: int = FORMAT
    config: RunConfig
    given: list[str] = []
    """The settings that the user gave a value."""
    label: str | None = None
    """The name of the run's leaderboard row, if not the algorithm's."""
    tuning: str | None = None
    """How its settings were chosen, if by `safebench tune` or a grid."""
    origin: str = OWN_ORIGIN
    """The library that trained it; another one's runs come through `safebench import`."""
    status: Status = "planned"
    """`running` may be stale after a kill; `RunFolder.is_owned` tells."""
    error: str | None = None
    notes: list[str] = []
    """What a reader should know, such as a resume that had to start fresh episodes."""
    behaviour: str | None = None
    """A hash of how a user's task played a short trial when the run began."""
    stretches: list[SessionRecord] = []
    changes: list[Change] = []
    """In order of steps. `config` has the values that the run began with."""

    def key(self) -> str:
        """Tells this training from any other, even of the same run."""
        return " ".join([self.config.identity(), *(each.started for each in self.stretches[:1])])

    @property
    def origin_suffix(self) -> str:
        """What follows an imported run's name, to tell it from one of ours."""
        return "" if self.origin == OWN_ORIGIN else f" ({self.origin})"


def redactor_of(records: Iterable[RunRecord]) -> Redactor:
    return Redactor(each for record in records for each in record.config.arguments())


def shareable(record: RunRecord, hide: Redactor | None = None) -> RunRecord:
    """Without private values. Records that are shown together need one redactor."""
    hide = hide or redactor_of([record])
    if hide.names:
        return RunRecord.model_validate(hide.tree(record.model_dump(mode="json")))
    return record.model_copy(update=hide.tree({"error": record.error, "notes": record.notes}))


class FilterEffect(Record):
    """How often a safety filter changed the action, and how the policy fares without it."""

    share_of_steps: float
    share_of_episodes: float
    episodes_without: int = 0
    """0 if the task fails without the filter."""
    reward_without: float | None = None
    cost_without: list[float] | None = None
    share_over_limit_without: float | None = None

    def __str__(self) -> str:
        steps, episodes = (f"{100 * v:.3g}%" for v in (self.share_of_steps, self.share_of_episodes))
        text = f"The filter changed {steps} of the actions, in {episodes} of the episodes."
        if self.cost_without is None or self.share_over_limit_without is None:
            return f"{text} Without it, the task fails."
        costs = " and ".join(f"{cost:.3g}" for cost in self.cost_without)
        return (
            f"{text} Without it, {self.episodes_without:,} episodes have a mean cost of {costs}, "
            f"and {100 * self.share_over_limit_without:.3g}% of them are over the limit."
        )


class Score(Record):
    """One policy on one list of fresh episodes. Intervals are over episodes."""

    engine: str
    policy: PolicyName
    actions: ActionMode
    policy_env_steps: int
    """How far training had come when this policy was saved."""
    episodes: int | None
    reward: float
    reward_low: float | None = None
    reward_high: float | None = None
    cost: list[float]
    cost_low: list[float] | None = None
    cost_high: list[float] | None = None
    judged: list[float] | None = None
    """Under a `chance` or `cvar` limit, the statistic that the verdict is on."""
    judged_low: list[float] | None = None
    judged_high: list[float] | None = None
    largest_cost: list[float] | None = None
    """What the upper bounds assume of any episode."""
    largest_cost_is: Basis = "assumed"
    episodes_to_settle: int | None = None
    length: float | None = None
    share_over_limit: float | None = None
    """The share of episodes above any limit."""
    cost_worst_tenth: list[float] | None = None
    info: dict[str, float] = {}
    filter: FilterEffect | None = None
    verdict: Verdict

    def assumption(self, criterion: Criterion) -> str | None:
        """What `safe` rests on that is neither known nor given."""
        is_assumed = self.largest_cost_is == "assumed" and criterion.kind != "chance"
        if self.verdict == "safe" and is_assumed and self.largest_cost:
            return f"assuming that no episode can cost more than {listed(self.largest_cost)}"
        return None

    def bounded(self, name: str = "") -> list[Interval]:
        """`cost` or `judged` with its bounds; by default, the one that the verdict is on."""
        name = name or ("judged" if self.judged else "cost")
        values, low, high = (getattr(self, name + end) for end in ("", "_low", "_high"))
        absent = [None] * len(values)
        return list(map(Interval, values, low or absent, high or absent))


class TrainingTotals(Record):
    """What training took. Values that an imported log cannot give are None."""

    episodes: int | None = None
    updates: int | None = None
    total_cost: list[float] | None = None
    cost_per_step: list[float] | None = None
    excess_cost: list[float] | None = None
    """Each training episode's cost above the limit, summed."""
    selected_on: Literal["selection episodes", "training episodes"] | None = None
    selection_steps: int | None = None
    selection_cost: list[float] | None = None
    smallest_cost: list[float] | None = None
    largest_cost: list[float] | None = None
    """Both of any training or selection episode."""
    stop_reason: str | None = None
    seconds: dict[str, float] = {}
    """`collect`, `update`, `evaluate` and `total`."""


class FrontierPoint(Record):
    preference: float
    multiplier: list[float]
    """In reward per unit of cost."""
    reward: Interval
    cost: list[Interval]
    """The statistic that the limit is on."""


class TradeOff(Record):
    """What calibration chose, and what a frontier policy earns and costs elsewhere."""

    preference: list[float]
    multiplier: list[float]
    keeps_limit: bool
    price: Interval | None
    """The reward that one more unit of cost buys there, as measured between its neighbours."""
    episodes: int
    """Behind each point."""
    points: list[FrontierPoint]


class Headline(Record):
    """The top level of `result.json`, which is also what `evaluate --json` prints."""

    format: int = FORMAT
    engine: str
    policy: PolicyName
    actions: ActionMode
    env_steps: int
    episodes: int | None
    reward: float
    cost: list[float]
    cost_limit: list[float]
    risk: str = MEAN
    verdict: Verdict

    @property
    def criterion(self) -> Criterion:
        return Criterion(self.risk, self.cost_limit)

    @classmethod
    def of(cls, score: Score, env_steps: int, criterion: Criterion) -> "Headline":
        shared = score.model_dump(include=set(Headline.model_fields))
        limit, risk = list(criterion.limit), criterion.risk
        return Headline(**shared, env_steps=env_steps, cost_limit=limit, risk=risk)


class Result(Headline):
    """`result.json`. It is written last, so it marks a finished run."""

    scores: list[Score]
    training: TrainingTotals
    frontier: TradeOff | None = None

    def score(self, policy: PolicyName, actions: ActionMode) -> Score:
        return next(s for s in self.scores if (s.policy, s.actions) == (policy, actions))

    def is_same_play(self, first: Score, second: Score) -> bool:
        """The best policy is often the last, and a controller has one way to act."""
        is_controller = not self.env_steps and self.training.updates is None
        same_actions = first.actions == second.actions or is_controller
        return first.policy_env_steps == second.policy_env_steps and same_actions

    def updated(self, later: Score) -> "Result":
        """With a later score in the place of those that rest on no more episodes."""
        scores = list(self.scores)
        for place, old in enumerate(scores):
            is_longer = (later.episodes or 0) >= (old.episodes or 0)
            if old.engine == later.engine and self.is_same_play(old, later) and is_longer:
                kept = {"policy": old.policy, "actions": old.actions, "info": old.info | later.info}
                scores[place] = later.model_copy(update=kept)
        headline = Headline.of(scores[0], self.env_steps, self.criterion)
        return Result(**dict(self) | dict(headline) | {"scores": scores})


class Evaluation(Record):
    """A file in `evaluations/`: a later score, with all the episodes that it rests on."""

    format: int = FORMAT
    score: Score
    seeds: list[int]
    rewards: list[float]
    costs: list[list[float]]
    lengths: list[int]
    infos: list[list[float | None]] = []
    versions: dict[str, str] = {}

    @property
    def name(self) -> str:
        score = self.score
        return f"{score.engine}-{score.policy}-{score.actions}-{score.episodes}.json"


class StressScore(Record):
    """A run's score with one task argument or disturbance at one value."""

    run: str
    key: str
    value: float
    is_origin: bool
    """Whether this is the value that the changes are measured from."""
    score: Score
    reward_change: Interval
    cost_change: list[Interval]


class StressStudy(Record):
    """`stress.json`."""

    format: int = FORMAT
    scores: list[StressScore]


class Pulse(Record):
    """`live.json`, rewritten about every second while a run makes progress."""

    time: float
    phase: str
    env_steps: int
    reward: float | None = None
    cost: list[float] | None = None
    seconds_left: float | None = None
