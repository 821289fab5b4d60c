"""How far a run is, read from its folder alone. Reading changes nothing about the run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from safebench.errors import UsageError
from safebench.harness.jobs import log_file, title
from safebench.numbers import legible
from safebench.runs.folder import RunFolder
from safebench.runs.records import Score, Status
from safebench.text import COMPILING


@dataclass(frozen=True)
class RunState:
    folder: RunFolder
    title: str
    status: Status | Literal["damaged"]
    done: float = 0.0
    """The share of the step budget."""
    reward: float | None = None
    """The headline score of a finished run, and otherwise that of the latest training episodes."""
    cost: Sequence[float] | None = None
    verdict: str | None = None
    assumption: str | None = None
    last: Score | None = None
    """The last policy's greedy score, if that is not the headline. Trials are judged on it."""
    seconds_left: float | None = None
    error: str | None = None
    is_compiling: bool = False

    def reward_text(self) -> str:
        return "" if self.reward is None else legible(self.reward, 1)

    def cost_text(self) -> str:
        return _costs(self.cost or ())

    def time_left_text(self) -> str:
        if self.seconds_left is None:
            return ""
        minutes, seconds = divmod(round(self.seconds_left), 60)
        return f"{minutes // 60}:{minutes % 60:02d}:{seconds:02d}"

    def scores(self) -> str:
        if self.is_compiling:
            return "compiling the fast engine"
        parts = {"reward {}": self.reward_text(), "cost {}": self.cost_text()}
        parts |= {"{} over its episodes": self.verdict or "", "{}": self.assumption or ""}
        parts |= {"{} left": self.time_left_text()}
        line = ", ".join(form.format(text) for form, text in parts.items() if text)
        if last := self.last:
            line += f"; last policy: reward {legible(last.reward, 1)}, cost {_costs(last.cost)}"
        return line


def _costs(costs: Sequence[float]) -> str:
    return "/".join(legible(cost, 1) for cost in costs)


def read_state(folder: RunFolder) -> RunState:
    try:
        record, result = folder.record(), folder.result()
    except UsageError as error:
        return RunState(folder, folder.path.name, "damaged", error=str(error))
    state = RunState(
        folder, title(record.config, record.label) + record.origin_suffix, record.status
    )
    if result:
        scores = {"reward": result.reward, "cost": result.cost, "verdict": result.verdict}
        state = replace(state, assumption=result.scores[0].assumption(result.criterion))
        for score in result.scores:
            is_last = (score.policy, score.actions) == ("last", "greedy")
            if is_last and score.reward != result.reward:
                state = replace(state, last=score)
        return replace(state, status="finished", done=1.0, **scores)  # type: ignore[arg-type]
    if record.status == "planned":
        return state
    if record.status == "failed":
        state = replace(state, error=record.error)
    else:
        state = replace(state, status="running" if _is_alive(folder) else "interrupted")
    if pulse := folder.pulse():
        state = replace(
            state,
            done=min(pulse.env_steps / max(record.config.steps, 1), 1.0),
            reward=pulse.reward,
            cost=pulse.cost,
            seconds_left=pulse.seconds_left if state.status == "running" else None,
        )
    is_starting = state.status == "running" and not state.done
    return replace(state, is_compiling=is_starting and _has_said(folder, COMPILING))


def _has_said(folder: RunFolder, text: str) -> bool:
    try:
        return text.encode() in log_file(folder).read_bytes()
    except OSError:
        return False


def _is_alive(folder: RunFolder) -> bool:
    try:
        return folder.is_owned()
    except OSError:  # Someone else's folder, whose lock we may not touch.
        return folder.record().status == "running"
