"""Whole runs of the methods that have a model or a dataset."""

import csv

import numpy as np
import pytest

import safebench
from safebench.algorithms.registry import find_method
from safebench.common.errors import UsageError
from safebench.data.dataset import read_dataset, write_dataset
from safebench.evaluation.certificate import evaluate_run
from safebench.planning.datasets import with_normalised
from safebench.planning.plan import plan_run
from safebench.runs.folder import RunFolder
from safebench.runs.results import Score
from safebench.runs.trees import load_tree
from safebench.tasks.catalog import resolve_task
from safebench.training.api import train_folder
from tests.support.datasets import driven, episodes_of
from tests.support.envs import SavedDial
from tests.support.runs import ENVS, SMALL, advance, assert_same_run

ONLINE = ["mbpo-lag", "cmbpo", "svg-lag"]
OFFLINE = ["bc", "bc-safe", "bcq-lag", "cpq", "caps", "mopo-lag", "maple-lag"]
SIZES = SMALL | {"warmup_steps": 24, "updates_per_step": 0.1, "members": 2, "elites": 1}
SIZES |= {"model_hidden": [4], "first_fit_updates": 3, "model_minibatch": 8, "window": 3}
SIZES |= {"rollouts": 10, "rollout_length": 2, "rollout_every": 4, "refit_every": 40}
SIZES |= {"batch_steps": 32, "min_collect_steps": 16, "max_rollout_length": 3, "passes": 1}
SIZES |= {"model_episodes": 2, "memory": 4, "cg_iterations": 2}


@pytest.fixture
def tiny(tmp_path):
    random = np.random.default_rng(0)
    states = random.random((6, 11, 2), np.float32)
    seen, reached = states[:, :-1].reshape(60, 2), states[:, 1:].reshape(60, 2)
    data = episodes_of(random.random(60), 10, observations=seen, next_observations=reached)
    write_dataset(tmp_path / "data.hdf5", data)

    def arguments(algo, out, settings=None, **changes):
        fields = find_method(algo).settings.offered()
        sizes = {key: value for key, value in SIZES.items() if key in fields}
        sizes |= {"refit_updates": 2} if algo in ONLINE else {}
        budget = {"dataset": tmp_path / "data.hdf5", "steps": 12} if algo in OFFLINE else {}
        fixed = {"algo": algo, "task": f"{ENVS}:SavedDial", "cost_limit": 4, "steps": 144}
        own = {"out": tmp_path / out, "settings": sizes | (settings or {}), "device": "cpu"}
        return fixed | budget | own | changes

    return arguments


def state_of(out):
    return load_tree(RunFolder(out).checkpoints()[0])["state"]["algorithm"]


@pytest.mark.parametrize("algo", ONLINE + OFFLINE)
def test_a_resumed_run_is_the_same_run(tiny, tmp_path, algo):
    safebench.train(**tiny(algo, "whole"))
    for steps in (1, 2):
        advance(safebench.make_trainer(**tiny(algo, "parts")), steps).close()
    safebench.train(**tiny(algo, "parts"))
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
    assert not state_of(tmp_path / "whole").get("pool._extra_state", {}).get("rows")


@pytest.mark.parametrize("algo", ONLINE)
def test_the_models_error_and_cost_are_logged_and_its_steps_are_not_counted(tiny, tmp_path, algo):
    result = safebench.train(**tiny(algo, "run", {"history": 2}))
    columns = next(csv.reader((tmp_path / "run/progress.csv").read_text().splitlines()))
    assert {"loss.model_error", "loss.predicted_cost", "loss.real_cost"} <= set(columns)
    assert (result.env_steps, result.training.episodes) == (144, 14)


