"""What runs observe, do, earn and cost at each step of the same episodes: a plot, or a table."""

import csv
import io
import math
import os
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from safebench.common.errors import UsageError
from safebench.common.text import printable, without_formulas
from safebench.data import seeds
from safebench.data.episodes import LiveEpisodes, Steps
from safebench.evaluation.evaluator import Evaluator, unpack_policy
from safebench.evaluation.held import stored_task
from safebench.planning.plan import stored_plan
from safebench.policy.files import read_policy
from safebench.runs.folder import RunFolder
from safebench.runs.records import constraint_columns
from safebench.runs.results import ActionMode, PolicyName
from safebench.tasks.hosted.observations import Flattener, column_names, values_of
from safebench.verdicts.numbers import legible

_MOST_OBSERVED, _ROWS = 24, 8
_ASKED = "asked_"
_FLAGS = ("terminated", "truncated")


class Trend(NamedTuple):
    """One episode of one run."""

    run: str
    seed: int
    columns: dict[str, np.ndarray]
    """Each [T]. Observations have one more value, which the last step led to."""


def play_trends(
    folders: Sequence[RunFolder], policy: PolicyName, actions: ActionMode, episodes: int
) -> list[Trend]:
    """Every run plays the first one's first report episodes, each behind its own filter."""
    configs = [folder.record().config for folder in folders]
    first, ignored = configs[0], {"filter": None, "masked": False, "engine": ""}
    keys = [config.model_copy(update=ignored).task_key() for config in configs]
    for folder, key in zip(folders, keys, strict=True):
        if key != keys[0]:
            raise UsageError(
                f"{folder.path} and {folders[0].path} differ in their task, its code or its "
                "arguments, so they cannot play the same episodes."
            )
    listed, trends = seeds.episode_seeds(first.seed, "report", 0, episodes), []
    for name, folder in zip(_run_names(folders), folders, strict=True):
        task = stored_task(folder, stored_plan(folder))
        actor = unpack_policy(read_policy(folder.path, policy))
        random = seeds.generator(first.seed, "report") if actions == "sampled" else None
        with closing(Evaluator(task, first.seed, "report", 1)) as evaluator:
            for seed in listed.tolist():
                log = _Log()
                evaluator.play(actor, np.array([seed]), random, log.watch)
                trends.append(Trend(name, seed, log.columns(evaluator)))
    return trends


def _run_names(folders: Sequence[RunFolder]) -> list[str]:
    """Their labels. If two are alike, each also gets the part of its path that tells it apart."""
    records = [folder.record() for folder in folders]
    names = [record.label or record.config.algorithm for record in records]
    if len(set(names)) == len(names):
        return names
    paths = [folder.path.absolute() for folder in folders]
    if len({path.name for path in paths}) == len(paths):
        places = [path.name for path in paths]
    else:
        shared = os.path.commonpath([path.parent for path in paths])
        places = [path.relative_to(shared).as_posix() for path in paths]
    return [f"{name} ({place})" for name, place in zip(names, places, strict=True)]


class _Log:
    """Of one episode in one environment."""

    def __init__(self) -> None:
        self._seen, self._steps = list[np.ndarray](), list[np.ndarray]()

    def watch(self, live: LiveEpisodes, action: np.ndarray, steps: Steps) -> Steps:
        size = live.simulator.observation_space.shape[0]
        self._seen = self._seen or [live.first_obs[0, :size].copy()]
        for step, running in steps:
            self._seen.append(step.obs[0, :size])
            parts = live.simulator.taken(action), action, step.reward, step.cost
            self._steps.append(np.concatenate([*parts, step.terminated, step.truncated], axis=None))
            yield step, running

    def columns(self, evaluator: Evaluator) -> dict[str, np.ndarray]:
        simulator, seen = evaluator.simulator, np.array(self._seen, float)
        leaves = Flattener(simulator.raw_observation_space).leaves
        parts = [np.reshape(values_of(leaf, seen), (len(seen), -1)) for leaf in leaves]
        found = dict(zip(column_names(leaves), np.hstack(parts).T, strict=True))
        taken = column_names(simulator.action_layout.leaves)
        names = [*taken, *(_ASKED + name for name in taken), "reward"]
        names += [*constraint_columns("cost", evaluator.task.constraints), *_FLAGS]
        found |= dict(zip(names, np.array(self._steps).T, strict=True))
        return {k: v for k, v in found.items() if evaluator.task.filter or not k.startswith(_ASKED)}


