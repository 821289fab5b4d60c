"""A report as one HTML file that needs no other file and no network.

Every table is in the markup. Scripts only choose what is shown, sort, copy and draw.
"""

import base64
import gzip
import json
import operator
from collections.abc import Sequence
from functools import cache

import jinja2
from plotly.offline import get_plotlyjs

from safebench.algorithms.registry import METHODS
from safebench.common.text import slug
from safebench.report.analysis.grouping import as_text, changes_of, exactly, group_by
from safebench.report.analysis.leaderboard import Leaderboard
from safebench.report.analysis.ranking import Board
from safebench.report.analysis.rows import Row
from safebench.report.page.chart_data import chart_data
from safebench.report.page.commands import repeat_commands
from safebench.report.plots.charts import Chart, styles_for
from safebench.report.tables.board_table import TERMS, board_name, revision_of
from safebench.report.tables.exports import table_csv
from safebench.report.tables.latex import table_latex
from safebench.report.tables.outline import Outline
from safebench.report.tables.overview import by_limit, overview_tables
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
        "exactly": exactly,
        "slug": slug,
        "board_name": board_name,
        "commands": repeat_commands,
        "notes": _notes,
        "csv": lambda tables: _base64(table_csv(*tables)),
        "latex": lambda tables: _base64(table_latex(*tables)),
        "tables": lambda overview: overview_tables(overview, published=True),
        "revision": revision_of,
        "elsewhere": lambda board: _elsewhere(board, charts),
        "charts": lambda board: _packed(
            json.dumps(chart_data(board, charts), separators=(",", ":"))
        ),
        # Each explanation stands once, at the page's end, however many buttons open it.
        "term_id": lambda text: f"term-{meanings.setdefault(text, len(meanings))}",
    }
    environment.tests["has"] = operator.contains
    environment.globals |= {
        "terms": TERMS,
        "styles": styles_for(leaderboard),
        "highlighted": leaderboard.highlighted,
        "methods": leaderboard.methods,
        "summaries": {
            row.name: METHODS[algorithm].summary
            for row in leaderboard.rows
            if (algorithm := row.seeds.config.algorithm) in METHODS
            and not row.seeds.protocol.imported
        },
    }
    rising = sorted(outline.overviews, key=lambda overview: by_limit(overview.tasks[0].problem))
    limits = group_by(rising, lambda overview: overview.limit)
    fullest = max(limits, key=lambda k: sum(len(t.entries) for o in limits[k] for t in o.tasks))
    page = environment.get_template("page.html").render(
        outline=outline, limits=limits, fullest=fullest, meanings=meanings, library=_library()
    )
    return page.lstrip()


def _elsewhere(board: Board, charts: Sequence[Chart]) -> list[str]:
    """The rows that only the board's chart over all limits has."""
    own = {row.title for row in board.rows if row.finished}
    shown = (chart for chart in charts if chart.shows(board))
    return list(dict.fromkeys(t for chart in shown for t in chart.points if t not in own))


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
