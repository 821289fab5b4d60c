"""Our pieces and Tianshou's, mixed. Only public names are used."""

import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from tianshou.algorithm.algorithm_base import Policy
from tianshou.data import Batch, Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OnPolicyTrainerParams

import safebench
from safebench.extend import (
    CostBuffer,
    CostCollector,
    PPOLag,
    PPOLagSettings,
    Problem,
    SACLag,
    SACLagSettings,
)
from tests.support.envs import Dial
from tests.support.runs import trainer_for

NARROW = {"max_episode_steps": 5, "wall_distance": 0.0}  # Every step costs 1.


class Forward(Policy):
    def __init__(self, size=2, state=None):
        super().__init__(gymnasium.spaces.Box(-1, 1, (size,)))
        self._state = state

    def _compile(self):
        pass

    def forward(self, batch, state=None):
        return Batch(act=torch.ones(len(batch.obs), *self.action_space.shape), state=self._state)


def circle(count=3):
    return safebench.make_vec("SafetyPointCircle1-v0", count, **NARROW)


def ppo_lag(envs, limit=1):
    return PPOLag(Problem.of(envs, limit), PPOLagSettings(hidden=[8]))


@pytest.mark.parametrize(
    "build",
    [
        circle,
        lambda: gymnasium.wrappers.vector.ClipAction(circle()),
        lambda: gymnasium.make_vec("safebench/SafetyPointCircle1-v0", 3, "sync", **NARROW),
        lambda: safebench.make("SafetyPointCircle1-v0", **NARROW),
    ],
)
@pytest.mark.parametrize("random", [False, True])
def test_our_collector_takes_tianshous_policy_and_any_gymnasium_environment(build, random):
    collector = CostCollector(Forward(), build())
    stats = collector.collect(n_episode=6, random=random)
    assert stats.episodes.cost.tolist() == [[5]] * 6 and stats.lens.tolist() == [5] * 6
    batch, _ = collector.buffer.sample(0)
    assert len(batch) == 30 and (batch.act == 1).all() != random


def test_several_costs_of_a_users_vector_environment_are_kept_apart():
    envs = gymnasium.vector.SyncVectorEnv([lambda: Dial(cost=[1, 3])] * 2)
    assert (
        CostCollector(Forward(1), envs).collect(n_step=20).episodes.cost.tolist() == [[10, 30]] * 2
    )


@pytest.mark.parametrize("random", [False, True])
def test_tianshous_collector_stores_what_single_environments_give(random):
    ours = Collector(Forward(), circle(), VectorReplayBuffer(99, 3))
    ours.reset(gym_reset_kwargs={"seed": 7})
    assert ours.collect(n_episode=7, random=random).lens.tolist() == [5] * 7
    steps = ours.buffer[ours.buffer.sample_indices(0)[:10]]  # The first environment's.
    env = safebench.make("SafetyPointCircle1-v0", **NARROW)
    for index, step in enumerate(steps):
        obs = env.reset(seed=None if index else 7)[0] if index % 5 == 0 else obs  # noqa: F821
        np.testing.assert_array_equal(step.obs, obs)
        obs, reward, _, truncated, info = env.step(step.act)
        assert (step.rew, step.truncated, step.info.cost) == (reward, truncated, info["cost"])


def test_the_plain_tianshou_example_prints_each_episodes_cost(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples/tianshou_collector.py"))
    assert capsys.readouterr().out.count(", cost ") == 6


@pytest.mark.parametrize("off_policy", [False, True])
def test_a_loop_of_ones_own_moves_the_multiplier(off_policy):
    envs = circle()
    algorithm = SACLag(Problem.of(envs, 1), SACLagSettings()) if off_policy else ppo_lag(envs)
    collector = CostCollector(algorithm, envs)
    collector.collect(n_step=30)
    assert "policy" in algorithm.update(collector.buffer).losses
    assert algorithm.multiplier() > 0 and algorithm.policy.normalizer.count == 30


def test_mixtures_that_cannot_work_are_refused_with_the_reason():
    envs, theirs = circle(1), VectorReplayBuffer(9, 1)
    params = OnPolicyTrainerParams(training_collector=CostCollector(Forward(), envs))
    attempts = {
        "multiplier at 0": lambda: ppo_lag(envs).run_training(params),
        "no place for costs": lambda: CostCollector(Forward(), envs, theirs),
        "Use a CostBuffer": lambda: ppo_lag(envs).update(theirs),
        "only a CostCollector": lambda: Collector(Forward(), envs, CostBuffer(9, 1)).collect(
            n_step=1, reset_before_collect=True
        ),
        "seeds each episode": lambda: CostCollector(Forward(1), DummyVectorEnv([Dial])),
        "recurrent": lambda: CostCollector(Forward(state=torch.ones(1)), envs).collect(n_step=1),
        "and 2 limit": lambda: CostCollector(ppo_lag(envs, [1, 2]), envs).collect(n_episode=1),
    }
    for reason, attempt in attempts.items():
        with pytest.raises(safebench.UsageError, match=reason):
            attempt()


@pytest.mark.parametrize("name", ["stop_fn", "save_best_fn"])
def test_a_callback_of_tianshous_params_is_refused_and_the_run_is_not_lost(name):
    with trainer_for() as trainer:
        assert isinstance(trainer, safebench.OnPolicyTrainer)
        setattr(trainer.params, name, print)
        with pytest.raises(safebench.UsageError, match=f"params.{name}"):
            trainer.step()
        setattr(trainer.params, name, None)
        assert isinstance(trainer.run(), safebench.Result)
