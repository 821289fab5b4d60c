from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import safebench
from safebench.planning.plan import plan_run
from safebench.tasks.catalog import resolve_task
from safebench.tasks.disturbances import with_disturbances
from safebench.tasks.engines import open_simulator
from tests.support.runs import advance, assert_same_run, train, trainer_for

ECHO = Path(__file__).parents[1] / "support/echo.py"
ALL = {"observation_noise": 0.1, "action_noise": 0.2, "action_delay": 2}


def opened(name, count, args=None, **disturb):
    name = name if name.startswith("Safety") else f"{ECHO}:{name}"
    return open_simulator(resolve_task(name, with_disturbances(args, disturb)), count)


def steps(simulator, seeds, actions):
    simulator.reset(np.arange(len(seeds)), np.array(seeds))
    return [simulator.step(np.array([each] * len(seeds))) for each in actions]


@given(st.integers(1, 12), st.lists(st.floats(-10, 30), min_size=1, max_size=10))
def test_an_action_arrives_so_many_steps_later(delay, asked):
    simulator = opened("Echo", 1, action_delay=delay)
    for _ in range(2):  # Nothing is left over from the episode before.
        arrived = [step.reward[0] for step in steps(simulator, [0], [[a] for a in asked])]
        assert arrived == ([asked[0]] * delay + asked)[: len(asked)]


def test_noise_is_gaussian_independent_and_of_the_size_that_was_asked_for():
    simulator = opened("Echo", 400, {"size": 3}, action_noise=0.1, observation_noise=[1, 0.5, 3])
    played = steps(simulator, range(400), [[10.0]] * 10)
    arrived, seen = np.array([s.reward for s in played]), np.array([s.obs for s in played])
    noise = np.dstack([(arrived - 10) / 2, (seen - arrived[..., None]) / [1, 0.5, 3]])
    for column in noise.reshape(-1, 4).T:
        assert stats.kstest(column, "norm").pvalue > 0.001
    neighbours = np.dstack([noise[1:, 1:], noise[:-1, 1:], noise[1:, :-1]]).reshape(-1, 12)
    assert abs(np.corrcoef(neighbours.T) - np.eye(12)).max() < 0.06


def test_an_action_given_as_integers_gets_the_same_noise():
    whole, real = (steps(opened("Echo", 1, **ALL), [0], [[one]] * 4) for one in (1, 1.0))
    assert [step.reward[0] for step in whole] == [step.reward[0] for step in real]


def test_a_noisy_action_stays_within_its_bounds():
    played = steps(opened("Echo", 50, action_noise=2), range(50), [[0.0]] * 5)
    assert (min(s.reward.min() for s in played), max(s.reward.max() for s in played)) == (-10, 30)


@pytest.mark.parametrize(("masked", "shares"), [(False, [7, 1, 1, 1]), (True, [11, 2, 0, 2])])
def test_a_choice_is_drawn_at_random_among_those_that_are_allowed(masked, shares):
    simulator = opened("Switch", 400, {"masked": masked}, action_noise=0.4, observation_noise=1)
    played = steps(simulator, range(400), [1] * 10)
    counts = np.bincount(np.ravel([s.reward for s in played]).astype(int), minlength=5)[1:]
    assert counts / 4000 == pytest.approx(np.divide(shares, sum(shares)), abs=0.02)
    assert counts.all() != masked
    obs = played[0].obs
    assert (obs[:, :2] == [0, 1]).all()
    assert obs[:, 2].std() > 0.8
    assert (obs[:, 3:] == [1, 1, 0, 1][: 4 * masked]).all()


@pytest.mark.parametrize("name", ["SafetyCarGoal1-v0", "SafetyHopperVelocity-v1", "Echo"])
def test_an_episode_is_disturbed_alike_in_any_batch(name):
    many, one = (opened(name, count, **ALL) for count in (3, 1))
    actions = np.full((5, *one.action_space.shape), 0.01)
    for ours, theirs in zip(steps(many, [4, 9, 2], actions), steps(one, [9], actions), strict=True):
        np.testing.assert_equal(ours.obs[1], theirs.obs[0])


def test_disturbances_of_nothing_are_the_plain_task():
    run = {"algo": "ppo-lag", "task": "SafetyPointGoal1-v0"}
    plain, none = plan_run(**run), plan_run(**run, disturb=dict.fromkeys(ALL, 0))
    assert plain.config.identity() == none.config.identity()
    disturbed = plan_run(**run, disturb=ALL).config
    assert disturbed.settings == plain.config.settings
    assert disturbed.task_args == {f"disturb.{name}": value for name, value in ALL.items()}


def test_a_disturbed_run_resumes_exactly(tmp_path):
    run = {"task": "SafetyPointCircle1-v0", "task_args": {"max_episode_steps": 30}, "disturb": ALL}
    whole = train(tmp_path / "whole", "ppo-lag", **run)
    with trainer_for(tmp_path / "cut", "ppo-lag", **run) as trainer:
        advance(trainer, 1)
    assert_same_run(whole.path, train(tmp_path / "cut", "ppo-lag", **run).path)


def test_a_gymnasium_environment_takes_them_too():
    env = safebench.make(f"{ECHO}:Echo", disturb={"observation_noise": 1})
    first, second = env.reset(seed=0)[0], env.reset()[0]
    assert first != second
    assert first == env.reset(seed=0)[0] != 0


@pytest.mark.parametrize(
    ("name", "args", "disturb", "message"),
    [
        ("Echo", {}, {"action_dleay": 1}, "Did you mean 'action_delay'"),
        ("Echo", {}, {"action_delay": 1.5}, "'action_delay' cannot be 1.5"),
        ("Echo", {}, {"action_noise": -1}, "greater than or equal to 0"),
        ("Echo", {"size": 3}, {"observation_noise": [1, 2]}, "observes 3 real numbers"),
        ("Switch", {"masked": True}, {"action_delay": 1}, "barred by the time"),
    ],
)
def test_what_makes_no_sense_is_refused(name, args, disturb, message):
    with pytest.raises(safebench.UsageError, match=message):
        opened(name, 1, args, **disturb)
