import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import safebench
from safebench.algorithms.distributions import Gaussian
from safebench.algorithms.on_policy.base import Rollout
from safebench.algorithms.policy import SafePolicy
from safebench.cli.main import main
from safebench.common.errors import UsageError
from safebench.data import seeds
from safebench.harness import jobs, layout
from safebench.harness.suite import load_suite
from safebench.policy.acting import PolicyShape
from safebench.policy.actor import Actor
from safebench.policy.preference import at_preference, drawn, encoded, price_at
from safebench.runs.folder import RunFolder, find_runs
from safebench.training.calibrating import NO_PREFERENCE
from tests.support.bandit import Bandit, Practice, build
from tests.support.runs import (
    ENVS,
    MANY,
    SMALL,
    advance,
    assert_same_run,
    contents,
    train,
    trainer_for,
)
from tests.support.suites import write_suite

METHODS = ["ppo-frontier", "td3-frontier"]
HEADWIND = f"{ENVS.with_name('risky_envs.py')}:Headwind"


@given(
    hidden=st.sampled_from([(), (5,), (5, 4)]),
    history=st.integers(1, 3),
    budgets=st.integers(0, 2),
    encoding=st.sampled_from([0, 3]),
    preference=st.lists(st.floats(0, 1), min_size=1, max_size=3),
)
def test_a_preference_can_be_folded_into_an_ordinary_policy(preference, **options):
    options |= {"action_space": {"low": [-1, -1], "high": [1, 1], "dtype": "float32"}}
    options |= {"kind": "gaussian", "observation_size": 3, "activation": "tanh"}
    shape = PolicyShape(**options, normalize_obs=True, preferences=len(preference))
    torch.manual_seed(0)
    weights = SafePolicy(shape).weights() | {"preference": np.array(preference)}
    folded = at_preference({"shape": shape.model_dump(), "weights": weights})
    plain = PolicyShape(**folded["shape"])
    assert folded["weights"].keys() == SafePolicy(plain).weights().keys()
    obs = np.random.default_rng(0).normal(size=(4, 3))
    actors = Actor(shape, weights), Actor(plain, folded["weights"])
    first, second = (actor.choose(actor.first_input(obs), None) for actor in actors)
    np.testing.assert_allclose(first, second, atol=1e-6)


@given(seed=st.integers(0, 2**32 - 1), first=st.integers(0, 10**6))
def test_successive_episodes_spread_evenly_over_the_preferences(seed, first):
    found = drawn(seeds.episode_seeds(seed, "train", first, 64), 3)
    for column in found.T:
        assert np.abs(np.histogram(column, 4, (0, 1))[0] - 16).max() <= 3
    assert np.abs(np.corrcoef(found.T) - np.eye(3)).max() < 0.35


def test_history_can_hold_the_changes_between_observations():
    actor = build("td3", history=3, observe_changes=True).policy.actor()
    inputs = actor.first_input(np.array([[1.0, 2]]))
    assert inputs.tolist() == [[1, 2, 0, 0, 0, 0]]
    for obs in ([[4.0, 1]], [[5.0, 5]]):
        inputs = actor.next_input(inputs, None, np.array(obs), None)
    assert inputs.tolist() == [[5, 5, 1, 4, 3, -1]]


@pytest.mark.parametrize("algo", METHODS)
def test_each_row_is_learned_from_under_its_own_episodes_multiplier(algo):
    practice = Practice(algorithm := build(algo, steps=2000), Bandit(16), rows=2).train(20)
    algorithm.follow_limit()
    stored = practice.buffer.tensors()["obs"][:16]
    batch = type("Batch", (), {"features": algorithm.policy.features(stored)})
    w = algorithm.preferences_of(batch.features).numpy()
    np.testing.assert_allclose(encoded(w), stored[:, -2:], atol=1e-5)
    found = algorithm.row_multipliers(None, batch).numpy() / algorithm.weight_of_price()
    np.testing.assert_allclose(found, price_at(algorithm.policy.weights(), w), rtol=1e-3, atol=1e-5)
    assert found.max() > 1.5 * found.min()


def rollout_of(cost_of, std=0.5, rows=200_000):
    """One-step episodes of actions round 0.5, whose critic is exact."""
    act = 0.5 + std * torch.randn(rows, 1, generator=torch.Generator().manual_seed(0))
    old, cost = Gaussian(torch.full_like(act, 0.5), torch.tensor([[std]]).log()), cost_of(act)
    features = torch.zeros(rows, 4)
    rollout = Rollout(features, act, old.log_prob(act), act[:, 0], cost - cost.mean(), old)
    return rollout.fetching({"cost": cost}.get)


