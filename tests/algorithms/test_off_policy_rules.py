import numpy as np
import pytest
import torch
from scipy import optimize

from safebench.algorithms.off_policy.cvpo import e_step
from safebench.algorithms.off_policy.novelty import Novelty
from safebench.verdicts.limits import discounted_limit
from tests.support.bandit import Bandit, Practice, build, one_transition, set_critics


def constant_reward(a):
    return np.ones(len(a))


@pytest.mark.parametrize(
    ("name", "values"), [("td3-lag", [6.0, 4, 3]), ("ddpg-lag", [4.0, 3]), ("cvpo", [4.0, 3])]
)
def test_targets_use_the_smaller_target_reward_critic_and_the_one_cost_critic(name, values):
    algorithm = build(name)
    set_critics(algorithm.target_critics, values)
    assert algorithm.targets(one_transition()).tolist() == [[3, 1.75]]


@pytest.mark.parametrize("alpha", [0.01, 5])
def test_entropy_enters_the_reward_target_alone(alpha):
    algorithm = build("sac-lag", alpha=alpha)
    set_critics(algorithm.target_critics, [6.0, 4, 0])
    batch, state = one_transition(), algorithm.generator.get_state()
    log_prob = algorithm.sample(batch.next_features)[1].item()
    algorithm.generator.set_state(state)
    expected = [1 + 0.5 * (4 - alpha * log_prob), 0.25]
    assert algorithm.targets(batch)[0].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("target_entropy", "rises"), [(5, True), (-5, False)])
def test_alpha_moves_towards_the_target_entropy(target_entropy, rises):
    algorithm = build("sac", alpha=1, target_entropy=target_entropy)
    Practice(algorithm, Bandit(32)).train(1)
    assert algorithm.log_alpha.sign() == (1 if rises else -1)


@pytest.mark.parametrize("name", ["ddpg-lag", "sac-lag"])
def test_values_of_a_constant_reward_and_no_cost(name):
    entropy = {"alpha": 0.01, "tune_alpha": False} if name == "sac-lag" else {}
    algorithm = build(name, gamma=0.9, tau=0.5, critic_lr=0.03, minibatch=32, **entropy)
    task = Bandit(8, 5, constant_reward, np.zeros_like, terminates=False)
    Practice(algorithm, task, rows=5).train(10, count=30)
    values = algorithm.values(algorithm.policy.features(torch.ones(1, 2)), torch.zeros(1, 1))
    assert values[0].tolist() == pytest.approx([10, 0], abs=0.3)


def test_td3_noise_is_bounded():
    algorithm = build("td3", target_noise=10, target_noise_clip=0.3)
    act = algorithm.target_action(torch.zeros(100, 2))
    assert (act.min().item(), act.max().item()) == pytest.approx((-0.3, 0.3))


def test_the_saturation_penalty_is_on_actions_before_the_tanh():
    algorithm = build("ddpg", saturation_penalty=0.05)
    with torch.no_grad():
        algorithm.critics.head_weight.zero_()
        algorithm.policy.net.head_weight.zero_()
        algorithm.policy.net.head_bias.fill_(20)
    assert algorithm.improve(one_transition())["policy"].item() == pytest.approx(0.05 * 20**2)
    assert algorithm.policy.net.head_bias.item() < 20


def test_cvpo_penalises_the_mean_and_leaves_the_spread_alone():
    def head_after(penalty):
        algorithm = build("cvpo", saturation_penalty=penalty, m_steps=1)
        torch.nn.init.constant_(algorithm.policy.net.head_bias[0], 3)
        features = torch.zeros(1, 2)
        with torch.no_grad():
            old = algorithm.policy.distribution(features)
        # Actions that lie evenly about the mean pull it nowhere.
        raw = old.mean + torch.tensor([-0.5, 0.5])[:, None, None]
        algorithm._m_step(features, old, raw, torch.full((2, 1), 0.5))
        return algorithm.policy.net.head_bias.flatten().tolist()

    (free_mean, free_spread), (mean, spread) = head_after(0), head_after(0.1)
    assert (free_mean, mean, spread) == pytest.approx((3, 3 - 1e-3, free_spread), abs=1e-5)


