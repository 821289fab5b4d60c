"""The one process that may write to a run.

Ownership is a lock plus a token. The lock keeps a second process out while the first lives. The
token covers shared file systems that hand the lock on when a machine drops off the network: the
old owner finds its token replaced and stops before it writes.
"""

import time
import uuid
import zlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from safebench.common.errors import RunError, UsageError
from safebench.common.locks import Timeout
from safebench.runs.files import DamagedFile, remove_partial_files, replace_file, writing
from safebench.runs.folder import RunFolder, encode
from safebench.runs.records import Pulse, tagged
from safebench.runs.results import PolicyName, Result
from safebench.runs.trees import load_tree, save_tree

Rows = Sequence[Mapping[str, Any]]


class RunBusy(UsageError):
    """Another process owns the run."""


class Superseded(RunError):
    """Another process has taken the run over."""


class RunWriter:
    """Owns a prepared run folder from construction until `close`."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        folder.record()  # Refuses a folder that is no run before a lock file lands in it.
        self._lock = ExitStack()
        try:
            self._lock.enter_context(folder.lock(0.5))  # `status` takes the lock for an instant.
        except Timeout:
            raise RunBusy(
                f"another process is working on {folder.path}, or a trainer on it is still open."
            ) from None
        self._token = uuid.uuid4().hex.encode()
        self._token_file = folder.path / ".owner"
        replace_file(self._token_file, self._token, durable=False)
        self.record = folder.record()
        self._rows = {"progress": 0, "episodes": 0}
        self._checksums = dict(self._rows)
        self._logs = {"progress": folder.progress_log, "episodes": folder.episode_log}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._lock.close()

    def update(self, **changes: Any) -> None:
        """Change fields of `run.json`."""
        self._require_ownership()
        record = self.record.model_copy(update=changes)
        replace_file(self.folder.record_file, encode(record))
        self.record = record

    def note(self, text: str) -> None:
        if text not in self.record.notes:
            self.update(notes=[*self.record.notes, text])

    def log(self, *, progress: Rows = (), episodes: Rows = ()) -> None:
        self._require_ownership()
        for name, rows in (("episodes", episodes), ("progress", progress)):
            self._logs[name].append(rows)
            self._rows[name] += len(rows)
            self._checksums[name] = _checksum(rows, self._checksums[name])
        self._mirror(progress)

    def beat(self, phase: str, env_steps: int, **latest: Any) -> None:
        self._require_ownership()
        pulse = Pulse(time=time.time(), phase=phase, env_steps=env_steps, **latest)
        replace_file(self.folder.pulse_file, encode(pulse), durable=False)

    def save_policy(self, name: PolicyName, policy: Mapping[str, Any]) -> None:
        self._save(self.folder.policy_file(name), policy)

    def save_snapshot(self, env_steps: int, policy: Mapping[str, Any]) -> None:
        self._save(self.folder.path / "snapshots" / f"{env_steps:012d}.safetensors", policy)

    def save_exploration(self, record: Mapping[str, Any]) -> None:
        self._save(self.folder.exploration_file, record)

    def save_checkpoint(self, state: Mapping[str, Any]) -> None:
        earlier = self.folder.checkpoints()
        number = int(earlier[0].stem) + 1 if earlier else 0
        path = self.folder.path / "checkpoint" / f"{number:08d}.safetensors"
        self._save(path, {"state": state, "rows": self._rows, "checksums": self._checksums})
        for stale in earlier[1:]:
            stale.unlink()

    def rewind(self) -> dict[str, Any] | None:
        """Go back to the newest whole checkpoint and return its state; None means the start."""
        self._require_ownership()
        remove_partial_files(self.folder.path)
        try:
            state = self._newest_whole_checkpoint()
        except DamagedFile as error:
            raise DamagedFile(f"{error} If you delete it, the run is trained again.") from None
        if self.folder.result_file.exists() and not self.folder.is_finished():
            self.folder.result_file.replace(self.folder.result_file.with_suffix(".damaged"))
            self.note("result.json was damaged, so the run was scored again.")
        for name, log in self._logs.items():
            log.cut_back(self._rows[name])
        self._mirror(self.folder.progress_log.rows(), restart=True)
        return state

    def _newest_whole_checkpoint(self) -> dict[str, Any] | None:
        for path in self.folder.checkpoints():
            rows = {name: log.rows() for name, log in self._logs.items()}
            try:
                checkpoint = load_tree(path)
                if any(len(rows[name]) < count for name, count in checkpoint["rows"].items()):
                    raise DamagedFile("the logs are shorter than the checkpoint")
            except DamagedFile:
                path.replace(path.with_suffix(".damaged"))
                self.note("A damaged checkpoint or log was set aside, and its work done again.")
            else:
                self._rows = checkpoint["rows"]
                for name, log in self._logs.items():
                    self._checksums[name] = found = _checksum(rows[name][: self._rows[name]])
                    if checkpoint["checksums"].get(name, found) != found:
                        raise log.damaged("rows were moved, removed or respelt")
                return checkpoint["state"]
        return None

    def finish(self, result: Result, files: Mapping[str, bytes] | None = None) -> None:
        self.update(status="finished", error=None)
        for name, content in (files or {}).items():
            replace_file(self.folder.path / name, content)
        self.folder.pulse_file.unlink(missing_ok=True)
        replace_file(self.folder.result_file, encode(result))
        self.folder.steps_file.unlink(missing_ok=True)
        for stale in self.folder.checkpoints()[1:]:  # The last one stays, to continue from.
            stale.unlink()

    def _mirror(self, progress: Rows, *, restart: bool = False) -> None:
        """The rows again, as TensorBoard events. With `restart`, they replace what was there."""
        from tensorboard.compat.proto.event_pb2 import Event  # Deferred: slow to load.
        from tensorboard.summary.writer.record_writer import RecordWriter

        events = [Event(wall_time=time.time(), file_version="brain.Event:2")] if restart else []
        for row in progress:
            events.append(event := Event(wall_time=time.time(), step=int(row["env_steps"])))
            for tag, value in tagged(row).items():
                event.summary.value.add(tag=tag, simple_value=value)
        path = self.folder.path / "tensorboard" / "events.out.tfevents.progress"
        with writing(path.parent):
            path.parent.mkdir(exist_ok=True)
            with path.open("wb" if restart else "ab") as file:
                for event in events:
                    RecordWriter(file).write(event.SerializeToString())

    def _save(self, path: Path, tree: Mapping[str, Any]) -> None:
        self._require_ownership()
        save_tree(path, tree)

    def _require_ownership(self) -> None:
        try:
            token = self._token_file.read_bytes()
        except FileNotFoundError:
            raise RunError(
                f"the run folder {self.folder.path} has vanished: it was moved, emptied or deleted."
            ) from None
        if token != self._token:
            raise Superseded(f"another process has taken over {self.folder.path}.")


def _checksum(rows: Rows, before: int = 0) -> int:
    """Tells which rows these are, and their order, however their other figures are rounded."""
    return zlib.crc32(
        "".join(f"{row.get('env_steps')},{row.get('seed')};" for row in rows).encode(), before
    )
