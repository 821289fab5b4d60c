"""The records of our own published runs, which a report can add to a user's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from safebench.report.analysis.grouping import Problem, problem_of
from safebench.report.analysis.loading import Run, View, load_runs
from safebench.runs.archive import BASELINES, records_folder
from safebench.runs.folder import find_runs


def baselines_for(runs: Sequence[Run], view: View) -> list[Run]:
    """Those on the same tasks and limits that have the view's score, and are not among `runs`."""
    wanted = set(filter(None, map(_problem, runs)))
    given, root = {run.folder.path.resolve() for run in runs}, records_folder()
    folders = [
        folder
        for folder in find_runs([root])
        if folder.path not in given and _problem(Run(folder, "", folder.record())) in wanted
    ]
    names = {f: f"{BASELINES}/{f.path.relative_to(root).as_posix()}" for f in folders}
    loaded = load_runs(folders, view) if folders else []
    return [replace(run, name=names[run.folder], is_baseline=True) for run in loaded if run.outcome]


def _problem(run: Run) -> Problem | None:
    """A dataset is known by its hash alone, whatever the user calls it."""
    return problem_of(run.record.config, run.limits, defaultdict(str)) if run.record else None
