"""`tuning.json`: every trial of a folder, with its scores. It is all that a resume needs."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from safebench.runs.files import DamagedFile, replace_file, require_known_format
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

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.exists():
            return cls()
        try:
            content = json.loads(path.read_bytes())
            ledger = cls.model_validate(content)
        except (OSError, ValueError, RecursionError) as error:
            raise DamagedFile(
                f"cannot read {path}: {str(error).splitlines()[0]}. Delete it to search again from "
                "the start, which reuses the runs that have finished."
            ) from None
        require_known_format(path, content.get("format"))
        return ledger

    def write(self, path: Path) -> None:
        replace_file(path, self.model_dump_json().encode() + b"\n")
