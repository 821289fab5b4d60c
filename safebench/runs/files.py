"""Files that survive a kill: atomic replacement, logs that can be cut back, checked arrays."""

import csv
import io
import json
import os
import uuid
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from safebench.errors import UsageError
from safebench.runs.records import FORMAT

PARTIAL_SUFFIX = ".partial"


class DamagedFile(UsageError):
    """A stored file that cannot be read back."""


def require_known_format(path: Path, version: Any) -> None:
    if not isinstance(version, int) or version < 1:
        raise DamagedFile(f"{path} has no format version, so safebench did not write it.")
    if version > FORMAT:
        raise UsageError(
            f"{path} has format {version}, and this safebench reads up to {FORMAT}. Upgrade it."
        )


def replace_file(path: Path, content: bytes, *, durable: bool = True) -> None:
    """Readers see the old content or the new. `durable` makes that hold through a power cut."""
    with _replacing(path, durable=durable) as partial:
        partial.write_bytes(content)


@contextmanager
def _replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """What a kill left half written, here or in safetensors."""
    for pattern in (f".*{PARTIAL_SUFFIX}", ".tmp??????"):
        for leftover in folder.rglob(pattern):
            leftover.unlink(missing_ok=True)


def link_or_copy(source: Path, copy: Path) -> None:
    """For a large file that many runs hold. A hard link takes no room."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source.resolve(), copy)
    except OSError:
        replace_file(copy, source.read_bytes())


class CsvLog:
    """A table that grows by rows. A column that appears late is empty in the rows before."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, rows: Sequence[Mapping[str, Any]]) -> None:
        if not rows:
            return
        header = self._header()
        columns = list(dict.fromkeys([*header, *(key for row in rows for key in row)]))
        if columns != header:
            self._rewrite(columns, self.rows())
        with self.path.open("a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, columns, lineterminator="\n").writerows(rows)
            file.flush()
            os.fsync(file.fileno())

    def cut_back(self, count: int) -> None:
        """Keep the first `count` rows."""
        if count == 0:
            self.path.unlink(missing_ok=True)
        else:
            self._rewrite(self._header(), self.rows()[:count])

    def rows(self) -> list[dict[str, str]]:
        return list(csv.DictReader(io.StringIO(self.whole_lines())))

    def whole_lines(self) -> str:
        """The text without a last line that a kill, or a writer still at work, left unfinished."""
        content = self.path.read_bytes() if self.path.exists() else b""
        return content[: content.rfind(b"\n") + 1].decode("utf-8-sig", errors="replace")

    def _header(self) -> list[str]:
        if not self.path.exists():
            return []
        with self.path.open(newline="", encoding="utf-8-sig") as file:
            return next(csv.reader(file), [])

    def _rewrite(self, columns: list[str], rows: Sequence[Mapping[str, Any]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        replace_file(self.path, text.getvalue().encode())


def save_tree(path: Path, tree: Mapping[str, Any]) -> None:
    """Store nested dicts and lists of arrays and JSON values as one safetensors file."""
    arrays: dict[str, np.ndarray] = {}

    def outline(node: Any, name: str) -> Any:
        if isinstance(node, np.ndarray):
            while name in arrays:  # Keys with slashes can make two paths read alike.
                name += "'"
            arrays[name] = np.require(node, requirements="C")
            return {"$array": name}
        if isinstance(node, Mapping):
            if all(isinstance(key, str) for key in node):
                return {key: outline(item, f"{name}/{key}") for key, item in node.items()}
            return {"$items": [[key, outline(item, f"{name}/{key}")] for key, item in node.items()]}
        if isinstance(node, list | tuple):
            return [outline(item, f"{name}/{index}") for index, item in enumerate(node)]
        return node.item() if isinstance(node, np.generic) else node

    text = json.dumps({key: outline(item, key) for key, item in tree.items()})
    # One metadata key: safetensors orders several at random, and equal trees must be equal files.
    header = json.dumps({"format": FORMAT, "tree": text, "crc32": _checksum(text, arrays)})
    # Straight to the file: by way of bytes, a replay buffer would be in memory three times.
    with _replacing(path) as partial:
        partial.touch()
        usual = partial.stat().st_mode
        try:
            safetensors.numpy.save_file(arrays, partial, {"safebench": header})
        except safetensors.SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from None
        partial.chmod(usual)  # safetensors leaves it readable by its owner alone.


def load_tree(path: Path) -> dict[str, Any]:
    """Read what `save_tree` wrote; tuples come back as lists. No code runs."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {}).get("safebench", "{}"))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError, ValueError) as error:
        raise DamagedFile(f"cannot read {path}: {error}") from None
    require_known_format(path, header.get("format"))
    if header.get("crc32") != _checksum(header.get("tree", ""), arrays):
        raise DamagedFile(f"{path} is damaged: its checksum does not match.")

    def fill(node: dict[str, Any]) -> Any:
        if "$array" in node:
            if node["$array"] not in arrays:
                raise DamagedFile(f"{path} is damaged: it lacks the array {node['$array']}.")
            return arrays[node["$array"]]
        return dict(node["$items"]) if "$items" in node else node

    return json.loads(header["tree"], object_hook=fill)


def _checksum(text: str, arrays: Mapping[str, np.ndarray]) -> int:
    checksum = zlib.crc32(text.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, checksum)
    return checksum
