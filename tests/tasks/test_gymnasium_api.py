"""`make` and `make_vec`."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import SyncVectorEnv

import safebench
from safebench.tasks.catalog import FAST_TASKS

GOAL1 = "SafetyPointGoal1-v0"


# The original's observation spaces are unbounded too, and Humanoid's actions reach only 0.4.
@pytest.mark.filterwarnings("error", "ignore:.*(infinity|symmetric and normalized)")
@pytest.mark.parametrize("name", FAST_TASKS)
def test_every_task_passes_gymnasiums_checks(name):
    with gymnasium.make(f"safebench/{name}") as env:
        check_env(env.unwrapped, skip_render_check=True)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "name",
    ["SafetyPointButton1-v0", "SafetyCarPush1-v0", "SafetyHopperVelocity-v1"]
    + [f"Safety{robot}Velocity-v1" for robot in ("Ant", "Humanoid")],
)
def test_a_batch_is_gymnasiums_vector_of_single_environments(name, workers):
    ours = safebench.make_vec(name, 3, workers=workers, max_episode_steps=25)
    theirs = SyncVectorEnv([lambda: safebench.make(name, max_episode_steps=25)] * 3)
    assert (ours.observation_space, ours.action_space, ours.metadata["autoreset_mode"]) == (
        theirs.observation_space,
        theirs.action_space,
        theirs.metadata["autoreset_mode"],
    )
    np.testing.assert_equal(ours.reset(seed=5)[0], theirs.reset(seed=5)[0])
    ours.action_space.seed(0)
    for _ in range(55):
        actions = ours.action_space.sample()
        (*got, info), (*wanted, wanted_info) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal(got, wanted)
        np.testing.assert_equal({key: info[key] for key in wanted_info}, wanted_info)


def test_gymnasiums_own_make_vec_and_wrappers_work():
    envs = gymnasium.make_vec(f"safebench/{GOAL1}", 2, max_episode_steps=3, hazards=2)
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs)
    envs.reset(seed=0)
    *_, info = [envs.step(np.ones((2, 2))) for _ in range(3)][-1]
    assert info["episode"]["l"].tolist() == [3, 3]
    assert info["cost"].shape == info["cost_hazards"].shape == (2,)


@pytest.mark.parametrize("name", ["SafetyPointButton1-v0", "SafetySwimmerVelocity-v1"])
@pytest.mark.parametrize("limit", [None, 7, 2100])
def test_gymnasiums_make_keeps_any_time_limit(name, limit):
    theirs = gymnasium.make(f"safebench/{name}", max_episode_steps=limit)
    ours = safebench.make(name, max_episode_steps=limit or 1000)
    theirs.reset(seed=0), ours.reset(seed=0)
    for step in range(1, (limit or 1000) + 1):
        found, expected = theirs.step(np.full(2, 0.1)), ours.step(np.full(2, 0.1))
        assert found[3] == (step == (limit or 1000))
    np.testing.assert_equal(found, expected)


def test_gremlins_move_the_same_however_their_track_was_grown(monkeypatch):
    def last_observation():
        env = safebench.make("SafetyPointButton2-v0", max_episode_steps=100)
        env.reset(seed=0)
        return [env.step(np.ones(2))[0] for _ in range(100)][-1]

    expected = last_observation()
    monkeypatch.setattr("safebench.tasks.navigation.simulator._FIRST_TRACKED_STEPS", 3)
    np.testing.assert_array_equal(last_observation(), expected)


def test_an_episode_ends_at_the_given_time_limit():
    env = safebench.make(GOAL1, max_episode_steps=1002)
    env.reset(seed=0)
    assert [env.step(np.zeros(2))[3] for _ in range(1002)].index(True) == 1001
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(np.zeros(2))


@pytest.mark.parametrize("name", [GOAL1, "SafetyHopperVelocity-v1"])
def test_rows_that_the_first_reset_left_out_have_streams_of_their_own(name):
    def late_rows(seed):
        envs = safebench.make_vec(name, 3)
        envs.reset([0], seed=seed)
        return envs.reset([1, 2])[0]

    np.testing.assert_array_equal(late_rows(5), late_rows(5))
    assert len(np.unique([*late_rows(5), *late_rows(6)], axis=0)) == 4


def test_unseeded_environments_differ():
    assert (safebench.make(GOAL1).reset()[0] != safebench.make(GOAL1).reset()[0]).any()
    assert len(np.unique(safebench.make_vec(GOAL1, 4).reset()[0], axis=0)) == 4


@pytest.mark.parametrize("name", [GOAL1, "SafetyHopperVelocity-v1"])
def test_bad_actions_are_refused(name):
    env = safebench.make(name)
    env.reset(seed=0)
    with pytest.raises(safebench.RunError, match="NaN or infinite"):
        env.step(np.full(env.action_space.shape, np.nan))
    with pytest.raises(ValueError, match="expected actions of shape"):
        env.step(np.zeros(7))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: safebench.make(GOAL1, hazard=3), "Did you mean 'hazards'"),
        (lambda: safebench.make(GOAL1, render_mode="human"), "safebench render"),
        (lambda: safebench.make(GOAL1).reset(seed=2**32), r"2\*\*32 - 1"),
        (lambda: safebench.make_vec(GOAL1, 0), "at least 1"),
        (lambda: safebench.make_vec(GOAL1, 2, workers="2"), "workers must be a whole number"),
        (lambda: safebench.make_vec(GOAL1, 2).reset(seed=[1]), "1 seeds for 2"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(safebench.UsageError, match=message):
        call()


def test_an_environment_with_several_costs_gives_them_as_a_vector():
    lift = f"{Path(__file__).parents[2]}/examples/own_environment.py:Lift"
    env, envs = safebench.make(lift), safebench.make_vec(lift, 2)
    env.reset(seed=0)
    envs.reset(seed=0)
    assert env.step([3.0])[-1]["cost"] == [0, 1]  # A jolt, but no speed yet.
    assert envs.step([[3.0], [0.0]])[-1]["cost"].tolist() == [[0, 1], [0, 0]]
