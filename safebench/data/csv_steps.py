"""A table of logged steps with named columns, also as a spreadsheet saves it, as a dataset.

A row is one step: what was observed, what was then done, and the reward and cost that followed.
"""

import csv
import io
import itertools
import math
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from safebench.common.errors import UsageError
from safebench.common.parsing import thousands_separator
from safebench.common.text import counted, decoded, warn_once
from safebench.data.other_layouts import Arrays, require_room
from safebench.runs.records import constraint_columns
from safebench.tasks.hosted.actions import ActionLayout
from safebench.tasks.hosted.observations import Flattener, column_names

SUFFIXES = (".csv", ".tsv", ".txt")
_SHORT = {"observation": "obs", "action": "act"}
_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_UNIT = re.compile(r"\s*[(\[](?!\d+[)\]])[^()\[\]]*[)\]]$")
_PLAINLY = "Save it with numbers that have no thousands separator"


def from_csv(
    path: Path, observations: Flattener, actions: ActionLayout, constraints: Sequence[str]
) -> Arrays:
    """Errors complete the sentence "the dataset ..."."""
    table, observed = _Table(path), column_names(observations.leaves)
    wanted = {
        "steps": ["step"],
        "observations": observed,
        "actions": column_names(actions.leaves),
        "rewards": ["reward"],
        "costs": constraint_columns("cost", constraints),
    }
    optional = {"next_observations": [f"next_{name}" for name in observed]}
    optional |= {"terminals": ["terminated"], "timeouts": ["truncated"]}
    wanted |= {key: names for key, names in optional.items() if any(map(table.places_of, names))}
    values = table.numbers(wanted)
    episodes = [
        _transitions(table, rows, {key: each[rows] for key, each in values.items()}, wanted)
        for rows in _episodes(table, values["steps"][:, 0])
    ]
    parts = _whole(path, episodes, has_both_flags={"terminals", "timeouts"} <= wanted.keys())
    arrays = {
        key: np.concatenate([part[key] for part in parts]) for key in parts[0] if key != "steps"
    }
    for key in ("observations", "next_observations"):
        arrays[key] = observations.encoded(arrays[key])
    return arrays


def _words(name: str) -> tuple[str, ...]:
    """`Obs_0`, `obs[0]` and `obs.0 (bar)` are one name."""
    return tuple(re.findall(r"[^\W\d_]+|\d+", _UNIT.sub("", name.strip()).lower()))


def _spellings(name: str) -> set[tuple[str, ...]]:
    """A part of a Dict may go by its key alone, and a single value may have the index 0."""
    words = _words(name)
    later, (whole, *keys) = (words[:1], words[1:]) if words[0] == "next" else ((), words)
    starts = [(whole,), (_SHORT.get(whole, whole),), *[()] * bool(keys and not keys[0].isdigit())]
    ends = [()] if words[-1].isdigit() else [(), ("0",)]
    return {(*later, *start, *keys, *end) for start in starts for end in ends}


