"""The folder of a run with several goals: one run folder per goal, and their joint result."""

import os
from collections.abc import Mapping
from pathlib import Path

from safebench.errors import UsageError
from safebench.runs.files import replace_file
from safebench.runs.folder import RunFolder, encode
from safebench.runs.records import FORMAT, Headline, Record, Result
from safebench.statistics import Verdict, worst_verdict


class GoalsResult(Record):
    """`goals.json`. It exists only while every goal is finished."""

    format: int = FORMAT
    verdict: Verdict
    """The worst of the goals': the run is safe only if all are."""
    goals: dict[str, Headline]


class GoalsFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.result_file = self.path / "goals.json"
        if RunFolder(path).record_file.exists():
            raise UsageError(f"{path} holds a run with one goal. Choose another folder.")

    def goal(self, name: str) -> RunFolder:
        return RunFolder(self.path / name)

    def finish(self, results: Mapping[str, Result]) -> GoalsResult:
        joint = GoalsResult(
            verdict=worst_verdict(result.verdict for result in results.values()),
            goals={name: Headline(**result.model_dump()) for name, result in results.items()},
        )
        replace_file(self.result_file, encode(joint))
        return joint
