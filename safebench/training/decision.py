"""Selection's second stage: fresh episodes decide whether an earlier policy displaces the last."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from safebench.data.episodes import Episodes
from safebench.risk import CostRange, Criterion
from safebench.statistics import Verdict, mean_interval
from safebench.training.checks import Policy


class Showing(NamedTuple):
    episodes: Episodes
    violation: float
    """Of the statistic itself, and not of its bound."""
    verdict: Verdict

    @staticmethod
    def of(episodes: Episodes, criterion: Criterion | None, cost_range: CostRange) -> "Showing":
        """Without a criterion, cost does not count."""
        if criterion is None:
            return Showing(episodes, 0, "safe")
        bounds = criterion.screening_bounds(episodes.cost, cost_range)
        violation = criterion.violation([bound.mean for bound in bounds])
        return Showing(episodes, violation, criterion.verdict(bounds))


def displaces(rival: Showing, holder: Showing) -> bool:
    """Whether the episodes, which both have played, are evidence that the rival is better."""
    gain = mean_interval(rival.episodes.reward - holder.episodes.reward)
    earns_more, earns_less = (gain.low or 0) > 0, (gain.high or 0) < 0
    if holder.verdict == "unsafe":
        return rival.violation < holder.violation
    if holder.violation:
        return not rival.violation and not earns_less
    # More reward is no reason to give up safety that has been shown.
    as_safe = rival.verdict == "safe" or (holder.verdict != "safe" and not rival.violation)
    return earns_more and as_safe


def decide(last: Policy, shortlist: Sequence[Policy], show: Callable[[Policy], Showing]) -> Policy:
    """Each of the shortlist in turn may displace the holder, which is at first the last policy."""
    if not shortlist:
        return last
    best, holder = last, show(last)
    for policy in shortlist:
        if displaces(rival := show(policy), holder):
            best, holder = policy, rival
    return best
