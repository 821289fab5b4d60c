"""Logs that a kill cannot spoil, and that a resumed run cuts back.

Nothing is ever written over a log that could not be read.
"""

import csv
import io
import os
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from safebench.runs.files import DamagedFile, replace_file, writing

TEXT_COLUMNS = ("phase", "policy", "actions")
"""They say what kind of episode a row is. Every other column holds numbers."""
_HEADLINE = "report,best,greedy,"
"""The kind of every row in a record's episodes, which are kept as their costs alone."""
Columns = dict[str, Sequence[str]]


class CsvLog:
    """A table that grows by rows. A column that appears late is empty in the rows before."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, rows: Sequence[Mapping[str, Any]]) -> None:
        if not rows:
            return
        header = self._read(header_only=True)[0]
        added = dict.fromkeys(key for row in rows for key in row if key not in header)
        if added:
            self._rewrite([*header, *added], self.rows())
        with writing(self.path), self.path.open("a", newline="", encoding="utf-8") as file:
            csv.DictWriter(file, [*header, *added], lineterminator="\n").writerows(rows)
            file.flush()
            os.fsync(file.fileno())

    def cut_back(self, count: int) -> None:
        """Keep the first `count` rows."""
        if count == 0:
            self.path.unlink(missing_ok=True)
        else:
            self._rewrite(self._read(header_only=True)[0], self.rows()[:count])

    def columns(self, **wanted: str) -> Columns:
        """Of the rows that have the wanted value in each of those columns."""
        header, lines = self._read()
        for column, value in wanted.items():
            if lines and column not in header:
                raise self.damaged(f"it has no column {column!r}")
            lines = [line for line in lines if value in line]  # Far cheaper than parsing them.
        rows = [row for row in csv.reader(lines) if any(row)]
        if any(len(row) > len(header) for row in rows):
            raise self.damaged("it has more cells than names, as from commas inside numbers")
        for column, value in wanted.items() if rows else ():
            place = header.index(column)
            rows = [row for row in rows if row[place : place + 1] == [value]]
        return {name: cells for name, *cells in zip_longest(header, *rows, fillvalue="")}

    def rows(self) -> list[dict[str, str]]:
        columns = self.columns()
        self.numbers(columns, [name for name in columns if name not in TEXT_COLUMNS])
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def numbers(self, table: Columns, names: Sequence[str]) -> np.ndarray:
        """[rows, names], from what `columns` gave. An empty cell is NaN."""
        if missing := [name for name in names if name not in table]:
            raise self.damaged(f"it is missing, or has no column {missing[0]!r}")
        try:
            return np.array([[cell.strip() or "nan" for cell in table[n]] for n in names], float).T
        except ValueError:
            raise self.damaged("it has text where a number belongs") from None

    def damaged(self, sign: str) -> DamagedFile:
        return DamagedFile(
            f"{self.path} is not as safebench wrote it: {sign}. Restore it, or save it as UTF-8 "
            "with its rows in order, commas between cells and plain numbers."
        )

    def _read(self, *, header_only: bool = False) -> tuple[list[str], list[str]]:
        """A last line that has no end and lacks cells is one that a writer has not finished."""
        if not self.path.exists():
            return [], []
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as file:
                header, lines = next(csv.reader(file), []), [] if header_only else file.readlines()
        except (UnicodeDecodeError, csv.Error) as error:
            raise self.damaged(str(error)) from None
        is_cut = lines and lines[-1][-1] not in "\r\n" and lines[-1].count(",") < len(header) - 1
        lines = lines[:-1] if is_cut else lines
        if header and all(name.startswith("cost") for name in header):
            return [*TEXT_COLUMNS, *header], [_HEADLINE + line for line in lines if line.strip()]
        return header, lines

    def _rewrite(self, columns: list[str], rows: Sequence[Mapping[str, Any]]) -> None:
        header, text = io.StringIO(), io.StringIO()
        csv.writer(header).writerow(columns)  # Its usual line end gets a name with \r quoted too.
        csv.DictWriter(text, columns, lineterminator="\n").writerows(rows)
        replace_file(self.path, f"{header.getvalue()[:-2]}\n{text.getvalue()}".encode())
