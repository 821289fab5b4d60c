"""Progress for people: a live table on a terminal, and plain lines anywhere else."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from safebench.harness.status import RunState
from safebench.text import counted, printable

_PLAIN_INTERVAL_SECONDS = 30
_LIVE_INTERVAL_SECONDS = 0.5
_UNLIMITED_WIDTH = 10_000
_COLOURS = {"running": "cyan", "finished": "green", "failed": "red", "damaged": "red"}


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
    numbers = [Column(name, justify="right", no_wrap=True) for name in ("done", "reward", "cost")]
    grid = Table(
        Column("run", overflow="fold"),
        Column("status", no_wrap=True),
        *numbers,
        Column("left", justify="right", no_wrap=True),
        box=None,
        pad_edge=False,
    )
    for state in states:
        grid.add_row(
            Text(printable(state.title)),
            Text(
                "compiling" if state.is_compiling else state.status, _COLOURS.get(state.status, "")
            ),
            f"{state.done:.0%}",
            state.reward_text(),
            state.cost_text(),
            state.time_left_text(),
        )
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
