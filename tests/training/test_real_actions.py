"""Choices, counts, mixtures and masks, from the first check to the exported file."""

import itertools
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy import stats

import safebench
from safebench.algorithms.policy import SafePolicy
from safebench.algorithms.registry import METHODS, ON
from safebench.common.errors import RunError, UsageError
from safebench.data.dataset import read_dataset
from safebench.extend import CostCollector, PPOLag, PPOLagSettings, Problem
from safebench.policy.acting import PolicyShape, describe_actions
from safebench.runs.folder import RunFolder
from safebench.tasks.catalog import resolve_task
from safebench.tasks.custom import environments
from safebench.tasks.custom.findings import examine
from tests.support import plants
from tests.support.runs import advance, assert_same_run, train, trainer_for


def on(plant, /, **task_args):
    return {"task": f"{plants.__file__}:{plant}", "task_args": task_args}


def policy_with_outputs(space, outputs, masked=False):
    """Its outputs are the same in every state."""
    kind = "mixed" if isinstance(space, spaces.Tuple) else "gaussian"
    plain = {"observation_size": 1, "hidden": (), "activation": "relu", "normalize_obs": False}
    shape = PolicyShape(kind=kind, action_space=describe_actions(space), masked=masked, **plain)
    policy = SafePolicy(shape)
    policy.net.head_weight.data.zero_()
    policy.net.head_bias.data[:, 0] = torch.tensor(outputs)
    return policy


def test_a_mixtures_draws_and_densities_are_those_of_its_independent_parts():
    space = spaces.Tuple([spaces.Discrete(3, start=4), spaces.Box(0, 10), spaces.Discrete(2)])
    policy = policy_with_outputs(space, [0.2, *np.log([1, 5, 3]), *np.log([1, 4])], masked=True)
    inputs = np.tile(np.float32([0, 1, 0, 1, 1, 1]), (4000, 1))
    chances = np.array([0.25, 0, 0.75]), np.array([0.2, 0.8])
    actor = policy.actor()
    act = actor.choose(inputs, np.random.default_rng(0))
    for first, second in itertools.product(range(3), range(2)):
        share = (act[:, 1:] == [first, second]).all(axis=1).mean()
        assert share == pytest.approx(chances[0][first] * chances[1][second], rel=0.15)
    assert (act[:, 0].mean(), act[:, 0].std()) == pytest.approx((0.2, 0.5), abs=0.02)
    assert actor.to_environment(actor.choose(inputs[:1], None))[0] == pytest.approx([6, 6, 1])

    found, (amount, first, second) = policy.distribution(torch.tensor(inputs)), act.T
    density = stats.norm(0.2, 0.5).pdf(amount) * chances[0][first.astype(int)]
    density *= chances[1][second.astype(int)]
    assert found.log_prob(torch.tensor(act)).exp().detach() == pytest.approx(density, rel=1e-4)
    entropy = stats.norm(0.2, 0.5).entropy() + sum(map(stats.entropy, chances))
    assert found.entropy()[0].item() == pytest.approx(entropy)
    even = policy_with_outputs(space, [0.0] * 6, masked=True).distribution(torch.tensor(inputs))
    kl = 0.08 + stats.entropy(chances[0], [1, 0, 1]) + stats.entropy(chances[1], [1, 1])
    assert found.kl(even)[0].item() == pytest.approx(kl, rel=1e-5)
    assert found.overshoot().item() == 0  # A barred option is not pushed to be likelier.


def test_each_count_gets_an_equal_share_of_a_policys_range():
    actor = policy_with_outputs(spaces.Box(1, 4, (1,), np.int32), [0.0]).actor()
    act = np.float32([-3, -0.99, -0.51, -0.49, -0.01, 0.01, 0.49, 0.51, 1, 3])[:, None]
    counts = actor.to_environment(act)
    assert counts.dtype == np.int32 and counts[:, 0].tolist() == [1, 1, 1, 2, 2, 3, 3, 4, 4, 4]


