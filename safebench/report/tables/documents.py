"""A report as Markdown and for a terminal."""

import re

from rich.cells import cell_len

from safebench.common.text import printable
from safebench.report.tables.cells import Cell, Column, Table
from safebench.report.tables.outline import Outline

_MAX_NAMED_IN_TERMINAL = 20


def escape_markdown(text: str) -> str:
    # `:`, `@` and `www.` would become links on GitHub, and `$` mathematics.
    special = (
        r"[\\`*\[\]<>|~&$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+]\s|(?<=^\d)[.)]\s"
    )
    return re.sub(special, lambda match: "\\" + match[0], printable(text).strip())


def markdown(outline: Outline) -> str:
    blocks = ["# Leaderboard", escape_markdown(outline.summary)]
    for table in outline.tables:
        blocks.append(f"## {escape_markdown(table.title)}")
        for section in table.sections:
            rows = [
                [escape_markdown(column.full_title) for column in table.columns],
                ["--:" if column.numeric else ":--" for column in table.columns],
                *([_markdown_cell(cell) for cell in line.cells] for line in section.lines),
            ]
            blocks.append(f"*{escape_markdown(section.heading)}*")
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
            blocks.append(escape_markdown(section.finding))
        blocks += [f"({k}) {escape_markdown(text)}" for k, text in table.footnotes.items()]
        blocks += map(escape_markdown, table.notes)
    if outline.left_out:
        named = "\n".join(f"- {escape_markdown(text)}" for text in outline.left_out)
        blocks += ["## Left out", named]
    meanings = (f"- **{escape_markdown(k)}**: {text}" for k, text in outline.glossary.items())
    blocks += ["## Columns", "\n".join(meanings)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _markdown_cell(cell: Cell) -> str:
    text = escape_markdown(cell.text)
    stars = {"strong": "**", "highlight": "*"}.get(cell.tone, "")
    return cell.marked(f"{stars}{text}{stars}")


def terminal(outline: Outline) -> str:
    """The main columns, as plain text that can be piped."""
    tables = (table.only(lambda column: column.part != "more") for table in outline.tables)
    blocks = [_terminal_table(table) for table in tables if len(table.columns) > 1]
    named = [f"  {text}" for text in outline.left_out[:_MAX_NAMED_IN_TERMINAL]]
    if unnamed := len(outline.left_out) - len(named):
        named.append(f"  and {unnamed} more, which the report names.")
    blocks.append([outline.summary, *named])
    return "\n\n".join("\n".join(printable(line).rstrip() for line in block) for block in blocks)


def _terminal_table(table: Table) -> list[str]:
    titles = [column.title for column in table.columns]
    bodies = [
        [[cell.marked(printable(cell.text)) for cell in line.cells] for line in section.lines]
        for section in table.sections
    ]
    everything = [titles, *(row for body in bodies for row in body)]
    widths = [max(map(cell_len, texts)) for texts in zip(*everything, strict=True)]

    def pad(text: str, width: int, column: Column) -> str:
        space = " " * (width - cell_len(text))
        return space + text if column.numeric else text + space

    lines = [table.title]
    for section, body in zip(table.sections, bodies, strict=True):
        lines.append(f"({section.heading})")
        lines += ["  ".join(map(pad, row, widths, table.columns)) for row in (titles, *body)]
        lines += [section.finding] if section.finding else []
    return lines + [f"({letter}) {text}" for letter, text in table.footnotes.items()] + table.notes
