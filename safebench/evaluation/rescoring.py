"""Later scores of a run, on another engine or with more episodes. No torch needed."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from pydantic import Field

from safebench.common.errors import UsageError
from safebench.common.parsing import Declared, Int
from safebench.data.episodes import Episodes
from safebench.evaluation.evaluator import Evaluator, unpack_policy
from safebench.evaluation.filter_effect import filter_effect
from safebench.evaluation.held import held_episodes, stored_task
from safebench.evaluation.settling import Judge
from safebench.planning.changes import with_past_changes
from safebench.planning.datasets import with_normalised
from safebench.planning.episode_counts import cost_range, settling_steps
from safebench.planning.plan import stored_plan, task_of
from safebench.policy.files import read_policy, under_limit
from safebench.runs.folder import RunFolder
from safebench.runs.provenance import package_versions
from safebench.runs.records import constraint_columns
from safebench.runs.results import ActionMode, Evaluation, PolicyName, Result
from safebench.tasks.catalog import Task
from safebench.tasks.custom.findings import examine, require_no_fault
from safebench.tasks.engines import open_simulator
from safebench.tasks.navigation.declaration import NavigationTask
from safebench.tasks.navigation.tables import observed_kinds
from safebench.verdicts.limits import CostLimit, read_cost_limit, read_max_cost
from safebench.verdicts.risk import CONFIDENCE, MOST_ASKED_EPISODES, MOST_EPISODES, Criterion


class Playing(Declared):
    policy: PolicyName = "best"
    actions: ActionMode = "greedy"
    episodes: Int | None = Field(None, ge=1, le=MOST_ASKED_EPISODES)
    workers: Int = Field(0, ge=0, le=1024)


class Rescoring:
    """One policy of a run, with all the episodes that its folder holds of it.

    A `caps` policy can play under another `cost_limit`. It then starts from no episode, as the
    policy of an unfinished run does, and its score is not kept.
    """

    def __init__(
        self,
        folder: RunFolder,
        *,
        policy: PolicyName = "best",
        actions: ActionMode = "greedy",
        engine: str | None = None,
        cost_limit: CostLimit | None = None,
        max_cost: CostLimit | None = None,
    ) -> None:
        plan, result = stored_plan(folder), folder.result()
        self._plan, self._engine = plan, engine
        self.folder, self.config, self._policy, self._actions = folder, plan.config, policy, actions
        if result is None and not folder.policy_file(policy).is_file():
            raise UsageError(
                f"{folder.path} has not finished training, and has no {policy} policy yet."
            )
        self.packed = read_policy(folder.path, policy)
        self.env_steps, self.criterion, self._seen = _progress_of(folder, result)
        if cost_limit is not None:
            self.packed = under_limit(self.packed, cost_limit, folder.path)
            self.criterion = Criterion(self.criterion.risk, read_cost_limit(cost_limit)[1])
        if ":" in plan.config.task and engine not in (None, plan.config.engine):
            raise UsageError(
                f"{plan.config.task} does not run on the {engine} engine. "
                f"Leave the engine out, and it runs on the {plan.config.engine} one."
            )
        self.max_cost = read_max_cost(max_cost, self.criterion, plan.config.constraints)
        self.task = stored_task(folder, plan, engine)
        self.is_kept = result is not None and cost_limit is None
        self.episodes = Episodes.zeros(0, len(self.task.constraints), len(self.task.info_keys))
        self._reached, settings = 0, plan.config.settings
        fewer = settings.get("sampled_episodes") if actions == "sampled" else None
        self.usual_episodes, self._fewest = fewer or settings["report_episodes"], 0
        if result and self.is_kept:
            own = result.score(policy, actions)
            self.episodes, self._reached = held_episodes(
                folder, plan.config, result, own, self.task.engine
            )
            # A verdict never rests on fewer episodes than it once did, even if files are deleted.
            self._fewest = (own.episodes or 0) if own.engine == self.task.engine else 0
            if own.largest_cost_is == "given":
                self.max_cost = self.max_cost or own.largest_cost
        self.max_cost = self.max_cost or plan.config.max_cost
        self.cost_range = cost_range(self.task, self.criterion, self.max_cost, self._seen)

    def under(self, changes: Mapping[str, Any]) -> "Rescoring":
        """With other task arguments or disturbances. It starts from no episode, and is not kept."""
        other = copy.copy(self)
        other.task = task_of(self._plan, evaluation=True, engine=self._engine, changes=changes)
        _require_same_spaces(self.task, other.task)
        require_no_fault(other.task, examine(other.task))
        other.is_kept, other.episodes = False, self.episodes[:0]
        other._reached = other._fewest = 0
        other.cost_range = cost_range(other.task, self.criterion, self.max_cost, self._seen)
        return other

    def settle(
        self, episodes: int | None = None, workers: int = 0, confidence: float = CONFIDENCE
    ) -> Evaluation:
        """Play up to so many episodes or, without a number, until the verdict is settled."""
        least, held = max(episodes or self.usual_episodes, self._fewest), self.episodes
        steps = 0 if episodes else held.length.sum() + settling_steps(self.task, self.config.steps)
        width = max(least - len(held), 1) if episodes else MOST_EPISODES
        judge = Judge(self.criterion, self.cost_range, confidence)
        with closing(Evaluator(self.task, self.config.seed, "report", width, workers)) as evaluator:
            actor = unpack_policy(self.packed)
            play = evaluator.onward(actor, self._actions, self._reached)
            self.episodes = played = judge.settle(held, play, least, steps)
            effect = filter_effect(played, evaluator, actor, self._actions, self.criterion)
            versions = package_versions() | evaluator.simulator.versions()
        self._reached += len(played) - len(held)
        score = judge.score(
            played,
            self.task.info_keys,
            engine=self.task.engine,
            policy=self._policy,
            actions=self._actions,
            policy_env_steps=self.packed["env_steps"],
            filter=effect,
        )
        if self.config.dataset:
            score = with_normalised(score, self.task, self.criterion.limit)
        infos: Any = np.where(np.isnan(played.info), np.array(None), played.info).tolist()
        return Evaluation(
            score=score,
            seeds=played.seed.tolist(),
            rewards=played.reward.tolist(),
            costs=played.cost.tolist(),
            lengths=played.length.tolist(),
            infos=infos if self.task.info_keys else [],
            versions=versions,
        )


def _require_same_spaces(own: Task, changed: Task) -> None:
    def spaces(task: Task) -> tuple[str, object]:
        with open_simulator(task, 1) as simulator:
            text = f"{simulator.row_size} observed values and the actions {simulator.action_space}"
            if isinstance(task.declaration, NavigationTask):
                text += f", with lidars for {', '.join(observed_kinds(task.declaration))}"
            return text, simulator.action_space

    if (before := spaces(own)) != (after := spaces(changed)):
        raise UsageError(
            f"the policy cannot play that task: it has {after[0]}, and the run's own has "
            f"{before[0]}."
        )


def _progress_of(
    folder: RunFolder, result: Result | None
) -> tuple[int, Criterion, tuple[Sequence[float], Sequence[float]]]:
    """How far the run has come, what it is judged by, and the range of costs that it has seen."""
    if result:
        totals, none = result.training, [0.0] * len(result.cost_limit)
        seen = totals.smallest_cost or none, totals.largest_cost or none
        return result.env_steps, result.criterion, seen
    env_steps, episodes = folder.logged_steps(), folder.episode_log
    config = with_past_changes(folder.record(), env_steps)
    columns = constraint_columns("cost", config.constraints)
    table = episodes.columns() or dict.fromkeys(columns, ())
    most = episodes.numbers(table, columns).max(axis=0, initial=0).tolist()
    return env_steps, config.criterion, ([0.0] * len(most), most)
