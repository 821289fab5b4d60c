"""Tables as plain text and meaning, before any format's markup or escaping."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from safebench.report.rows import Row
from safebench.statistics import Interval

Tone = Literal["", "safe", "borderline", "unsafe", "strong"]


class Cell(NamedTuple):
    text: str = ""
    value: float | None = None
    """What it sorts by, if not its text."""
    tone: Tone = ""
    marks: str = ""
    """The letters of the footnotes that apply."""


class Column(NamedTuple):
    title: str
    meaning: str = ""
    numeric: bool = True
    part: Literal["key", "main", "more"] = "main"
    """A narrow format leaves out `more`, or sets it beneath with `key` repeated."""


class Line(NamedTuple):
    cells: list[Cell]
    row: Row | None = None


class Section(NamedTuple):
    heading: str
    lines: list[Line]
    finding: str = ""


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[Column]
    sections: list[Section]
    notes: list[str] = field(default_factory=list)
    footnotes: dict[str, str] = field(default_factory=dict)

    def only(self, *parts: str) -> "Table":
        keep = [index for index, column in enumerate(self.columns) if column.part in parts]
        sections = [
            section._replace(
                lines=[Line([cells[i] for i in keep], row) for cells, row in section.lines]
            )
            for section in self.sections
        ]
        columns = [self.columns[index] for index in keep]
        return Table(self.title, columns, sections, self.notes, self.footnotes)


def printable(text: str) -> str:
    """On one line, without control characters, which could drive a terminal or reorder text."""
    return "".join(char if char.isprintable() else " " for char in text)


def decimals_for(values: Sequence[float], digits: int = 3) -> int:
    """Decimal places that show the largest of the values to so many digits."""
    largest = max(map(abs, values), default=0)
    return min(max(digits - 1 - math.floor(math.log10(largest)), 0), 6) if largest else 1


def fixed(value: float, decimals: int) -> str:
    return f"{value:z.{decimals}f}" if abs(value) < 1e9 else f"{value:.3g}"


def against(value: float, threshold: float, decimals: int) -> str:
    """With more digits where rounding would put the value on the threshold's other side."""
    while decimals < 12 and (round(value, decimals) > threshold) != (value > threshold):
        decimals += 1
    return fixed(value, decimals)


def plus_minus(interval: Interval, decimals: int, limit: float = math.inf) -> str:
    mean = against(interval.mean, limit, decimals)
    if interval.high is None:
        return mean
    return f"{mean} ± {fixed(interval.high - interval.mean, decimals)}"


def bracketed(interval: Interval | None) -> Cell:
    if interval is None:
        return Cell()
    ends = "" if interval.low is None else f" [{interval.low:z.2f}, {interval.high:z.2f}]"
    return Cell(f"{interval.mean:z.2f}{ends}", interval.mean)


def compact(value: float) -> str:
    """Three digits and a suffix: 950, 12.5k, 10M."""
    rounded = float(f"{value:.3g}")
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if abs(rounded) >= size:
            return f"{rounded / size:g}{suffix}"
    return f"{rounded:zg}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s" if seconds >= 9.95 else f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def percent(share: float) -> str:
    """Neither 0% nor 100% unless it is exactly that."""
    return "<1%" if 0 < share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}"
