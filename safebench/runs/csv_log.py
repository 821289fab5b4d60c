"""Logs that a kill cannot spoil, and that a resumed run cuts back."""

import csv
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from safebench.runs.files import replace_file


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
