"""The shipped defaults, on whole runs."""

import numpy as np
import pytest

import safebench
from benchmarks.ground.__main__ import outcomes
from benchmarks.ground.development import DEVELOPMENT
from safebench.algorithms.registry import METHODS
from safebench.runs.folder import RunFolder
from safebench.verdicts.limits import CostLimits
from tests.support.bandit import OFF_POLICY, Bandit, Practice, build, greedy_action


@pytest.mark.parametrize("name", [*OFF_POLICY, "ppo-saute"])
def test_the_units_of_reward_and_cost_do_not_matter(name):
    def learned(reward_unit, cost_unit):
        task = Bandit(8, 4, lambda a: reward_unit * a[:, 0], lambda a: cost_unit * a * a)
        method = build(name, 0.25 * cost_unit, **METHODS[name].defaults("other"))
        practice = Practice(method, task, 4)
        for _ in range(4):
            practice.collect()
            method.observe_rows(practice.buffer, 4)
            practice.update()
        return greedy_action(method)

    # Powers of two, so that rounding is alike too.
    np.testing.assert_allclose(learned(1024, 1 / 1024), learned(1, 1), rtol=1e-3)


@pytest.mark.parametrize(("costs", "margin"), [([8, 8], 0.05), ([6, 10], 0.11), ([0, 40], 0.3)])
def test_the_margin_follows_the_spread_of_cost(costs, margin):
    found = CostLimits(np.array([10.0])).margin_for(np.array(costs, float)[:, None])
    assert found == pytest.approx(margin)


def test_a_resumed_learner_has_the_margin_that_it_had():
    first, second = (build("ppo-lag", 0.5, cost_margin=None) for _ in range(2))
    Practice(first, Bandit(8)).collect()
    second.load_state_dict(first.state_dict())
    assert second.limits.margin == first.limits.margin != 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "name", "steps"),
    [("ppo-lag", "market", "100k"), ("cvpo", "throttle", "40k")],
)
def test_they_find_the_optimum_of_a_users_task(algo, name, steps):
    case = next(case for case in DEVELOPMENT if case.name == name)
    found = outcomes(algo, case, 100, steps)["best"]
    assert found.gain > -0.15
    assert found.cost <= 1


@pytest.mark.slow
def test_they_keep_a_chance_limit_whose_cost_signal_is_faint():
    """At full speed 18% of episodes jam, and standing still earns nothing."""
    case = next(case for case in DEVELOPMENT if case.name == "conveyor")
    found = outcomes("ppo-lag", case, 100, "1M")["best"]
    assert found.cost <= 1
    assert found.gain > -0.3


def trained(folder, algo, task, steps, seed):
    settings = {"select_episodes": 0, "report_episodes": 8, "sampled_episodes": 1, "epochs": 10}
    safebench.train(algo=algo, task=task, steps=steps, seed=seed, settings=settings, out=folder)
    return RunFolder(folder).progress()


@pytest.mark.slow
def test_focops_stays_near_its_trust_region_and_keeps_its_reward(tmp_path):
    progress = trained(tmp_path, "focops", "SafetyPointGoal1-v0", "2M", 100)
    assert progress["loss.kl"].max() < 2 * METHODS["focops"].settings().max_kl
    assert progress["train_reward"].iloc[-1] > 0.75 * progress["train_reward"].max() > 10
