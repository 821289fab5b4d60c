"""Another library's table and config, also after an editor or a spreadsheet has saved them."""

import csv
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from safebench.common.errors import UsageError
from safebench.common.parsing import as_number, thousands_separator
from safebench.common.text import decoded
from safebench.importers.libraries import BY_STEP_COLUMN, FSRL, Library

MAX_TABLE_BYTES, MAX_CONFIG_BYTES = 100_000_000, 1_000_000
_SEPARATORS = "\t,;"
Progress = list[dict[str, Any]]

_DISPENSABLE = {"multiplier", "seconds_total", "seconds_epoch"}
_FSRL_STEPS_AGAIN = "update/env_step"
_PLAINLY = "Save the table with numbers that have no thousands separator."


class LogTable(NamedTuple):
    file: str
    library: Library
    header: list[str]
    rows: dict[int, list[str]]
    """By line number. Rows are as long as they were written, which may not be as the header."""
    open_line: int | None
    """The last row, if no line end follows it: a writer may have been stopped there."""

    @property
    def places(self) -> dict[str, int]:
        """Where each of our columns is."""
        return {
            ours: self.header.index(name)
            for ours, theirs in self.library.columns.items()
            for name in reversed(theirs)
            if name in self.header
        }


class _ConfigLoader(yaml.SafeLoader):
    """Safe YAML, and the tag with which FSRL writes tuples."""


def _as_list(loader: _ConfigLoader, node: Any) -> list[Any]:
    return loader.construct_sequence(node)


_ConfigLoader.add_constructor("tag:yaml.org,2002:python/tuple", _as_list)


def read_table(path: Path) -> LogTable:
    """The header is the first line that has a column of steps, whose name tells the library."""
    text = _read_text(path, MAX_TABLE_BYTES)
    if not text.strip():
        raise UsageError(f"{path.name} is empty: its run has logged nothing.")
    lines = text.splitlines()
    for start, line in enumerate(lines):
        separator = max(_SEPARATORS, key=line.count)
        header = _fields(line, separator)
        if library := next(filter(None, map(BY_STEP_COLUMN.get, header)), None):
            below = enumerate(lines[start + 1 :], start + 2)
            break
    else:
        names = ", ".join(sorted(BY_STEP_COLUMN))
        raise UsageError(f"{path.name} has no column of steps; expected one of {names}.")
    rows = {number: _fields(line, separator, len(header)) for number, line in below}
    rows = {number: row for number, row in rows.items() if any(row)}
    is_open = len(lines) in rows and not text.endswith(("\n", "\r"))
    return LogTable(path.name, library, header, rows, len(lines) if is_open else None)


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


def whole_rows(table: LogTable, facts: dict[str, Any]) -> LogTable:
    """The rows in line with the header, without a last one that may have been cut.

    A last line that lacks only its line end is whole up to its last value, which is not used.
    """
    rows, line, width = dict(table.rows), max(table.rows, default=0), len(table.header)
    is_cut = table.library is FSRL and _lacks_stray_limit(table, line)
    if line == table.open_line and not is_cut:
        last = {name for name, place in table.places.items() if place == width - 1}
        if len(rows) == 1:  # A run is known again by its first row, which needs all its values.
            is_cut = bool(last)
        elif last & _DISPENSABLE:
            rows[line] = [*rows[line][:-1], ""]
        elif last:  # Of the epochs that are left, the first digit tells whether there are any.
            is_cut = not ("epochs_left" in last and rows[line][-1])
        is_cut |= len(rows[line]) < width
    if is_cut:
        del rows[line]
    table = table._replace(rows=rows)
    return _without_stray_limit(table, facts) if table.library is FSRL else table


def _lacks_stray_limit(table: LogTable, line: int) -> bool:
    """Whether a row of FSRL's is too short, although it may have as many values as the header."""
    header, rows = table.header, table.rows
    if line == min(rows, default=line) or len(rows[line]) > len(header):
        return False
    if any(len(row) > len(header) for row in rows.values()):
        return True
    if header[-1] == _FSRL_STEPS_AGAIN:
        return not _is_in_line(rows[line], header, None)
    return line == table.open_line and len(rows) == 2


