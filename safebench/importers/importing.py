"""Finding other libraries' logs, and writing each as a run folder."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from safebench.errors import UsageError
from safebench.importers.reading import PeerRun
from safebench.risk import MEAN, Criterion
from safebench.runs.folder import RunFolder
from safebench.runs.records import ActionMode, Headline, Result, Score, TrainingTotals
from safebench.runs.writer import RunWriter

LOG_NAMES = ("progress.csv", "progress.txt")
_SOURCES: dict[ActionMode, str] = {"greedy": "select", "sampled": "train"}


def find_logs(paths: Iterable[Path]) -> list[Path]:
    """The tables at or below the paths, once each, except those of our own runs."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise UsageError(f"{path} does not exist.")
        logs = [path] if path.is_file() else []
        for parent, folders, files in os.walk(path):
            folders.sort()
            if "run.json" not in files:
                logs += [Path(parent, name) for name in LOG_NAMES if name in files]
        if not logs:
            raise UsageError(f"{path} holds no {' or '.join(LOG_NAMES)} of another library.")
        found |= {log.resolve(): log for log in logs}
    return list(found.values())


def write_run(run: PeerRun, out: Path) -> RunFolder:
    """Safe to repeat: a finished run is left alone, and an unfinished one brought up to date."""
    config, result = run.config, _result(run)
    names = (run.library.name, config.task, config.algorithm, f"seed{config.seed}-{run.key}")
    folder = RunFolder(out.joinpath(*(re.sub(r"[^\w-]", "_", name)[:60] for name in names)))
    folder.prepare(config, {})
    if not folder.is_finished():
        with RunWriter(folder) as writer:
            writer.update(origin=run.library.name, status="interrupted", notes=run.notes)
            writer.rewind()
            writer.log(progress=run.progress)
            if result:
                writer.finish(result)
    return folder


def _result(run: PeerRun) -> Result | None:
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
