"""How a paper wants a report to look. Nothing here changes a method's figures."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from safebench.common.errors import UsageError, unknown_name
from safebench.common.located_yaml import Faults, read_yaml
from safebench.common.parsing import Declared, Float, Int, Items, as_list
from safebench.report.analysis.grouping import Seeds, group_by

Name = Annotated[str, Field(min_length=1)]
Names = Annotated[tuple[Name, ...], BeforeValidator(as_list)]
Inches = Annotated[Float, Field(ge=2, le=20)]
PlotKind = Literal[
    "reward",
    "cost",
    "tradeoff",
    "frontier",
    "distribution",
    "total-cost",
    "multiplier",
    "info",
    "stress",
]


class ReportStyle(Declared):
    """A method goes by its label or by its new name."""

    methods: Names = ()
    """The methods to show, in this order."""
    names: dict[Name, Name] = Field(default_factory=dict)
    """New names, by label."""
    highlight: Names = ()
    columns: Names = ()
    """Those of a task's table to show after the rank and the method, by title and in this order."""
    plots: Items[Literal[PlotKind, "all"]] | None = None
    """The kinds of plot to write as files. By default it depends on the report's size."""
    figure_size: tuple[Inches, Inches] | None = None
    """The width and height of a plot, for each of its panels."""
    titles: bool = True
    """Whether a plot has its title, which a paper would rather put in the caption."""
    smoothing: Int = Field(1, ge=1)
    """Each point of a curve is the mean of so many epochs up to it."""

    def renamed(self, labels: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(self.names.get(label, label) for label in labels))

    def applied_to(self, rows: Sequence[Seeds]) -> list[Seeds]:
        """The chosen rows, under their new names."""
        labels = dict.fromkeys(row.name for row in rows)
        known = [*labels, *self.names.values()]
        for names, valid in ((self.names, labels), ((*self.methods, *self.highlight), known)):
            for name in (name for name in names if name not in valid):
                raise unknown_name("method in the style:", name, valid)
        named = [replace(row, new_name=self.names.get(row.name)) for row in rows]
        kept = [row for row in named if not self.methods or row.name in self.renamed(self.methods)]
        for (problem, name), same in group_by(kept, lambda row: (row.problem, row.name)).items():
            if len({row.label for row in same}) > 1:
                raise UsageError(f"the style calls two methods {name!r} on {problem}.")
        return kept


def read_style(path: Path) -> ReportStyle:
    root = read_yaml(faults := Faults(path, "style"))
    if not isinstance(root.content, dict):
        raise faults.fatal(root.line, "expected a style: keys such as `methods:` and `names:`.")
    for node in filter(None, map(root.content.get, ("methods", "names", "highlight"))):
        for name in node.content.values() if isinstance(node.content, dict) else node.items():
            name.quoted = True  # A label such as `2024` or `none` is text.
    with faults.at(root, root.content):
        style = ReportStyle.from_user(root.value(), "style key")
    if faults.found:
        raise faults.error()
    return style
