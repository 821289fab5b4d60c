import numpy as np
import pytest
import torch

from safebench.algorithms.distributions import Gaussian
from safebench.algorithms.model_based.pool import stack
from safebench.algorithms.model_based.svg import action_gradients, pinned
from tests.support.bandit import Bandit, Practice, build, greedy_action
from tests.support.models import TINY_MODEL, true_bandit, with_model

GAMMA, STEPS, PATHS = 0.9, 10, 3
RANDOM = np.random.default_rng(0)
DYNAMICS = torch.tensor(RANDOM.normal(0, 0.4, (3, 2)))
STARTS, MODEL_NOISE = torch.tensor(RANDOM.normal(size=(2, STEPS, PATHS, 2)))
ACTION_NOISE = torch.tensor(RANDOM.normal(size=(STEPS, PATHS, 1)))


def policy_of(theta):
    return lambda s: Gaussian(s @ theta[:2, None], theta[2] + 0.1 * s[:, :1])


def dynamics(s, a):
    return s + torch.cat([s, a], 1) @ DYNAMICS * 0.3, 0.1 + 0.05 * a.sigmoid()


def reward(s, a, reached):
    return -reached.square().sum(1) - 0.1 * a[:, 0] ** 2 + s[:, 0]


def value(s):
    return s.sin().sum(1)


def simulate(theta, ends):
    """The recorded steps and their return, under fixed noise. Path 0 has a time limit at `ends`."""
    s, steps, total, age = STARTS[0], [], 0, torch.zeros(PATHS, dtype=torch.float64)
    for t in range(STEPS):
        actions = policy_of(theta)(s)
        a = actions.mean + actions.log_std.exp() * ACTION_NOISE[t]
        mean, std = dynamics(s, a)
        reached = mean + std * MODEL_NOISE[t]
        done, terminated = torch.tensor([t == ends, t == ends, False]), torch.zeros(PATHS).bool()
        terminated[1] = t == ends
        closing = GAMMA * value(reached) * ((done | (t == STEPS - 1)) & ~terminated)
        total += (GAMMA**age * (reward(s, a, reached) + closing)).sum()
        flags = {"done": done, "terminated": terminated, "valid": torch.ones(PATHS).bool()}
        steps.append({"obs": s, "act": a, "rew": age, "obs_next": reached} | flags)
        s, age = torch.where(done[:, None], STARTS[t], reached), (age + 1) * ~done
    return stack(steps), total


@pytest.mark.parametrize("ends", [None, 4])
def test_the_gradient_matches_central_differences_of_the_simulator(ends):
    theta = torch.tensor([0.3, -0.2, -1.0], dtype=torch.float64)
    steps, _ = simulate(theta, ends)

    def model(s, a, recorded):
        reached = pinned(recorded, *dynamics(s, a))
        assert torch.equal(reached, recorded)
        return reached, reward(s, a, reached)

    slopes = action_gradients(steps, policy_of(theta), model, value, GAMMA)
    live = theta.clone().requires_grad_()
    actions = policy_of(live)(steps["obs"].flatten(0, 1))
    rebuilt = actions.mean + actions.log_std.exp() * ACTION_NOISE.flatten(0, 1)
    (found,) = torch.autograd.grad((slopes.flatten(0, 1) * rebuilt).sum(), live)
    shifts = 1e-6 * torch.eye(3, dtype=torch.float64)
    rises = [simulate(theta + h, ends)[1] - simulate(theta - h, ends)[1] for h in shifts]
    assert found.tolist() == pytest.approx([float(rise) / 2e-6 for rise in rises], abs=1e-5)


def test_windows_give_each_step_its_own_gradient_back():
    algorithm = with_model("svg-lag", true_bandit, window=3, gamma=0.5, first_std=0.1)
    practice = Practice(algorithm, Bandit(2, horizon=100), rows=7)
    practice.collect()
    steps = practice.buffer.time_major()
    discounts = 0.5 ** (torch.arange(7) % 3)[:, None, None]
    expected = discounts * -2 * (steps["act"] - 0.8)
    assert algorithm._slopes(steps).numpy() == pytest.approx(expected.numpy(), abs=1e-5)


@pytest.mark.parametrize(("target", "factor"), [(1e-9, 2), (1e3, 0.5)])
def test_the_kl_penalty_adapts(target, factor):
    algorithm = with_model("svg-lag", true_bandit, target_kl=target)
    Practice(algorithm, Bandit(20)).train(1)
    assert algorithm.kl_weight == algorithm.settings.first_kl_weight * factor


def test_it_finds_the_constrained_optimum():
    settings = {"gamma": 0, "lr": 0.01, "passes": 1, "critic_passes": 1, "first_std": 0.3}
    settings |= {"final_std": 0.02, "steps": 5000, "collect_steps": 50, "model_lr": 0.02}
    settings |= {"first_fit_updates": 200, "refit_updates": 50}
    algorithm = build("svg-lag", **settings | TINY_MODEL)
    Practice(algorithm, Bandit(200)).train(120)
    assert greedy_action(algorithm)[0] == pytest.approx(0.4, abs=0.05)