@pytest.mark.parametrize("algo", [name for name, each in METHODS.items() if each.kind == ON])
def test_every_on_policy_method_learns_a_masked_mixture(algo):
    with trainer_for(None, algo, **on("BarredLines")) as trainer:
        before = trainer.algorithm.policy.weights()
        after = advance(trainer, 3).algorithm.policy.weights()
    assert all(np.isfinite(values).all() for values in after.values())
    assert (before["net.head_bias"] != after["net.head_bias"]).all()


@pytest.mark.parametrize(
    ("algo", "task"),
    [
        ("ppo-lag", on("Switches")),
        ("td3-lag", on("Crates")),
        ("sac-lag", on("Gears", tells="method")),
        ("trpo-lag", on("BarredLines")),
    ],
)
def test_a_run_resumes_exactly_and_exports(tmp_path, algo, task):
    whole = train(tmp_path / "whole", algo, cost_limit=20, **task)
    with trainer_for(tmp_path / "cut", algo, cost_limit=20, **task) as trainer:
        advance(trainer, 3)
    assert_same_run(whole.path, train(tmp_path / "cut", algo, cost_limit=20, **task).path)
    assert safebench.export(whole.path, tmp_path / "p.onnx").error < 1e-5


@pytest.mark.parametrize(
    "task",
    [
        on("vector"),
        on("vector", tells="method"),
        on("vector", plant="BarredLines"),
        on("vector", plant="SwitchAndValve"),
    ],
)
def test_a_vector_environments_idle_rows_keep_to_their_masks_too(tmp_path, task):
    config = train(tmp_path, **task).record().config
    assert config.masked == (task["task_args"].get("plant") != "SwitchAndValve")


@pytest.mark.parametrize(
    ("algo", "task", "settings", "message"),
    [
        ("td3-lag", on("Gears"), {}, "Discrete actions. Use ppo-lag or sac-lag"),
        ("wcsac", on("Gears"), {}, "Discrete actions. Use ppo-lag or sac-lag"),
        ("sac-lag", on("Speeds"), {}, "mixed actions. Use ppo-lag,"),
        ("ppo-lag", on("Gears"), {"action_repeat": 2}, "a held action may become barred"),
        ("ppo-lag", on("Gears", tells="steps"), {}, "must give it from reset"),
    ],
)
def test_what_cannot_be_taken_is_refused_with_what_can(tmp_path, algo, task, settings, message):
    with pytest.raises(UsageError, match=message):
        train(tmp_path / "run", algo, settings=settings, **task)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("place", "named"),
    [
        ("observation", "observation['action_mask']"),
        ("attribute", "action_masks"),
        ("plural", "info['action_masks']"),
        ("late", "info['action_mask']"),
        ("nowhere", None),
    ],
)
def test_a_mask_that_is_not_read_is_noted(place, named):
    task = resolve_task(on("MisplacedMask")["task"], {"place": place})
    notes = [found.text.partition(" is not heeded")[0] for found in examine(task)]
    assert notes == [f"Its {named}"] * bool(named)


def test_the_registry_knows_the_actions_of_each_method():
    assert all(each.action_kinds == each.load().action_kinds for each in METHODS.values())


def test_a_loaded_policy_needs_the_mask_and_keeps_to_it(tmp_path):
    run = train(tmp_path, **on("Gears"), save_transitions=True)
    assert read_dataset(run.transitions_file).observations.shape[1] == 2
    policy, seen = safebench.load_policy(tmp_path), np.ones(2, np.float32)
    for gear, mask in enumerate(np.eye(4)):
        assert {policy.act(seen, sample=each, action_mask=mask) for each in (0, 1)} == {gear}
    with pytest.raises(UsageError, match="pass its present mask"):
        policy.act(seen)


def test_a_run_from_before_masks_were_read_goes_on_without_them(tmp_path, monkeypatch):
    monkeypatch.setattr(plants.Gears, "speeds", lambda self, action: np.array([action] * 2))
    task, first_step = {"task": "tests.support.plants:Gears"}, environments._first_step
    with monkeypatch.context() as earlier:
        earlier.setattr(environments, "_first_step", lambda copies, _: first_step(copies, False))
        with trainer_for(tmp_path, **task) as trainer:
            advance(trainer, 2)
    assert train(tmp_path, **task).is_finished() and not RunFolder(tmp_path).record().config.masked
    assert safebench.certify(tmp_path, max_cost=20, episodes=5).episodes == 5


