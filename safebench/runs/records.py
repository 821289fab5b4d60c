"""What a run is and how far it has come, as JSON records."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from safebench.common.names import INTERVENTIONS, TOTAL_COST
from safebench.common.private import Redactor
from safebench.verdicts.risk import MEAN, Criterion

FORMAT = 2
OWN_ORIGIN = "safebench"
GROUPS = ("run", "train", "select", "loss", "seconds", "sampling")
"""Of the columns of `progress.csv`. Those of `run` have no prefix."""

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


def tagged(row: Mapping[str, Any]) -> dict[str, float]:
    """The filled cells of a row of `progress.csv`, under tags such as `train/reward`."""
    filled = {column: value for column, value in row.items() if value not in ("", None)}
    return {"/".join(split_column(column)): float(value) for column, value in filled.items()}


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

    @property
    def criterion(self) -> Criterion:
        return Criterion(self.risk, self.cost_limit)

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


class Pulse(Record):
    """`live.json`, rewritten about every second while a run makes progress."""

    time: float
    phase: str
    env_steps: int
    reward: float | None = None
    cost: list[float] | None = None
    seconds_left: float | None = None
