"""Records: what a report and `reproduce` need of a run, in a few kilobytes.

The records of safebench's own published runs come with it, and go by names in `baselines/`.
"""

import json
from pathlib import Path

from safebench.common.private import Redactor
from safebench.runs.files import replace_file
from safebench.runs.folder import RunFolder
from safebench.runs.records import redactor_of

BASELINES = "baselines"
_PACKAGE = Path(__file__).resolve().parents[1]
_KEPT_COLUMNS = (
    "^(env_steps|(train|select)_(reward|cost|info)|feasible|total_cost|multiplier|cost_limit)"
)


def records_folder() -> Path:
    """A wheel has the published records inside the package, and a checkout beside it."""
    inside = _PACKAGE / "records"
    return inside if inside.is_dir() else _PACKAGE.parent / "results/records"


def baseline_folder(name: Path) -> Path:
    """Where the record `baselines/...` is. Any other path comes back as it was."""
    return records_folder().joinpath(*name.parts[1:]) if name.parts[:1] == (BASELINES,) else name


def archive(run: RunFolder, target: Path, hide: Redactor | None = None) -> None:
    """Policies, checkpoints, training episodes, any dataset and private values stay behind."""
    kept, hide = RunFolder(target), hide or redactor_of([run.record()])
    for file in (run.record_file, run.result_file, *run.path.glob("evaluations/*.json")):
        content = json.loads(file.read_bytes())
        content = hide.tree(content) if file == run.record_file else content
        text = json.dumps(content, separators=(",", ":")) + "\n"
        replace_file(target / file.relative_to(run.path), text.encode(), durable=False)
    for file in run.path.glob("source/**/*.py"):
        replace_file(target / file.relative_to(run.path), file.read_bytes(), durable=False)
    progress = run.progress().filter(regex=_KEPT_COLUMNS)
    progress.to_csv(kept.progress_log.path, index=False, float_format="%.6g")
    if not (episodes := run.episodes("report")).empty:  # An imported run has none.
        headline = episodes.query("policy == 'best' and actions == 'greedy'")
        costs = headline.filter(regex="^cost")
        costs.to_csv(kept.episode_log.path, index=False, float_format="%.6g")
