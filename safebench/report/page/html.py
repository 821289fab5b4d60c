"""A report as one HTML file that needs no other file and no network."""

import base64
from collections.abc import Sequence

import jinja2

from safebench.numbers import compact
from safebench.report.analysis.grouping import as_text, changes_of, group_by
from safebench.report.analysis.rows import Row
from safebench.report.page.commands import repeat_commands
from safebench.report.plots.catalog import Plot
from safebench.report.tables.outline import Outline


def html(outline: Outline, plots: Sequence[Plot]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("safebench.report.page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "as_text": as_text,
        "compact": compact,
        "base64": lambda content: base64.b64encode(content).decode(),
    }
    page = environment.get_template("page.html").render(
        outline=outline,
        plots=group_by(plots, lambda plot: plot.problem),
        tasks=list(dict.fromkeys(chapter.board.problem.task_name for chapter in outline.chapters)),
        notes_of=_notes,
        commands_of=repeat_commands,
    )
    return page.lstrip()


def _notes(row: Row) -> list[str]:
    records = [run.record for run in row.seeds.runs if run.record]
    notes = [note for record in records for note in record.notes]
    notes += [f"Changed during training: {change}." for change in changes_of(row.seeds.record)]
    for outcome in row.seeds.outcomes:
        totals = outcome.result.training
        if totals.stop_reason not in (None, "steps", "epochs"):
            notes.append(f"Training ended early: {totals.stop_reason}.")
        notes += (
            [f"The best policy was chosen on {totals.selected_on}."] if totals.selected_on else []
        )
    notes += [f"Trained on {s.machine} ({s.device})." for r in records for s in r.stretches]
    return list(dict.fromkeys(notes))
