"""The quick ways round an environment's step, against the slow and obvious ones."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from safebench.common.errors import UsageError
from safebench.tasks.custom.environments import host_existing
from safebench.tasks.hosted.costs import cost_reader, read_costs
from safebench.tasks.hosted.observations import Flattener

SHAPES = st.lists(st.integers(1, 3), max_size=2).map(tuple)
DTYPES = st.sampled_from([np.float16, np.float32, np.float64, np.uint8, np.int64])
SPACES = st.recursive(
    st.builds(spaces.Box, st.just(0), st.just(9), SHAPES, DTYPES)
    | st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-2, 2))
    | st.builds(spaces.MultiBinary, st.integers(1, 3))
    | st.just(spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[1, 0], [-1, 5]])),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("abc"), inner, min_size=1).map(spaces.Dict)
    ),
    max_leaves=6,
)


def flat(space, obs):
    flattener = Flattener(space)
    return flattener.rows([flattener.pack(obs)])[0]


class Sampling(gymnasium.Env):
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        info = {"cost": {"a": action[0] > 0, "b": 0.1}}
        return self.observation_space.sample(), action[0], action[0] > 0.5, False, info


@given(SPACES, st.integers(0, 99), st.sampled_from([None, np.array([True])]))
def test_a_step_is_what_a_plain_loop_over_gymnasiums_flatten_gives(space, seed, active):
    env, actions = Sampling(space), np.float32([[-0.3], [0.2], [0.7]])
    expected = [spaces.flatten(space, env.reset(seed=seed)[0]).tolist()]
    for obs, reward, ended, cut, info in map(env.step, actions):
        costs = list(info["cost"].values())
        expected.append([spaces.flatten(space, obs).tolist(), reward, costs, ended, cut, []])
    with host_existing(env) as simulator:
        found = [simulator.reset(np.arange(1), np.array([seed]))[0].tolist()]
        found += [[each[0].tolist() for each in simulator.step(a[None], active)] for a in actions]
    assert found == expected


@given(SPACES, st.integers(0, 99))
def test_a_row_is_read_back_as_the_observation_that_was_written(space, seed):
    space.seed(seed)
    obs = space.sample()
    (found,) = Flattener(space).read(flat(space, obs)[None])
    np.testing.assert_equal(found, obs)
    assert found in space


@pytest.mark.parametrize(
    ("space", "obs"),
    [
        (spaces.Box(0, 1, (2,)), [0.1, 0.7]),
        (spaces.Box(0, 1, (2, 2)), np.array([[0.1, 0.2], [0.3, 0.4]]).T),
        (spaces.Box(0, 1, (2, 2), float), np.array([[0.1, 0.2], [0.3, 0.4]]).T),
        (spaces.Box(0, 9, (2,), float), np.arange(4.0)[::2]),
        (spaces.Box(0, 9, (2,), float), np.array([1, 2], np.int64)),
        (spaces.Box(0, 9, (2,), float), np.array([1, 2], ">f8")),
        (spaces.Box(0, 2**30, (1,), np.int32), np.int32([2**24 + 1])),
        (spaces.Box(0, 9, (1,), np.int8), 3.0),
        (
            spaces.Dict(a=spaces.Box(0, 1, (1,)), b=spaces.Box(0, 1, (), float)),
            {"b": 0.1, "a": 0.1},
        ),
        (spaces.Discrete(3), np.array(2, np.uint8)),
    ],
)
def test_loosely_typed_values_are_read_as_gymnasium_reads_them(space, obs):
    assert flat(space, obs).tolist() == spaces.flatten(space, obs).tolist()


@pytest.mark.parametrize(
    ("space", "value"),
    [
        (spaces.Box(0, 1, (1,), np.int64), np.array([0.5])),
        (spaces.Box(0, 255, (1,), np.uint8), np.array([300])),
        (spaces.Box(0, 1, (2,)), [0.5]),
        (spaces.Box(0, 1, (2,)), np.float32([0.5])),
        (spaces.Box(0, 1, (2,)), np.float64([0.5])),  # It has as many bytes as would fit.
        (spaces.Box(0, 1, (1,)), "high"),
        (spaces.MultiBinary(2), [0.5, 1]),
        (spaces.Discrete(3, start=1), 0),
        (spaces.Discrete(3), 3),
        (spaces.Discrete(3), 1.5),
        (spaces.MultiDiscrete([2, 2]), [2, 0]),
    ],
)
def test_a_value_that_flattening_would_change_is_refused_by_name(space, value):
    with pytest.raises(UsageError, match=r"observation\['b'\] .* does not fit"):
        flat(spaces.Dict(a=spaces.Discrete(2), b=space), {"a": 0, "b": value})


NUMBERS = st.sampled_from([True, 2, 0.5, np.float32(0.1), np.True_, np.ones(1), [1, 2], None])
NAMES = st.sampled_from(["cost", "0", "1", "tilt"])


@given(NUMBERS | st.dictionaries(NAMES, NUMBERS), st.lists(NAMES, min_size=1, unique=True))
def test_the_short_way_to_costs_agrees_with_the_long_one(cost, names):
    def outcome(read, *more):
        try:
            return list(map(float, read(cost, {"cost_tilt": 3}, *more)))
        except UsageError as error:
            return str(error)

    assert outcome(cost_reader(names)) == outcome(read_costs, names)
