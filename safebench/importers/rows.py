"""From another library's table to rows of our `progress.csv`, with no value misplaced."""

import math
from typing import Any

from safebench.errors import UsageError
from safebench.importers.files import Table
from safebench.importers.libraries import FSRL, Library
from safebench.parsing import as_number, thousands_separator

Progress = list[dict[str, Any]]

_DISPENSABLE = {"multiplier", "seconds_total", "seconds_epoch"}
_FSRL_STEPS_AGAIN = "update/env_step"
_PLAINLY = "Save the table with numbers that have no thousands separator."


def whole_rows(table: Table, library: Library, facts: dict[str, Any]) -> Table:
    """The rows in line with the header, without a last one that may have been cut.

    A last line that lacks only its line end is whole up to its last value, which is not used.
    """
    rows, line, width = dict(table.rows), max(table.rows, default=0), len(table.header)
    is_cut = library is FSRL and _lacks_stray_limit(table, line)
    if line == table.open_line and not is_cut:
        last = {name for name, place in _places(table, library).items() if place == width - 1}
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
    return _without_stray_limit(table, facts) if library is FSRL else table


def _lacks_stray_limit(table: Table, line: int) -> bool:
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


def _without_stray_limit(table: Table, facts: dict[str, Any]) -> Table:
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


def read_progress(table: Table, library: Library, file: str) -> Progress:
    places = _places(table, library)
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


def _places(table: Table, library: Library) -> dict[str, int]:
    return {
        ours: table.header.index(name)
        for ours, theirs in library.columns.items()
        for name in reversed(theirs)
        if name in table.header
    }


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
