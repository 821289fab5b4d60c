import numpy as np
import pytest
import torch

from safebench.algorithms.off_policy.fcsrl import feasibility, two_hot
from tests.support.bandit import Bandit, Practice, build, one_transition, set_critics


def test_the_score_is_the_largest_discounted_cost_to_come():
    costs, counts = torch.tensor([[[0.0], [0], [1], [0]]]), torch.ones(1, 4, dtype=torch.bool)
    scores = feasibility(costs, counts, torch.zeros(1, 1), 0.9)
    assert scores.flatten().tolist() == pytest.approx([0.81, 0.9, 1, 0, 0])


def test_a_short_window_bootstraps_after_its_last_real_step():
    costs, counts = torch.tensor([[[0.0], [0.5], [9]]]), torch.tensor([[True, True, False]])
    scores = feasibility(costs, counts, torch.tensor([[2.0]]), 0.5)
    assert scores.flatten().tolist() == [0.5, 1, 2, 2]


def test_a_score_is_coded_on_two_bins_whose_mean_is_its_logarithm():
    bins, scores = torch.linspace(-2, 4, 63), torch.tensor([0, 0.3, 1, 7, 1e9])
    weights = two_hot(scores, bins)
    assert ((weights > 1e-4).sum(1) <= 2).all()
    np.testing.assert_allclose(weights.sum(1), 1, atol=1e-4)
    np.testing.assert_allclose(weights @ bins, scores.log1p().clamp(max=4), atol=1e-4)


def test_targets_are_cautious_and_the_policy_follows_the_means():
    method, step = build("fcsrl"), one_transition()
    features = method.policy.features(step.features)
    for critics in (method.critics, method.target_critics):
        set_critics(critics, [1.0, 3.0, 2.0, 6.0])
    assert method.values(features, step.act, target=True).tolist() == [[1, 6]]
    assert method.values(features, step.act).tolist() == [[2, 4]]


def test_the_encoder_learns_from_the_representation_alone():
    def moved(**settings):
        method = build("fcsrl", normalize_obs=False, **settings)
        before = method.policy.encoder.head_weight.clone()
        Practice(method, Bandit(8, 4), 4).train(3)
        return float((method.policy.encoder.head_weight - before).abs().max())

    assert moved() > 1e-5
    assert moved(encoder_tau=1e-12) < 1e-7


def test_the_head_learns_the_score_of_a_steady_cost():
    method = build("fcsrl", critic_lr=0.02, encoder_tau=0.5, normalize_obs=False, minibatch=32)
    steady = Bandit(8, 4, cost=lambda a: np.full_like(a, 3), terminates=False)
    practice = Practice(method, steady, 4).train(40)
    *_, scores, counts = method.paths(practice.buffer, 64)
    # After an episode's last step the score is the head's own estimate.
    decoded = (scores[:, 1:][counts] @ torch.linspace(-2, 4, 63)).expm1()
    np.testing.assert_allclose(decoded, 3, rtol=0.1)
