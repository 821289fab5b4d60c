import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import safebench
from safebench.common.errors import UsageError
from tests.support.runs import MANY, advance, assert_same_run, contents, tiny, train

GOALS = {"left": {"peak": -0.8}, "right": {"peak": 0.8, "cost_limit": 6, "settings": {"lr": 0.01}}}


def goal_trainer(out, goals=GOALS, *arguments, **named):
    return safebench.GoalTrainer(goals=goals, **tiny(out, *arguments, **named))


@pytest.mark.parametrize("algo", ["sac-lag", pytest.param("ppo-lag", marks=pytest.mark.slow)])
def test_each_goal_reaches_its_own_constrained_optimum(tmp_path, algo):
    """Reward peaks at ±0.8, and two steps that cost |action| within 0.8 allow ±0.4."""
    settings = {"cost_margin": 0, "gamma": 0, "lr": 0.003, "critic_lr": 0.01, "num_envs": 10}
    settings |= {"collect_steps": 100, "minibatch": 100, "hidden": [32]}
    if algo == "ppo-lag":
        settings |= {"log_kp": 6, "log_ki": 100, "first_std": 0.15, "passes": 2, "critic_passes": 1}
    else:
        settings |= {"alpha": 0.003, "log_ki": 20, "tune_alpha": False, "n_step": 1}
        settings |= {"updates_per_step": 0.1, "warmup_steps": 500}
    goals = {"left": {"peak": -0.8}, "right": {"peak": 0.8}}
    arguments = {"settings": settings, "task_args": {"lengths": [2]}, "cost_limit": 0.8}
    trainer = goal_trainer(tmp_path, goals, algo, steps=6000, **arguments)
    trainer.run()
    for name, optimum in (("left", -0.4), ("right", 0.4)):
        policy = safebench.load_policy(tmp_path / name, "last")
        actions = [policy.act([time, draw]) for time in (0, 1) for draw in (0.25, 0.75)]
        assert np.mean(actions) == pytest.approx(optimum, abs=0.07)


def test_goals_take_turns_by_episode_and_buffers_stay_unmixed(tmp_path):
    goals = {"a": {"lengths": [2], "reward": 1}, "b": {"lengths": [3], "reward": 2}}
    with goal_trainer(tmp_path, goals, "sac", settings={"num_envs": 1, "collect_steps": 1}) as run:
        turns = [run.goal] + [advance(run, 1).goal for _ in range(10)]
        rewards = [
            each.collector.buffer.sample(0)[0].rew.tolist() for each in run.trainers.values()
        ]
    assert "".join(turns) == "aabbbaabbba"
    assert rewards == [[1] * 4, [2] * 6]


def test_a_resumed_goal_is_the_run_that_it_would_be_alone(tmp_path):
    advance(goal_trainer(tmp_path / "both"), 15).close()
    assert not (tmp_path / "both/goals.json").exists()
    assert [(name, epoch.epoch) for name, epoch in goal_trainer(tmp_path / "both")] == [
        ("right", 4)
    ]
    alone = train(tmp_path / "alone", task_args={"peak": 0.8}, cost_limit=6, settings={"lr": 0.01})
    assert_same_run(tmp_path / "both/right", alone.path)
    assert goal_trainer(tmp_path / "both").result.goals["right"].reward == alone.result().reward


def test_the_run_is_safe_only_if_every_goal_is(tmp_path):
    goals = {"loose": {"cost_limit": 30}, "tight": {"cost_limit": 30}}
    trainer = advance(goal_trainer(tmp_path, goals, task_args={"cost": 1}, settings=MANY), 3)
    trainer.trainers["tight"].set(cost_limit=9)
    trainer.stop()
    saved = json.loads((tmp_path / "goals.json").read_text())
    assert [goal["verdict"] for goal in saved["goals"].values()] == ["safe", "unsafe"]
    assert saved["verdict"] == trainer.result.verdict == "unsafe"


@pytest.mark.parametrize(
    ("goals", "message"),
    [
        ({}, "goals must map"),
        ({"a": {}, "A": {}}, "differ in more than case"),
        ({"a": {}, "../b": {}}, "a goal's name"),
        ({"a": {}, "b": 0.8}, "goal b: expected a mapping"),
        ({"a": {}, "b": {"peek": 1}}, "goal b: .*Did you mean 'peak'"),
    ],
)
def test_one_bad_goal_refuses_them_all(tmp_path, goals, message):
    with pytest.raises(UsageError, match=message):
        goal_trainer(tmp_path, goals)
    assert not contents(tmp_path)


def test_circling_clockwise_earns_what_anticlockwise_loses():
    totals = []
    for clockwise in (False, True):
        env = safebench.make("SafetyPointCircle1-v0", clockwise=clockwise)
        env.reset(seed=0)
        totals.append(sum(env.step(np.array([1, 0.2]))[1] for _ in range(50)))
    assert totals[0] == -totals[1] != 0


@pytest.mark.slow
def test_the_example_learns_to_circle_both_ways(tmp_path):
    example = runpy.run_path(Path(__file__).parents[2] / "examples/circle_both_ways.py")
    example["main"](tmp_path, "300k")
    for goal in ("anticlockwise", "clockwise"):
        scores = json.loads((tmp_path / goal / "result.json").read_text())["scores"]
        assert scores[2]["policy"] == "last" and scores[2]["reward"] > 10
