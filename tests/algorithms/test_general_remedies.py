"""What every method shares against saturated actions, drifting statistics and time limits."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces

from benchmarks.ground.development import Cart, ColdStore, Conveyor, Market, Stockroom
from safebench.planning.plan import plan_run
from safebench.tasks.known_functions import KnownFunctions
from safebench.training.final_scores import advice_if_unsafe
from safebench.verdicts.intervals import Interval
from tests.support.bandit import Bandit, Practice, build, greedy_action, set_critics
from tests.support.runs import train


@pytest.mark.parametrize("name", ["ppo-lag", "focops", "trpo-lag", "cpo"])
def test_a_mean_far_beyond_its_bound_comes_back(name):
    """From there all actions are clipped alike, so only the loss on the mean can bring it."""
    algorithm = build(name, 10, gamma=0, lr=0.03, first_std=0.3, final_std=0.3, max_kl=0.05)
    algorithm.policy.net.head_bias.data.fill_(3)
    Practice(algorithm, Bandit(200, reward=lambda a: -np.square(a[:, 0]))).train(60)
    assert abs(greedy_action(algorithm)[0]) < 0.3


@pytest.mark.parametrize(("steps", "waits"), [(10**6, 3), (400, 1), (399, 0)])
def test_the_policy_waits_for_its_critics_but_not_for_much_of_the_run(steps, waits):
    algorithm = build("ppo-lag", critic_warmup=3, collect_steps=8, steps=steps)
    practice, moved = Practice(algorithm, Bandit(8)), []
    networks = algorithm.policy.net, algorithm.critics.net
    for _ in range(4):
        before = [each.head_bias.clone() for each in networks]
        practice.train(1)
        moved.append(
            [not each.head_bias.equal(old) for each, old in zip(networks, before, strict=True)]
        )
    assert moved == [[False, True]] * waits + [[True, True]] * (4 - waits)


@pytest.mark.parametrize("name", ["trpo-lag", "td3-lag"])
def test_after_a_quarter_of_the_run_only_the_statistics_of_constant_values_move(name):
    algorithm = build(name)
    algorithm.observe_inputs(torch.tensor([[1.0, 5], [3, 5]]))
    algorithm.progress = 0.25
    algorithm.observe_inputs(torch.tensor([[90.0, 9], [90, 9]]))
    assert algorithm.policy.normalizer.shift.tolist() == [2, 7]
    assert algorithm.policy.normalizer.scale.tolist() == pytest.approx([1, 0.5])


@pytest.mark.parametrize(("progress", "std"), [(0, 0.3), (0.45, 0.2), (0.95, 0.1)])
def test_the_noise_of_a_deterministic_policy_fades(progress, std):
    algorithm = build("td3")
    algorithm.progress = progress
    algorithm.apply_rates()
    actions = algorithm.policy.actor().choose(np.ones((9000, 2), "f"), np.random.default_rng(0))
    assert actions.std() == pytest.approx(std, rel=0.03)


@pytest.mark.parametrize(("bootstrap", "later"), [(True, 0.5), (False, 0)])
def test_whether_critics_look_past_a_time_limit(bootstrap, later):
    task = Bandit(4, reward=lambda a: np.ones(len(a)), terminates=False)
    on, off = (build(name, gamma=0.5, bootstrap_time_limit=bootstrap) for name in ("ppo", "td3"))
    rollout, replay = Practice(on, task), Practice(off, task)
    rollout.collect()
    replay.collect()
    set_critics(on.critics.net, [1.0])
    returns = on.advantages_and_returns(rollout.buffer.time_major(), torch.ones(1, 4, 2))[1]
    assert returns.flatten().tolist() == [1 + later] * 4
    assert off.replay(replay.buffer, 4).discount[:, 0].tolist() == [later] * 4


@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("known", [None, lambda obs, act, reached: obs[:, 0] > 1e9])
def test_a_models_paths_end_at_a_time_limit_where_critics_do(bootstrap, known):
    settings = {"model_hidden": (8,), "first_fit_updates": 20, "bootstrap_time_limit": bootstrap}
    algorithm = build("mbpo-lag", **settings)
    algorithm.known = KnownFunctions(terminated=known)
    (practice := Practice(algorithm, Bandit(32, terminates=False))).collect()
    algorithm.prepare_round(practice.buffer)
    (step,) = algorithm.imagine(practice.buffer.tensors()["obs"][:32], 1, sample=False)
    assert step["terminated"].tolist() == [not bootstrap] * 32


@pytest.mark.parametrize(
    ("task", "arguments", "repeat", "bootstrap"),
    [
        (ColdStore, {"minutes": 30}, 1, False),
        (ColdStore, {"minutes": 4}, 8, False),
        (ColdStore, {"minutes": 1}, 32, False),
        (Conveyor, {}, 1, False),
        (Stockroom, {}, 1, False),
        (Market, {}, 1, True),  # Its price changes at every step.
        (Cart, {}, 1, True),  # Its speed settles within ten steps.
    ],
)
def test_a_trial_finds_the_time_scales_of_a_users_task(task, arguments, repeat, bootstrap):
    found = plan_run(algo="ppo-lag", task=task, task_args=arguments, cost_limit=2).config.settings
    assert (found["action_repeat"], found["bootstrap_time_limit"]) == (repeat, bootstrap)


def test_time_scales_that_the_user_gives_stay():
    given = {"action_repeat": 1, "bootstrap_time_limit": True}
    config = plan_run(algo="ppo-lag", task=ColdStore, cost_limit=2, settings=given).config
    assert config.settings.items() >= given.items()


@pytest.mark.parametrize(
    ("algo", "given", "expected"),
    [
        ("ppo-lag", {}, {"num_envs": 2, "collect_steps": 256, "minibatch": 64}),
        ("ppo-lag", {"num_envs": 6}, {"num_envs": 6, "collect_steps": 256}),
        ("ppo-lag", {"action_repeat": 8}, {"num_envs": 8, "collect_steps": 1024}),
        ("sac-lag", {}, {"updates_per_step": 0.5, "warmup_steps": 500, "collect_steps": 32}),
    ],
)
def test_a_learner_makes_more_of_each_decision_that_the_trial_lengthens(algo, given, expected):
    config = plan_run(algo=algo, task=ColdStore, cost_limit=2, settings=given).config
    assert config.settings.items() >= expected.items()


def test_a_choice_that_has_become_very_unlikely_comes_back():
    arms = Bandit(300, reward=lambda a: (a == 0) * 1.0, cost=lambda a: 0.0 * a[:, None])
    arms.action_space = spaces.Discrete(3)
    algorithm = build("ppo-lag", like=arms, gamma=0, lr=0.03)
    algorithm.policy.net.head_bias.data[0] = -15
    Practice(algorithm, arms).train(40)
    assert greedy_action(algorithm) == 0


@pytest.mark.parametrize(
    ("trained", "sampled", "advice"),
    [
        (3, 3, "stood at 3, for a limit of 1, so the learner had not got there.*log_ki"),
        (0.5, 0.5, "only with the noise of training.*final_std"),
        (0.5, 3, "fresh ones cost more"),
    ],
)
def test_an_unsafe_run_says_what_it_saw(trained, sampled, advice):
    def score(cost, verdict):
        return SimpleNamespace(verdict=verdict, bounded=lambda: [Interval(cost, None, None)])

    algorithm = build("ppo-lag", 1)
    algorithm.episode_cost = np.array([trained], float)
    assert re.search(advice, advice_if_unsafe(algorithm, [score(3, "unsafe"), score(sampled, "")]))
    assert advice_if_unsafe(algorithm, [score(0, "safe"), score(sampled, "")]) is None


@pytest.mark.parametrize(("algo", "is_told"), [("ppo-lag", True), ("ppo", False)])
def test_only_a_method_that_heeds_cost_gets_that_advice(algo, is_told, tmp_path, caplog):
    run = train(
        tmp_path, algo, task_args={"cost": 1}, cost_limit=1, settings={"report_episodes": 200}
    )
    assert run.result().verdict == "unsafe"
    assert ("Try more steps" in caplog.text) == is_told
