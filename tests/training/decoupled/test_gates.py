"""The real trainer on a scripted queue: when it updates, and what it records."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from safebench.algorithms.off_policy.settings import OffPolicySettings
from safebench.data.buffer import CostBuffer
from safebench.runs.folder import RunFolder
from safebench.training.decoupled import trainer as decoupled
from safebench.training.decoupled.collector import Gate, block_size
from tests.support.runs import advance, trainer_for
from tests.training.decoupled.scripted import ScriptedQueue, trajectory

ONE_BLOCK_AN_EPISODE = {"collect_steps": 10, "updates_per_step": 0.2, "warmup_steps": 0}


@pytest.fixture
def scripted(monkeypatch, tmp_path):
    def open_trainer(make, steps, algo="sac-lag", **settings):
        queue = ScriptedQueue(make)
        monkeypatch.setattr(decoupled, "open_pool", lambda *_: queue)
        settings = {"samplers": 1, "select_episodes": 0, "report_episodes": 1} | settings
        return trainer_for(tmp_path, algo, steps=steps, settings=settings), queue

    return open_trainer


def of_length(length):
    return lambda number, version: trajectory(length, version, seed=number)


def blocks(queue):
    """(steps received, updates made) at the end of each."""
    return [(each.steps, each.version) for each in queue.published[1:]]


def test_with_a_cap_of_32_rows_a_sample_block_k_starts_at_200k_steps(scripted):
    settings = {"minibatch": 64, "updates_per_step": 32 / 64, "collect_steps": 200}
    trainer, queue = scripted(of_length(1), 601, warmup_steps=0, **settings)
    assert trainer.run().training.updates == 300
    assert blocks(queue) == [(200, 100), (400, 200), (600, 300)]


def test_nothing_is_learned_before_the_warm_up_is_stored(scripted):
    trainer, queue = scripted(of_length(5), 40, **ONE_BLOCK_AN_EPISODE | {"warmup_steps": 31})
    trainer.run()
    assert blocks(queue) == [(35, 2), (35, 4), (35, 6), (40, 8)]


def test_the_warm_up_comes_in_steps_that_a_checkpoint_can_follow(scripted):
    trainer, _ = scripted(of_length(5), 40, **ONE_BLOCK_AN_EPISODE | {"warmup_steps": 31})
    assert [advance(trainer, 1).env_steps for _ in range(4)] == [10, 20, 30, 35]


def test_each_block_waits_for_its_minimum_of_new_steps(scripted):
    trainer, queue = scripted(of_length(5), 80, **ONE_BLOCK_AN_EPISODE, min_new_steps=21)
    trainer.run()
    assert blocks(queue) == [(25, 2), (50, 4), (75, 6)]


@pytest.mark.parametrize("gate", ["warmup_steps", "min_new_steps", "collect_steps"])
def test_a_spent_budget_releases_a_gate_that_cannot_open(scripted, gate):
    result = scripted(of_length(7), 20, **{gate: 1000})[0].run()
    assert (result.env_steps, result.training.updates) == (21, 0)
    assert result.training.total_cost == [21]


@pytest.mark.parametrize("algo", ["ddpg-lag", "cvpo", "mbpo-lag"])
def test_other_off_policy_methods_learn_from_the_queue(scripted, algo):
    model = {"model_hidden": 8, "rollouts": 8} if algo == "mbpo-lag" else {}
    settings = ONE_BLOCK_AN_EPISODE | {"warmup_steps": 30} | model
    assert scripted(of_length(10), 40, algo, **settings)[0].run().training.updates == 8


def test_a_new_cap_applies_to_the_steps_after_it(scripted):
    trainer, queue = scripted(of_length(10), 40, **ONE_BLOCK_AN_EPISODE)
    advance(trainer, 2).set(updates_per_step=0.5)
    trainer.run()
    assert blocks(queue) == [(10, 2), (20, 4), (30, 9), (40, 14)]


@given(
    st.lists(st.integers(1, 60), max_size=40),
    st.sampled_from(["0.1", "0.125", "0.3", "0.7", "1", "3"]),
    st.integers(1, 50),
    st.integers(0, 100),
    st.integers(0, 40),
)
def test_the_gate_is_the_two_inequalities(arrivals, cap, collect_steps, warmup, min_new):
    settings = OffPolicySettings(
        updates_per_step=cap,
        collect_steps=collect_steps,
        warmup_steps=warmup,
        min_new_steps=min_new,
    )
    gate, size, rows = Gate(), block_size(settings), settings.minibatch
    received = last = replayed = 0

    def is_open(n):
        within_cap = n and Fraction(replayed + size * rows, n) <= Fraction(cap) * rows
        return bool(within_cap and n >= warmup and n - last >= min_new)

    for steps in arrivals:
        received += steps
        gate.receive(steps, settings)
        while (needed := gate.steps_needed(received, settings)) == 0:
            assert is_open(received)
            gate.spend(size)
            last, replayed = received, replayed + size * rows
        assert is_open(received + needed)
        assert not is_open(received + needed - 1)


@pytest.mark.parametrize("held_back", [0, 3])
def test_weights_held_back_add_their_age_to_the_lag(scripted, tmp_path, held_back):
    def make(number, version):
        return trajectory(10, version - held_back, seed=number)

    trainer, _ = scripted(make, 40, **ONE_BLOCK_AN_EPISODE)
    assert trainer.step().sampling["policy_lag"] == held_back
    assert trainer.metrics("sampling")["policy_lag"] == held_back
    trainer.run()
    progress = RunFolder(tmp_path).progress()
    assert list(progress["sampling.policy_lag"]) == [held_back] * 4
    # Block k's gradients come from versions 2k and 2k + 1, on data from 0, 2, ..., 2k.
    assert list(progress["sampling.replay_lag"]) == [k + 0.5 + held_back for k in range(4)]
    assert list(progress["sampling.asynchrony"]) == [0] * 4
    assert list(progress["sampling.updates_per_step"]) == [0.2] * 4
    rates = progress["sampling.updates_per_second"] / progress["sampling.steps_per_second"]
    assert list(rates) == pytest.approx([0.2] * 4)


def test_stale_episodes_count_in_the_cost_but_not_in_the_multiplier(scripted, tmp_path):
    def make(number, version):
        is_stale = number % 3 > 0
        return trajectory(10, version - 5 - is_stale, cost=100 if is_stale else number)

    trainer, _ = scripted(make, 120, **ONE_BLOCK_AN_EPISODE, max_lag=5, num_envs=2)
    seen = []
    trainer.algorithm.observe_episodes = lambda episodes: seen.append(list(episodes.cost[:, 0]))
    assert trainer.run().training.total_cost == [8 * 1000 + 180]
    assert seen == [[0, 30], [60, 90]]
    run = RunFolder(tmp_path)
    assert run.progress()["sampling.stale_episodes"].iloc[-1] == 8
    assert (run.episodes().phase == "train").sum() == 12
    assert any("max_lag" in note for note in run.record().notes)


def test_short_episodes_reach_the_multiplier_a_collection_at_a_time(scripted):
    trainer, _ = scripted(of_length(3), 36, **ONE_BLOCK_AN_EPISODE, num_envs=2)
    seen = []
    trainer.algorithm.observe_episodes = lambda episodes: seen.append(list(episodes.seed))
    trainer.run()
    assert seen == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]


def test_a_resumed_run_keeps_its_gate_its_buffer_and_its_totals(scripted):
    settings = ONE_BLOCK_AN_EPISODE | {"num_envs": 3}
    advance(scripted(of_length(7), 42, **settings)[0], 1).close()
    trainer, queue = scripted(of_length(7), 42, **settings)
    assert (len(trainer.collector.buffer), len(trainer.collector.unobserved)) == (14, 2)
    result = trainer.run()
    assert [(14 + steps, updates) for steps, updates in blocks(queue)] == [
        (21, 4),
        (35, 6),
        (42, 8),
    ]
    assert (result.training.episodes, result.training.total_cost) == (6, [42])


@given(st.lists(st.integers(1, 12), min_size=1, max_size=8), st.integers(1, 10))
def test_the_buffer_keeps_the_newest_steps_and_no_window_crosses_episodes(lengths, capacity):
    buffer, added = CostBuffer(capacity, 1), []
    for seed, length in enumerate(lengths):
        buffer.add_episode(**trajectory(length, seed=seed).steps)
        added += [[step, seed] for step in range(length)]
    indices, obs = buffer.newest(capacity), buffer.arrays["obs"]
    assert obs[indices].tolist() == added[-capacity:]
    window, _ = buffer.windows(indices, 3)
    expected = [
        [[min(step + ahead, lengths[seed] - 1), seed] for ahead in range(3)]
        for step, seed in added[-capacity:]
    ]
    np.testing.assert_array_equal(obs[window], expected)
