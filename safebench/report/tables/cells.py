"""Tables as plain text and meaning, before any format's markup or escaping."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from safebench.report.analysis.rows import Row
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


def bracketed(interval: Interval | None) -> Cell:
    if interval is None:
        return Cell()
    # Seeds that all score alike, as those over the limit do, give nothing to redraw.
    ends = "" if interval.low == interval.high else f" [{interval.low:z.2f}, {interval.high:z.2f}]"
    return Cell(f"{interval.mean:z.2f}{ends}", interval.mean)