@pytest.mark.parametrize(
    ("cost_of", "elasticity"),
    [
        (lambda act: act + 5, 0),
        (lambda act: act**2, 1),  # 2σ² / (μ² + σ²)
        (lambda act: (act > 1.5).float(), 2 * norm.pdf(2) / norm.sf(2)),
        (lambda act: 5 - act**2, 0),  # Noise that lowers cost is no reason to aim higher.
        (lambda act: 0 * act, 0),
    ],
)
def test_ppos_range_allows_for_the_cost_that_its_noise_causes(cost_of, elasticity):
    algorithm = build("ppo-frontier", 3)
    algorithm.follow_limit()
    before = algorithm._targets()
    algorithm.advantage(rollout_of(cost_of))
    np.testing.assert_allclose(np.log(algorithm._targets() / before), 0.9 * elasticity, atol=0.1)


@pytest.mark.parametrize(
    ("limit", "progress", "targets"),
    [(0, 0, [0.8, 0.24]), (0, 0.45, [0.4, 0.12]), (0, 0.9, [0.03, 0.002]), (1, 0, [0.03, 0.002])],
)
def test_a_limit_on_any_break_tightens_as_ppos_noise_fades(limit, progress, targets):
    algorithm = build("ppo-frontier", limit)
    algorithm.limits.risk, algorithm.progress = "chance:0.01", progress
    algorithm._band_sums[:], algorithm._band_counts[:] = 8, 10
    assert algorithm._targets()[:, 0] == pytest.approx(targets)


@pytest.mark.parametrize("algo", METHODS)
def test_calibrating_gives_what_training_for_that_limit_would(tmp_path, algo):
    first = train(tmp_path / "first", algo)
    before = contents(first.path)
    result = safebench.calibrate(first.path, cost_limit=5, risk="cvar:0.5", out=tmp_path / "new")
    settings = {"training_limit": [3], "training_risk": "mean"}
    train(tmp_path / "afresh", algo, settings=settings, cost_limit=5, risk="cvar:0.5")
    assert (result.cost_limit, result.risk, result.env_steps) == ([5], "cvar:0.5", 192)
    assert_same_run(tmp_path / "new", tmp_path / "afresh")
    assert contents(first.path) == before
    new = RunFolder(tmp_path / "new")
    assert [each.from_env_steps for each in new.record().stretches] == [0, 192]
    safebench.calibrate(new.path, cost_limit=3, risk="mean", out=tmp_path / "back")
    assert_same_run(first.path, tmp_path / "back")


def test_calibration_episodes_are_counted_as_selection_and_never_reported(tmp_path):
    run = train(tmp_path, "ppo-frontier")
    chosen, reported = run.episodes("select"), run.episodes("report")
    assert chosen.length.sum() == run.result().training.selection_steps
    assert chosen.seed[chosen.env_steps == 192].nunique() > 26
    assert not set(chosen.seed) & set(reported.seed)


def test_short_episodes_with_no_time_limit_are_calibrated_on_twice_the_runs_steps(tmp_path):
    trainer = safebench.make_trainer(
        algo="ppo-frontier", task=HEADWIND, cost_limit=1, steps=8192, out=tmp_path
    )
    trainer.run()
    chosen = RunFolder(tmp_path).episodes("select").query("env_steps == 8192")
    # The throttle alone decides reward, so equal rewards are of one preference.
    assert chosen.reward.value_counts().max() > 2 * 8192 / 4 / 20


def test_curves_are_of_the_runs_limit_and_the_training_cost_is_of_all_episodes(tmp_path):
    run = train(tmp_path, "ppo-frontier", steps=2000)
    logged = run.episodes("train")
    assert 0.1 * len(logged) < run.progress().train_episodes.sum() < 0.4 * len(logged)
    assert run.result().training.total_cost[0] == pytest.approx(logged.cost.sum())


def test_a_limit_that_no_multiplier_keeps_is_said_so_and_not_passed_on(tmp_path, caplog):
    run = train(tmp_path / "a", "ppo-frontier", task_args={"cost": 1.0})
    assert not run.result().frontier.keeps_limit
    assert NO_PREFERENCE in run.record().notes
    assert NO_PREFERENCE in caplog.text
    safebench.calibrate(run.path, cost_limit=200, out=tmp_path / "b")
    assert NO_PREFERENCE not in RunFolder(tmp_path / "b").record().notes


def test_a_calibrated_run_gives_back_its_own_policy_and_only_true_remarks(tmp_path):
    first = train(tmp_path / "first", "ppo-frontier", task=HEADWIND, steps=2000)
    observation = [safebench.make(HEADWIND).reset(seed=0)[0]]
    for limit in (1e-4, 1e4):
        result = safebench.calibrate(
            first.path, cost_limit=limit, out=(out := tmp_path / f"{limit}")
        )
        assert result.frontier.price is None
        assert not any("Resumed" in note for note in RunFolder(out).record().notes)
        algorithm = safebench.load_algorithm(out)
        shown = algorithm.preferences_of(algorithm.features_of(observation))
        assert shown[0].tolist() == pytest.approx(result.frontier.preference, abs=1e-6)


