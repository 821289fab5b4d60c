"""A report as one HTML file that needs no other file and no network."""

import base64
import shlex
from collections.abc import Sequence

import jinja2

from safebench.report.cells import compact
from safebench.report.exports import train_command
from safebench.report.grouping import as_text, changes_of, group_by
from safebench.report.outline import Outline
from safebench.report.plots import Plot
from safebench.report.rows import Row


def html(outline: Outline, plots: Sequence[Plot]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("safebench.report"),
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
        commands_of=_commands,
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


def _commands(row: Row) -> list[tuple[str, str]]:
    if row.seeds.protocol.imported:
        return []
    config = row.seeds.config
    finished = [run.name for run in row.seeds.runs if run.outcome]
    # `./` keeps a folder whose name starts with a hyphen from being read as an option.
    again = "\n".join(shlex.join(["safebench", "reproduce", f"./{name}"]) for name in finished)
    heading = "Repeat these runs and compare, from the folder that holds all the report's runs"
    commands = [(heading, again)] if again else []
    if config.parent is None and not changes_of(row.seeds.record):
        commands.append((f"Train seed {config.seed} without its folder", train_command(config)))
    return commands
