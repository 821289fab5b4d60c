import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tianshou.data import Batch, ReplayBuffer

from safebench.data.buffer import CostBuffer

ENDS = st.integers(1, 3).flatmap(
    lambda envs: st.lists(
        st.lists(st.sampled_from("...TC"), min_size=envs, max_size=envs), min_size=1, max_size=12
    )
)
"""By time and environment: goes on, Terminated or Cut short."""


def row(time, ends):
    """Transition t of environment n has the reward 10 t + n."""
    name, ends = 10.0 * time + np.arange(len(ends)), np.array(list(ends))
    return {
        "obs": name[:, None],
        "act": -name[:, None],
        "rew": name,
        "cost": np.stack([name, 2 * name], axis=1),
        "terminated": ends == "T",
        "truncated": ends == "C",
        "obs_next": name[:, None] + 10,
    }


def filled(ends, rows, **options):
    buffer = CostBuffer(rows, len(ends[0]), **options)
    for time, each in enumerate(ends):
        buffer.add_step(**row(time, each))
    return buffer


@given(ENDS, st.integers(1, 6))
def test_it_orders_and_links_transitions_as_tianshous_buffers_do(ends, rows):
    ours, expected = filled(ends, rows), []
    for env in range(len(ends[0])):
        theirs = ReplayBuffer(rows)
        for time, each in enumerate(ends):
            theirs.add(Batch({name: values[env] for name, values in row(time, each).items()}))
        order, unfinished = theirs.sample_indices(0), theirs.unfinished_index()
        links = (order, theirs.next(order), theirs.prev(order))
        expected += zip(*(theirs.rew[i] for i in links), np.isin(order, unfinished), strict=True)
    batch, order = ours.sample(0)
    links = (batch.rew, ours.rew[ours.next(order)], ours.rew[ours.prev(order)])
    assert list(zip(*links, np.isin(order, ours.unfinished_index()), strict=True)) == expected
    assert batch.obs_next[:, 0].tolist() == (batch.rew + 10).tolist()
    assert ours.cost[order, 1].tolist() == (2 * batch.rew).tolist()


@given(ENDS, st.integers(1, 6), st.integers(1, 5))
def test_windows_never_cross_an_episodes_end_or_the_newest_row(ends, rows, steps):
    buffer = filled(ends, rows)
    for index in range(len(buffer)):
        time, env = divmod(int(buffer.rew[index]), 10)
        expected = [10 * time + env]
        while len(expected) < steps and ends[time][env] == "." and time + 1 < len(ends):
            time += 1
            expected.append(10 * time + env)
        window, counts = buffer.windows(np.array([index]), steps)
        assert buffer.rew[window[counts]].tolist() == expected
        assert buffer.rew[window[0, -1]] == expected[-1]


@given(ENDS, st.integers(1, 3))
def test_a_growing_buffer_keeps_every_row(ends, rows):
    steps = filled(ends, rows, grows=True).time_major()
    assert steps["rew"].tolist() == [row(t, each)["rew"].tolist() for t, each in enumerate(ends)]
    assert steps["done"].tolist() == [[end != "." for end in each] for each in ends]


@given(ENDS, st.integers(1, 6))
def test_a_restored_buffer_goes_on_alike(ends, rows):
    first, second = filled(ends, rows), CostBuffer(rows, len(ends[0]))
    first.sample_indices(3)
    second.load_state_dict(first.state_dict())
    for buffer in (first, second):
        buffer.add_step(**row(len(ends), ends[0]))
    np.testing.assert_equal(first.arrays, second.arrays)
    assert first.sample_indices(20).tolist() == second.sample_indices(20).tolist()


def test_sampling_is_uniform_over_what_is_stored_and_follows_its_seed():
    def draws(seed):
        return filled([".."] * 3, 100, random=np.random.default_rng(seed)).sample_indices(6000)

    assert np.bincount(draws(0)) == pytest.approx([1000] * 6, rel=0.1)
    assert (draws(0) == draws(0)).all() and (draws(0) != draws(1)).any()


def test_extra_fields_are_stored_sampled_and_restored():
    buffer, restored = CostBuffer(2, 2), CostBuffer(2, 2)
    for time in range(3):
        buffer.add_step(**row(time, ".."), version=np.array([time, time]))
    restored.load_state_dict(buffer.state_dict())
    order = restored.sample_indices(0)
    assert restored.tensors()["version"][order].tolist() == [1, 2, 1, 2]


def test_padding_is_left_out_of_a_rollout():
    buffer = CostBuffer(4, 2)
    buffer.add_step(**row(0, ".T"))
    buffer.add_step(**row(1, "T."), valid=np.array([True, False]))
    assert buffer.sample(0)[0].rew.tolist() == [0, 10, 1]


def test_tensors_show_rows_that_were_added_later():
    buffer = filled([".."], 4)
    buffer.tensors()
    buffer.add_step(**row(1, ".."))
    assert buffer.tensors()["rew"][:4].tolist() == [0, 1, 10, 11]
