from contextlib import closing

import numpy as np
import pytest

import safebench
from safebench.data.dataset import read_dataset
from safebench.evaluation.evaluator import Evaluator, unpack_policy
from safebench.policy.files import read_policy
from safebench.render.playback import Playback
from safebench.tasks.catalog import FAST_TASKS, resolve_task
from safebench.tasks.engines import open_simulator
from tests.support.runs import ENVS, advance, assert_same_run, train, trainer_for

REPEAT = {"action_repeat": 4}
DISTURBED = {
    "disturb.observation_noise": 0.1,
    "disturb.action_noise": 0.2,
    "disturb.action_delay": 3,
}


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("SafetyPointGoal2-v0", {"arena": 1.2, "hazards": 3, "vases": 5, "max_episode_steps": 203}),
        ("SafetyPointButton1-v0", {"max_episode_steps": 203}),
        ("SafetyCarPush1-v0", {"max_episode_steps": 203}),
        ("SafetyHopperVelocity-v1", {}),
        ("SafetyPointGoal1-v0", {"max_episode_steps": 50} | DISTURBED),
        ("SafetyHopperVelocity-v1", DISTURBED),
        (f"{ENVS}:Dial", {"lengths": [3, 8, 13]}),
    ],
)
def test_holding_gives_what_single_steps_of_the_same_action_give(name, args):
    task = resolve_task(
        name, args, info_keys=FAST_TASKS[name].info_keys if name in FAST_TASKS else ()
    )
    held, running = open_simulator(task, 3), np.ones(3, bool)
    held.reset(np.arange(3), np.arange(3))
    plain = [open_simulator(task, 1) for _ in range(3)]
    for seed, simulator in enumerate(plain):
        simulator.reset(np.arange(1), np.array([seed]))
    random, space = np.random.default_rng(0), held.action_space
    while running.any():
        actions = random.uniform(-0.3, 1, (3, *space.shape)).astype(space.dtype)
        total, taken = held.hold(actions, 4, running)
        assert not taken[~running].any()
        for env in np.flatnonzero(running):
            steps = []
            while len(steps) < 4 and running[env]:
                steps.append(plain[env].step(actions[[env]]))
                running[env] = not (steps[-1].terminated[0] or steps[-1].truncated[0])
            assert taken[env] == len(steps)
            for field in ("obs", "terminated", "truncated"):
                np.testing.assert_equal(getattr(total, field)[env], getattr(steps[-1], field)[0])
            for field in ("reward", "cost", "info"):
                expected = sum(getattr(step, field)[0] for step in steps)
                np.testing.assert_equal(getattr(total, field)[env], expected)


@pytest.mark.parametrize("settings", [{}, {"samplers": 1}], ids=["in turns", "with a sampler"])
def test_budget_lengths_and_costs_count_the_tasks_own_steps(tmp_path, settings):
    run = train(tmp_path, "td3-lag", settings=REPEAT | settings, task_args={"cost": 1}, steps=200)
    assert {*run.episodes().length, *run.episodes().cost} == {10}
    result = run.result()
    assert (result.env_steps, result.training.total_cost, result.training.episodes) == (
        200,
        [200],
        20,
    )
    assert 0 < result.training.updates <= 20 * 3 * 0.125  # Three decisions an episode.


@pytest.mark.parametrize("settings", [{}, {"history": 2, "observe_budget": True}])
def test_a_loaded_policy_holds_its_own_action_and_scores_the_same(tmp_path, settings):
    run = train(tmp_path, settings=REPEAT | settings)
    policy, task = safebench.load_policy(run.path), resolve_task(f"{ENVS}:Dial")
    with closing(Evaluator(task, 0, "report", 2)) as evaluator:
        scored = evaluator.run(unpack_policy(read_policy(run.path)), "greedy")
    env = safebench.make(f"{ENVS}:Dial")
    for seed, expected in zip(scored.seed, scored.reward, strict=True):
        (obs, _), cost, actions, total = env.reset(seed=int(seed)), None, [], 0
        policy.reset()
        for _ in range(10):
            actions.append(policy.act(obs, cost))
            obs, reward, _, _, info = env.step(actions[-1])
            cost, total = info["cost"], total + reward
        assert np.flatnonzero(np.diff(np.ravel(actions))).tolist() == [3, 7]
        assert total == pytest.approx(expected)


def test_a_dataset_has_every_step_and_recording_changes_nothing(tmp_path):
    run = train(tmp_path / "recorded", settings=REPEAT, save_transitions=True)
    data = read_dataset(run.transitions_file)
    assert data.observations[:, 0].tolist() == [*range(10)] * run.result().training.episodes
    assert (data.next_observations[:, 0] == data.observations[:, 0] + 1).all()
    np.testing.assert_allclose(data.costs, np.abs(data.actions))
    advance(trainer_for(tmp_path / "resumed", settings=REPEAT), 1).close()
    assert_same_run(run.path, train(tmp_path / "resumed", settings=REPEAT).path)


def test_a_video_has_every_step(tmp_path):
    task = {"task": "SafetyPointCircle1-v0", "task_args": {"max_episode_steps": 10}}
    run = train(tmp_path, settings=REPEAT, **task)
    moments = list(Playback(run, "best", "greedy").episode(0))
    assert [moment.step for moment in moments] == [*range(11)]
    assert moments[-1].reward == pytest.approx(run.episodes("report").reward.iloc[0])
