"""The one owner of the reason to stop. The first reason that is found stays."""

from collections.abc import Callable

from safebench.algorithms.base import SafeAlgorithm
from safebench.training.selection.shortlist import Check
from safebench.training.sources import DataSource

StopFn = Callable[[float, list[float]], bool]


class Stopping:
    def __init__(self, algorithm: SafeAlgorithm, budget: int, stop_fn: StopFn | None) -> None:
        self._algorithm, self._budget, self._stop_fn = algorithm, budget, stop_fn
        self.reason: str | None = None

    def stop(self, reason: str | None) -> None:
        self.reason = self.reason or reason

    def consider_budgets(self, source: DataSource, seconds: float) -> None:
        settings = self._algorithm.settings
        if source.collect_step >= self._budget:
            self.stop("steps")
        if settings.max_seconds and seconds >= settings.max_seconds:
            self.stop("max_seconds")
        if settings.max_total_cost is not None and max(source.total_cost) > settings.max_total_cost:
            self.stop("max_total_cost")

    def consider_check(
        self,
        check: Check,
        mean_cost: list[float],
        without_gain: int,
        confirm: Callable[[str], bool],
    ) -> None:
        """Only a feasible check ends a run early. `confirm` must accept all but the user's rule."""
        settings, reason = self._algorithm.settings, None
        if self.reason or not check.is_feasible(self._algorithm.limits.criterion.thresholds):
            return
        if settings.target_reward is not None and check.reward >= settings.target_reward:
            reason = "target_reward"
        elif settings.patience and without_gain >= settings.patience:
            reason = "patience"
        elif self._stop_fn and self._stop_fn(check.reward, mean_cost):
            self.stop("stop_fn")
        if reason and confirm(reason):
            self.stop(reason)
