import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from safebench.algorithms.model_based.ensemble import (
    Ensemble,
    Prediction,
    fit,
    pairwise_divergence,
    split_rows,
)
from safebench.algorithms.model_based.settings import ModelSettings

SETTINGS = ModelSettings(members=4, elites=2, model_hidden=(32, 32), model_lr=0.01)


def noisy_system(rows, seed):
    """s' = 0.9s + 0.1a + N(0, 0.05²); a cost of 1 in 30% of steps where s > 0; the reward is 7."""
    random = np.random.default_rng(seed)
    s, a = random.uniform(-1, 1, (2, rows))
    cost = (s > 0) & (random.random(rows) < 0.3)
    change = -0.1 * s + 0.1 * a + random.normal(0, 0.05, rows)
    columns = ([s, a], [change, np.full(rows, 7), cost, np.zeros(rows)])
    return tuple(torch.tensor(np.stack(part, 1), dtype=torch.float32) for part in columns)


def untrained(settings=SETTINGS):
    torch.manual_seed(0)
    return Ensemble(2, 1, 1, settings)


def fit_to(model, updates, training=None, held_out=None, settings=SETTINGS, **named):
    rows = (training or noisy_system(4000, 0), held_out or noisy_system(1000, 1))
    return fit(model, *rows, updates, settings, torch.Generator().manual_seed(0), **named)


@pytest.fixture(scope="module")
def fitted():
    fit_to(model := untrained(), 400)
    return model.requires_grad_(False)


def test_it_learns_the_mean_the_noise_and_the_expected_cost(fitted):
    inputs = noisy_system(1000, 2)[0]
    mean, log_variance = (part[fitted.elites] for part in fitted(inputs))
    change, _, cost, _ = fitted.in_task_units(mean).mean(0).T
    s, a = inputs.T
    assert change.numpy() == pytest.approx((0.1 * (a - s)).numpy(), abs=0.025)
    sigma = (fitted.noise_scale(log_variance) * fitted.target_std)[..., 0]
    assert sigma.mean() == pytest.approx(0.05, rel=0.2)
    assert cost[s > 0.2].mean() == pytest.approx(0.3, abs=0.03)
    assert cost[s < -0.2].mean() == pytest.approx(0, abs=0.03)


def test_what_never_varied_is_predicted_exactly_and_without_noise(fitted):
    mean, log_variance = fitted(100 * noisy_system(10, 2)[0])
    assert (fitted.in_task_units(mean)[..., [1, 3]] == torch.tensor([7.0, 0])).all()
    assert not fitted.noise_scale(log_variance)[..., 1:].any()


def test_members_disagree_more_far_from_the_data(fitted):
    inside, outside = (fitted(noisy_system(200, 2)[0] + shift) for shift in (0, 4))
    assert fitted.disagreement(outside).mean() > 5 * fitted.disagreement(inside).mean()
    near, far = (fitted.uncertainty(each, "spread").mean() for each in (inside, outside))
    assert far > 3 * near


def test_the_elites_are_the_best_on_held_out_rows(fitted):
    errors = fitted.errors(*noisy_system(1000, 1)).mean(1)
    assert fitted.elites.tolist() == errors.argsort()[:2].tolist()


def test_a_fit_that_only_harms_stops_early_and_is_undone():
    model, (inputs, targets) = untrained(), noisy_system(500, 0)
    before, passes = [weight.clone() for weight in model.net.parameters()], []
    targets[:, 2] = 0.5
    opposite = targets * torch.tensor([-1, 1, 1, 1])
    model.net.head_weight.data[:] = before[-2][:] = 0
    fit_to(model, 10_000, (inputs, targets), (inputs, opposite), tick=lambda: passes.append(1))
    assert len(passes) == SETTINGS.model_patience + 1
    assert all(map(torch.equal, before, model.net.parameters()))


def test_unit_normals_one_apart_disagree_by_a_half():
    mean = torch.zeros(2, 1, 4)
    mean[1, 0, 0] = 1
    model = untrained(ModelSettings(members=2, elites=1))
    assert model.disagreement(Prediction(mean, torch.zeros(2, 1, 4))).tolist() == [0.5]


@given(st.lists(st.tuples(st.floats(-3, 3), st.floats(0.1, 3)), min_size=2, max_size=7))
def test_divergence_is_the_mean_over_ordered_pairs(members):
    expected = np.mean(
        [
            math.log(s2 / s1) + (s1**2 + (m1 - m2) ** 2) / (2 * s2**2) - 0.5
            for (m1, s1), (m2, s2) in itertools.permutations(members, 2)
        ]
    )
    mean, std = torch.tensor(members, dtype=torch.float64).T
    assert pairwise_divergence(mean, std**2).item() == pytest.approx(expected, abs=1e-9)


@given(st.integers(0, 10**6), st.integers(50, 40_000), st.integers(0, 40_000))
def test_a_row_once_learned_is_never_held_out(first, rows, more):
    training, held = split_rows(first + np.arange(rows), 0.2)
    assert len(held) == pytest.approx(min(0.2 * rows, 5000), abs=6)
    assert len(training) + len(held) == rows
    assert not np.isin(training, split_rows(first + np.arange(rows + more), 0.2)[1]).any()


def test_a_single_row_serves_for_both():
    assert [part.tolist() for part in split_rows(np.arange(1), 0.2)] == [[0], [0]]