def test_a_fitted_model_is_reused_by_another_method(tiny, tmp_path):
    safebench.train(**tiny("svg-lag", "first"))
    safebench.train(**tiny("mopo-lag", "second", model_from=tmp_path / "first"))
    first, second = (
        {name: value for name, value in state_of(tmp_path / run).items() if name[:6] == "model."}
        for run in ("first", "second")
    )
    del first["model.elites"], second["model.elites"]  # Chosen afresh, on the new data.
    np.testing.assert_equal(first, second)
    for algo, settings, message in (("bc", {}, "bc has no"), ("cmbpo", {"members": 3}, "2, not 3")):
        with pytest.raises(UsageError, match=message):
            safebench.train(**tiny(algo, "third", settings, model_from=tmp_path / "first"))


def test_evaluation_never_feeds_training_and_the_dataset_never_changes(tiny, tmp_path):
    other = {"select_episodes": 7, "eval_task_args": {"cost": 100, "reward": -100}}
    trainer = safebench.make_trainer(**tiny("maple-lag", "other", other))
    buffer = trainer.params.buffer
    before = {name: values.copy() for name, values in buffer.arrays.items()}
    trainer.run()
    np.testing.assert_equal(buffer.arrays, before)
    safebench.train(**tiny("maple-lag", "plain", {"select_episodes": 0}))
    np.testing.assert_equal(state_of(tmp_path / "other"), state_of(tmp_path / "plain"))


def test_what_an_offline_result_holds(tiny, tmp_path):
    result = safebench.train(**tiny("mopo-lag", "run"))
    assert (result.env_steps, result.training.updates, result.training.total_cost) == (12, 12, None)
    info = result.scores[0].info
    assert set(info) == {"expected_reward", "expected_cost", "normalised_cost"}
    assert info["normalised_cost"] == result.cost[0] / 4
    _, later = evaluate_run(RunFolder(tmp_path / "run"), episodes=result.episodes)
    assert later.score.info["normalised_cost"] == info["normalised_cost"]


def test_a_loaded_recurrent_policy_remembers_as_it_did_in_evaluation(tiny, tmp_path):
    safebench.train(**tiny("maple-lag", "run", {"lr": 0.05}))
    policy, env = safebench.load_policy(tmp_path / "run"), SavedDial()
    rows = RunFolder(tmp_path / "run").episode_log.rows()
    for row in [row for row in rows if row["phase"] == "report"][:2]:
        (obs, _), total = env.reset(seed=int(row["seed"])), 0
        policy.reset()
        for _ in range(10):
            obs, reward, *_ = env.step(policy.act(obs))
            total += reward
        assert total == pytest.approx(float(row["reward"]), abs=1e-6)
    remembering = policy.act(obs)
    policy.reset()
    assert policy.act(obs) != remembering


def test_a_datasets_content_is_its_identity_and_the_run_keeps_it(tiny, tmp_path):
    advance(safebench.make_trainer(**tiny("bc", "run")), 1).close()
    renamed = (tmp_path / "data.hdf5").rename(tmp_path / "renamed.hdf5")
    advance(safebench.make_trainer(**tiny("bc", "run", dataset=renamed)), 1).close()
    write_dataset(renamed, episodes_of([0.1, 0.2]))
    with pytest.raises(UsageError, match=r"dataset\.hash"):
        safebench.train(**tiny("bc", "run", dataset=renamed))
    assert train_folder(tmp_path / "run").env_steps == 12


@pytest.mark.parametrize(
    ("algo", "data", "changes", "message"),
    [
        ("bc", None, {"dataset": None}, "is offline: give it a dataset"),
        ("bc", None, {"dataset": "nowhere.hdf5"}, "there is no dataset at"),
        ("bc", None, {"save_transitions": True}, "no transitions to save"),
        ("bc-safe", None, {"cost_limit": 0}, "nothing to imitate"),
        ("mopo-lag", None, {"settings": {"warmup_steps": 5}}, "has no setting 'warmup_steps'"),
        ("cpq", None, {"risk": "cvar:0.1"}, "cannot keep a cvar:0.1 limit"),
        ("caps", None, {"cost_limit": [1, 2]}, "handles one constraint"),
        ("svg-lag", None, {"dataset": "data.hdf5"}, "takes no dataset"),
        ("bc", episodes_of([0], size=3), {}, "observations of 3 values"),
        ("bc", episodes_of([0], costs=np.zeros((1, 2))), {}, "2 to a step"),
    ],
)
def test_bad_input_leaves_no_folder(tiny, tmp_path, algo, data, changes, message):
    if data:
        write_dataset(tmp_path / "data.hdf5", data)
    with pytest.raises(UsageError, match=message):
        safebench.train(**tiny(algo, "run", **changes))
    assert not (tmp_path / "run").exists()


