import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests.support.bandit import Bandit, build
from tests.support.datasets import episodes_of, give, learn
from tests.support.models import with_model


class Line(Bandit):
    observation_space = spaces.Box(-3, 3, (1,))


def either_way(obs, act, member):
    """The action moves the state one way in one member, and the other way in the other."""
    change = 0.2 * act * (1 - 2 * member)
    return change, -((obs + change) ** 2), 0, 0, 1e-4


def at_rest(episodes=4):
    states = np.repeat(np.resize([1, -1], episodes), 10).astype(np.float32)[:, None]
    return episodes_of(np.zeros(len(states)), 10, observations=states, next_observations=states)


def on_the_line(name, **settings):
    return with_model(name, either_way, like=Line, sample_model=False, **settings)


@pytest.mark.parametrize("history", [1, 3])
@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("changes", [False, True])
def test_acting_step_by_step_agrees_with_learning(history, normalize, changes):
    random = np.random.default_rng(0)
    algorithm = build(
        "maple-lag", history=history, normalize_obs=normalize, observe_changes=changes
    )
    obs = random.normal(3, 2, (9, 2)).astype(np.float32)
    ends = np.isin(np.arange(9), [1, 6, 8])
    data = episodes_of(random.uniform(-1, 1, 9), observations=obs, terminals=ends)
    buffer, policy = give(algorithm, data), algorithm.policy
    policy.net.head_weight.data *= 100
    actor, inputs = policy.actor(), []
    for row in range(9):
        now, act = obs[row : row + 1], data.actions[row - 1 : row]
        is_first = ends[row - 1]
        inputs.append(
            actor.first_input(now) if is_first else actor.next_input(inputs[-1], act, now, 0)
        )
    inputs = np.concatenate(inputs)
    learned = torch.cat([buffer.tensors()["obs"], algorithm.hidden_states(buffer)], 1)
    assert inputs == pytest.approx(learned.numpy(), abs=1e-5)
    with torch.no_grad():
        greedy = policy.distribution(policy.features(learned)).mean.tanh()
        observed = policy.acting.standardised(buffer.tensors()["obs"][3:7, None])
        act = buffer.tensors()["act"][2:6, None]
        unrolled = policy.memory.unroll(learned[2:3, 2 * history :], observed, act)
    assert actor.choose(inputs, None) == pytest.approx(greedy.numpy(), abs=1e-5)
    assert inputs[3:7, 2 * history :] == pytest.approx(unrolled[:, 0].numpy(), abs=1e-5)


def test_both_memories_learn_and_each_rollout_keeps_its_member():
    algorithm = on_the_line("maple-lag", rollouts=20, real_share=0)
    memories = (algorithm.policy.memory, algorithm.critic_memory)
    before = [memory.gru.weight_hh_l0.clone() for memory in memories]
    learn(algorithm, at_rest(), 1, count=2)
    assert not any(map(torch.equal, before, (memory.gru.weight_hh_l0 for memory in memories)))
    rows = algorithm.pool.rows
    ways = (rows["obs_next"].diff(dim=1) * rows["act"][:, 1:]).sign().mean((1, 2))
    assert set(ways.tolist()) == {-1, 1}


def test_steps_after_an_episodes_end_are_never_learned_from():
    def ends_at_once(obs, act, member):
        return 1, obs, 0, 1, 1e-4

    settings = {"like": Line, "sample_model": False, "reward_pessimism": 0, "rollouts": 20}
    algorithm = with_model("maple-lag", ends_at_once, real_share=0, **settings)
    buffer = give(algorithm, at_rest())
    algorithm.roll_out(buffer, 10)
    (batch,) = map(algorithm.as_replayed, algorithm.minibatches(buffer, 1))
    assert set(batch.sums[:, 0].tolist()) == {-1, 1}
    assert not batch.discount.any()


def mean_return(algorithm):
    actor, state = algorithm.policy.actor(), np.array([[1.0], [1], [-1], [-1]])
    inputs, way, total = actor.first_input(state), np.array([[1], [-1], [1], [-1]]), 0
    for _ in range(10):
        act = actor.choose(inputs, None)
        state = state + 0.2 * way * act
        inputs, total = actor.next_input(inputs, act, state, 0), total - np.mean(state**2)
    return total


@pytest.mark.slow
def test_memory_clearly_beats_its_absence_when_the_dynamics_must_be_inferred():
    """Standing still earns -10; probing once and then heading for 0 earns about -3.5."""
    settings = {"hidden": (32, 32), "lr": 0.003, "critic_lr": 0.01, "final_lr_share": 1}
    settings |= {"gamma": 0.5, "tau": 0.05, "n_step": 1, "minibatch": 320, "target_entropy": 0}
    settings |= {"rollouts": 400, "rollout_length": 10, "rollout_every": 100, "real_share": 0}
    settings |= {"model_episodes": 1, "reward_pessimism": 0}
    recurrent = learn(on_the_line("maple-lag", memory=16, **settings), at_rest(), 13, count=100)
    memoryless = learn(on_the_line("mopo-lag", **settings), at_rest(), 13, count=100)
    assert mean_return(recurrent) > -5
    assert mean_return(memoryless) < -8
