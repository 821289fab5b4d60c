import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import safebench
from safebench.algorithms import derived_cost
from safebench.algorithms.base import Problem
from safebench.algorithms.registry import find_method
from safebench.common.errors import UsageError
from safebench.runs.folder import RunFolder
from safebench.verdicts.limits import CostLimits
from tests.support import risky_envs
from tests.support.bandit import Bandit, build
from tests.support.rollouts import episodes_costing
from tests.support.runs import advance, assert_same_run, train, trainer_for


def learned(costs, risk, edge):
    cost, limits = torch.tensor(costs).float(), CostLimits(np.array(edge, float), risk=risk)
    return derived_cost.step_costs(cost, cost.cumsum(0) - cost, limits, torch.tensor(edge))


def test_a_chance_limit_charges_the_step_that_first_breaks_any_limit():
    costs = [[1, 0], [1, 0], [0, 1], [5, 1]]
    assert learned(costs, "chance:0.1", [2, 0]).tolist() == [[0], [0], [1], [0]]


@pytest.mark.parametrize(
    ("algo", "charged"),
    [("td3-lag", [1, 0, 1]), ("ppo-frontier", [1, 0, 1]), ("ppo-lag", [1, 0, 0])],
)
def test_a_chance_limit_of_zero_charges_every_costly_step_in_replay(algo, charged):
    method, cost = build(algo, 0), torch.tensor([[3.0], [0], [1]])
    method.limits.risk = "chance:0.1"
    assert method.costs({"cost": cost, "spent": cost.cumsum(0) - cost})[:, 0].tolist() == charged


@pytest.mark.parametrize("algo", ["ppo-lag", "td3-lag", "ipo"])
def test_a_chance_limit_on_two_costs_has_the_multiplier_of_a_single_one(algo):
    def multiplier_after(*cost):
        method, limits = find_method(algo), CostLimits(np.ones(len(cost)), risk="chance:0.1")
        problem = Problem(2, Bandit.action_space, limits, 0, torch.device("cpu"))
        algorithm = method.load()(problem, method.settings(hidden=(4,)))
        algorithm.observe_episodes(episodes_costing(*cost))
        assert algorithm.episode_cost.tolist() == [1]
        return algorithm.multiplier().tolist()

    assert multiplier_after(2, 0) == multiplier_after(2) != [0]


@given(st.lists(st.integers(0, 5), min_size=1, max_size=8), st.integers(0, 10))
def test_a_tail_limit_charges_an_episodes_excess_over_the_quantile(costs, t):
    charged = learned([[cost] for cost in costs], "cvar:0.25", [t]).sum()
    assert charged == 4 * max(sum(costs) - t, 0)


def test_at_the_quantile_the_derived_mean_is_the_cvar():
    costs, limits = np.arange(21.0)[:, None], CostLimits(np.array([99.0]), risk=f"cvar:{2 / 21}")
    t = derived_cost.tracked_quantile(costs, limits)
    assert derived_cost.episode_totals(costs, limits, t).mean() == pytest.approx(19.5)


@pytest.mark.parametrize(("algo", "risk"), [("cpo", "chance:0.2"), ("sac-lag", "cvar:0.5")])
def test_true_costs_are_recorded_and_the_run_resumes_exactly(tmp_path, algo, risk):
    whole = train(tmp_path / "whole", algo, risk=risk, task_args={"cost": 0.5})
    assert set(whole.episodes()["cost"]) == {5}
    assert whole.result().scores[0].judged == [1 if "chance" in risk else 5]
    advance(trainer_for(tmp_path / "cut", algo, risk=risk, task_args={"cost": 0.5}), 5).close()
    train(tmp_path / "cut", algo, risk=risk, task_args={"cost": 0.5})
    assert_same_run(tmp_path / "whole", tmp_path / "cut")


def test_a_method_that_cannot_serve_the_risk_refuses(tmp_path):
    with pytest.raises(UsageError, match="mbpo-lag"):
        train(tmp_path, "mbpo-lag", risk="cvar:0.1")


@pytest.mark.slow
@pytest.mark.parametrize("risk", ["chance:0.1", "cvar:0.1"])
@pytest.mark.parametrize(
    ("algo", "steps", "settings"),
    [
        (
            "ppo-lag",
            120_000,
            {"first_std": 0.3, "final_std": 0.15, "log_kp": 4, "max_multiplier": 100},
        ),
        ("td3-lag", 40_000, {"updates_per_step": 0.04}),
    ],
)
def test_a_limit_on_the_tail_is_kept_near_its_optimum(tmp_path, algo, steps, settings, risk):
    settings = {"settle_steps": 10**6} | settings
    safebench.train(
        algo=algo,
        task=f"{risky_envs.__file__}:Headwind",
        cost_limit=2,
        risk=risk,
        steps=steps,
        out=tmp_path,
        settings=settings | {"hidden": [32, 32], "report_episodes": 4000, "decision_episodes": 0},
    )
    last = next(s for s in RunFolder(tmp_path).result().scores if s.policy == "last")
    best = risky_envs.Headwind().best_reward(risk, 2)
    print(f"{algo} {risk}: {last.reward / best:.0%} of the optimum, {last.judged or last.cost}")
    assert last.reward >= 0.8 * best
    assert last.verdict == "safe"
