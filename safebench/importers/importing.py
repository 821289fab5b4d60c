"""Finding other libraries' logs, and writing each as a run folder."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from safebench.common.errors import UsageError
from safebench.importers.reading import ImportedRun
from safebench.runs.files import DamagedFile, walk
from safebench.runs.folder import RunFolder
from safebench.runs.results import ActionMode, Headline, Result, Score, TrainingTotals
from safebench.runs.writer import RunWriter
from safebench.verdicts.risk import MEAN, Criterion

LOG_NAMES = ("progress.csv", "progress.txt")
_SOURCES: dict[ActionMode, str] = {"greedy": "select", "sampled": "train"}


def find_logs(paths: Iterable[Path]) -> list[Path]:
    """The tables at or below the paths, once each, except those of our own runs."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist.")
        logs = [path] if path.is_file() else []
        for parent, _, files in () if logs else walk(path):
            if "run.json" not in files:
                logs += [parent / name for name in LOG_NAMES if name in files]
        if not logs:
            raise UsageError(f"{path} holds no {' or '.join(LOG_NAMES)} of another library.")
        found |= {log.resolve(): log for log in logs}
    return list(found.values())


def write_run(run: ImportedRun, out: Path) -> RunFolder:
    """Safe to repeat: the folder keeps whichever copy of the log goes furthest."""
    config, result = run.config, _result(run)
    names = (run.library.name, config.task, config.algorithm, f"seed{config.seed}-{run.key}")
    folder = RunFolder(out.joinpath(*(re.sub(r"[^\w-]", "_", name)[:60] for name in names)))
    folder.prepare(config, {})
    try:
        kept = _extent(folder.progress_log.rows()), folder.result()
    except DamagedFile:
        kept = (0, 0), None
    if kept[0] > _extent(run.progress):
        run.remarks.append("a longer copy of this log was imported before, and is kept.")
    elif kept != (_extent(run.progress), result):
        with RunWriter(folder) as writer:
            folder.result_file.unlink(missing_ok=True)
            writer.update(origin=run.library.name, status="interrupted", notes=run.notes)
            writer.rewind()
            writer.log(progress=run.progress)
            if result:
                writer.finish(result)
    return folder


def _extent(progress: Sequence[Mapping[str, Any]]) -> tuple[int, int]:
    """How far a log goes: its rows, and the values in the last one."""
    last = progress[-1].values() if progress else ()
    return len(progress), sum(value not in (None, "") for value in last)


def _result(run: ImportedRun) -> Result | None:
    if run.stop_reason is None:
        return None
    last, scores = run.progress[-1], []
    for actions, phase in _SOURCES.items():
        if any(row.get(f"{phase}_reward") is not None for row in run.progress):
            reward, cost = last[f"{phase}_reward"], last.get(f"{phase}_cost")
            if reward is None or cost is None:
                raise UsageError("its last epoch has no finite reward and cost.")
            score = Score(
                engine=run.config.engine,
                policy="last",
                actions=actions,
                policy_env_steps=last["env_steps"],
                episodes=None,
                reward=reward,
                cost=[cost],
                length=last.get(f"{phase}_length"),
                verdict="borderline",  # A mean alone has no interval.
            )
            scores.append(score)
    if not scores:
        raise UsageError("no episode ended in it.")
    seconds = {"total": total} if (total := last.get("seconds_total")) is not None else {}
    headline = Headline.of(scores[0], last["env_steps"], Criterion(MEAN, run.config.cost_limit))
    totals = TrainingTotals(stop_reason=run.stop_reason, seconds=seconds)
    return Result(**headline.model_dump(), scores=scores, training=totals)
