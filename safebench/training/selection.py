"""Selection's first stage: cheap checks, which rank the policies so far and make a shortlist."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from safebench.algorithms.limits import CostLimits
from safebench.data.episodes import Episodes
from safebench.risk import MEAN, Criterion
from safebench.statistics import mean_interval, violation


@dataclass(frozen=True)
class Check:
    """A policy's showing on a few episodes. It screens policies, and is no proof."""

    env_steps: int
    reward: float
    cost: list[float]
    """The statistic that the limit is on."""
    cost_high: list[float]
    """The upper end of a mean's 95% t interval. Any other statistic stands for itself."""

    @staticmethod
    def of(episodes: Episodes, env_steps: int, criterion: Criterion) -> "Check":
        high = cost = criterion.statistic(episodes.cost)
        if criterion.risk == MEAN:
            means = [mean_interval(column) for column in episodes.cost.T]
            cost, high = (
                [m.mean for m in means],
                [m.mean if m.high is None else m.high for m in means],
            )
        return Check(env_steps, float(episodes.reward.mean()), cost, high)

    def is_feasible(self, thresholds: Sequence[float]) -> bool:
        return violation(self.cost_high, thresholds) == 0

    def is_no_worse_than(self, other: "Check") -> bool:
        costs = zip(self.cost_high, other.cost_high, strict=True)
        return self.reward >= other.reward and all(ours <= theirs for ours, theirs in costs)


Entry = tuple[Check, dict[str, Any]]


class Selector:
    """Feasible beats infeasible; then the higher reward, or the smaller violation, wins.

    It keeps every policy that could be best under some limit, so a changed limit is judged afresh.
    """

    def __init__(self, limits: CostLimits, by_cost: bool = True) -> None:
        self._limits, self.by_cost = limits, by_cost
        self._front: list[Entry] = []
        self.checks_without_gain = 0
        """Feasible ones, since the best."""
        self._counted_under = limits.limit.tolist()

    def best(self) -> Entry | None:
        """The best check and its policy."""
        return self._leader(self._front, "cost_high")

    def shortlist(self, env_steps: int) -> list[dict[str, Any]]:
        """Of the policies before that step: the best by the bound on cost, and by cost itself."""
        earlier = [entry for entry in self._front if entry[0].env_steps < env_steps]
        leaders = filter(None, (self._leader(earlier, cost) for cost in ("cost_high", "cost")))
        return list({check.env_steps: policy for check, policy in leaders}.values())

    def consider(self, check: Check, policy: dict[str, Any]) -> bool:
        """Whether this is the new best."""
        if not any(kept.is_no_worse_than(check) for kept, _ in self._front):
            self._front = [entry for entry in self._front if not check.is_no_worse_than(entry[0])]
            self._front.append((check, policy))
        best = self.best()
        is_best = best is not None and best[0] is check
        if (limit := self._limits.limit.tolist()) != self._counted_under:
            self._counted_under, self.checks_without_gain = limit, 0
        if check.is_feasible(self._limits.criterion.thresholds):
            self.checks_without_gain += 1
        if is_best:
            self.checks_without_gain = 0
        return is_best

    def _leader(self, entries: Sequence[Entry], cost: str) -> Entry | None:
        def rank(entry: Entry) -> tuple[float, float]:
            excess = self._limits.criterion.violation(getattr(entry[0], cost))
            return excess * self.by_cost, -entry[0].reward

        return min(entries, key=rank, default=None)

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
