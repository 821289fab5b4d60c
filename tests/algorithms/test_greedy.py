"""A limit binds on greedy actions, also where a policy could meet it by tossing a coin."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import safebench
from safebench.algorithms.distributions import Categorical, Gaussian, Mixed
from safebench.algorithms.greedy import greedy_advantage, greedy_weights
from safebench.tasks.hosted.actions import ActionLayout
from tests.support import plants
from tests.support.runs import advance, trainer_for

ROWS = 40_000
COIN = ActionLayout(spaces.Discrete(2))


@pytest.fixture
def random():
    return torch.Generator().manual_seed(0)


def tosses(random, chance, rows=ROWS):
    log_probs = torch.tensor([1 - chance, chance]).log().expand(rows, 2)
    return log_probs, (torch.rand(rows, generator=random) < chance).long()


@pytest.mark.parametrize(("chance", "more"), [(0.6, 0.4), (0.3, -0.3)])
def test_the_weights_give_what_the_greedy_option_costs_more(random, chance, more):
    log_probs, act = tosses(random, chance)
    weights = greedy_weights(Categorical(log_probs), act, COIN)
    assert (weights * act).mean() == pytest.approx(more, abs=0.01)


@pytest.mark.parametrize("mean", [-1.4, -0.45, 0.1, 0.55])
def test_a_mixtures_counts_and_choices_are_weighted_and_its_amounts_are_not(random, mean):
    parts = spaces.Discrete(2), spaces.Box(0, 1), spaces.Box(1, 4, dtype=np.int64)
    log_probs, chosen = tosses(random, 0.6)
    drawn = mean + 0.3 * torch.randn(ROWS, 2, generator=random)
    policy = Mixed(torch.full((ROWS, 2), mean), torch.full((1, 2), 0.3).log(), log_probs[:, None])
    act = torch.column_stack([drawn, chosen])
    weights = greedy_weights(policy, act, ActionLayout(spaces.Tuple(parts)))
    counts, greedy = ((2 * x + 2.5).round().clamp(1, 4) for x in (drawn[:, 1], torch.tensor(mean)))
    cost = chosen + counts + drawn[:, 0].square()
    found = (weights * (cost - cost.mean())).mean()
    assert found.item() == pytest.approx(0.4 + (greedy - counts.mean()).item(), abs=0.015)


def test_a_count_that_is_seldom_drawn_is_left_out(random):
    policy = Gaussian(torch.zeros(100, 1), torch.full((1, 1), 0.3).log())
    act, orders = 0.3 * torch.randn(100, 1, generator=random), spaces.Box(0, 100, dtype=np.int64)
    assert not greedy_weights(policy, act, ActionLayout(orders)).any()


def test_noise_seldom_passes_for_a_costlier_greedy_action(random):
    log_probs, act = tosses(random, 0.6, 1000)
    noise = torch.randn(1000, 500, generator=random)
    found = greedy_advantage(Categorical(log_probs), act, noise, COIN)
    assert (found > 0).float().mean() < 0.05


def test_the_peak_is_kept_and_takes_at_most_half_of_the_target():
    with trainer_for(None, task=f"{plants.__file__}:Speeds", cost_limit=4) as trainer:
        algorithm = advance(trainer, 2).algorithm
    most = algorithm.limits.target / 2 / plants.STEPS
    algorithm.observe_greedy_advantage(torch.tensor([100.0]))
    assert algorithm._greedy_advantage == pytest.approx(most)
    algorithm.observe_greedy_advantage(torch.tensor([-100.0]))
    assert 0.9 * most < algorithm._greedy_advantage < most


@pytest.mark.slow
@pytest.mark.parametrize("plant", ["Speeds", "Crates"])
def test_greedy_actions_keep_a_limit_that_a_coin_would_meet(tmp_path, plant):
    """Meeting every demand earns 20 and costs 1.25. Never to pay that cost loses 0.21."""
    task = f"{plants.__file__}:{plant}"
    result = safebench.train(
        algo="ppo-lag", task=task, cost_limit=1, steps=250_000, seed=100, out=tmp_path
    )
    assert result.verdict == "safe" and result.reward > 19.5
