"""Plays the episodes on which policies are judged while a run trains."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from safebench.algorithms.limits import CostLimits
from safebench.data.episodes import Episodes
from safebench.evaluation.evaluator import Evaluator
from safebench.evaluation.policy_file import unpack_policy
from safebench.evaluation.settling import Judge
from safebench.planning.episode_counts import cost_range
from safebench.risk import CONFIDENCE, MOST_EPISODES, CostRange, Criterion
from safebench.runs.writer import RunWriter
from safebench.tasks.catalog import Task
from safebench.training.counters import Counters
from safebench.training.log_rows import episode_rows

Policy = dict[str, Any]


@dataclass
class Checker:
    selection: Evaluator | None
    open_evaluator: Callable[..., Evaluator]
    task: Task
    limits: CostLimits
    counters: Counters
    writer: RunWriter

    def check(self, policy: Policy) -> Episodes:
        """The same few episodes every time; without any, the epoch's training episodes."""
        if self.selection is None:
            return self.counters.pending_episodes()
        return self._play(self.selection, policy)

    def fresh(self, count: int) -> "Callable[[Policy], Episodes]":
        """Plays any policy on one list of episodes that nothing has used."""
        first = MOST_EPISODES + self.counters.fresh_episodes  # After those of the checks.
        self.counters.fresh_episodes += count

        def play(policy: Policy) -> Episodes:
            with closing(self.open_evaluator("select", count, first=first)) as evaluator:
                episodes = self._play(evaluator, policy)
            steps, task = policy["env_steps"], evaluator.task
            self.writer.log(
                episodes=episode_rows(episodes, task, "select", steps, actions="greedy")
            )
            return episodes

        return play

    def confirm(self, policy: Policy, checked: Episodes, count: int) -> float | None:
        """Its reward on fresh episodes, if those show that it keeps the limit.

        The doubts that all of a run's confirmations leave add up to 5%, so none passes by luck.
        """
        counters, criterion = self.counters, self.limits.criterion
        counters.confirmations += 1
        doubt = (1 - CONFIDENCE) / (counters.confirmations * (counters.confirmations + 1))
        judge = self.judge(1 - doubt)
        # No bound can reach a limit of 0, so there it is enough that no cost is seen.
        reachable = Criterion(criterion.risk, [limit or math.inf for limit in criterion.limit])
        needed = reachable.episodes_needed(judge.cost_range.largest, doubt / 2)
        if needed > MOST_EPISODES:
            return None
        episodes = self.fresh(min(max(count, 3 * math.ceil(needed)), MOST_EPISODES))(policy)
        pairs = zip(judge.bounds(episodes.cost), criterion.thresholds, strict=True)
        shown: list[Any] = [bounds.high if most else bounds.mean for bounds, most in pairs]
        return None if criterion.violation(shown) else float(episodes.reward.mean())

    def judge(self, confidence: float = CONFIDENCE) -> Judge:
        criterion, given = self.limits.criterion, self.writer.record.config.max_cost
        ends = cost_range(self.task, criterion, given, self.counters.cost_range())
        return Judge(criterion, ends, confidence)

    def assumed_range(self) -> CostRange:
        """For comparing policies, which needs no proof."""
        largest = self.limits.criterion.assumed_largest(self.counters.largest_cost)
        return CostRange([0.0] * len(largest), largest)

    def _play(self, evaluator: Evaluator, policy: Policy) -> Episodes:
        with self.counters.timing("evaluate"):
            episodes = evaluator.run(unpack_policy(policy), "greedy")
        self.counters.add_selection(episodes)
        return episodes