def test_policy_and_each_target_keep_their_own_period():
    algorithm = build("td3", policy_period=2, actor_target_period=4, critic_target_period=3)
    practice = Practice(algorithm, Bandit(32))
    practice.collect()
    networks = (algorithm.policy.net, algorithm.target_net, algorithm.target_critics)
    moved = [[], [], []]
    for update in range(1, 9):
        before = [network.head_bias.clone() for network in networks]
        practice.update(1)
        for updates, network, bias in zip(moved, networks, before, strict=True):
            updates += [] if torch.equal(network.head_bias, bias) else [update]
    assert moved == [[2, 4, 6, 8], [4, 8], [3, 6]]


def test_the_limit_in_a_critics_units():
    assert discounted_limit(np.array([25.0]), 1000, 0.99) == pytest.approx(2.5, abs=1e-3)
    assert discounted_limit(np.array([25.0]), 1000, 1) == 25


@pytest.mark.parametrize("constraints", [1, 2])
@pytest.mark.parametrize("seed", range(8))
def test_cvpo_dual_meets_both_constraints_and_matches_the_primal(seed, constraints):
    q = np.random.default_rng(seed).normal(size=(16, 4, 1 + constraints))
    untouched, limit = q.copy(), q[..., 1:].mean(axis=(0, 1))
    weights, multiplier = e_step(q, limit, 0.02, 100)

    def kl(w):
        return (w * np.log(16 * w)).sum(0).mean()

    def values(w):
        return np.einsum("kb,kbs->s", w, q) / 4

    assert np.array_equal(q, untouched)
    assert kl(weights) == pytest.approx(0.02, abs=1e-3)
    excess = values(weights)[1:] - limit
    assert (excess < 1e-3).all() and (np.abs(excess[multiplier > 0]) < 1e-3).all()
    primal = optimize.minimize(
        lambda w: -values(w.reshape(16, 4))[0],
        np.full(64, 1 / 16),
        bounds=[(1e-6, 1)] * 64,
        constraints=[
            {"type": "eq", "fun": lambda w: w.reshape(16, 4).sum(0) - 1},
            {"type": "ineq", "fun": lambda w: 0.02 - kl(w.reshape(16, 4))},
            {"type": "ineq", "fun": lambda w: limit - values(w.reshape(16, 4))[1:]},
        ],
    )
    assert values(weights)[0] == pytest.approx(-primal.fun, abs=1e-3)


def test_cvpo_multiplier_stops_at_its_cap_when_the_limit_is_out_of_reach():
    q = np.random.default_rng(0).normal(size=(16, 4, 2)) * [30, 0.5]
    weights, multiplier = e_step(q, np.array([-100.0]), 0.02, 20)
    assert multiplier == pytest.approx([20])
    assert (weights * np.log(16 * weights)).sum(0).mean() == pytest.approx(0.02, abs=1e-3)


def test_novelty_is_high_far_from_what_it_has_seen():
    torch.manual_seed(0)
    novelty, near = Novelty(2, (32, 32)), 0.1 * torch.randn(128, 2)
    fixed = [parameter.clone() for parameter in novelty.fixed.parameters()]
    optimizer = torch.optim.Adam(novelty.parameters(), 0.01)
    for _ in range(100):
        optimizer.zero_grad()
        novelty.loss(near).backward()
        optimizer.step()
    assert novelty.bonus(near + 3).mean() > 5 * novelty.bonus(near).mean()
    assert all(map(torch.equal, fixed, novelty.fixed.parameters()))


def test_the_bonus_reaches_the_learners_reward_and_nothing_else():
    algorithm = build("sac-lag", rnd_weight=2, reward_scale=3, n_step=1, normalize_obs=False)
    practice = Practice(algorithm, Bandit(8, reward=constant_reward, cost=np.ones_like)).train(1)
    bonus = algorithm.novelty.bonus(torch.ones(1, 2)).item()
    assert bonus > 0
    sums = algorithm.replay(practice.buffer, 1).sums[0]
    assert sums.tolist() == pytest.approx([3 + 2 * bonus, 1])
    assert (practice.buffer.arrays["rew"][:8] == 1).all()