def _is_in_line(row: list[str], header: list[str], limit: Any) -> bool:
    """Whether a row of FSRL's shows that it has no stray limit."""
    if header[-1] == _FSRL_STEPS_AGAIN:
        return _value(row[-1]) == _value(row[0])
    return _value(row[1]) != as_number(limit)


def _value(cell: str) -> Any:
    return as_number(cell.replace(",", "."))


def _without_stray_limit(table: LogTable, facts: dict[str, Any]) -> LogTable:
    """From its second row on, FSRL writes the cost limit after `Steps`, with no header.

    Read by name, `train/cost` would then be the reward. The limit goes into `facts` if absent.
    """
    rows, is_shifted = dict(table.rows), False
    for line, row in table.rows.items():
        if len(row) == len(table.header) + 1:
            stray, is_shifted = _value(row[1]), True
            if stray != as_number(limit := facts.setdefault("cost_limit", stray)):
                raise UsageError(
                    f"line {line} has one value more than the header, and its second, {row[1]}, "
                    f"is not the cost limit, {limit}; its columns cannot be told apart."
                )
            rows[line] = row[:1] + row[2:]
        elif is_shifted and len(row) == len(table.header):
            raise UsageError(f"line {line} has lost a value; its columns cannot be told apart.")
    later = [row for row in list(rows.values())[1:] if len(row) == len(table.header) > 1]
    limit = facts.get("cost_limit")
    if later and not is_shifted and not any(_is_in_line(r, table.header, limit) for r in later):
        raise UsageError(
            "its rows seem to have lost their last value, which FSRL writes without a header, so "
            "their columns are shifted. Import the log as FSRL wrote it."
        )
    return table._replace(rows=rows)


def read_progress(table: LogTable) -> Progress:
    file, library, places = table.file, table.library, table.places
    for needed in ("train_reward", "train_cost"):
        if needed not in places:
            raise UsageError(f"{file} has no column {library.columns[needed][0]!r}.")
    if not table.rows:
        raise UsageError(f"{file} has no rows: its run did not finish an epoch.")
    for line, row in table.rows.items():
        if len(row) != len(table.header):
            raise UsageError(
                f"line {line} of {file} has {len(row)} values for {len(table.header)} columns."
            )
    cells = {
        f"line {line} of {file}": {ours: row[place] for ours, place in places.items()}
        for line, row in table.rows.items()
    }
    _require_plain_numbers(cells)
    progress: Progress = []
    for line, (where, texts) in zip(table.rows, cells.items(), strict=True):
        values = {ours: _number(cell, where) for ours, cell in texts.items()}
        steps = values.pop("env_steps")
        if steps is None or steps < (progress[-1]["env_steps"] if progress else 0):
            raise UsageError(f"the steps in {file} do not rise at line {line}.")
        progress.append({"epoch": len(progress) + 1, "env_steps": round(steps)} | values)
    return progress


def _require_plain_numbers(cells: dict[str, dict[str, str]]) -> None:
    """A point or a comma is the decimal mark, unless it stands in a count or the table has both."""
    marks = set(".,") & {char for row in cells.values() for cell in row.values() for char in cell}
    for where, row in cells.items():
        if mark := thousands_separator(row["env_steps"]):
            raise UsageError(
                f"{where} has {row['env_steps']!r} steps, in which {mark!r} may be a thousands "
                f"separator. {_PLAINLY}"
            )
        for cell in row.values():
            if len(marks) == 2 and "," in cell:
                raise UsageError(
                    f"{where} has {cell[:40]!r}, but the table has points in numbers too, so ',' "
                    f"or '.' may be a thousands separator. {_PLAINLY}"
                )


def _number(cell: str, where: str) -> float | None:
    try:
        number = float(cell.replace("−", "-").replace(",", ".") or "nan")
    except ValueError:
        raise UsageError(f"{where} has {cell[:40]!r} where a number belongs.") from None
    return number if math.isfinite(number) else None
