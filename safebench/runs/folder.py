"""Reading run folders, and laying out new ones. `runs.writer` does the writing of a live run.

for run in find_runs([Path("runs/quickstart")]):
    print(run.record().config.algorithm, run.result())
"""

import json
import os
import shlex
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from safebench.common import own_files, user_code
from safebench.common.errors import UsageError
from safebench.common.locks import Timeout, locked
from safebench.runs.csv_log import TEXT_COLUMNS, Columns, CsvLog
from safebench.runs.files import (
    DamagedFile,
    copy_file,
    link_or_copy,
    replace_file,
    require_known_format,
    walk,
)
from safebench.runs.migration import migrated
from safebench.runs.ready import located
from safebench.runs.records import (
    FORMAT,
    Change,
    Pulse,
    Record,
    RunConfig,
    RunRecord,
    SessionRecord,
)
from safebench.runs.results import Evaluation, PolicyName, Result

if TYPE_CHECKING:
    import pandas as pd

R = TypeVar("R", bound=BaseModel)


def encode(record: Record) -> bytes:
    return record.model_dump_json(indent=1).encode() + b"\n"


class RunFolder:
    """One run on disk. Reading needs no lock and never sees a half-written file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = located(path)
        self.record_file = self.path / "run.json"
        self.result_file = self.path / "result.json"
        self.pulse_file = self.path / "live.json"
        self.exploration_file = self.path / "exploration.safetensors"
        self.transitions_file = self.path / "transitions.hdf5"
        self.steps_file = self.path / "transitions.unfinished"
        self.progress_log = CsvLog(self.path / "progress.csv")
        self.episode_log = CsvLog(self.path / "episodes.csv")

    def last_session(self) -> SessionRecord | None:
        """None until the run has begun."""
        stretches = self.record().stretches if self.record_file.exists() else []
        return stretches[-1] if stretches else None

    def is_finished(self) -> bool:
        """A damaged result does not count, so that the run is taken up and scored again."""
        try:
            return self.result() is not None
        except UsageError as error:
            return not isinstance(error, DamagedFile)  # A newer format is no damage.

    def is_archived(self) -> bool:
        """A record that was kept without its policies. Its logs may have been thinned too."""
        return not any(self.policy_file(policy).exists() for policy in get_args(PolicyName))

    def lock(self, seconds: float | None = None) -> AbstractContextManager[None]:
        """The lock that the run's owner holds."""
        return locked(self.path / ".lock", seconds)

    def is_owned(self) -> bool:
        """Whether a live process is working on the run."""
        if not self.path.is_dir():  # Taking the lock would make the folder again.
            return False
        try:
            with self.lock(seconds=0):
                return False
        except Timeout:
            return True

    def record(self) -> RunRecord:
        if not self.path.exists():
            raise UsageError(
                f"{self.path} is not a run folder: it does not exist, or has vanished."
            )
        if not self.record_file.is_file():
            below = min(self.path.glob("*/run.json"), default=None)
            hint = f" It holds runs, such as {below.parent}." if below else ""
            raise UsageError(f"{self.path} is not a run folder: it has no run.json.{hint}")
        return read_record(self.record_file, RunRecord)

    def result(self) -> Result | None:
        """As it stands on all the episodes that the folder holds."""
        try:
            result = read_record(self.result_file, Result) if self.result_file.exists() else None
        except DamagedFile as error:
            fault = str(error).removesuffix(".")
            raise DamagedFile(f"{fault}. The command that made the run restores it.") from None
        for later in self.evaluations() if result and result.format < FORMAT else ():
            result = result and result.updated(later.score)  # It once did not follow them.
        return result

    def pulse(self) -> Pulse | None:
        try:
            return Pulse.model_validate_json(self.pulse_file.read_bytes())
        except (OSError, ValidationError):
            return None

    def progress(self) -> "pd.DataFrame":
        return _frame(self.progress_log, self.progress_log.columns())

    def logged_steps(self) -> int:
        """Those at the end of the latest epoch, or 0 before the first has ended."""
        table = self.progress_log.columns() or {"env_steps": ()}
        return int(self.progress_log.numbers(table, ["env_steps"]).max(initial=0))

    def episodes(self, phase: str = "") -> "pd.DataFrame":
        """Of one phase, or all. The other phases' rows are not parsed."""
        return _frame(
            self.episode_log, self.episode_log.columns(**{"phase": phase} if phase else {})
        )

    def evaluations(self) -> list[Evaluation]:
        files = sorted(self.path.glob("evaluations/*.json"))
        try:
            return [read_record(file, Evaluation) for file in files]
        except DamagedFile as error:  # As damage, it would have the whole run scored again.
            fault = str(error).removesuffix(".")
            raise UsageError(f"{fault}. Delete it, and evaluate again.") from None

    def files_with(self, evaluation: Evaluation) -> dict[Path, bytes]:
        """The result follows it, so later evidence can settle or withdraw a verdict."""
        files = {self.path / "evaluations" / evaluation.name: encode(evaluation)}
        if (result := self.result()) and evaluation.score.engine == result.engine:
            files[self.result_file] = encode(result.updated(evaluation.score))
        return files

    def policy_file(self, policy: PolicyName) -> Path:
        return self.path / f"{policy}.safetensors"

    def checkpoints(self) -> list[Path]:
        """Newest first."""
        return sorted(self.path.glob("checkpoint/[0-9]*.safetensors"), reverse=True)

    def sources(self, config: RunConfig) -> dict[str, Path]:
        """The folder's copies of the user's files and of the parent's state, by role."""
        files = {"parent": "parent.safetensors"} if config.parent else {}
        if config.dataset:
            files["dataset"] = (
                "dataset.npz" if config.dataset.name.endswith(".npz") else "dataset.hdf5"
            )
        for role in ("algorithm", "task", "filter"):
            location = (getattr(config, role) or "").rpartition(":")[0]
            if location.endswith(".py"):
                files[role] = location
        return {role: self.path / "source" / role / name for role, name in files.items()}

    def code(self, config: RunConfig) -> dict[str, Path]:
        """As `sources`, with the user's own file while it is unchanged: data may lie beside it."""
        found = self.sources(config)
        for role in found.keys() & config.revisions.keys():
            revision, copy = config.revisions[role], found[role]
            found[role] = own_files.original(copy.name, revision, self.path) or copy
        return found

    def prepare(
        self,
        config: RunConfig,
        sources: Mapping[str, Path],
        label: str | None = None,
        changes: Iterable[Change] = (),
        given: Iterable[str] = (),
        datasets: dict[str, Path] | None = None,
    ) -> RunRecord:
        """Lay out a planned run, or confirm that the folder already holds this very run.

        A folder that holds anything else is refused and left as it is. `changes` are for a new
        run to replay. Runs that are given one dictionary as `datasets` share their copies.
        """
        if self.record_file.exists():
            record = self.record()
            if differences := record.config.differences(config):
                shown = "; ".join(differences[:4]) + ("; ..." if len(differences) > 4 else "")
                is_limit = any(each.startswith(("cost_limit ", "risk ")) for each in differences)
                advice = self.for_another_limit() if is_limit else "Choose another folder."
                raise UsageError(f"{self.path} holds another run: its {shown}. {advice}")
            return record
        self.require_unused()
        record = RunRecord(config=config, given=list(given), label=label, changes=list(changes))
        try:
            self._copy_sources(config, sources, {} if datasets is None else datasets)
            if config.revisions:  # An imported run has none, and its names are not the user's own.
                own_files.trust(config.code_keys())
            self.path.mkdir(parents=True, exist_ok=True)
            with locked(self.path / ".prepare"):
                if self.record_file.exists():  # Another process has just written it.
                    return self.prepare(config, sources)
                replace_file(self.record_file, encode(record), durable=False)
        except OSError as error:
            raise UsageError(f"cannot create the run folder {self.path}: {error}") from None
        return record

    def for_another_limit(self) -> str:
        """How to get there from this run, as a sentence."""
        config, run = self.record().config, shlex.quote(str(self.path))
        if "training_limit" in config.settings:
            return f"For another limit, run: safebench calibrate {run} --cost-limit L --out NEW"
        if not config.steps:
            return "For another limit, score the controller into another folder."
        return (
            f"For another limit, train into another folder; --init-from {run} starts from this "
            "policy. A run of ppo-frontier or td3-frontier needs only `safebench calibrate`."
        )

    def _copy_sources(
        self, config: RunConfig, sources: Mapping[str, Path], datasets: dict[str, Path]
    ) -> None:
        for role, copy in self.sources(config).items():
            if (original := sources.get(role)) is None:  # An imported run only names files.
                continue
            if role == "dataset" and config.dataset:
                first = datasets.setdefault(config.dataset.hash + copy.suffix, copy)
                if first == copy:
                    copy_file(original, copy)
                else:
                    link_or_copy(first, copy)
                continue
            for file in user_code.with_local_imports(original):
                name = copy.name if file == original else file.relative_to(original.parent)
                replace_file(copy.parent / name, file.read_bytes())
            is_a_copy = original.parent.parts[-2:] == ("source", role)
            if role in config.revisions and not is_a_copy:
                own_files.remember(original, config.revisions[role])

    def require_unused(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{self.path} is a file; a run needs a new or empty folder.")
        names = {entry.name for entry in self.path.glob("[!.]*")} - {"source"}
        if names and not self.record_file.exists():
            raise UsageError(
                f"{self.path} holds other files ({min(names)}); a run needs a new or empty folder."
            )


def _frame(log: CsvLog, table: Columns) -> "pd.DataFrame":
    import pandas as pd  # Deferred: only reports need it, and it is slow to load.

    frame = pd.DataFrame(table).replace("", None)
    try:
        return frame.apply(
            lambda cells: cells if cells.name in TEXT_COLUMNS else pd.to_numeric(cells)
        )
    except ValueError as error:
        raise log.damaged(str(error)) from None


def find_runs(paths: Iterable[str | os.PathLike[str]]) -> list[RunFolder]:
    """Every run folder at or below the paths, once each and in a fixed order."""
    found: dict[Path, RunFolder] = {}
    for path in map(located, paths):
        if not path.is_dir():
            raise UsageError(f"{path} is not a folder.")
        for parent, folders, files in walk(path):
            if "run.json" in files or {"result.json", "progress.csv"} <= set(files):
                found.setdefault(parent.resolve(), RunFolder(parent))
                folders.clear()
    return list(found.values())


def read_record(path: Path, kind: type[R]) -> R:
    try:
        content: Any = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise DamagedFile(f"cannot read {path}: {error}") from None
    require_known_format(path, content.get("format") if isinstance(content, dict) else None)
    try:
        return kind.model_validate(migrated(kind.__name__, content))
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"]))
        raise DamagedFile(f"{path} is damaged at {place}: {fault['msg']}.") from None
    except (AttributeError, LookupError, TypeError) as error:
        raise DamagedFile(f"{path} is damaged at {error}.") from None
