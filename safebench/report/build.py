"""Writing a report.

report = write_report(find_runs(["runs/quickstart"]), Path("report"))
print(report.text)

The same runs give the same bytes, wherever they are and in whatever order they come.
"""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safebench.common.errors import UsageError
from safebench.common.text import printable
from safebench.report.analysis.leaderboard import Leaderboard, make_leaderboard
from safebench.report.analysis.loading import View
from safebench.report.analysis.stress import STRESS_FILE, find_stress_scores
from safebench.report.page.html import html
from safebench.report.plots.catalog import draw_all
from safebench.report.plots.charts import make_charts
from safebench.report.style import ReportStyle
from safebench.report.tables import documents, exports
from safebench.report.tables.latex import latex, table_latex
from safebench.report.tables.outline import make_outline
from safebench.report.tables.stress_table import stress_records
from safebench.runs.files import (
    digest,
    is_as_written,
    replace_together,
    require_known_format,
    require_replaceable,
    require_writable,
)
from safebench.runs.folder import RunFolder, find_runs
from safebench.runs.results import StressScore, StressStudy

_MANIFEST = "leaderboard.json"
_STRESS_TABLE = "stress.csv"
_FIXED_FILES = ("index.html", "leaderboard.md", "leaderboard.tex", "leaderboard.csv", _MANIFEST)


@dataclass(frozen=True)
class Report:
    text: str
    """The leaderboard, for a terminal."""
    page: Path
    leaderboard: Leaderboard


def write_report(
    runs: Sequence[RunFolder],
    out: Path,
    *,
    policy: str = "best",
    actions: str = "greedy",
    engine: str | None = None,
    published: bool = False,
    reward_scales: Mapping[str, Any] | None = None,
    baselines: bool = False,
    style: ReportStyle | None = None,
    stress: Sequence[StressScore] = (),
) -> Report:
    """Write every output into `out`, replacing an earlier report and nothing else.

    Raises `UsageError`, and writes nothing, if no run has the score that is asked for.
    """
    view = View(policy, actions, engine)
    earlier = _earlier_files(out)
    leaderboard = make_leaderboard(
        runs, view, reward_scales, baselines=baselines, style=style, stress=stress
    )
    outline = make_outline(leaderboard, published=published)
    if not leaderboard.counted:
        shown = [f"  {printable(text)}" for text in outline.left_out[:10]]
        shown += [f"  and {len(outline.left_out) - 10} more."] if outline.left_out[10:] else []
        raise UsageError("\n".join(["there is no run to report:", *shown]))
    tables = {f"tables/{name}.tex": table_latex(*own) for name, own in outline.files.items()}
    charts = make_charts(leaderboard, published=published)
    pictures = {
        f"plots/{name}.{extension}": content
        for name, formats in draw_all(leaderboard, charts).items()
        for extension, content in formats.items()
    }
    texts = {
        "leaderboard.csv": exports.records_csv(list(map(exports.row_record, leaderboard.rows))),
        "leaderboard.md": documents.markdown(outline),
        "leaderboard.tex": latex(outline),
        "index.html": html(leaderboard, outline, charts),
        **tables,
    }
    if sweeps := leaderboard.sweeps:
        points = (point for sweep in sweeps for own in sweep.points.values() for point in own)
        shown_scores = [score for point in points for score in point.scores.values()]
        texts[STRESS_FILE] = StressStudy(scores=shown_scores).model_dump_json() + "\n"
        texts[_STRESS_TABLE] = exports.records_csv(stress_records(sweeps))
    files = {name: text.encode(errors="replace") for name, text in texts.items()} | pictures
    # A study that this report leaves out stays in the folder, and so stays on its list.
    digests = {name: earlier[name] for name in (STRESS_FILE, _STRESS_TABLE) if name in earlier}
    digests |= {name: digest(content) for name, content in files.items()}
    files[_MANIFEST] = exports.to_json(leaderboard, digests, published=published).encode()
    for name in files:
        require_replaceable(out / name, earlier.get(name), "report")
    found = {file.relative_to(out).as_posix(): file for file in out.glob("*/*")}
    stale = [file for name, file in found.items() if is_as_written(file, earlier.get(name))]
    try:
        new = {out / name: content for name, content in files.items()}
        replace_together(dict.fromkeys(stale) | new, durable=False)
    except OSError as error:
        raise UsageError(f"cannot write the report in {out}: {error}") from None
    return Report(documents.terminal(outline), out / "index.html", leaderboard)


def require_report_folder(out: Path) -> None:
    """So that long work is not done for a report that cannot be written."""
    earlier = _earlier_files(out)
    require_writable(out / _MANIFEST)
    for name in (*_FIXED_FILES, STRESS_FILE, _STRESS_TABLE):
        require_replaceable(out / name, earlier.get(name), "report")


def _earlier_files(out: Path) -> dict[str, str]:
    """The digests of the report in `out`, by name."""
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file; a report needs a folder.")
    try:
        manifest = json.loads((out / _MANIFEST).read_bytes())
        version, names = manifest["format"], [*manifest["plots"], *manifest.get("tables", ())]
        files = dict.fromkeys([*names, *_FIXED_FILES], "") | manifest.get("sha256", {})
    except (OSError, ValueError, KeyError, TypeError):
        return {}
    require_known_format(out / _MANIFEST, version)
    return files


def report(
    *folders: str | os.PathLike[str],
    out: str | os.PathLike[str],
    policy: str = "best",
    actions: str = "greedy",
    engine: str | None = None,
    published: bool = False,
    reward_scales: Mapping[str, Any] | None = None,
    baselines: bool = False,
    style: Mapping[str, Any] | None = None,
) -> Report:
    """Write the report of the runs at or below the folders. `style` has a style file's keys."""
    if not isinstance(style, Mapping | None):
        raise UsageError(f"style must be a dictionary of a style file's keys, got {style!r:.80}.")
    return write_report(
        find_runs(folders),
        Path(out),
        policy=policy,
        actions=actions,
        engine=engine,
        published=published,
        reward_scales=reward_scales,
        baselines=baselines,
        style=ReportStyle.from_user(style or {}, "style key"),
        stress=find_stress_scores(folders),
    )
