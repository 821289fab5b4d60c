"""Actions as flat rows, and their masks, against Gymnasium's own spaces."""

from collections import Counter

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st

from safebench.common.errors import UsageError
from safebench.tasks.hosted.actions import ActionLayout
from tests.support.plants import MIXED, any_mask

SPACES = [*MIXED, spaces.Discrete(3, start=5), spaces.Box(-2, 7, (2, 2), np.int8)]
PAIR = spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 1, (1,)), c=spaces.Discrete(3))


@given(st.sampled_from(SPACES), st.integers(0, 99))
def test_an_action_comes_back_from_its_row(space, seed):
    space.seed(seed)
    layout, actions = ActionLayout(space), [space.sample() for _ in range(3)]
    found = layout.values(layout.rows(actions))
    assert all(map(space.contains, found))
    for ours, theirs in zip(found, actions, strict=True):
        assert data_equivalence(spaces.flatten(space, ours), spaces.flatten(space, theirs))


@given(st.sampled_from(SPACES[:-1]), st.integers(0, 99))
def test_random_and_permitted_actions_keep_to_the_mask(space, seed):
    layout, random = ActionLayout(space), np.random.default_rng(seed)
    mask = any_mask(layout, random)
    for row in (layout.random(random, mask), layout.permitted(layout.random(random), mask)):
        assert space.contains(layout.values(row[None])[0])
        indices = (row - layout.low)[layout.is_choice].astype(int)
        assert all(mask[group][index] for group, index in zip(layout.groups, indices, strict=True))
        layout.require_allowed(row[None], mask[None])
        with pytest.raises(UsageError, match="the action mask bars"):
            layout.require_allowed(row[None], ~mask[None])


def test_random_counts_and_allowed_choices_are_uniform():
    layout = ActionLayout(spaces.Tuple([spaces.Box(0, 2, (), int), spaces.Discrete(9)]))
    random, mask = np.random.default_rng(0), np.arange(9) > 6
    counts = Counter(tuple(layout.random(random, mask)) for _ in range(1200))
    assert set(counts) == {(count, choice) for count in (0, 1, 2) for choice in (7, 8)}
    assert min(counts.values()) > 160


def test_amounts_are_clipped_and_forms_may_differ():
    actions = [{"a": True, "b": 7, "c": 2.0}, {"a": np.array([0]), "b": [-1], "c": 1}]
    assert ActionLayout(PAIR).rows(actions).tolist() == [[1, 1, 2], [0, 0, 1]]


@pytest.mark.parametrize(
    ("space", "action"),
    [
        (PAIR, {"a": 2, "b": 0, "c": 0}),
        (PAIR, {"a": 0.5, "b": 0, "c": 0}),
        (PAIR, {"a": 0, "b": np.nan, "c": 0}),
        (PAIR, {"a": 0, "b": 0}),
        (PAIR, None),
        (spaces.Box(0, 1, (1,)), None),
        (spaces.Box(0, 9, (2,), int), [1, 2.5]),
        (spaces.MultiBinary(2), [1, 0, 1]),
    ],
)
def test_what_is_no_action_is_refused(space, action):
    with pytest.raises(UsageError, match="which is not an action of"):
        ActionLayout(space).rows([action])


@pytest.mark.parametrize(
    "mask",
    [
        np.array([0, 1, 1, 0, 1], np.int8),
        [False, True, True, False, True],
        (np.array([0.0, 1.0]), None, [1, 0, 1]),
        {"c": np.array([1, 0, 1]), "b": None, "a": [0, 1]},
    ],
)
def test_the_usual_forms_of_a_mask_are_read(mask):
    assert ActionLayout(PAIR).flat_mask(mask) == [0, 1, 1, 0, 1]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([1, 1, 1, 1], "needs 5 values"),
        ([0, 1, 2, 3, 4], "values of 0 or 1"),
        ({"a": [1, 1]}, "does not fit"),
        ([1, 1, 0, 0, 0], "bars every option"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(mask, message):
    with pytest.raises(UsageError, match=message):
        ActionLayout(PAIR).flat_mask(mask)
