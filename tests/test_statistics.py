import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from safebench.verdicts.intervals import (
    mean_interval,
    verdict,
    violation,
    worst_tenth,
    worst_verdict,
)


@given(st.lists(st.integers(0, 1000), min_size=2, unique=True))
def test_the_interval_is_students(values):
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values)[1:] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("costs", "limit", "expected"),
    [
        ([1, 2, 3], 4.5, "safe"),  # The interval is 2 ± 2.48.
        ([1, 2, 3], 4.4, "borderline"),
        ([11, 12, 13], 9.5, "unsafe"),
        ([0, 0], 0, "borderline"),
        ([0], 25, "borderline"),
    ],
)
def test_a_verdict_needs_the_whole_interval(costs, limit, expected):
    assert verdict(mean_interval(costs), limit) == expected


def test_the_worst_verdict_decides():
    assert worst_verdict(["safe", "unsafe", "borderline"]) == "unsafe"


def test_violations_add_up_in_units_of_their_limits():
    assert violation([30, 1, 2], [20, 5, 0]) == 2.5


def test_the_worst_tenth_is_rounded_up_to_whole_episodes():
    assert worst_tenth(range(11)) == 9.5
