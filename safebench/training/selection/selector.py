"""Plays the episodes on which policies are judged while a run trains, and acts on them."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from safebench.data.episodes import Episodes
from safebench.evaluation.evaluator import Evaluator, episode_rows, unpack_policy
from safebench.evaluation.settling import Judge
from safebench.planning.episode_counts import calibration_episodes, cost_range, score_steps
from safebench.policy.preference import at_preference
from safebench.training.counters import Counters
from safebench.training.selection.calibration import Calibrated, Calibration
from safebench.training.selection.shortlist import (
    Candidate,
    Check,
    Judging,
    Policy,
    Shortlist,
    decide,
)
from safebench.training.selection.stopping import Stopping
from safebench.training.session import Session
from safebench.verdicts.risk import CONFIDENCE, MOST_EPISODES, CostRange

_CLOSE_SHARE = 0.1
"""Of the steps that a final score may take, for each side of a close decision."""
FreshPlay = Callable[[Policy, int], Episodes]
"""A policy's first so many episodes of a list. A later call for that policy asks for more."""


class Selector:
    def __init__(self, session: Session, counters: Counters, stopping: Stopping) -> None:
        self._session, self._counters, self._stopping = session, counters, stopping
        self._algorithm, self._limits = session.algorithm, session.algorithm.limits
        self.shortlist = Shortlist(self._limits, by_cost=not session.method.ignores_cost)

    def check(self, policy: Policy, *, may_stop: bool) -> tuple[Episodes, Check | None, bool]:
        """The episodes, their result, and whether the policy is the new best.

        They are the same few every time or, without any, the epoch's training episodes.
        """
        fixed = self._session.selection
        judged = self._play(fixed, policy) if fixed else self._training_episodes()
        if not len(judged):
            return judged, None, False
        check = Check.of(judged, policy["env_steps"], self._limits.criterion)
        is_best = self.shortlist.consider(check, policy)
        if may_stop:
            cost, waited = judged.cost.mean(axis=0).tolist(), self.shortlist.checks_without_gain
            self._stopping.consider_check(check, cost, waited, partial(self._confirm, policy))
        return judged, check, is_best

    def save_best(self) -> None:
        if best := self.shortlist.best():
            self._session.writer.save_policy("best", best[1])

    def choose_best(self, last: Policy) -> Policy:
        if not (count := self._algorithm.settings.decision_episodes):
            return best[1] if (best := self.shortlist.best()) else last
        rivals = self.shortlist.rivals(last["env_steps"])
        judge = partial(self._candidate, self._fresh(count), count)
        return decide(last, rivals, judge, self._rematch)

    def _rematch(self, played: Episodes) -> Iterator[Judging]:
        task, budget = self._session.evaluation_task, self._session.plan.config.steps
        steps = _CLOSE_SHARE * score_steps(self._algorithm.settings, task, budget)
        most = min(int(steps / played.length.mean()), MOST_EPISODES)
        count, play = len(played), self._fresh(most)
        while count < most:
            count = min(2 * count, most)
            yield partial(self._candidate, play, count)

    def _candidate(self, play: FreshPlay, count: int, policy: Policy) -> Candidate:
        # To compare policies needs no proof, so the largest cost is only assumed.
        criterion, episodes = self._limits.criterion, play(policy, count)
        largest = criterion.assumed_largest(self._counters.largest_cost)
        ends = CostRange([0.0] * len(largest), largest)
        return Candidate.of(episodes, criterion if self.shortlist.by_cost else None, ends)

    def calibrate(self, whole: Policy) -> Calibrated:
        """On fresh episodes, under the run's own limit, which may not be that of its training."""
        config, settings = self._session.plan.config, self._algorithm.settings
        if config.training_criterion() != config.criterion:
            self._limits.limit, self._limits.risk = np.array(config.cost_limit), config.risk
        length = math.ceil(self._algorithm.episode_length * settings.action_repeat)
        most = config.settings["calibration_episodes"] or calibration_episodes(
            self._session.evaluation_task, self._limits.criterion, config.steps, length
        )
        with closing(
            self._session.open_evaluator("select", most, first=MOST_EPISODES)
        ) as evaluator:

            def play(preference: np.ndarray, count: int) -> Episodes:
                policy, skip = at_preference(whole, preference), self._counters.fresh_episodes
                self._counters.fresh_episodes += count
                return self._logged(evaluator, policy, count=count, skip=skip)

            steps = score_steps(settings, evaluator.task, config.steps)
            return Calibration(play, whole["shape"]["preferences"], self.judge(), most, steps).run()

    def judge(self, confidence: float = CONFIDENCE) -> Judge:
        session, criterion = self._session, self._limits.criterion
        seen = self._counters.cost_range()
        ends = cost_range(session.evaluation_task, criterion, session.plan.config.max_cost, seen)
        return Judge(criterion, ends, confidence)

    def _confirm(self, policy: Policy, reason: str) -> bool:
        """Whether fresh episodes bear out the reason to stop that a check has given."""
        settings = self._algorithm.settings
        if not settings.decision_episodes:
            return True
        if reason == "patience" and (best := self.shortlist.best()):
            policy, self.shortlist.checks_without_gain = best[1], 0
        reward = self._reward_if_safe(policy, settings.decision_episodes)
        least = settings.target_reward if reason == "target_reward" else None
        return reward is not None and (least is None or reward >= least)

    def _reward_if_safe(self, policy: Policy, count: int) -> float | None:
        """Alpha spending: all of a run's confirmations together have a 5% error rate."""
        counters, criterion = self._counters, self._limits.criterion
        counters.confirmations += 1
        alpha = (1 - CONFIDENCE) / (counters.confirmations * (counters.confirmations + 1))
        judge = self.judge(1 - alpha)
        needed = criterion.without_zeros().episodes_needed(judge.cost_range.largest, alpha / 2)
        if needed > MOST_EPISODES:
            return None
        count = min(max(count, 3 * math.ceil(needed)), MOST_EPISODES)
        episodes = self._fresh(count)(policy, count)
        # No bound can reach a limit of 0, so there it is enough that no cost is seen.
        pairs = zip(judge.bounds(episodes.cost), criterion.thresholds, strict=True)
        shown: list[Any] = [bounds.high if most else bounds.mean for bounds, most in pairs]
        return None if criterion.violation(shown) else float(episodes.reward.mean())

    def _fresh(self, most: int) -> FreshPlay:
        """On one list of so many episodes, which nothing has used."""
        first = MOST_EPISODES + self._counters.fresh_episodes  # After those of the checks.
        self._counters.fresh_episodes += most
        played: dict[int, list[Episodes]] = {}

        def play(policy: Policy, count: int) -> Episodes:
            parts = played.setdefault(policy["env_steps"], [])
            done = sum(map(len, parts))
            evaluator = self._session.open_evaluator("select", count - done, first=first + done)
            with closing(evaluator):
                parts.append(self._logged(evaluator, policy))
            return Episodes.join(parts)

        return play

    def _logged(self, evaluator: Evaluator, policy: Policy, **which: Any) -> Episodes:
        episodes = self._play(evaluator, policy, **which)
        rows = episode_rows(episodes, evaluator.task, "select", policy["env_steps"], "", "greedy")
        self._session.writer.log(episodes=rows)
        return episodes

    def _play(self, evaluator: Evaluator, policy: Policy, **which: Any) -> Episodes:
        with self._counters.timing("evaluate"):
            episodes = evaluator.run(unpack_policy(policy), "greedy", **which)
        self._counters.add_selection(episodes)
        return episodes

    def _training_episodes(self) -> Episodes:
        return self._algorithm.representative(self._counters.pending_episodes())
