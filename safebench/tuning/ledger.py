"""`tuning.json`: every trial of a folder, with its scores. It is all that a resume needs."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from safebench.runs.files import (
    DamagedFile,
    digest,
    replace_together,
    require_known_format,
    require_replaceable,
)
from safebench.runs.records import FORMAT, PolicyName, Record, Result, RunRecord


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
        score = next(s for s in result.scores if (s.policy, s.actions) == (policy, "greedy"))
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


class Ledger(BaseModel):
    format: int = FORMAT
    methods: dict[str, History] = {}
    sha256: dict[str, str] = {"trials.csv": "", "tuned.yaml": ""}
    """Of the files that `tune` last wrote beside it."""

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.exists():
            return cls(sha256={})
        try:
            content = json.loads(path.read_bytes())
            ledger = cls.model_validate(content)
        except (OSError, ValueError, RecursionError) as error:
            raise DamagedFile(
                f"cannot read {path}: {str(error).splitlines()[0]}. Delete it, with trials.csv and "
                "tuned.yaml, to search again. That reuses the runs that have finished."
            ) from None
        require_known_format(path, content.get("format"))
        return ledger

    def write(self, path: Path, beside: dict[str, bytes]) -> None:
        """With the files beside it, by name."""
        for name in beside:
            require_replaceable(path.with_name(name), self.sha256.get(name), "tune")
        self.sha256 = self.sha256 | {name: digest(content) for name, content in beside.items()}
        files = beside | {path.name: self.model_dump_json().encode() + b"\n"}
        replace_together({path.with_name(name): content for name, content in files.items()})
