"""The pool with scripted hosts: pausing, the budget, bad trajectories and lost samplers."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from safebench.common.errors import RunError
from safebench.training.decoupled import pool as pools
from safebench.training.decoupled.pool import Demand, SamplerLost, SamplerPool
from safebench.training.decoupled.sampler import PolicyUpdate
from tests.support.suites import wait_until
from tests.training.decoupled.scripted import LAYOUT, ScriptedHosts, trajectory


def begin(hosts, samplers=1, **demand):
    pool = SamplerPool(hosts, samplers, LAYOUT)
    pool.publish(PolicyUpdate(0, {}))
    usual = {"seed": 0, "steps": 50, "random_steps": 0, "queue_steps": 10, "episode_steps": 10}
    pool.begin(Demand(**usual | demand))
    return pool


def take(pool):
    return pool.take(lambda: None)


def take_all(pool):
    try:
        return list(iter(lambda: take(pool), None))
    finally:
        pool.close()


def whole(order):
    return trajectory(10, order.policy.version, seed=order.episode_seed)


def test_a_sampler_pauses_on_a_full_queue_and_goes_on_with_the_latest_policy():
    hosts = ScriptedHosts(whole)
    pool = begin(hosts, queue_steps=25, random_steps=14)
    wait_until(lambda: pool._queued == 30)
    pool.publish(PolicyUpdate(7, {}))  # Had it not paused, a later episode would have version 0.
    assert [each.version for each in take_all(pool)] == [0, 0, 0, 7, 7]
    assert [order.random_steps for order in hosts.orders] == [14, 4, 0, 0, 0]


@given(
    st.lists(st.integers(1, 20), min_size=1, max_size=5),
    st.integers(1, 4),
    st.integers(1, 100),
    st.integers(1, 30),
    st.sampled_from([1, 20, 1000]),
)
def test_any_lengths_and_bounds_meet_the_budget_and_play_each_seed_once(
    lengths, samplers, steps, queue_steps, guess
):
    def answer(order):
        return trajectory(lengths[order.episode_seed % len(lengths)], seed=order.episode_seed)

    hosts = ScriptedHosts(answer)
    taken = take_all(
        begin(hosts, samplers, steps=steps, queue_steps=queue_steps, episode_steps=guess)
    )
    assert steps <= sum(map(len, taken)) < steps + samplers * max(lengths)
    assert sorted(each.totals.seed[0] for each in taken) == list(range(len(hosts.orders)))
    assert len(hosts.closed) == len(hosts.opened)


def test_winding_down_still_yields_the_episodes_under_way():
    hosts = ScriptedHosts()
    pool = begin(hosts, samplers=2)
    wait_until(lambda: len(hosts.orders) == 2)
    pool.wind_down()
    for length in (3, 4):
        hosts.replies.put(trajectory(length))
    assert sorted(map(len, take_all(pool))) == [3, 4]


def with_steps(**steps):
    good = trajectory(10)
    return replace(good, steps=good.steps | steps)


@pytest.mark.parametrize(
    ("bad", "fault"),
    [
        (with_steps(rew=np.ones(9)), "its rew has the shape (9,), not (10,)"),
        (with_steps(cost=np.ones((10, 2))), "its cost has the shape (10, 2), not (10, 1)"),
        (with_steps(act=np.full((10, 1), np.nan)), "its act is not finite"),
        (with_steps(truncated=np.zeros(10, bool)), "does not end at its last step"),
        (with_steps(terminated=np.arange(10) == 4), "does not end at its last step"),
        (with_steps(cost=np.zeros((10, 1))), "do not add up"),
        (replace(trajectory(10), steps={}), "its obs has the shape"),
        (trajectory(0), "not those of one episode"),
    ],
)
def test_a_malformed_trajectory_is_dropped_and_counted_but_not_for_ever(bad, fault):
    pool = begin(ScriptedHosts(lambda order: bad if order.episode_seed % 2 else whole(order)))
    assert [each.totals.seed[0] for each in take_all(pool)] == [0, 2, 4, 6, 8]
    assert pool.counts.dropped == 4
    with pytest.raises(RunError, match="10 trajectories in a row") as caught:
        take_all(begin(ScriptedHosts(lambda _: bad)))
    assert fault in str(caught.value)


def dying_at(seeds):
    def answer(order):
        if order.episode_seed in seeds:
            raise SamplerLost("scripted death")
        return whole(order)

    return ScriptedHosts(answer)


def test_a_lost_sampler_is_replaced_three_times_and_then_the_run_fails():
    pool = begin(dying_at({1, 2, 6}))
    assert [each.totals.seed[0] for each in take_all(pool)] == [0, 3, 4, 5, 7]
    assert pool.counts.replaced == 3
    hosts = dying_at({1, 2, 3, 6})
    with pytest.raises(RunError, match=r"lost 4 times.*scripted death"):
        take_all(begin(hosts))
    assert len(hosts.opened) == len(hosts.closed) == 4


def test_a_silent_sampler_is_lost_and_the_waiting_learner_shows_life(monkeypatch):
    monkeypatch.setattr(pools, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(pools, "SILENCE_SECONDS", 0.03)
    hosts, ticks = ScriptedHosts(), []
    pool = SamplerPool(hosts, 1, LAYOUT)
    pool.publish(PolicyUpdate(0, {}))
    with pool._changed:  # So that the learner is waiting before the first order goes out.
        pool.begin(Demand(0, 50, 0, 10, 10))
        with pytest.raises(RunError, match=r"no reply for 0\.03 s"):
            pool.take(lambda: ticks.append(True))
    pool.close()
    assert ticks
    assert len(hosts.closed) == 4


def test_an_error_in_the_task_fails_the_run_at_once():
    hosts = ScriptedHosts(lambda _: RunError("no such joint"))
    with pytest.raises(RunError, match="a sampler failed: no such joint"):
        take_all(begin(hosts))
    assert len(hosts.opened) == 1
