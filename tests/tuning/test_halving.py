import pytest
from hypothesis import given
from hypothesis import strategies as st

from safebench.tuning.trials import RunScore, SuccessiveHalving, Trial


def trial(number, *by_seed):
    """Each seed, from 100 up, has (reward, cost) for each task. The limit is 10."""
    scores = {
        seed: [
            RunScore(reward=r, cost=[c], judged=[c], thresholds=[10], seconds=1) for r, c in runs
        ]
        for seed, runs in enumerate(by_seed, start=100)
    }
    return Trial(number=number, values={}, scores=scores)


def numbered(work):
    return [(each.number, seed) for each, seed in work]


def test_a_score_is_the_share_of_the_reward_gap_less_three_times_the_excess():
    trials = [
        trial(0, [(2, 5), (100, 5)]),
        trial(1, [(6, 5), (500, 12)]),
        trial(2, [(4, 9), (200, 5)], [(6, 11), (400, 5)]),
    ]
    found = SuccessiveHalving(trials, [100, 101], [102], 1).standings([100, 101])
    assert found[0] == (True, 0)
    assert found[1] == (False, pytest.approx(1 - 3 * 0.2 / 2))
    assert found[2] == (True, (0.75 + 0.5) / 2), "the limit is on the mean over seeds"
    unconstrained = SuccessiveHalving(trials, [100], [102], 1, ignores_cost=True)
    assert unconstrained.standings([100])[1] == (True, 1)


def test_the_best_third_and_the_defaults_get_another_seed():
    trials = [trial(n, [(reward, 0)]) for n, reward in enumerate([0, 5, 1, 4, 3, 2])]
    halving = SuccessiveHalving(trials, [100, 101], [102], leaders=3)
    assert numbered(halving.promotions(is_closing=False)) == [(1, 101), (3, 101), (0, 101)]
    assert [n for n, _ in numbered(halving.promotions(is_closing=True))] == [1, 3, 4, 0]


def test_a_lucky_leader_loses_on_its_rerun():
    trials = [trial(0, [(0, 0)]), trial(1, [(9, 0)]), trial(2, [(8, 0)]), trial(3, [(7, 0)])]
    halving = SuccessiveHalving(trials, [100], [101], leaders=2)
    assert numbered(halving.reruns()) == [(1, 101), (2, 101), (0, 101)]
    assert halving.winner() is None
    for number, reward in enumerate([0, 2, 8]):
        trials[number].scores[101] = trial(0, [(reward, 0)]).scores[100]
    assert (halving.reruns(), halving.winner().number) == ([], 2)


@given(st.lists(st.tuples(st.integers(-50, 50), st.integers(0, 20)), min_size=1, max_size=8))
def test_the_winner_earns_the_most_of_those_within_the_limit(points):
    trials = [trial(n, [point], [point]) for n, point in enumerate(points)]
    winner = SuccessiveHalving(trials, [100], [101], 1).winner()
    if within := [(-reward, n) for n, (reward, cost) in enumerate(points) if cost <= 10]:
        assert winner.number == min(within)[1]


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50)), min_size=1, max_size=8))
def test_no_tasks_units_of_reward_change_a_score(rewards):
    def scores(scale, shift):
        trials = [trial(n, [(a, 0), (scale * b + shift, 0)]) for n, (a, b) in enumerate(rewards)]
        return [
            each.score
            for each in SuccessiveHalving(trials, [100], [101], 1).standings([100]).values()
        ]

    assert scores(1000, -7) == pytest.approx(scores(1, 0))