def test_what_cannot_be_calibrated_is_refused_and_leaves_nothing(tmp_path):
    good, out = train(tmp_path / "good", "ppo-frontier"), tmp_path / "out"
    trainer_for(tmp_path / "unfinished", "ppo-frontier").close()
    for run, arguments, message in [
        (train(tmp_path / "lag").path, {}, "Only a frontier method"),
        (tmp_path / "unfinished", {}, "has not finished"),
        (good.path, {"cost_limit": [1, 2]}, "one limit for each"),
        (good.path, {"cost_limit": -1}, "at least 0"),
        (good.path, {"risk": "often"}, "the risk must be"),
        (good.path, {"out": good.path / "inner"}, "must lie outside"),
        (good.path, {"out": tmp_path / "lag"}, "holds another run"),
    ]:
        with pytest.raises(UsageError, match=message):
            safebench.calibrate(run, **{"cost_limit": 1, "out": out} | arguments)
    good.checkpoints()[0].unlink()
    with pytest.raises(UsageError, match="no longer has its checkpoint"):
        safebench.calibrate(good.path, cost_limit=1, out=out)
    assert not out.exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"reach": [3, 0.2]}, "reach"), ({"training_limit": [1, 2]}, "needs 1 number")],
)
def test_settings_that_make_no_range_are_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        trainer_for(None, "ppo-frontier", settings=settings)


def test_the_command_writes_the_frontier_as_a_table_and_a_plot(tmp_path, capsys):
    run, out = train(tmp_path / "a", "ppo-frontier", env="Switches"), tmp_path / "b"
    assert main(["calibrate", str(run.path), "--cost-limit", "70", "--out", str(out)]) == 0
    assert "(limit 70)" in capsys.readouterr().out
    table, points = pd.read_csv(out / "frontier.csv"), RunFolder(out).result().frontier.points
    assert table.reward.tolist() == pytest.approx([point.reward.mean for point in points])
    assert table.cost_high.tolist() == pytest.approx([point.cost[0].high for point in points])
    assert (out / "frontier.png").read_bytes().startswith(b"\x89PNG")
    assert main(["evaluate", str(out), "--episodes", "9"]) == 0
    assert RunFolder(out).result().frontier.points == points


def test_a_suite_trains_once_for_all_its_limits_and_its_rows_say_so(tmp_path, capsys):
    suite = {"algorithms": "ppo-frontier", "tasks": f"{ENVS}:SavedDial", "seeds": 2, "steps": 192}
    file = write_suite(tmp_path, json.dumps(suite | {"cost_limits": [0.1, 3, 6], "set": SMALL}))
    assert main(["run", str(file), "--out", str(tmp_path / "out"), "--jobs", "2"]) == 0
    records = [run.record() for run in find_runs([tmp_path / "out"])]
    assert sorted(each.stretches[-1].from_env_steps for each in records) == [0] * 2 + [192] * 4
    assert {tuple(each.config.training_criterion().limit) for each in records} == {(3,)}
    assert records[0].config.settings["reach"][0] <= 0.1 / 3
    printed = " ".join(capsys.readouterr().out.split())
    assert "calibrated from a training for another limit" in printed
    assert "on purpose in training" in printed
    shard = jobs.take_shard(layout.locate(load_suite(file).jobs, tmp_path), slice(0, None, 2))
    assert (len(shard), len({run.config.seed for run in shard})) == (3, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "steps", "risk", "scale"),
    [
        ("ppo-frontier", "200k", "cvar:0.2", 1000),
        ("td3-frontier", "30k", "mean", 0.001),
        (f"{ENVS.parents[2]}/examples/sac_frontier.py:SACFrontier", "30k", "chance:0.1", 1),
    ],
)
def test_one_run_finds_the_optimum_at_two_limits(tmp_path, algo, steps, risk, scale):
    from tests.support.risky_envs import Headwind

    task = {"task": HEADWIND, "task_args": {"cost_scale": scale}, "risk": risk}
    first = safebench.train(algo=algo, **task, cost_limit=scale, steps=steps, out=tmp_path / "a")
    second = safebench.calibrate(tmp_path / "a", cost_limit=0.6 * scale, out=tmp_path / "b")
    for result in (first, second):
        best = Headwind(cost_scale=scale).best_reward(risk, result.cost_limit[0])
        assert result.verdict != "unsafe"
        assert 0.85 * best < result.reward < 1.02 * best


def test_a_calibrated_run_is_judged_by_its_own_limit_and_not_by_a_live_one(tmp_path):
    """Every episode costs 10."""
    trainer = trainer_for(tmp_path / "a", "ppo-frontier", task_args={"cost": 1.0}, settings=MANY)
    advance(trainer, 2).set(cost_limit=200)
    assert trainer.run().cost_limit == [200]
    result = safebench.calibrate(tmp_path / "a", cost_limit=3, out=tmp_path / "b")
    assert (result.cost_limit, result.verdict) == ([3], "unsafe")
