"""The two stages of selection, as rules that play no episode.

Cheap checks rank the policies so far and make a shortlist. Fresh episodes then decide whether one
of those displaces the last policy.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from safebench.data.episodes import Episodes
from safebench.verdicts.intervals import Verdict, mean_interval, violation
from safebench.verdicts.limits import CostLimits
from safebench.verdicts.risk import MEAN, CostRange, Criterion

Policy = dict[str, Any]
"""As its file holds it."""


@dataclass(frozen=True)
class Check:
    """A policy's result on a few episodes. It screens policies, and is no proof."""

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
            high = [m.mean if m.high is None else m.high for m in means]
        return Check(env_steps, float(episodes.reward.mean()), cost, high)

    def is_feasible(self, thresholds: Sequence[float]) -> bool:
        return violation(self.cost_high, thresholds) == 0

    def is_no_worse_than(self, other: "Check") -> bool:
        costs = zip(self.cost_high, other.cost_high, strict=True)
        return self.reward >= other.reward and all(ours <= theirs for ours, theirs in costs)


Entry = tuple[Check, Policy]


class Shortlist:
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

    def rivals(self, env_steps: int) -> list[Policy]:
        """Of the policies before that step: the best by the bound on cost, and by cost itself."""
        earlier = [entry for entry in self._front if entry[0].env_steps < env_steps]
        leaders = filter(None, (self._leader(earlier, cost) for cost in ("cost_high", "cost")))
        return list({check.env_steps: policy for check, policy in leaders}.values())

    def consider(self, check: Check, policy: Policy) -> bool:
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


class Candidate(NamedTuple):
    """A policy on the fresh episodes."""

    episodes: Episodes
    violation: float
    """Of the statistic itself, and not of its bound."""
    verdict: Verdict

    @staticmethod
    def of(episodes: Episodes, criterion: Criterion | None, cost_range: CostRange) -> "Candidate":
        """Without a criterion, cost does not count."""
        if criterion is None:
            return Candidate(episodes, 0, "safe")
        bounds = criterion.screening_bounds(episodes.cost, cost_range)
        violation = criterion.violation([bound.mean for bound in bounds])
        return Candidate(episodes, violation, criterion.verdict(bounds))


def displaces(rival: Candidate, holder: Candidate) -> bool:
    """Whether the episodes, which both have played, are evidence that the rival is better."""
    earns_more = (mean_interval(rival.episodes.reward - holder.episodes.reward).low or 0) > 0
    if holder.verdict == "unsafe":
        return rival.violation < holder.violation
    if holder.violation:
        return not rival.violation
    # More reward is no reason to give up safety that has been shown.
    as_safe = rival.verdict == "safe" or (holder.verdict != "safe" and not rival.violation)
    return earns_more and as_safe


Judging = Callable[[Policy], Candidate]


def decide(
    last: Policy,
    shortlist: Sequence[Policy],
    judge: Judging,
    rematch: Callable[[Episodes], Iterable[Judging]] = lambda _: (),
) -> Policy:
    """Each of the shortlist in turn may displace the holder, which is at first the last policy.

    A winner whose verdict is open may only have been lucky. So it must beat the last policy again,
    in the rounds of `rematch`, which has ever more episodes than those that it has played.
    """
    if not shortlist:
        return last
    best, holder = last, judge(last)
    for policy in shortlist:
        if displaces(rival := judge(policy), holder):
            best, holder = policy, rival
    if best is last or holder.verdict != "borderline":
        return best
    wins = True
    for again in rematch(holder.episodes):
        holder, rival = again(last), again(best)
        wins, verdicts = displaces(rival, holder), {holder.verdict, rival.verdict}
        if "unsafe" in verdicts or verdicts == {"safe"} or (wins and rival.verdict == "safe"):
            break
    return best if wins else last
