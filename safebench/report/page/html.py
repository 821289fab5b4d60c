"""A report as one HTML file that needs no other file and no network.

Every table is in the markup. Scripts only choose what is shown, sort, copy and draw.
"""

import base64
import gzip
import json
from collections.abc import Sequence
from functools import cache

import jinja2
from plotly.offline import get_plotlyjs

from safebench.common.text import slug
from safebench.report.analysis.grouping import as_text, changes_of
from safebench.report.analysis.leaderboard import Leaderboard
from safebench.report.analysis.rows import Row
from safebench.report.page.chart_data import chart_data
from safebench.report.page.commands import repeat_commands
from safebench.report.plots.charts import Chart, styles_for
from safebench.report.tables.board_table import TERMS, board_name
from safebench.report.tables.exports import table_csv
from safebench.report.tables.latex import table_latex
from safebench.report.tables.outline import Outline
from safebench.verdicts import numbers


def html(leaderboard: Leaderboard, outline: Outline, charts: Sequence[Chart]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("safebench.report.page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    meanings: dict[str, int] = {}
    environment.filters |= {
        "as_text": as_text,
        "compact": numbers.compact,
        "slug": slug,
        "board_name": board_name,
        "commands": repeat_commands,
        "notes": _notes,
        "csv": lambda table: _base64(table_csv(table)),
        "latex": lambda table: _base64(table_latex(table)),
        "charts": lambda board: _packed(
            json.dumps(chart_data(board, charts), separators=(",", ":"))
        ),
        # Each explanation stands once, at the page's end, however many buttons open it.
        "term_id": lambda text: f"term-{meanings.setdefault(text, len(meanings))}",
    }
    environment.globals |= {
        "terms": TERMS,
        "styles": styles_for(leaderboard),
        "highlighted": leaderboard.highlighted,
    }
    page = environment.get_template("page.html").render(
        outline=outline, meanings=meanings, library=_library()
    )
    return page.lstrip()


def _base64(text: str) -> str:
    return base64.b64encode(text.encode(errors="replace")).decode()


def _packed(text: str) -> str:
    """The page unpacks this only when it is needed, so its tables are ready at once."""
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


@cache
def _library() -> str:
    return _packed(get_plotlyjs())


def _notes(row: Row) -> list[str]:
    notes = row.warnings + row.notes
    notes += [TERMS["held out"]] * row.seeds.problem.is_held_out
    notes += [f"Changed during training: {change}." for change in changes_of(row.seeds.record)]
    for outcome in row.seeds.outcomes:
        totals = outcome.result.training
        if totals.stop_reason not in (None, "steps", "epochs"):
            notes.append(f"Training ended early: {totals.stop_reason}.")
        if totals.selected_on:
            notes.append(f"The best policy was chosen on {totals.selected_on}.")
    for record in row.seeds.records:
        notes += [f"Trained on {each.machine} ({each.device})." for each in record.stretches]
    return list(dict.fromkeys(notes))
