"""Several goals in one task, each with its own learner, buffer, limit and multiplier.

    with GoalTrainer(goals={"left": {}, "right": {"clockwise": True}}, out=..., ...) as trainer:
        for goal, epoch in trainer:
            print(goal, epoch.train)

A goal is an ordinary run, so it is checked, logged, resumed and changed on its own. This file only
decides whose turn it is.
"""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from safebench.common.errors import UsageError
from safebench.evaluation.held import reusable_result
from safebench.planning.options import PathLike, RunOptions, split_arguments
from safebench.planning.plan import Plan, plan_run, task_of
from safebench.planning.stored import as_recorded
from safebench.runs.files import replace_file
from safebench.runs.folder import RunFolder, encode
from safebench.runs.records import FORMAT, Record
from safebench.runs.results import Headline, Result
from safebench.tasks.custom.findings import examine_each, require_no_fault
from safebench.training.api import open_trainer
from safebench.training.epochs import Epoch
from safebench.training.selection.stopping import StopFn
from safebench.training.trainer import Hooks, SafeTrainer
from safebench.verdicts.intervals import Verdict, worst_verdict

_NAME = re.compile(r"\w[\w-]{0,63}")
_MOST_GOALS = 64


class GoalsResult(Record):
    """`goals.json`. It exists only while every goal is finished."""

    format: int = FORMAT
    verdict: Verdict
    """The worst of the goals': the run is safe only if all are."""
    goals: dict[str, Headline]


class GoalTrainer:
    """`goals` maps each name to its task arguments, and to its own `cost_limit` and `settings`.

    The other arguments are `make_trainer`'s, and hold for every goal; `steps` is per goal.
    """

    def __init__(
        self,
        *,
        goals: Mapping[str, Mapping[str, Any]],
        out: PathLike,
        hooks: Hooks | None = None,
        stop_fn: StopFn | None = None,
        **arguments: Any,
    ) -> None:
        planned, rest = split_arguments(arguments)
        plans, options = _plan_goals(goals, planned), RunOptions.from_user(rest, "argument")
        if RunFolder(out).record_file.exists():
            raise UsageError(f"{out} holds a run with one goal. Choose another folder.")
        self._result_file = Path(out, "goals.json")
        folders = {name: RunFolder(Path(out, name)) for name in plans}
        plans = {name: as_recorded(plan, folders[name]) for name, plan in plans.items()}
        self._earlier = {name: reusable_result(plan, folders[name]) for name, plan in plans.items()}
        for name, plan in plans.items():  # A goal that is refused must leave no other's folder.
            if not folders[name].record_file.exists():
                tasks = [task_of(plan), task_of(plan, evaluation=True)]
                require_no_fault(tasks[0], examine_each(tasks, options.workers))
        self.trainers: dict[str, SafeTrainer] = {}
        """Those of the goals that were not finished already."""
        with ExitStack() as opened:
            for name in (name for name in plans if self._earlier[name] is None):
                trainer = open_trainer(plans[name], folders[name], options, hooks, stop_fn)
                self.trainers[name] = opened.enter_context(trainer)
                self._result_file.unlink(missing_ok=True)
            self._opened = opened.pop_all()
        self._turns = deque(self.trainers)
        self.result: GoalsResult | None = None
        """Set once every goal has finished."""
        self._finish_if_all_have()

    @property
    def done(self) -> bool:
        return self.result is not None

    @property
    def goal(self) -> str | None:
        """Whose turn it is."""
        return next((name for name in self._turns if not self.trainers[name].done), None)

    def step(self) -> Epoch | None:
        """One step of the goal whose turn it is. The turn passes once an episode has ended."""
        if self.done:
            raise UsageError("every goal has finished.")
        epoch = None
        if name := self.goal:
            trainer = self.trainers[name]
            episodes = trainer.collector.collect_episode
            try:
                epoch = trainer.step()
            except BaseException:
                self.close()  # The other goals are between steps, and keep their progress.
                raise
            if trainer.collector.collect_episode > episodes:
                self._turns.remove(name)
                self._turns.append(name)
        self._finish_if_all_have()
        return epoch

    def __iter__(self) -> Iterator[tuple[str, Epoch]]:
        while not self.done:
            name = self.goal
            if (epoch := self.step()) and name:
                yield name, epoch

    def run(self) -> GoalsResult:
        while self.result is None:
            self.step()
        return self.result

    def stop(self) -> None:
        for trainer in self.trainers.values():
            trainer.stop()
        self._finish_if_all_have()

    def close(self) -> None:
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _finish_if_all_have(self) -> None:
        latest = self._earlier | {name: each.result for name, each in self.trainers.items()}
        results: dict[str, Result] = {name: result for name, result in latest.items() if result}
        if len(results) == len(latest):
            joint = GoalsResult(
                verdict=worst_verdict(result.verdict for result in results.values()),
                goals={name: Headline(**result.model_dump()) for name, result in results.items()},
            )
            replace_file(self._result_file, encode(joint))
            self.result = joint


def _plan_goals(goals: Mapping[str, Mapping[str, Any]], shared: dict[str, Any]) -> dict[str, Plan]:
    if not (isinstance(goals, Mapping) and 1 <= len(goals) <= _MOST_GOALS):
        raise UsageError(f"goals must map 1 to {_MOST_GOALS} names to their task arguments.")
    if len({str(name).lower() for name in goals}) < len(goals):
        raise UsageError("goals need names that differ in more than case: they name folders.")
    plans = {}
    for name, given in goals.items():
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise UsageError(f"a goal's name is up to 64 letters, digits, _ and -; got {name!r}.")
        if not isinstance(given, Mapping):
            raise UsageError(f"goal {name}: expected a mapping of task arguments, got {given!r}.")
        own = {str(key).replace("-", "_"): value for key, value in given.items()}
        limit = {"cost_limit": own.pop("cost_limit")} if "cost_limit" in own else {}
        settings = own.pop("settings", {})
        if not isinstance(settings, Mapping):
            raise UsageError(f"goal {name}: settings must be a mapping, got {settings!r}.")
        merged: dict[str, Any] = {
            "settings": {**(shared.get("settings") or {}), **settings},
            "task_args": {**(shared.get("task_args") or {}), **own},
        }
        try:
            plans[name] = plan_run(**shared | limit | merged)
        except UsageError as error:
            raise UsageError(f"goal {name}: {error}") from None
    return plans
