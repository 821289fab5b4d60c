from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from safebench.algorithms.settings import Settings
from safebench.data.episodes import Episodes
from safebench.training.selection.shortlist import Check, Shortlist
from safebench.training.selection.stopping import Stopping
from safebench.verdicts.limits import CostLimits
from safebench.verdicts.risk import Criterion


def check(reward, *cost):
    return Check(0, reward, list(cost), list(cost))


def stops(checks, stop_fn=None, **settings):
    algorithm = SimpleNamespace(limits=CostLimits(np.array([25.0])), settings=Settings(**settings))
    shortlist, stopping, reasons = Shortlist(algorithm.limits), Stopping(algorithm, 1, stop_fn), []
    for each in checks:
        shortlist.consider(latest := check(*each), {})
        stopping.consider_check(latest, latest.cost, shortlist.checks_without_gain, lambda _: True)
        reasons.append(stopping.reason)
    return reasons


def test_more_reward_does_not_excuse_a_larger_violation():
    shortlist = Shortlist(CostLimits(np.array([25.0])))
    checks = [(20, 26), (21, 300), (1, 25), (90, 25.5), (2, 0)]
    became_best = [shortlist.consider(check(*each), {}) for each in checks]
    assert became_best == [True, False, True, False, True]


def test_feasibility_needs_the_upper_bound_and_not_just_the_mean():
    episodes = Episodes.zeros(3, 1, 0)
    episodes.cost[:, 0] = [1, 2, 3]
    assert not Check.of(episodes, 0, Criterion("mean", [4.4])).is_feasible([4.4])
    assert Check.of(episodes, 0, Criterion("mean", [4.5])).is_feasible([4.5])


SMALL = st.integers(0, 4)


@given(st.lists(st.tuples(SMALL, SMALL, SMALL), min_size=1), st.tuples(SMALL, SMALL))
def test_under_any_later_limit_the_best_is_that_of_all_checks(checks, limit):
    def rank(reward, *cost):
        return sum(max(c - d, 0) / (d or 1) for c, d in zip(cost, limit, strict=True)), -reward

    limits = CostLimits(np.array([2.0, 2.0]))
    shortlist = Shortlist(limits)
    for each in checks:
        shortlist.consider(check(*each), {"each": each})
    limits.limit = np.array(limit, float)
    assert rank(*shortlist.best()[1]["each"]) == min(rank(*each) for each in checks)


def test_only_a_feasible_check_reaches_the_target():
    assert stops([(50, 26), (9, 0), (10, 25)], target_reward=10) == [None, None, "target_reward"]


def test_patience_counts_feasible_checks_since_the_best():
    checks = [(5, 0), (4, 0), (6, 0), (1, 99), (1, 99), (6, 0), (2, 0)]
    assert stops(checks, patience=2) == [None] * 6 + ["patience"]


def test_stop_fn_sees_only_feasible_checks():
    seen = []
    reasons = stops([(7, 30), (3, 4)], lambda *each: seen.append(each) or True)
    assert (reasons, seen) == ([None, "stop_fn"], [(3, [4])])
