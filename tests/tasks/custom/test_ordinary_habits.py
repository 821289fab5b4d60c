"""Ordinary ways to write an environment, which must give the right numbers or a clear refusal."""

import collections

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import safebench
from safebench.common.errors import UsageError
from safebench.tasks.custom.wrappers import repair
from tests.support.envs import Dial, SavedDial
from tests.support.runs import ENVS, advance, assert_same_run, tiny, train, trainer_for


class Parts(Dial):
    def step(self, action):
        return *super().step(action)[:-1], {"cost_heat": 1.0, "cost_wear": 0.5}


class Recent(SavedDial):
    def state_dict(self):
        return super().state_dict() | {"recent": [collections.deque()]}


class Grid(SavedDial):
    def state_dict(self):
        return super().state_dict() | {"visited": {(0, np.int64(1)): 2}}

    def load_state_dict(self, state):
        assert state["visited"] == {(0, 1): 2}
        super().load_state_dict(state)


class RepeatAction(gymnasium.Wrapper):
    def step(self, action):
        first, second = self.env.step(action), self.env.step(action)
        cost = first[-1]["cost"] + second[-1]["cost"]
        return second[0], first[1] + second[1], *second[2:4], {"cost": cost}


class NormalizeObservation(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation / 10


def with_namesakes():
    return NormalizeObservation(RepeatAction(Dial(cost=1.0)))


def maybe_normalised(normalised=False):
    return gymnasium.wrappers.NormalizeReward(Dial()) if normalised else Dial()


@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_whole_cost_in_the_first_row_cuts_no_other(kind, mode):
    rows = [lambda cost=cost: Dial([1], cost=cost) for cost in (0, 0.5, np.float32(0.25))]
    env = repair(kind(rows, autoreset_mode=mode), None)
    env.reset(seed=0)
    info = env.step(np.zeros((3, 1), np.float32))[-1]
    env.close()
    assert info.get("final_info", info)["cost"].tolist() == [0, 0.5, 0.25]


def test_costs_that_stand_only_in_info_need_no_names():
    env = safebench.make(f"{__file__}:Parts")
    env.reset(seed=0)
    assert env.step(np.zeros(1, np.float32))[-1]["cost"] == [1, 0.5]


def test_a_state_that_cannot_be_saved_is_refused_before_training(tmp_path):
    with pytest.raises(UsageError, match="state_dict holds a deque"):
        train(tmp_path / "run", task=f"{__file__}:Recent")
    assert not (tmp_path / "run").exists()


def test_a_state_with_tuples_for_keys_resumes_exactly(tmp_path):
    task = f"{__file__}:Grid"
    advance(trainer_for(tmp_path / "parts", task=task), 2).close()
    assert_same_run(*(train(tmp_path / name, task=task).path for name in ("whole", "parts")))


def test_a_sound_wrapper_is_not_refused_for_its_name(tmp_path):
    assert train(tmp_path, task=f"{__file__}:with_namesakes").result().cost == [10]


@pytest.mark.parametrize(
    "goal", [{"normalised": True}, {"settings": {"eval_task_args": {"normalised": True}}}]
)
def test_a_goal_that_is_refused_leaves_no_folder_of_another(tmp_path, goal):
    arguments = tiny(tmp_path / "run", task=f"{__file__}:maybe_normalised")
    with pytest.raises(UsageError, match="running statistics"):
        safebench.GoalTrainer(goals={"a": {}, "b": goal}, **arguments)
    assert not (tmp_path / "run").exists()


def test_a_policy_takes_the_flat_observations_of_make(tmp_path):
    policy = safebench.load_policy(train(tmp_path, env="Switches").path)
    flat = safebench.make(f"{ENVS}:Switches").reset(seed=0)[0]
    assert policy.act(flat) == policy.act(policy.observations.read(flat[None])[0])
