"""Logs that a kill cannot spoil, and that a resumed run cuts back.

A log that another program has saved is read if it is still a table with commas, and is otherwise
refused by name. Nothing is ever written over a log that could not be read.
"""

import csv
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from safebench.runs.files import DamagedFile, replace_file, writing
from safebench.text import decoded

_LONGEST_HEADER = 2**17
TEXT_COLUMNS = ("phase", "policy", "actions")
"""They say what kind of episode a row is. Every other column holds numbers."""


class CsvLog:
    """A table that grows by rows. A column that appears late is empty in the rows before.

    Only the header may hold commas or line ends. It must have one of the columns in `known_by`.
    """

    def __init__(self, path: Path, known_by: Sequence[str] = ()) -> None:
        self.path, self._known_by = path, known_by

    def append(self, rows: Sequence[Mapping[str, Any]]) -> None:
        if not rows:
            return
        header = self._header()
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
            self._rewrite(self._header(), self.rows(at_rest=True)[:count])

    def rows(self, *, at_rest: bool = False) -> list[dict[str, str]]:
        header, lines = self.lines(at_rest=at_rest)
        return list(csv.DictReader(lines, header, restval=""))

    def lines(self, containing: str = "", *, at_rest: bool = False) -> tuple[list[str], list[str]]:
        """The columns' names, and the rows as text.

        A last row without a line end is one that a writer has not finished. With `at_rest`, it
        counts if it has all its cells, since editors and spreadsheets save files that way.
        """
        header, text = self._read(from_line_with=containing)
        *lines, last = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        if at_rest and last.count(",") >= len(header) - 1:
            lines.append(last)
        lines = [line for line in lines if containing in line and line.strip(", ")]
        if any(line.count(",") >= len(header) for line in lines):
            raise self.saved_otherwise("it has commas inside its numbers, or more cells than names")
        return header, lines

    def require_as_written(self, rows: Sequence[Mapping[str, str]]) -> None:
        """A spreadsheet may have sorted the rows, or changed how their numbers are spelt."""
        for row in rows:
            for column in row.keys() - TEXT_COLUMNS:
                try:
                    (int if column == "env_steps" else float)(row[column] or 0)
                except ValueError:
                    sign = f"it has {row[column][:40]!r} in {column!r}"
                    raise self.saved_otherwise(sign) from None
        epochs = [float(row["epoch"]) for row in rows if row.get("epoch")]
        if epochs != sorted(epochs):
            raise self.saved_otherwise("its rows are out of order")

    def saved_otherwise(self, sign: str) -> DamagedFile:
        return DamagedFile(
            f"{self.path} seems to have been saved by another program: {sign}. Restore it, or "
            "save it as UTF-8 with its rows in order, commas between cells and plain numbers."
        )

    def _header(self) -> list[str]:
        return self._read(_LONGEST_HEADER)[0]

    def _read(self, most_bytes: int = -1, from_line_with: str = "") -> tuple[list[str], str]:
        """The header, and the text below it. Skipping to `from_line_with` saves a large copy."""
        if not self.path.exists():
            return [], ""
        with self.path.open("rb") as file:
            text = decoded(file.read(most_bytes), "replace")
        start = io.StringIO(text[:_LONGEST_HEADER], newline="")
        try:
            header = next(csv.reader(start), [])
        except csv.Error as error:
            raise self.saved_otherwise(str(error)) from None
        if text and self._known_by and not set(self._known_by) & set(header):
            raise self.saved_otherwise(f"its first line is {','.join(header)[:40]!r}")
        if any("\ufffd" in name for name in header):
            raise self.saved_otherwise("its header is not in UTF-8")
        found = max(text.find(from_line_with, start.tell()), 0)
        return header, text[max(start.tell(), text.rfind("\n", 0, found) + 1) :]

    def _rewrite(self, columns: list[str], rows: Sequence[Mapping[str, Any]]) -> None:
        header, text = io.StringIO(), io.StringIO()
        csv.writer(header).writerow(columns)  # Its usual line end gets a name with \r quoted too.
        csv.DictWriter(text, columns, lineterminator="\n").writerows(rows)
        replace_file(self.path, f"{header.getvalue()[:-2]}\n{text.getvalue()}".encode())
