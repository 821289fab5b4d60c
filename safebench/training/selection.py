"""Which checkpoint is best."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from safebench.algorithms.limits import CostLimits
from safebench.data.episodes import Episodes
from safebench.statistics import mean_interval, violation


@dataclass(frozen=True)
class Check:
    """A policy's showing on the selection episodes. Costs have one entry per constraint."""

    env_steps: int
    reward: float
    cost: list[float]
    cost_high: list[float]
    """The upper end of the 95% interval of mean cost; with one episode, its cost."""

    @staticmethod
    def of(episodes: Episodes, env_steps: int) -> "Check":
        costs = [mean_interval(column) for column in episodes.cost.T]
        high = [cost.mean if cost.high is None else cost.high for cost in costs]
        return Check(env_steps, float(episodes.reward.mean()), [c.mean for c in costs], high)

    def is_feasible(self, limit: Sequence[float]) -> bool:
        return violation(self.cost_high, limit) == 0

    def is_no_worse_than(self, other: "Check") -> bool:
        costs = zip(self.cost_high, other.cost_high, strict=True)
        return self.reward >= other.reward and all(ours <= theirs for ours, theirs in costs)


class Selector:
    """Feasible beats infeasible; then the higher reward, or the smaller violation, wins.

    It keeps every policy that could be best under some limit, so a changed limit is judged afresh.
    """

    def __init__(self, limits: CostLimits) -> None:
        self._limits = limits
        self._front: list[tuple[Check, dict[str, Any]]] = []
        self.checks_without_gain = 0
        """Feasible ones, since the best."""
        self._counted_under = limits.limit.tolist()

    def best(self) -> tuple[Check, dict[str, Any]] | None:
        """The best check and its policy."""
        limit = self._limits.limit.tolist()
        return min(
            self._front,
            key=lambda entry: (violation(entry[0].cost_high, limit), -entry[0].reward),
            default=None,
        )

    def consider(self, check: Check, policy: dict[str, Any]) -> bool:
        """Whether this is the new best."""
        if not any(kept.is_no_worse_than(check) for kept, _ in self._front):
            self._front = [entry for entry in self._front if not check.is_no_worse_than(entry[0])]
            self._front.append((check, policy))
        best = self.best()
        is_best = best is not None and best[0] is check
        if (limit := self._limits.limit.tolist()) != self._counted_under:
            self._counted_under, self.checks_without_gain = limit, 0
        if check.is_feasible(limit):
            self.checks_without_gain += 1
        if is_best:
            self.checks_without_gain = 0
        return is_best

    def state_dict(self) -> dict[str, Any]:
        front = [{"check": vars(check), "policy": policy} for check, policy in self._front]
        return {
            "front": front,
            "without_gain": self.checks_without_gain,
            "counted_under": self._counted_under,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._front = [(Check(**entry["check"]), entry["policy"]) for entry in state["front"]]
        self.checks_without_gain = state["without_gain"]
        self._counted_under = state["counted_under"]
