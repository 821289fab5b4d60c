import numpy as np
import pytest
import torch
from gymnasium import spaces

from safebench.algorithms.model_based.pool import Pool, stack
from safebench.algorithms.model_based.settings import MBPOLagSettings
from safebench.algorithms.registry import METHODS
from safebench.common.errors import UsageError
from safebench.tasks.known_functions import KnownFunctions
from tests.support.bandit import Bandit, Practice, build, greedy_action
from tests.support.models import TINY_MODEL, true_bandit, with_model

QUICK = {"gamma": 0, "lr": 0.003, "critic_lr": 0.01, "hidden": (32, 32), "minibatch": 64}
QUICK |= {"steps": 5000, "alpha": 0.001, "tune_alpha": False, "real_share": 0}
QUICK |= {"normalize_obs": False}  # The one state would become all zeros.
QUICK |= {"rollouts": 200, "rollout_length": 1, "rollout_every": 100, "rounds_kept": 100}


def counting(obs, act, member):
    """Every step adds 1 to the state, earns the state and costs 1. Reaching 3 ends an episode."""
    return 1, obs[:, :1], 1, obs[:, :1] >= 2, 1e-9


def test_the_papers_hopper_schedule():
    settings = MBPOLagSettings(
        rollouts=100_000,
        rollout_length=1,
        final_rollout_length=15,
        lengthen_between=(20_000, 150_000),
        real_share=0.05,
    )
    assert [settings.length_at(step) for step in (0, 85_000, 10**6)] == [1, 8, 15]
    assert settings.pool_size(8) == 3_200_000
    assert settings.split(256) == (12, 244)


@pytest.mark.parametrize(
    "bad",
    [
        {"real_share": 1.1},
        {"holdout_share": 1},
        {"rollouts": -1},
        {"elites": 9},
        {"lengthen_between": [5, 5]},
        {"rnd_weight": 1},
    ],
)
def test_impossible_settings_are_refused_by_name(bad):
    with pytest.raises(UsageError, match=next(iter(bad))):
        METHODS["mbpo-lag"].checked_settings(bad)


def test_a_pool_keeps_the_newest_rows_whatever_its_capacity():
    pool = Pool(torch.device("cpu"))
    for first, capacity, kept in ((0, 4, [0, 1, 2]), (3, 5, [1, 2, 3, 4, 5]), (6, 2, [7, 8])):
        pool.add({"x": torch.arange(first, first + 3)}, capacity)
        assert pool.rows["x"].tolist() == kept


def test_rollouts_end_at_a_termination_and_bootstrap_at_their_length():
    algorithm = with_model("mbpo-lag", counting, n_step=2, gamma=0.5, cost_gamma=1)
    starts = torch.tensor([[1.0, 1], [-5, -5]])
    rows = algorithm._replayable(stack(list(algorithm.imagine(starts, 3))))
    found = torch.column_stack([rows["obs"][:, 0], rows["sums"], rows["discount"]])
    assert found.numpy() == pytest.approx(
        np.array(
            [
                [1, 1 + 0.5 * 2, 2, 0, 0],
                [-5, -5 - 0.5 * 4, 2, 0.25, 1],
                [2, 2, 1, 0, 0],
                [-4, -4 - 0.5 * 3, 2, 0.25, 1],
                [-3, -3, 1, 0.5, 1],
            ]
        )
    )
    assert rows["obs_next"][:, 0].tolist() == [3, -3, 3, -2, -2]


def test_history_moves_along_in_the_model():
    algorithm = with_model("mbpo-lag", counting, history=2)
    *_, last = algorithm.imagine(torch.tensor([[-5.0, -15, -6, -16]]), 2)
    assert last["obs_next"].tolist() == [[-3, -13, -4, -14]]


class Wide(Bandit):
    action_space = spaces.Box(2, 6, (1,))


def test_known_functions_overrule_the_model_and_get_the_tasks_own_actions():
    algorithm = with_model("mbpo-lag", counting, like=Wide)
    algorithm.known = KnownFunctions(
        reward=lambda obs, act, reached: act[:, 0],
        cost=lambda obs, act, reached: reached[:, 0] > 5,
        terminated=lambda obs, act, reached: obs[:, 0] < 1,
    )
    (step,) = algorithm.imagine(torch.tensor([[0.0, 0], [5, 5]]), 1)
    assert step["rew"].numpy() == pytest.approx(4 + 2 * step["act"][:, 0].numpy())
    assert step["cost"].tolist() == [[0], [1]]
    assert step["terminated"].tolist() == [True, False]


def test_every_minibatch_has_the_set_share_of_real_rows():
    settings = {"real_share": 0.25, "minibatch": 16, "n_step": 1, "rollout_length": 1}
    algorithm = with_model("mbpo-lag", counting, rollouts=25, rollout_chunk=10, **settings)
    practice = Practice(algorithm, Bandit(8)).train(1)
    assert len(algorithm.pool) == 25
    for batch in algorithm.minibatches(practice.buffer, 3):
        assert (batch.sums[:, 0] <= 0).tolist() == [True] * 4 + [False] * 12


def test_with_only_real_rows_it_is_sac_lag_and_never_fits():
    algorithm = build("mbpo-lag", real_share=1, **TINY_MODEL)
    Practice(algorithm, Bandit(8)).train(2)
    assert (algorithm.updates, algorithm.fits, len(algorithm.pool)) == (8, 0, 0)


def test_with_the_true_model_it_finds_the_constrained_optimum():
    algorithm = with_model("mbpo-lag", true_bandit, **QUICK)
    Practice(algorithm, Bandit(100)).train(100)
    assert greedy_action(algorithm)[0] == pytest.approx(0.4, abs=0.05)


@pytest.mark.slow
def test_with_a_learned_model_it_does_too_and_predicts_the_real_cost():
    fits = {"first_fit_updates": 300, "refit_updates": 30, "model_lr": 0.02}
    algorithm = build("mbpo-lag", **QUICK | TINY_MODEL | fits)
    losses = Practice(algorithm, Bandit(100)).train(100).losses
    assert greedy_action(algorithm)[0] == pytest.approx(0.4, abs=0.05)
    assert losses["predicted_cost"] == pytest.approx(losses["real_cost"], rel=0.05)
