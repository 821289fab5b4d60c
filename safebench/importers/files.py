"""Another library's table and config, also after an editor or a spreadsheet has saved them."""

import csv
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from safebench.errors import UsageError
from safebench.text import decoded

MAX_TABLE_BYTES, MAX_CONFIG_BYTES = 100_000_000, 1_000_000
_SEPARATORS = "\t,;"


class Table(NamedTuple):
    header: list[str]
    rows: dict[int, list[str]]
    """By line number. Rows are as long as they were written, which may not be as the header."""
    open_line: int | None
    """The last row, if no line end follows it: a writer may have been stopped there."""


class _ConfigLoader(yaml.SafeLoader):
    """Safe YAML, and the tag with which FSRL writes tuples."""


def _as_list(loader: _ConfigLoader, node: Any) -> list[Any]:
    return loader.construct_sequence(node)


_ConfigLoader.add_constructor("tag:yaml.org,2002:python/tuple", _as_list)


def read_table(path: Path, step_columns: Iterable[str]) -> Table:
    """The header is the first line that has one of `step_columns`."""
    text = _read_text(path, MAX_TABLE_BYTES)
    if not text.strip():
        raise UsageError(f"{path.name} is empty: its run has logged nothing.")
    lines, wanted = text.splitlines(), set(step_columns)
    for start, line in enumerate(lines):
        separator = max(_SEPARATORS, key=line.count)
        if wanted.intersection(header := _fields(line, separator)):
            below = enumerate(lines[start + 1 :], start + 2)
            break
    else:
        names = ", ".join(sorted(wanted))
        raise UsageError(f"{path.name} has no column of steps; expected one of {names}.")
    rows = {number: _fields(line, separator, len(header)) for number, line in below}
    rows = {number: row for number, row in rows.items() if any(row)}
    is_open = len(lines) in rows and not text.endswith(("\n", "\r"))
    return Table(header, rows, len(lines) if is_open else None)


def read_config(path: Path) -> dict[str, Any]:
    """Flat, with dots in nested keys. Empty if there is no such file. No code runs."""
    if not path.exists():
        return {}
    text = _read_text(path, MAX_CONFIG_BYTES)
    try:
        config = json.loads(text) if path.suffix == ".json" else yaml.load(text, _ConfigLoader)
        size = 0
        # YAML aliases can make a small file stand for an enormous value.
        for chunk in json.JSONEncoder(default=str).iterencode(config):
            if (size := size + len(chunk)) > MAX_CONFIG_BYTES:
                raise ValueError(f"it expands to more than {MAX_CONFIG_BYTES:,} bytes")
        config = json.loads(json.dumps(config, default=str), parse_constant=str)
    except (ValueError, TypeError, RecursionError, yaml.YAMLError) as error:
        raise UsageError(f"cannot read {path.name}: {' '.join(str(error).split())}") from None
    if not isinstance(config, dict):
        raise UsageError(f"{path.name} does not hold named settings.")
    return _flat(config)


def _flat(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        name = prefix + key
        flat |= _flat(value, f"{name}.") if isinstance(value, dict) else {name: value}
    return flat


def _fields(line: str, separator: str, width: int = 0) -> list[str]:
    """Without the empty cells beyond `width` that a spreadsheet pads rows with."""
    try:
        fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise UsageError(f"cannot read the table: {error}.") from None
    fields = [field.strip() for field in fields]
    while len(fields) > width and not fields[-1]:
        fields.pop()
    return fields


def _read_text(path: Path, most: int) -> str:
    if path.stat().st_size > most:
        raise UsageError(f"{path.name} is larger than {most // 1_000_000} MB.")
    return decoded(path.read_bytes(), errors="replace")
