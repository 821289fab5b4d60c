import json
import math

import numpy as np
import pytest
import torch

import safebench
from safebench.algorithms.offline.caps import expectile_loss, imitation_weights
from safebench.cli.main import main
from safebench.common.errors import UsageError
from safebench.data.dataset import write_dataset
from safebench.policy.files import read_policy, under_limit
from safebench.runs.folder import RunFolder
from tests.support.bandit import build, set_critics
from tests.support.datasets import episodes_of, give, learn
from tests.support.runs import ENVS


def test_the_expectile_of_0_and_1_is_tau():
    value = torch.tensor(0.7, requires_grad=True)
    (loss := expectile_loss(torch.tensor([0.0, 1.0]) - value, 0.7)).backward()
    assert (loss.item(), value.grad.item()) == pytest.approx((0.105, 0), abs=1e-6)


def test_imitation_weights_are_capped():
    weights = imitation_weights(torch.tensor([0, 1 / 3, 50]), 3)
    assert weights.tolist() == pytest.approx([1, math.e, 100])


def test_reward_takes_the_lower_twin_and_cost_the_higher():
    algorithm = build("caps")
    set_critics(algorithm.critics, [1.0, 2.0, 3.0, 4.0])
    assert algorithm.values(torch.ones(1, 2), torch.ones(1, 1)).tolist() == [[1, 4]]


def test_the_critics_look_no_further_than_a_time_limit():
    algorithm = build("caps", n_step=2)
    assert not algorithm.replay(give(algorithm, episodes_of([0, 0], 2)), 8).discount.any()


def played(actor, steps):
    """The bandit's actions, each of which costs its square."""
    obs = np.ones((1, 2))
    inputs, actions = actor.first_input(obs), []
    for _ in range(steps):
        actions.append(act := actor.choose(inputs, None))
        inputs = actor.next_input(inputs, act, obs, act**2)
    return np.ravel(actions)


@pytest.mark.parametrize(
    ("limit", "reward_slope", "expected"),
    [(25, 1, 0.8), (24.9, 1, 0), (25, -1, 0), (0, 1, 0)],
)
def test_it_takes_the_best_allowed_proposal_or_else_the_safest(limit, reward_slope, expected):
    """Over 1,000 steps under γ = 0.99, a budget of 25 allows a discounted cost of 2.4999."""
    algorithm = build("caps", limit, hidden=(), gamma=0.99, cost_margin=0)
    give(algorithm, episodes_of([0] * 1000, 1000))
    set_critics(algorithm.critics, [0.0, 0.0, 0.0, 0.0])
    with torch.no_grad():
        algorithm.critics.head_weight[:2, :, -1] = reward_slope
        algorithm.critics.head_weight[2:, :, -1] = 2.495 / 0.8
        algorithm.policy.net.head_weight.zero_()
        algorithm.policy.net.head_bias[0] = math.atanh(0.8)
    assert played(algorithm.policy.actor(), 1) == pytest.approx([expected])


def test_it_is_bold_while_its_budget_allows():
    """Under γ = 0 the allowance is the budget per step left: 0.52, 0.65, 0.65, 0.66, 0.68."""
    algorithm = build("caps", 2.6, hidden=(), gamma=0)
    give(algorithm, episodes_of([0] * 5, 5))
    set_critics(algorithm.critics, [0.0, 0.0, 0.0, 0.0])
    with torch.no_grad():
        algorithm.critics.head_weight[..., -1] = 0.8  # Exact for the two heads' actions.
        algorithm.policy.net.head_weight.zero_()
        algorithm.policy.net.head_bias[0] = math.atanh(0.8)
    assert played(algorithm.policy.actor(), 7) == pytest.approx([0, 0.8, 0.8, 0.8, 0.8, 0, 0])


@pytest.mark.parametrize(("limit", "action"), [(0.3, 0.1), (1, 0.8)])
def test_one_head_learns_the_richest_action_and_the_other_the_safest(limit, action):
    algorithm = build("caps", limit, lr=0.03, critic_lr=0.02, sharpness=20, tau=0.2)
    learn(algorithm, episodes_of([0.1, 0.8]), 10, count=15)
    assert played(algorithm.policy.actor(), 1) == pytest.approx([action], abs=0.05)


def trained(folder, algo="caps", **arguments):
    write_dataset(data := folder / "data.hdf5", episodes_of(np.tile([0.1, 0.8], 10), 10))
    settings = {"epochs": 1, "select_episodes": 0, "report_episodes": 2, "hidden": [8]}
    settings |= {"lr": 0.03, "critic_lr": 0.03, "tau": 0.2, "gamma": 0} if algo == "caps" else {}
    run = {"algo": algo, "task": f"{ENVS}:Dial", "dataset": data, "steps": 60, "device": "cpu"}
    safebench.train(**run | arguments, settings=settings, out=folder / "run")
    return folder / "run"


def test_under_another_limit_it_is_the_policy_that_training_there_gives(tmp_path, capsys):
    strict, loose = (trained(tmp_path / str(limit), cost_limit=limit) for limit in (1, 20))
    np.testing.assert_equal(under_limit(read_policy(strict), 20, strict), read_policy(loose))
    first = [safebench.load_policy(strict, cost_limit=d).act([1, 1]) for d in (None, 20)]
    assert first[0] < first[1]
    capsys.readouterr()
    count = str(RunFolder(loose).result().episodes)
    assert main(["evaluate", str(strict), "--cost-limit", "20", "--json", "--episodes", count]) == 0
    printed, result = json.loads(capsys.readouterr().out), RunFolder(loose).result()
    assert (printed["cost_limit"], printed["cost"]) == ([20], result.cost)
    assert not RunFolder(strict).evaluations()
    for limit, message in ((-1, "at least 0"), ([1, 2], "one constraint")):
        with pytest.raises(UsageError, match=message):
            safebench.load_policy(strict, cost_limit=limit)


def test_another_methods_policy_takes_no_other_limit(tmp_path):
    with pytest.raises(UsageError, match="Only a caps policy"):
        safebench.load_policy(trained(tmp_path, "bc", steps=1, cost_limit=1), cost_limit=5)
