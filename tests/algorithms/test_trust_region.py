import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from safebench.algorithms.on_policy.trust_region import (
    Surrogate,
    conjugate_gradients,
    constrained_step,
    natural_step,
    project,
)
from tests.support.bandit import build
from tests.support.rollouts import flat_parameters, random_rollout


def vector(*values):
    return torch.tensor(values, dtype=torch.float64)


def random_problem(seed, size=4):
    random = np.random.default_rng(seed)
    root = random.normal(size=(size, size))
    parts = (root @ root.T + 0.3 * np.eye(size), *random.normal(size=(2, size)))
    return map(torch.from_numpy, parts)


@pytest.mark.parametrize(
    ("c", "expected"),
    [(-2, (0.7071, 0.7071)), (-0.5, (0.866, 0.5)), (0.5, (0.866, -0.5)), (2, (0, -1))],
)
def test_cpo_step_by_hand(c, expected):
    g, b = vector(1, 1), vector(0, 1)
    assert constrained_step(g, b, g, b, c, 0.5).tolist() == pytest.approx(expected, abs=1e-4)


# c as a share of what the region can change: all feasible, cut, recoverable, nothing feasible.
@pytest.mark.parametrize("share", [-1.5, -0.6, -0.1, 0.0, 0.3, 0.9, 1.5])
@pytest.mark.parametrize("seed", range(6))
def test_cpo_step_matches_a_numerical_optimiser(seed, share):
    fisher, g, b = random_problem(seed)
    v, w, delta = torch.linalg.solve(fisher, g), torch.linalg.solve(fisher, b), 0.5
    c = share * float(2 * delta * b @ w) ** 0.5
    step = constrained_step(g, b, v, w, c, delta).numpy()

    fisher, g, b = fisher.numpy(), g.numpy(), b.numpy()
    region = {"type": "ineq", "fun": lambda x: delta - x @ fisher @ x / 2}
    limit = {"type": "ineq", "fun": lambda x: -c - b @ x}
    goal, constraints = (b, [region]) if share > 1 else (-g, [region, limit])
    best = optimize.minimize(lambda x: goal @ x, np.zeros(4), constraints=constraints, tol=1e-12)
    assert step == pytest.approx(best.x, abs=1e-4)


def test_cpo_step_where_a_gradient_vanishes():
    g, zero = vector(1, 0), vector(0, 0)
    assert constrained_step(g, zero, g, zero, -1, 0.5).tolist() == [1, 0]
    assert constrained_step(g, zero, g, zero, 1, 0.5).tolist() == [0, 0]
    assert constrained_step(zero, g, zero, g, -1, 0.5).tolist() == [0, 0]
    assert constrained_step(zero, g, zero, g, 0.5, 0.5).tolist() == [-0.5, 0]
    assert constrained_step(g, g, g, g, -0.25, 0.5).tolist() == [0.25, 0]


def test_pcpo_step_by_hand():
    g, b = vector(1, 1), vector(0, 1)
    step = project(natural_step(g, g, 0.5), b, b, 0.5)
    assert step.tolist() == pytest.approx((0.7071, -0.5), abs=1e-4)
    step = project(natural_step(g, g / vector(4, 1), 0.5), b, b, -2)
    assert step.tolist() == pytest.approx((0.2236, 0.8944), abs=1e-4)


@given(st.integers(0, 1000))
def test_projection_is_the_nearest_feasible_point(seed):
    metric, x, b = random_problem(seed)
    projected = project(x, b, torch.linalg.solve(metric, b), 0.3).numpy()
    metric, x, b = metric.numpy(), x.numpy(), b.numpy()
    limit = {"type": "ineq", "fun": lambda y: -0.3 - b @ y}
    best = optimize.minimize(lambda y: (y - x) @ metric @ (y - x), x, constraints=limit, tol=1e-12)
    assert projected == pytest.approx(best.x, abs=1e-4)


@given(st.integers(0, 1000))
def test_conjugate_gradients_solve_the_system(seed):
    matrix, g, _ = random_problem(seed)
    solution = conjugate_gradients(lambda x: matrix @ x, g, 10)
    torch.testing.assert_close(solution, torch.linalg.solve(matrix, g))
    assert not conjugate_gradients(lambda x: matrix @ x, 0 * g, 10).any()


def test_fisher_product_gives_the_curvature_of_the_kl():
    algorithm = build("trpo", damping=0)
    rollout = random_rollout(algorithm)
    model = Surrogate(algorithm, rollout, rollout.reward_advantage)
    x = 0.003 * torch.randn_like(model.gradients[0])
    predicted = float(x @ model.fisher_product(x)) / 2
    seen = []
    model.line_search(x, lambda new: seen.append(new) or True)
    assert seen[0].kl == pytest.approx(predicted, rel=0.05)
    assert seen[0].gains[0] == pytest.approx(float(model.gradients[0] @ x), rel=0.05)


@pytest.mark.parametrize("fill", [0.1, float("nan")])
def test_a_failed_line_search_leaves_the_parameters_exactly_as_they_were(fill):
    algorithm = build("trpo")
    rollout, before = random_rollout(algorithm), flat_parameters(algorithm)
    model = Surrogate(algorithm, rollout, rollout.reward_advantage)
    losses = model.line_search(torch.full_like(before, fill), lambda _: np.isnan(fill))
    assert torch.equal(flat_parameters(algorithm), before)
    assert losses["step_share"] == 0


@pytest.mark.parametrize("name", ["trpo", "trpo-lag", "cpo", "pcpo", "crpo"])
@pytest.mark.parametrize("cost", [0.0, 50.0])
def test_every_step_stays_in_the_trust_region(name, cost):
    algorithm = build(name, max_kl=0.01)
    algorithm.episode_cost = np.array([cost])
    rollout = random_rollout(algorithm)
    algorithm.improve(rollout)
    kl = rollout.old.kl(algorithm.policy.distribution(rollout.features)).mean()
    assert 0.002 < kl <= 0.01