def test_a_controller_is_shown_the_mask_and_held_to_it(tmp_path):
    def score(name, plant):
        given = {"controller": f"{plants.__file__}:{name}", "out": tmp_path / name, "episodes": 2}
        return safebench.score(**given, **on(plant), cost_limit=20)

    assert score("top_allowed_gear", "Gears").cost == [13]
    assert 16.6 < score("follow", "SwitchAndValve").reward < 20
    with pytest.raises(RunError, match="top_gear: it returned 3, which the action mask bars"):
        score("top_gear", "Gears")


def test_other_libraries_get_the_mask_and_give_nested_actions():
    env = safebench.make(on("BarredLines")["task"])
    obs, info = env.reset(seed=0)
    assert obs.shape == (2,) and info["action_mask"].tolist() == [0, 1, 1, 1, 1, 0, 1, 1]
    assert env.step((1, [0.5], 0))[-1]["action_mask"].tolist() == [1, 0, 1, 1, 1, 1, 0, 1]
    for envs in (safebench.make_vec(on("BarredLines")["task"], 3), plants.vector("BarredLines")):
        envs.reset(seed=0)
        assert envs.step((np.ones(3, int), np.ones((3, 1), "f"), np.zeros(3, int)))[0].shape == (
            3,
            2,
        )
        algorithm = PPOLag(Problem.of(envs, 1), PPOLagSettings())
        assert len(CostCollector(algorithm, envs).collect(n_episode=3).episodes) == 3


PLAYER = """
import json, runpy, sys
sys.modules["safebench"] = sys.modules["torch"] = None
import numpy as np, onnxruntime

env, actions = runpy.run_path(sys.argv[1])[sys.argv[2]](), []
session = onnxruntime.InferenceSession("p.onnx")
names = [output.name for output in session.get_outputs()]
for seed in range(3):
    (obs, info), ended = env.reset(seed=seed), False
    while not ended:
        feed = {"observation": obs[None]}
        feed |= {"action_mask": info["action_mask"][None] > 0} if "action_mask" in info else {}
        out = {name: values[0] for name, values in zip(names, session.run(None, feed))}
        action = out.get("action", {name.partition(".")[2]: out[name] for name in out})
        obs, _, _, ended, info = env.step(action)
        actions.append(np.concatenate(list(out.values()), axis=None).tolist())
print(json.dumps(actions))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "plant", "steps", "optimum"),
    [
        # One step in sixteen demands top speed of both. A limit of 5 allows that.
        ("ppo-lag", "Speeds", 60_000, 20),
        ("ppo-lag", "Crates", 60_000, 20),
        ("ppo-frontier", "SwitchAndValve", 200_000, 20 * (1 - 0.5 / 6)),
        # The best speed lies between the demands, which differ by 1.25 on average.
        ("sac-lag", "Gears", 16_000, 20 * (1 - 1.25 / 6) - 7 / 16 / 3),
    ],
)
def test_it_is_learned_and_plays_alike_without_safebench(tmp_path, algo, plant, steps, optimum):
    run, environment = tmp_path / "run", getattr(plants, plant)()
    given = {"algo": algo, "steps": steps, "cost_limit": 5, "max_cost": 20, "seed": 100}
    result = safebench.train(**given, **on(plant), out=run)
    assert result.verdict == "safe" and result.reward > 0.95 * optimum
    safebench.export(run, tmp_path / "p.onnx")
    command = [sys.executable, "-I", "-c", PLAYER, plants.__file__, plant]
    played = json.loads(subprocess.check_output(command, cwd=tmp_path))
    policy, expected = safebench.load_policy(run), []
    for seed in range(3):
        obs, info = environment.reset(seed=seed)
        for _ in range(plants.STEPS):
            expected.append(policy.act(obs, action_mask=info.get("action_mask")))
            obs, *_, info = environment.step(expected[-1])
    np.testing.assert_allclose(played, policy.actions.rows(expected), atol=1e-4, rtol=0)
