"""Tables as plain text and meaning, before any format's markup or escaping."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from safebench.report.analysis.rows import Row

Tone = Literal["", "safe", "borderline", "unsafe", "strong", "highlight"]


class Cell(NamedTuple):
    text: str = ""
    value: float | None = None
    """What it sorts by, if not its text."""
    tone: Tone = ""
    marks: str = ""
    """The letters of the footnotes that apply."""

    def marked(self, text: str) -> str:
        return f"{text} ({self.marks})" if self.marks else text


class Column(NamedTuple):
    title: str
    meaning: str = ""
    numeric: bool = True
    part: Literal["key", "main", "more"] = "main"
    """A narrow format leaves out `more`, or sets it beneath with `key` repeated."""
    is_essential: bool = False
    """Whether even a phone shows it."""
    group: str = ""
    """A heading that it shares with its neighbours."""

    @property
    def full_title(self) -> str:
        return f"{self.group}: {self.title}" if self.group else self.title


class Line(NamedTuple):
    cells: list[Cell]
    row: Row | None = None


class Section(NamedTuple):
    heading: str
    lines: list[Line]
    finding: str = ""


@dataclass(frozen=True)
class Table:
    name: str
    """Of its file, and of its label in LaTeX."""
    title: str
    caption: str
    columns: list[Column]
    sections: list[Section]
    notes: list[str] = field(default_factory=list)
    footnotes: dict[str, str] = field(default_factory=dict)

    @property
    def lines(self) -> list[Line]:
        return [line for section in self.sections for line in section.lines]

    def only(self, wanted: Callable[[Column], bool]) -> "Table":
        keep = [index for index, column in enumerate(self.columns) if wanted(column)]
        return self.with_columns(keep)

    def with_columns(self, keep: list[int]) -> "Table":
        sections = [
            section._replace(
                lines=[Line([cells[i] for i in keep], row) for cells, row in section.lines]
            )
            for section in self.sections
        ]
        return replace(self, columns=[self.columns[index] for index in keep], sections=sections)


METHOD = Column("Method", numeric=False, part="key", is_essential=True)
