import math

import pytest
import torch

from safebench.algorithms.model_based.cmbpo import start_weights
from tests.support.bandit import Bandit, Practice, build, greedy_action
from tests.support.models import TINY_MODEL, with_model


def disagreeing(by, **settings):
    """Two unit normals whose divergence is `by`, for a method that was calibrated at 0.5."""
    gap = math.sqrt(2 * by)
    sizes = {"collect_steps": 400, "min_collect_steps": 10, "batch_steps": 600, "rollouts": 20}
    algorithm = with_model(
        "cmbpo", lambda obs, act, member: (gap * member, 0, 0, 0, 1), **sizes | settings
    )
    algorithm.calibrated = 0.5
    return algorithm


@pytest.mark.parametrize(("by", "stored"), [(0.5, 4), (0.2501, 9), (0, 35), (2.5, 0)])
def test_a_path_ends_before_the_step_that_spends_its_budget(by, stored):
    paths = disagreeing(by + 1e-4).roll_out(torch.zeros(3, 2))
    assert paths["valid"].sum(0).tolist() == [stored] * 3


@pytest.mark.parametrize(("by", "steps"), [(0.5, 400), (0.25, 200), (0, 10), (1, 600)])
def test_real_steps_follow_the_disagreement(by, steps):
    algorithm = disagreeing(by)
    assert algorithm.steps_to_collect() == algorithm.settings.warmup_steps
    losses = Practice(algorithm, Bandit(60)).train(1).losses
    assert algorithm.steps_to_collect() == steps
    assert losses["real_share"] == 0.1


def test_a_model_too_poor_for_one_step_leaves_real_data_alone():
    algorithm = disagreeing(5)
    assert Practice(algorithm, Bandit(60)).train(1).losses["real_share"] == 1
    assert algorithm.steps_to_collect() == 600


def test_iterations_are_drawn_by_divergence_whatever_their_size():
    iteration = torch.tensor([1, 1, 1, 1, 1, 3, 3])
    weights = start_weights(torch.tensor([0, 0, 0, 0, 0, 0.2, 0.8]), iteration, 4, 2)
    assert (weights / weights.sum()).tolist() == pytest.approx(
        [0.7311 / 5] * 5 + [0.2689 / 2] * 2, abs=1e-4
    )


def test_it_finds_the_constrained_optimum_mostly_from_its_model():
    settings = {"gamma": 0, "critic_lr": 0.01, "minibatch": 1000, "first_std": 0.3}
    settings |= {"final_std": 0.02, "batch_steps": 1000, "rollouts": 1000, "rollout_length": 2}
    settings |= {"first_fit_updates": 200, "refit_updates": 50, "refit_every": 500}
    algorithm = build("cmbpo", model_lr=0.02, **settings | TINY_MODEL)
    assert Practice(algorithm, Bandit(50)).train(60).losses["real_share"] == 0.05
    assert greedy_action(algorithm)[0] == pytest.approx(0.4, abs=0.05)