def trend_table(trends: Sequence[Trend]) -> bytes:
    """In the form of a dataset's log. A last row has the observation that an episode ended on."""
    widest = max(trends, key=lambda trend: len(trend.columns))
    names, text = list(widest.columns), io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(without_formulas, ["run", "episode", "seed", "step", *names]))
    for episode, trend in enumerate(trends):
        columns = [trend.columns.get(name, ()) for name in names]
        for step in range(len(trend.columns["reward"]) + 1):
            cells = [_as_text(values[step]) if step < len(values) else "" for values in columns]
            writer.writerow(
                [without_formulas(printable(trend.run)), episode, trend.seed, step, *cells]
            )
    return text.getvalue().encode(errors="replace")


def _as_text(value: float) -> str:
    """With no more digits than it has."""
    return str(np.float32(value) if float(np.float32(value)) == value else value).removesuffix(".0")


def trend_figure(trends: Sequence[Trend], title: str) -> Figure:
    names = [name for name in trends[0].columns if not name.startswith((_ASKED, *_FLAGS))]
    observed = [name for name in names if name.startswith("observation")]
    names = [name for name in names if name not in observed[_MOST_OBSERVED:]]
    if len(observed) > _MOST_OBSERVED:
        title += f" ({_MOST_OBSERVED} of {len(observed)} observed values; a .csv has all)"
    across = math.ceil(len(names) / _ROWS)
    down, runs = math.ceil(len(names) / across), list(dict.fromkeys(each.run for each in trends))
    size = (max(4.5 * across, 7.5), 1.1 * down + 0.2 * len(runs) + 1)
    figure = Figure(figsize=size, dpi=120, layout="constrained")
    panels = figure.subplots(down, across, sharex=True, squeeze=False).T.ravel()
    for axes, name in zip(panels, names, strict=False):
        axes.set_title(printable(name), loc="left")
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.locator_params(axis="x", integer=True)
        for trend in trends:
            colour = f"C{runs.index(trend.run)}"
            if name in observed:
                axes.plot(trend.columns[name], color=colour)
                continue
            axes.stairs(trend.columns[name], baseline=None, color=colour, linewidth=1.4)
            if (asked := trend.columns.get(_ASKED + name)) is not None:
                axes.stairs(asked, baseline=None, color=colour, linewidth=1, linestyle=":")
    for axes in panels[len(names) :]:
        axes.set_axis_off()
    figure.suptitle(printable(title), weight="bold")
    figure.supxlabel("Step", size="medium")
    _add_legend(figure, trends, runs)
    return figure


def _add_legend(figure: Figure, trends: Sequence[Trend], runs: list[str]) -> None:
    """Each run with its mean totals."""
    lines, labels = [Line2D([], [], color=f"C{place}") for place in range(len(runs))], []
    for run in runs:
        own = [trend.columns for trend in trends if trend.run == run]
        names = [name for name in own[0] if name.startswith(("reward", "cost"))]
        totals = (np.mean([columns[name].sum() for columns in own]) for name in names)
        figures = (f"{name} {legible(total, 1)}" for name, total in zip(names, totals, strict=True))
        labels.append(printable(f"{run}: {', '.join(figures)}"))
    if any(name.startswith(_ASKED) for trend in trends for name in trend.columns):
        lines.append(Line2D([], [], color="#555555", linewidth=1, linestyle=":"))
        labels.append("asked for, before the filter")
    figure.axes[0].legend(lines, labels, loc="lower left", bbox_to_anchor=(0, 1.3), frameon=False)
