"""Plays the episodes on which policies are judged while a run trains."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from safebench.algorithms.limits import CostLimits
from safebench.data.episodes import Episodes
from safebench.evaluation.evaluator import Evaluator
from safebench.evaluation.policy_file import unpack_policy
from safebench.risk import CONFIDENCE, MOST_EPISODES
from safebench.runs.writer import RunWriter
from safebench.training.counters import Counters
from safebench.training.log_rows import episode_rows

Policy = dict[str, Any]


@dataclass
class Checker:
    selection: Evaluator | None
    open_evaluator: Callable[..., Evaluator]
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
        needed = criterion.episodes_needed(self.largest_cost(), doubt / 2)
        episodes = self.fresh(min(max(count, 3 * needed), MOST_EPISODES))(policy)
        bounds = criterion.anytime_bounds(
            episodes.cost, self.largest_cost(), 1 - doubt, checked.cost
        )
        # No bound can reach a limit of 0, which is kept if no cost is seen.
        shown = np.where(criterion.thresholds, bounds, criterion.statistic(episodes.cost))
        return None if criterion.violation(shown.tolist()) else float(episodes.reward.mean())

    def largest_cost(self) -> list[float]:
        return self.limits.criterion.assumed_largest(self.counters.largest_cost)

    def _play(self, evaluator: Evaluator, policy: Policy) -> Episodes:
        with self.counters.timing("evaluate"):
            episodes = evaluator.run(unpack_policy(policy), "greedy")
        self.counters.add_selection(episodes)
        return episodes
