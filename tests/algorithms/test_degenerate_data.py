import numpy as np
import pytest

from tests.support.bandit import OFF_POLICY, ON_POLICY, Bandit, Practice, build, greedy_action


def assert_finite(practice):
    assert np.isfinite(list(practice.losses.values())).all()
    assert np.isfinite(greedy_action(practice.algorithm)).all()


@pytest.mark.parametrize("name", ON_POLICY + OFF_POLICY)
@pytest.mark.parametrize("limit", [0, 25])
@pytest.mark.parametrize("cost", [np.zeros_like, np.ones_like])
def test_constant_signals_and_a_limit_of_zero_stay_finite(name, limit, cost):
    task = Bandit(8, 2, lambda a: np.zeros(len(a)), cost)
    assert_finite(Practice(build(name, limit), task, rows=2).train(2, count=2))


@pytest.mark.parametrize("name", ON_POLICY + OFF_POLICY)
def test_before_any_episode_has_ended_the_multiplier_holds_still(name):
    algorithm = build(name, **({"first_multiplier": 0.7} if name.endswith("-lag") else {}))
    before = algorithm.multiplier()
    assert_finite(Practice(algorithm, Bandit(1, 100), rows=1).train(2, count=2))
    assert np.array_equal(algorithm.multiplier(), before)
    assert algorithm.episode_cost is None
