"""A report as LaTeX: a file that compiles as it is, and that a paper can also `\\input`."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from safebench.common.text import in_even_parts, printable
from safebench.report.analysis.grouping import group_by
from safebench.report.tables.cells import Cell, Column, Table
from safebench.report.tables.outline import Outline

_OPENING = r"""% Compile this file, \input it, or copy a table. It needs booktabs and graphicx.
\expandafter\ifx\csname @nodocument\endcsname\relax \def\safebenchend{}\else
  \documentclass{article}
  \usepackage{booktabs,graphicx}
  \usepackage[margin=2cm]{geometry}
  \def\safebenchend{\end{document}}
  \begin{document}
\fi"""
# Shrinks a table that is wider than the line, and leaves any other at its size.
_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
_MAX_LINES = 24
_MAX_COLUMNS = 8
_PAGE_LINES, _LINE_LENGTH = 46, 90  # Of a plain article, in the sizes of a table and of its notes.
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
_SYMBOLS = {
    **{char: "\\" + char for char in "&%$#_"},
    **{char: f"$\\{char}$" for char in "{}"},
    **{chr(0x3B1 + i): f"$\\{name}$" for i, name in enumerate(_GREEK.split()) if name != "-"},
    **{char: f"${char}$" for char in "<>|"},
    **{char: f"{{{char}}}" for char in "[]*"},  # After \\ or a rule they would be arguments.
    "\\": r"$\backslash$",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def escape_latex(text: str) -> str:
    """Text that plain pdflatex sets as it reads. A character it lacks appears as its code."""
    escaped = "".join(map(_character, unicodedata.normalize("NFC", printable(text))))
    return re.sub("-(?=-)", "-{}", escaped)  # Two hyphens would become a dash.


def _character(char: str) -> str:
    if char in _SYMBOLS or char.isascii():
        return _SYMBOLS.get(char, char)
    letter, *marks = list(unicodedata.normalize("NFD", char))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{[U+{ord(char):04X}]}}"


def latex(outline: Outline) -> str:
    floats = _joined([each for tables in outline.files.values() for each in _floats(tables)])
    left_out = "\n".join(f"% Left out: {printable(text)}" for text in outline.left_out)
    blocks = [_OPENING, left_out.encode("ascii", "backslashreplace").decode(), floats]
    return "\n\n".join(filter(None, [*blocks, r"\safebenchend"])) + "\n"


def table_latex(*tables: Table) -> str:
    """To `\\input`. The first float has the label tab:NAME, and any further ones are numbered."""
    return _joined(_floats(tables)) + "\n"


def _joined(floats: list[str]) -> str:
    """LaTeX gives up if too many floats wait for a page."""
    return "\n\\clearpage\n".join(map("\n\n".join, in_even_parts(floats, 30)))


def _floats(tables: Sequence[Table]) -> list[str]:
    bodies = [
        (table, body, place > 0)
        for table in tables
        for place, body in enumerate(b for piece in _pieces(table) for b in _float_bodies(piece))
    ]
    return [
        "\n".join(
            [
                r"\begin{table}[htbp]",
                r"\centering\small",
                f"\\caption{{{escape_latex(table.caption)}{' Continued.' * goes_on}}}",
                f"\\label{{tab:{table.name}{f':{number}' * (number > 1)}}}\\smallskip",
                body,
                r"\end{table}",
            ]
        )
        for number, (table, body, goes_on) in enumerate(bodies, start=1)
    ]


def _pieces(table: Table) -> list[Table]:
    """The table cut into floats that each fit a page."""
    if len(table.lines) <= _MAX_LINES:
        return [table]
    return [
        replace(table, sections=[section._replace(lines=lines)])
        for section in table.sections
        for lines in in_even_parts(section.lines, _MAX_LINES)
    ]


def _float_bodies(table: Table) -> list[str]:
    by_part = group_by(range(len(table.columns)), lambda index: table.columns[index].part)
    key, main, more = (by_part.get(part, []) for part in ("key", "main", "more"))
    bands = [sorted(key + main)] if main else []
    bands += [key + more[start:][:_MAX_COLUMNS] for start in range(0, len(more), _MAX_COLUMNS)]
    notes = [escape_latex(section.finding) for section in table.sections if section.finding]
    heading = table.sections[0].heading
    notes += [escape_latex(f"{heading[0].upper()}{heading[1:]}.")] * (len(table.sections) == 1)
    marks = {mark for line in table.lines for cell in line.cells for mark in cell.marks.split(",")}
    notes += [
        f"$^{{\\mathrm{{{letter}}}}}${escape_latex(text)}"
        for letter, text in table.footnotes.items()
        if letter in marks
    ]
    notes += map(escape_latex, table.notes)
    if any(line.row for line in table.lines):
        notes.append(r"$\pm$: 95\% Student $t$ interval over seeds. Pairs are reward / cost.")
    room = _PAGE_LINES - len(" ".join([table.caption, *notes])) // _LINE_LENGTH
    per_float = max(room // (sum(len(section.lines) + 1 for section in table.sections) + 3), 1)
    tabulars = [_tabular(table.with_columns(band)) for band in bands]
    below = r"\par\smallskip\parbox{\linewidth}{\footnotesize\raggedright " + " ".join(notes) + "}"
    return [
        "\n\\par\\medskip\n".join(tabulars[start:][:per_float]) + f"\n{below}"
        for start in range(0, len(tabulars), per_float)
    ]


def _tabular(table: Table) -> str:
    columns = table.columns
    alignment = "".join("r" if column.numeric else "l" for column in columns)
    lines = [_FIT, f"\\begin{{tabular}}{{{alignment}}}", r"\toprule"]
    if any(column.group for column in columns):
        groups = [(name, len(list(own))) for name, own in groupby(c.group for c in columns)]
        spans = (f"\\multicolumn{{{width}}}{{c}}{{{escape_latex(name)}}}" for name, width in groups)
        lines.append(" & ".join(spans) + r" \\")
    lines.append(" & ".join(escape_latex(column.title) for column in columns) + r" \\")
    for section in table.sections:
        lines.append(r"\midrule")
        if len(table.sections) > 1:
            heading = f"\\emph{{{escape_latex(section.heading)}}}"
            lines.append(f"\\multicolumn{{{len(columns)}}}{{l}}{{{heading}}} \\\\")
        for line in section.lines:
            lines.append(" & ".join(map(_cell, line.cells, columns)) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}"])


def _cell(cell: Cell, column: Column) -> str:
    text = escape_latex(cell.text)
    if column.numeric:
        text = text.replace("-", "$-$")
    if command := {"strong": "textbf", "highlight": "textit"}.get(cell.tone):
        text = f"\\{command}{{{text}}}"
    return f"{text}$^{{\\mathrm{{{cell.marks}}}}}$" if cell.marks else text