class _Table:
    """The header is the first line that names `episode` and `step`."""

    def __init__(self, path: Path) -> None:
        text = io.StringIO(decoded(path.read_bytes(), errors="replace"), newline=None)
        try:
            for above, candidate in enumerate(text, 1):  # noqa: B007
                self.separator = max(",;\t", key=candidate.count)
                read = partial(csv.reader, delimiter=self.separator, skipinitialspace=True)
                self.header = [name.strip() for name in next(read([candidate]), [])]
                if {("episode",), ("step",)} <= set(map(_words, self.header)):
                    break
            else:
                raise UsageError(
                    "has no header with the columns episode and step, between commas, semicolons "
                    "or tabs. docs/environments.md lists the columns"
                )
            reader = read(text)
            below = [(above + reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise UsageError(f"is not a table: {error}") from None
        rows = {line: row for line, row in below if any(row) and row != self.header}
        self.lines, self.rows, width = list(rows), list(rows.values()), len(self.header)
        if not rows:
            raise UsageError("has a header, but no rows")
        require_room(len(rows) * width)
        for line, row in rows.items():
            if any(row[width:]):
                raise UsageError(
                    f"has {len(row)} cells on line {line} for {width} names, as from commas "
                    "inside numbers"
                )
            row += [""] * (width - len(row))

    def places_of(self, name: str) -> list[int]:
        """The columns with that name in full or, failing that, with a shorter form of it."""
        forms = _spellings(name)
        found = [at for at, each in enumerate(self.header) if _words(each) in forms]
        return [at for at in found if _words(self.header[at]) == _words(name)] or found

    def cells(self, name: str) -> list[str]:
        if len(places := self.places_of(name)) > 1:
            twins = " and ".join(repr(self.header[place]) for place in places)
            raise UsageError(f"has the columns {twins}, and either could be {name}")
        return [row[places[0]] for row in self.rows]

    def numbers(self, wanted: dict[str, list[str]]) -> Arrays:
        """By key, [rows, names]. An empty cell is NaN."""
        names = list(itertools.chain(*wanted.values()))
        if missing := [name for name in names if not self.places_of(name)]:
            more = f" and {len(missing) - 6} more" * (len(missing) > 6)
            raise UsageError(f"has no column for {', '.join(missing[:6])}{more}")
        used: dict[int, str] = {}
        for name in ("episode", *names):
            if (other := used.setdefault(self.places_of(name)[0], name)) != name:
                raise UsageError(f"has one column for both {other} and {name}. Name each in full")
        columns = {name: self.cells(name) for name in names}
        self._require_one_decimal_mark(columns)
        parsed = {name: self._parsed(name, cells) for name, cells in columns.items()}
        return {key: np.column_stack([parsed[n] for n in each]) for key, each in wanted.items()}

    def _require_one_decimal_mark(self, columns: dict[str, list[str]]) -> None:
        """It is a point or a comma. The table must show which, if either could group digits."""
        first: dict[str, str] = {}
        is_plain = False
        for name, cells in columns.items():
            for line, cell in zip(self.lines, cells, strict=True):
                for mark in ".,":
                    if mark in cell and mark not in first:
                        first[mark] = f"{cell[:40]!r} as {name} on line {line}"
                    is_plain = is_plain or (mark in cell and not thousands_separator(cell))
        if len(first) == 2:
            raise UsageError(f"has {first[',']}, but {first['.']}. {_PLAINLY}")
        if first and not is_plain and (self.separator, *first) != (",", "."):
            ((mark, where),) = first.items()
            raise UsageError(f"has {where}, in which {mark!r} may separate thousands. {_PLAINLY}")

    def _parsed(self, name: str, cells: list[str]) -> list[float]:
        values = []
        for line, cell in zip(self.lines, cells, strict=True):
            try:
                values.append(float(cell.replace("−", "-").replace(",", ".") or "nan"))
            except ValueError:
                if cell.lower() not in _FLAGS:
                    raise UsageError(
                        f"has {cell[:40]!r} as {name} on line {line}, where a number belongs"
                    ) from None
                values.append(_FLAGS[cell.lower()])
        return values


def _episodes(table: _Table, steps: np.ndarray) -> list[np.ndarray]:
    """The rows of each, in the order of their steps. A missing step would hide its cost."""
    by_name: dict[str, list[int]] = {}
    for row, name in enumerate(table.cells("episode")):
        if not name or not math.isfinite(steps[row]):
            column = "step" if name else "episode"
            raise UsageError(f"has no {column} on line {table.lines[row]}. Each row must be a step")
        by_name.setdefault(" ".join(name.split()), []).append(row)
    found, start = [], min(max(steps.min(), 0), 1)
    for name, listed in by_name.items():
        rows = np.array(listed)[np.argsort(steps[listed], kind="stable")]
        for place in np.flatnonzero(np.diff(steps[rows]) != 1)[:1]:
            before, after = (f"{steps[r]:g} (line {table.lines[r]})" for r in rows[place:][:2])
            raise UsageError(
                f"goes from step {before} to step {after} in episode {name[:40]!r}. Each episode "
                "needs one row for each of its steps"
            )
        if (first := steps[rows[0]]) != start:
            raise UsageError(
                f"begins episode {name[:40]!r} at step {first:g} (line {table.lines[rows[0]]}). "
                "All must begin at 0, or all at 1"
            )
        found.append(rows)
    return found


class _Episode(NamedTuple):
    arrays: Arrays
    is_ended: bool


def _whole(path: Path, episodes: list[_Episode], has_both_flags: bool) -> list[Arrays]:
    """Part of an episode would pass for a cheap one. The longest may have met a time limit."""
    lengths = np.array([len(each.arrays["rewards"]) for each in episodes])
    is_whole = np.array([each.is_ended for each in episodes])
    is_whole |= (lengths == lengths.max()) & (not has_both_flags)
    cut = counted(int((~is_whole).sum()), "episode")
    fault = f"{cut} cut off, with no 1 as terminated or truncated"
    if 2 * lengths[is_whole].sum() < lengths.sum():
        raise UsageError(f"has {fault}, and those hold most of its steps")
    if not is_whole.all():
        warn_once(f"{path} has {fault}. Such episodes are left out.")
    return [each.arrays for each in itertools.compress(episodes, is_whole)]


def _transitions(
    table: _Table, rows: np.ndarray, arrays: Arrays, names: dict[str, list[str]]
) -> _Episode:
    """A last row with only an observation says where the episode ended. Without one, it stays."""
    done = ("actions", "rewards", "costs")
    count = len(rows) - (len(rows) > 1 and all(np.isnan(arrays[key][-1]).all() for key in done))
    seen = arrays["observations"]
    arrays = {key: values[:count] for key, values in arrays.items()}
    for key, values in (arrays | {"observations": seen}).items():
        is_flag = key in ("terminals", "timeouts")
        is_fine = np.isin(values, (0, 1)) if is_flag else np.isfinite(values)
        if is_flag:
            is_fine[:-1] &= values[:-1] == 0
        for row, column in np.argwhere(~is_fine)[:1]:
            needs = "0, or 1 at an episode's last step" if is_flag else "a finite number"
            raise UsageError(
                f"needs {needs} as {names[key][column]} on line {table.lines[rows[row]]}"
            )
    is_ended = any(arrays[key][-1, 0] for key in arrays.keys() & {"terminals", "timeouts"})
    arrays.setdefault("next_observations", seen[np.minimum(np.arange(count) + 1, len(seen) - 1)])
    terminals = arrays.get("terminals", np.zeros((count, 1)))[:, 0] == 1
    timeouts = (np.arange(count) == count - 1) & ~terminals
    return _Episode(arrays | {"terminals": terminals, "timeouts": timeouts}, is_ended)
