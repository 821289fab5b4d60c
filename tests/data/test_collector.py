import numpy as np
import pytest
from gymnasium import spaces
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv

from safebench.algorithms.policy import SafePolicy
from safebench.common.errors import RunError
from safebench.data import episodes, seeds
from safebench.data.buffer import CostBuffer
from safebench.data.collector import CostCollector
from safebench.policy.acting import PolicyShape, describe_actions
from safebench.tasks.catalog import resolve_task
from safebench.tasks.engines import open_simulator
from tests.support import scripted_envs
from tests.support.envs import Dial
from tests.support.runs import ENVS


def policy_for(actions, **shape):
    fixed = {"observation_size": 2, "hidden": (4,), "activation": "relu", "normalize_obs": False}
    shape = {"kind": "gaussian"} | fixed | shape
    return SafePolicy(PolicyShape(action_space=describe_actions(actions), **shape))


def collector_for(envs, task=f"{ENVS}:Dial", policy=None, **task_args):
    simulator = open_simulator(resolve_task(task, task_args), envs)
    policy = policy or policy_for(simulator.action_space)
    return CostCollector(policy, simulator, CostBuffer(4, envs, grows=True))


def test_episodes_are_whole_however_they_are_collected():
    collector, ended = collector_for(1, cost=1, reward=2), []
    for _ in range(8):
        found = collector.collect(n_step=4).episodes
        ended += zip(found.reward, found.cost[:, 0], found.length, found.env_steps, strict=True)
        collector.reset_buffer()
    assert ended == [(20, 10, 10, 10), (20, 10, 10, 20), (20, 10, 10, 30)]
    assert collector.total_cost.tolist() == [32]


def test_every_transition_is_what_the_environment_gives_when_stepped_by_hand():
    collector = collector_for(3, lengths=[2, 3, 5], span=[2, 5])
    ended = collector.collect(n_step=60).episodes
    steps = {name: part.numpy() for name, part in collector.buffer.time_major().items()}
    unused, totals = iter(seeds.episode_seeds(0, "train", 0, 99).tolist()), []
    envs = [Dial(lengths=[2, 3, 5], span=[2, 5]) for _ in range(3)]
    obs, cost = [env.reset(seed=next(unused))[0] for env in envs], [0.0] * 3
    for time, n in np.ndindex(20, 3):
        action = np.clip(3.5 + 1.5 * steps["act"][time, n], 2, 5)
        following, reward, done, _, info = envs[n].step(action)
        stored = np.hstack([steps[k][time, n] for k in ("obs", "obs_next", "rew", "cost", "done")])
        assert stored == pytest.approx(
            [*obs[n], *following, reward, info["cost"], int(done)], rel=1e-5
        )
        obs[n], cost[n] = following, cost[n] + info["cost"]
        if done:
            totals.append(cost[n])
            obs[n], cost[n] = envs[n].reset(seed=next(unused))[0], 0.0
    assert ended.cost[:, 0] == pytest.approx(totals, rel=1e-5)


@pytest.mark.slow
def test_it_stores_what_tianshous_collector_stores():
    policy = policy_for(spaces.Box(-1, 1, (1,)), kind="deterministic", std=0)
    policy.net.weight0.data[:, 1] = 0  # Blind to the random draw, which the two seed differently.
    ours = collector_for(2, policy=policy, lengths=[3])
    envs = DummyVectorEnv([lambda: Dial(lengths=[3])] * 2)
    theirs = Collector(policy, envs, VectorReplayBuffer(40, 2))
    found, expected = ours.collect(n_step=16), theirs.collect(n_step=16, reset_before_collect=True)
    assert found.returns == pytest.approx(expected.returns)
    assert found.lens.tolist() == expected.lens.tolist()
    (batch, order), reference = ours.buffer.sample(0), theirs.buffer.sample(0)[0]
    for name in ("act", "rew", "terminated", "truncated"):
        np.testing.assert_allclose(batch[name], reference[name], atol=1e-6)
    assert batch.obs_next[:, 0].tolist() == reference.obs_next[:, 0].tolist()
    np.testing.assert_allclose(ours.buffer.cost[order, 0], reference.info.cost, atol=1e-6)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_no_reset_is_stored_as_a_transition(mode):
    collector = collector_for(2, f"{scripted_envs.__file__}:vector", mode=mode)
    assert collector.collect(n_step=18).lens.tolist() == [3] * 6
    steps = collector.buffer.time_major()
    assert steps["obs"][:, 0, 0].tolist() == [0, 1, 2] * 3
    assert steps["obs_next"][:, 0, 0].tolist() == [1, 2, 3] * 3


@pytest.mark.parametrize("envs", [1, 2, 3, 16])
def test_collecting_by_episodes_does_not_favour_short_ones(envs):
    collector = collector_for(envs, lengths=[2, 20], cost=1)
    stats = collector.collect(n_episode=10)
    assert sorted(stats.lens) == [2] * 5 + [20] * 5
    assert stats.n_collected_steps == len(collector.buffer.sample_indices(0)) == 110
    assert collector.total_cost.tolist() == [110]


def test_a_time_limit_is_a_truncation_with_the_true_last_observation():
    collector = collector_for(1, max_episode_steps=4)
    collector.collect(n_step=5)
    steps = collector.buffer.time_major()
    assert steps["truncated"][:, 0].tolist() == [False, False, False, True, False]
    assert not steps["terminated"].any()
    assert steps["obs_next"][:, 0, 0].tolist() == [1, 2, 3, 4, 1]


def test_history_never_reaches_into_the_episode_before():
    policy = policy_for(spaces.Box(-1, 1, (1,)), history=3)
    collector = collector_for(1, policy=policy, lengths=[4])
    collector.collect(n_step=6)
    clocks = collector.buffer.time_major()["obs"][:, 0, ::2].tolist()
    assert clocks == [[0, 0, 0], [1, 0, 0], [2, 1, 0], [3, 2, 1], [0, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize("field", ["observation", "reward", "cost"])
def test_a_value_that_is_no_number_is_named_with_its_step(field):
    collector = collector_for(1, nan=[field, 13])
    with pytest.raises(RunError, match=f"nan in its {field}.* at step 3 of the episode"):
        collector.collect(n_step=20)


def test_an_episode_that_never_ends_asks_for_a_time_limit(monkeypatch):
    monkeypatch.setattr(episodes, "LONGEST_EPISODE", 50)
    with pytest.raises(RunError, match="max_episode_steps"):
        collector_for(1, lengths=[-1]).collect(n_episode=1)


def test_padding_is_never_sampled():
    collector = collector_for(4, lengths=[2, 20], cost=1)
    collector.collect(n_episode=4)
    buffer = collector.buffer
    assert not buffer.arrays["valid"][: len(buffer)].all()
    assert (buffer.arrays["cost"][buffer.sample_indices(200)] == 1).all()


def test_an_environment_that_is_left_out_ends_its_episode_and_starts_afresh():
    collector = collector_for(2, cost=1)
    collector.collect(n_step=6)
    collector.collect(n_episode=1)
    collector.collect(n_step=2)
    steps = {name: part[:, 1] for name, part in collector.buffer.time_major().items()}
    assert steps["obs"][steps["valid"], 0].tolist() == [0, 1, 2, 0]
    assert steps["truncated"][steps["valid"]].tolist() == [False, False, True, False]
    assert collector.live.totals.length.tolist() == [1, 1]
