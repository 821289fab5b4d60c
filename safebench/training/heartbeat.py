"""Signs of life: `live.json` for other processes, and the progress bar for a person."""

import sys
import time
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from safebench.common.notebooks import is_in_notebook
from safebench.data.episodes import Episodes
from safebench.runs.writer import RunWriter

_SECONDS_BETWEEN_BEATS, _SECONDS_BETWEEN_LINES = 1.0, 10.0


def describe_training(reward: float, cost: list[float]) -> str:
    return f", reward {reward:.4g}, cost {' '.join(f'{each:.4g}' for each in cost)}"


class Heartbeat:
    """Where stderr is no terminal, the bar becomes a plain line now and then."""

    writer: RunWriter

    def __init__(self, total_steps: int, show: bool, unit: str) -> None:
        self.phase, self.env_steps = "starting", 0
        self._total_steps, self._show, self._unit = total_steps, show, unit
        self._reward: float | None = None
        self._cost: list[float] | None = None
        self._first: tuple[float, int] | None = None
        self._next_beat = self._next_line = 0.0
        self._bar: Progress | None = None
        self._output: Any = None

    def saw(self, episodes: Episodes) -> None:
        self._reward = float(episodes.reward.mean())
        self._cost = episodes.cost.mean(axis=0).tolist()

    def tick(self) -> None:
        now = time.monotonic()
        if now < self._next_beat:
            return
        self._next_beat = now + _SECONDS_BETWEEN_BEATS
        self._first = self._first or (now, self.env_steps)
        done, left = self.env_steps - self._first[1], max(self._total_steps - self.env_steps, 0)
        seconds_left = (now - self._first[0]) * left / done if done else None
        self.writer.beat(
            self.phase,
            self.env_steps,
            reward=self._reward,
            cost=self._cost,
            seconds_left=seconds_left,
        )
        if self._show:
            self._draw(now)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
        if self._output:
            self._draw_in_notebook(f"ended after {self.env_steps:,} {self._unit}")

    def _draw(self, now: float) -> None:
        text = f"{self.phase}: {self.env_steps:,} of {self._total_steps:,} {self._unit}"
        if self._reward is not None and self._cost:
            text += describe_training(self._reward, self._cost)
        if is_in_notebook():
            return self._draw_in_notebook(text)
        if not sys.stderr.isatty():
            if now >= self._next_line:
                self._next_line = now + _SECONDS_BETWEEN_LINES
                print(text, file=sys.stderr, flush=True)
            return
        if self._bar is None:
            columns = (BarColumn(20), TaskProgressColumn(), TimeRemainingColumn())
            self._bar = Progress(
                *columns,
                TextColumn("{task.description}"),
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
            )
            self._bar.add_task(text, total=self._total_steps, completed=self.env_steps)
            self._bar.start()
        task = self._bar.task_ids[0]
        self._bar.update(task, description=text, completed=self.env_steps, refresh=True)

    def _draw_in_notebook(self, text: str) -> None:
        """One output that is replaced, which needs no widgets."""
        from IPython.display import DisplayHandle

        bar = f'<progress value="{self.env_steps}" max="{self._total_steps}"></progress>'
        is_new, self._output = self._output is None, self._output or DisplayHandle()
        show = self._output.display if is_new else self._output.update
        show({"text/html": f"{bar} {text}", "text/plain": text}, raw=True)
