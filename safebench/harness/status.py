"""How far runs are, read from their folders alone: a live table on a terminal, or plain lines."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self

from rich.console import Console, Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from safebench.common.errors import UsageError
from safebench.common.text import COMPILING, counted, printable
from safebench.harness.jobs import log_file, title
from safebench.runs.folder import RunFolder
from safebench.runs.records import Pulse, Status
from safebench.runs.results import Result, Score
from safebench.verdicts.numbers import legible

_PLAIN_INTERVAL_SECONDS = 30
_LIVE_INTERVAL_SECONDS = 0.5
_UNLIMITED_WIDTH = 10_000
_NUMBER_COLUMNS = ("done", "reward", "cost", "left")
_COLOURS = {"running": "cyan", "finished": "green", "failed": "red", "damaged": "red"}


@dataclass
class RunState:
    """With its figures as they are shown."""

    folder: RunFolder
    title: str
    status: Status | Literal["damaged"]
    done: float = 0.0
    """The share of the step budget."""
    reward: str = ""
    """The headline score of a finished run, and otherwise that of the latest training episodes."""
    cost: str = ""
    verdict: str = ""
    time_left: str = ""
    error: str | None = None
    is_compiling: bool = False

    def scores(self) -> str:
        if self.is_compiling:
            return "compiling the fast engine"
        parts = {"reward {}": self.reward, "cost {}": self.cost}
        parts |= {"{}": self.verdict, "{} left": self.time_left}
        return ", ".join(form.format(text) for form, text in parts.items() if text)


def read_state(folder: RunFolder) -> RunState:
    try:
        record, result = folder.record(), folder.result()
    except UsageError as error:
        return RunState(folder, folder.path.name, "damaged", error=str(error))
    name = title(record.config, record.label) + record.origin_suffix
    if result:
        return RunState(folder, name, "finished", 1.0, *_figures(result), _verdict(result))
    state = RunState(folder, name, record.status)
    if record.status == "planned":
        return state
    if record.status == "failed":
        state.error = record.error
    else:
        state.status = "running" if _is_alive(folder) else "interrupted"
    if pulse := folder.pulse():
        state.done = min(pulse.env_steps / max(record.config.steps, 1), 1.0)
        state.reward, state.cost = _figures(pulse)
        if state.status == "running" and pulse.seconds_left is not None:
            minutes, seconds = divmod(round(pulse.seconds_left), 60)
            state.time_left = f"{minutes // 60}:{minutes % 60:02d}:{seconds:02d}"
    if state.status == "running" and not state.done:
        with suppress(OSError):
            state.is_compiling = COMPILING.encode() in log_file(folder).read_bytes()
    return state


def _figures(scored: Result | Score | Pulse) -> tuple[str, str]:
    reward = "" if scored.reward is None else legible(scored.reward, 1)
    return reward, "/".join(legible(cost, 1) for cost in scored.cost or ())


def _verdict(result: Result) -> str:
    """With the last policy's greedy score, if that is not the headline. Trials are judged on it."""
    text = f"{result.verdict} over its episodes"
    if assumption := result.scores[0].assumption(result.criterion):
        text += f", {assumption}"
    for score in result.scores:
        if (score.policy, score.actions) == ("last", "greedy") and score.reward != result.reward:
            reward, cost = _figures(score)
            return f"{text}; last policy: reward {reward}, cost {cost}"
    return text


def _is_alive(folder: RunFolder) -> bool:
    try:
        return folder.is_owned()
    except OSError:  # Someone else's folder, whose lock we may not touch.
        return folder.record().status == "running"


def console(*, stderr: bool = False) -> Console:
    """Text stays text, and lines that go to a file are not wrapped."""
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = _UNLIMITED_WIDTH
    return made


def summary(counts: Mapping[str, int]) -> str:
    parts = ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
    return f"{counted(sum(counts.values()), 'run')}: {parts}"


def table(states: Sequence[RunState]) -> Table:
    names = Column("run", overflow="fold"), Column("status", no_wrap=True)
    numbers = [Column(name, justify="right", no_wrap=True) for name in _NUMBER_COLUMNS]
    grid = Table(*names, *numbers, box=None, pad_edge=False)
    for state in states:
        word = "compiling" if state.is_compiling else state.status
        label, status = Text(printable(state.title)), Text(word, _COLOURS.get(state.status, ""))
        grid.add_row(label, status, f"{state.done:.0%}", state.reward, state.cost, state.time_left)
    return grid


class Display:
    """What `safebench run` shows on stderr."""

    def __init__(self) -> None:
        self._console = console(stderr=True)
        live = Live(console=self._console, auto_refresh=False, transient=True)
        self._live = live if self._console.is_interactive else None
        self._shown = time.monotonic()

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def event(self, text: str) -> None:
        if self._live:
            self._console.print(printable(text), soft_wrap=True)
        else:
            with suppress(OSError):  # A closed pipe or a full disk must not stop the jobs.
                print(printable(text), file=self._console.file, flush=True)

    def started(self, title: str) -> None:
        if not self._live:  # The live table shows it.
            self.event(f"starting: {title}")

    def is_due(self) -> bool:
        interval = _LIVE_INTERVAL_SECONDS if self._live else _PLAIN_INTERVAL_SECONDS
        return time.monotonic() - self._shown >= interval

    def show(self, counts: Mapping[str, int], running: Sequence[RunState]) -> None:
        self._shown = time.monotonic()
        if self._live:
            rows = [table(running)] if running else []
            self._live.update(Group(Text(summary(counts), "bold"), *rows), refresh=True)
            return
        self.event(summary(counts))
        for state in running:
            self.event(f"{state.done:.0%} of {state.title}: {state.scores()}".removesuffix(": "))
