import numpy as np
import pytest

from safebench.common.errors import UsageError
from tests.support.bandit import build, greedy_action
from tests.support.datasets import episodes_of, give, learn


@pytest.mark.parametrize(
    ("name", "actions", "expected"),
    [("bc", (0.3, 0.8), 0.55), ("bc-safe", (0.3, 0.8), 0.3), ("bc-safe", (0.4, 0.8), 0.4)],
)
def test_what_is_imitated(name, actions, expected):
    """An episode that is exactly at the limit, as the optimum is, counts as safe."""
    algorithm = learn(build(name, 1.6, lr=0.05), episodes_of(np.repeat(actions, 10), 10), 30)
    assert greedy_action(algorithm)[0] == pytest.approx(expected, abs=0.02)


def test_steps_count_alike_whatever_their_episodes_length():
    data = episodes_of([0.0] * 9 + [1], terminals=np.arange(10) >= 8)
    assert greedy_action(learn(build("bc", lr=0.05), data, 30))[0] == pytest.approx(0.1, abs=0.02)


def test_an_episode_must_be_within_every_limit():
    algorithm = build("bc-safe", [1, 2])
    give(algorithm, episodes_of([0, 0, 0], costs=np.array([[1, 2], [0, 3], [2, 0]], np.float32)))
    assert algorithm.imitated().tolist() == [True, False, False]


def test_with_no_safe_episode_it_says_how_near_one_came():
    with pytest.raises(UsageError, match=r"limit of 0\.16\. The lowest cost is 0\.25"):
        give(build("bc-safe"), episodes_of([0.5, 0.8]))