def test_a_dataset_of_another_built_in_task_is_refused(tmp_path):
    data = episodes_of([0], task="SafetyPointGoal2-v0", constraints=("cost",))
    write_dataset(path := tmp_path / "data.hdf5", data)
    with pytest.raises(UsageError, match="collected on SafetyPointGoal2-v0"):
        plan_run(algo="bc", task="SafetyPointGoal1-v0", dataset=path)


@pytest.mark.parametrize(
    ("args", "cost", "limit", "expected"),
    [
        ({}, 20, 20, {"normalised_reward": 1, "normalised_cost": 1}),
        ({}, 0, 0, {"normalised_reward": 1, "normalised_cost": 1}),
        ({"hazards": 1}, 5, 20, {"normalised_cost": 0.25}),
    ],
)
def test_dsrls_scores(args, cost, limit, expected):
    score = Score.model_construct(reward=30.0711, cost=[cost], info={})
    found = with_normalised(score, resolve_task("SafetyPointGoal1-v0", args), [limit])
    assert found.info == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("algo", ["ppo-lag", "sac-lag"])
def test_training_saves_its_whole_episodes_once_even_through_a_kill(tiny, tmp_path, algo):
    task = {"task_args": {"lengths": [7, 10], "span": [2, 5]}, "save_transitions": True}
    safebench.train(**tiny(algo, "whole", {"history": 2}, **task))
    arguments = tiny(algo, "parts", {"history": 2}, **task)
    advance(safebench.make_trainer(**arguments), 2).close()
    advance(safebench.make_trainer(**arguments), 2)._release()  # No checkpoint of these steps.
    safebench.train(**arguments)
    data, again = (read_dataset(tmp_path / run / "transitions.hdf5") for run in ("whole", "parts"))
    assert data.hash() == again.hash()
    logged = RunFolder(tmp_path / "whole").episodes("train").sort_values("seed")
    assert data.totals()[0] == pytest.approx(logged["reward"].to_numpy(), rel=1e-5)
    assert data.costs == pytest.approx(data.actions)
    assert (data.next_observations[:, 0] == data.observations[:, 0] + 1).all()
    assert not RunFolder(tmp_path / "whole").steps_file.exists()


@pytest.mark.parametrize(("body", "message"), [("obs", r"shape \(3, 1\)"), ("obs[:, 9]", "bounds")])
def test_a_faulty_known_function_is_refused_before_training(tiny, tmp_path, body, message):
    (file := tmp_path / "faulty.py").write_text(
        "from tests.support.envs import Dial\n\n"
        f"class Own(Dial):\n    known_cost = staticmethod(lambda obs, act, obs_next: {body})\n"
    )
    with pytest.raises(UsageError, match=f"(?s)known_cost.*{message}"):
        safebench.train(**tiny("mbpo-lag", "run", task=f"{file}:Own"))
    assert not (tmp_path / "run").exists()


def test_a_dataset_of_another_variant_is_refused(tmp_path):
    task, short = "SafetyPointGoal1-v0", {"max_episode_steps": 200}
    data = driven(200, task=task, constraints=("cost",), task_args=short)
    write_dataset(path := tmp_path / "data.hdf5", data)
    assert plan_run(algo="bc", task=task, task_args=short, dataset=path).config.dataset
    with pytest.raises(UsageError, match=r"arguments \{'max_episode_steps': 200\}, not \{\}"):
        plan_run(algo="bc", task=task, dataset=path)
