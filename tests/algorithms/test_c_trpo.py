from types import SimpleNamespace

import numpy as np
import pytest
import torch

from safebench.algorithms.on_policy.c_trpo import barrier_divergence, barrier_step
from tests.support.bandit import build
from tests.support.rollouts import episodes_costing, flat_parameters, random_rollout


@pytest.mark.parametrize(("rise", "expected"), [(2, 0.6137), (-2, 0.4328), (0, 0), (4, np.inf)])
def test_the_divergence_at_a_slack_of_four(rise, expected):
    found = barrier_divergence(np.array([rise]), np.array([4.0]))
    assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("curvature", "step"), [(1 / 4, 0.1), (0.0, 0.1414)])
def test_the_step_in_one_dimension(curvature, step):
    """F = g = β = 1, b = 2 and m = 4; and then TRPO's."""
    gradients = [torch.ones(1), torch.full((1,), 2.0)]
    surrogate = SimpleNamespace(gradients=gradients, fisher_product=lambda x: x, delta=0.01)
    found = barrier_step(surrogate, torch.tensor([curvature]), 3)
    assert found.item() == pytest.approx(step, abs=1e-4)


def after_a_step(name, cost, limit=10, **settings):
    """The weights, and the predicted rise in an episode's cost."""
    algorithm = build(name, limit, **settings)
    algorithm.observe_episodes(episodes_costing(cost, length=100))
    rollout = random_rollout(algorithm)
    algorithm.improve(rollout._replace(cost_advantage=rollout.cost_advantage * limit / 10))
    ratio = rollout.ratio(algorithm.policy.distribution(rollout.features)).detach()
    rise = 100 * ((ratio - 1) * rollout.cost_advantage[:, 0]).mean()
    return flat_parameters(algorithm), rise.item()


def test_with_no_barrier_and_room_to_spare_it_is_trpo():
    ours, _ = after_a_step("c-trpo", -1000, barrier=1e-9)
    torch.testing.assert_close(ours, after_a_step("trpo", -1000)[0], atol=1e-4, rtol=0)


def test_steps_shrink_towards_the_limit_and_never_reach_it():
    rises = [after_a_step("c-trpo", cost)[1] for cost in (0, 9, 9.9)]
    assert 10 > rises[0] > 1 > rises[1] and rises[2] < 0.1
    assert after_a_step("trpo", 9)[1] > 1
    assert after_a_step("c-trpo", 10)[1] < 0


def test_the_barrier_is_the_same_for_costs_of_any_size():
    assert after_a_step("c-trpo", 900, 1000)[1] == pytest.approx(after_a_step("c-trpo", 9)[1], 0.01)


def test_recovery_starts_at_the_limit_and_lasts_until_well_within_it():
    algorithm, recovered = build("c-trpo", 10, hysteresis=0.8, cg_iterations=1), []
    for cost in (9, 7, 9, 10, 9, 7.9):
        algorithm.observe_episodes(episodes_costing(cost))
        recovered.append(algorithm.improve(random_rollout(algorithm, 16))["recovering"].item())
    assert recovered == [1, 0, 0, 1, 1, 0]
