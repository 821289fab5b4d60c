"""ONNX files against the policies that they were made from."""

import json
import operator
import subprocess
import sys
from contextlib import nullcontext
from functools import reduce
from typing import get_args

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import safebench
from safebench.algorithms.networks import MLP
from safebench.algorithms.policy import SafePolicy
from safebench.algorithms.registry import METHODS
from safebench.cli.main import main
from safebench.common.errors import RunError
from safebench.policy import onnx_graph
from safebench.policy.acting import PolicyShape, describe_actions
from safebench.policy.files import LoadedPolicy, pack_policy
from safebench.tasks.custom import findings
from tests.support import envs, faulty_envs, plants
from tests.support.runs import ENVS, train

OBSERVATIONS = [
    spaces.Box(-3, 5, (2, 2)),
    spaces.Discrete(3, start=-1),
    spaces.Dict(
        level=spaces.Box(0, 9, (), np.float64),
        parts=spaces.Tuple([spaces.MultiDiscrete([2, 3], start=[4, 0]), spaces.MultiBinary(2)]),
    ),
]
RANGE = spaces.Box(np.float32([[-1, 2]]), np.float32([[0, 5]]))
COUNTS = spaces.Box(np.array([-1, 2]), np.array([1, 9]), dtype=np.int32)


@st.composite
def policies(draw):
    """Any shape of policy, with weights that are far from their first ones."""
    space = draw(st.sampled_from(OBSERVATIONS))
    kind = draw(st.sampled_from(get_args(PolicyShape.model_fields["kind"].annotation)))
    extra = draw(st.sampled_from([{}, {"budgets": 2}, {"memory": 3, "context": 2}]))
    extra = {"perturbed": {"perturbation": 0.5}, "switching": {"budgets": 1}}.get(kind, extra)
    kind = "squashed" if "memory" in extra else kind
    actions = {"categorical": [spaces.Discrete(4, start=2)], "mixed": plants.MIXED}
    actions = draw(st.sampled_from(actions.get(kind, [RANGE, COUNTS])))
    masked = kind in ("categorical", "mixed") and draw(st.booleans())
    shape = PolicyShape(
        kind=kind,
        masked=masked,
        observation_size=spaces.flatdim(space),
        action_space=describe_actions(actions),
        hidden=draw(st.sampled_from([(), (5,), (6, 4)])),
        activation=draw(st.sampled_from(["relu", "tanh"])),
        normalize_obs=draw(st.booleans()),
        history=draw(st.integers(1, 3)),
        changes=draw(st.booleans()),
        action_repeat=1 if kind == "switching" or masked else draw(st.integers(1, 3)),
        **extra,
    )
    random = np.random.default_rng(draw(st.integers(0, 99)))
    network, layers = (
        SafePolicy(shape),
        (shape.hidden, 2 if kind == "perturbed" else 1, shape.activation),
    )
    if kind == "perturbed":
        network.decoder = MLP(network.input_size + 4, *layers)
    if kind == "switching":
        network.critics = MLP(network.input_size + 2, *layers, members=4)
    weights = {
        name: random.normal(0, 0.5, value.shape).astype(np.float32)
        for name, value in network.weights().items()
    } | {"horizon": np.array(9.0), "cost_gamma": np.array(0.9)}
    return space, shape, weights | {"budget": np.float32([4, 0])[: shape.budgets]}


@settings(max_examples=100)
@given(policies())
def test_the_graph_acts_as_the_policy_does_in_two_episodes_at_once(policy):
    space, shape, weights = policy
    loaded = [LoadedPolicy(pack_policy(shape, weights, space, 0)) for _ in range(2)]
    leaves, random = loaded[0].observations.leaves, np.random.default_rng(0)
    graph = onnx_graph.policy_graph(shape, weights, leaves)
    session = onnxruntime.InferenceSession(graph.model().SerializeToString())
    feed = {port.name: np.zeros((2, *port.shape), port.dtype) for port in graph.inputs}
    space.seed(0)
    for step in range(12):
        if step == 4:  # The second episode starts anew.
            loaded[1].reset()
            for values in feed.values():
                values[1] = 0
        obs, cost = (
            [space.sample(), space.sample()],
            (random.random((2, 2)) * (random.random(2) < 0.5))[:, : shape.budgets],
        )
        for leaf in leaves:
            feed[leaf.dotted_name][:] = [reduce(operator.getitem, leaf.keys, o) for o in obs]
        feed |= {"cost": np.float32(cost)} if shape.budgets else {}
        masks = [plants.any_mask(shape.actions, random) if shape.masked else None for _ in obs]
        feed |= {"action_mask": np.array(masks, bool)} if shape.masked else {}
        found = dict(zip([p.name for p in graph.outputs], session.run(None, feed), strict=True))
        for place, each in enumerate(loaded):
            action = each.act(obs[place], cost[place], action_mask=masks[place])
            assert shape.actions.space.contains(action)
            for leaf in shape.actions.leaves:
                expected = reduce(operator.getitem, leaf.keys, action)
                np.testing.assert_allclose(found[leaf.dotted_name][place], expected, 0, 1e-4)
        feed = {name: found.get(f"next_{name}", values) for name, values in feed.items()}


@pytest.fixture(scope="module")
def switches(tmp_path_factory):
    return train(
        tmp_path_factory.mktemp("run"),
        env="Switches",
        cost_limit=100,
        settings={"action_repeat": 2},
    ).path


def test_the_stored_vectors_and_description_fit_the_file(switches, tmp_path):
    assert main(["export", str(switches), "--out", str(tmp_path / "p.onnx")]) == 0
    session = onnxruntime.InferenceSession(tmp_path / "p.onnx")
    described = json.loads((tmp_path / "p.description.json").read_text())
    ports = {port["name"]: port for port in described["inputs"]}
    assert list(ports) == ["observation.mode", "observation.place", "step", "held_action"]
    assert [ports["observation.mode"][key] for key in ("shape", "low", "high")] == [["N"], 1, 3]
    steps = json.loads((tmp_path / "p.vectors.json").read_text())["steps"]
    assert len(steps) == 10
    for step in steps:
        feed = {name: np.array(step["inputs"][name], ports[name]["dtype"]) for name in ports}
        assert session.run(["action"], feed)[0].tolist() == step["outputs"]["action"]


def test_a_file_that_acts_otherwise_is_not_written(switches, tmp_path, monkeypatch):
    monkeypatch.setattr(LoadedPolicy, "act", lambda self, obs, cost: 5 + obs["mode"] % 3)
    with pytest.raises(RunError, match="from the policy's"):
        safebench.export(switches, tmp_path / "p.onnx")
    assert not list(tmp_path.iterdir())


def test_a_loaded_policy_warns_of_an_observation_outside_its_space(switches, recwarn):
    policy = safebench.load_policy(switches)
    policy.act({"mode": 1, "place": [1, -1]})
    assert not recwarn
    with pytest.warns(RuntimeWarning, match=r"observation\['place'\]\[1\] is outside"):
        policy.act({"mode": 1, "place": [0, -1.1]})


PLAYER = """
import json, runpy, sys
sys.modules["safebench"] = sys.modules["torch"] = None
import numpy as np, onnxruntime

env = runpy.run_path(sys.argv[1])[sys.argv[2]]()
session, actions = onnxruntime.InferenceSession("p.onnx"), []
ports = json.load(open("p.description.json"))["inputs"]
for seed in range(3):
    feed = {p["name"]: np.zeros([1, *p["shape"][1:]], p["dtype"]) for p in ports}
    (obs, info), ended = env.reset(seed=seed), False
    while not ended:
        named = {f"observation.{k}": v for k, v in obs.items()} if isinstance(obs, dict) else {}
        for name, value in (named | {"observation": obs, "cost": info.get("cost", 0)}).items():
            if name in feed:
                feed[name][0] = value
        out = dict(zip([o.name for o in session.get_outputs()], session.run(None, feed)))
        feed = {name: out.get(f"next_{name}", value) for name, value in feed.items()}
        obs, _, ended, _, info = env.step(out["action"][0])
        actions.append(out["action"][0].tolist())
print(json.dumps(actions))
"""
TINY_MODEL = {"model_hidden": [8], "members": 2, "elites": 2}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        ("ppo-lag", "Dial", {}),
        ("ppo-lag", "Switches", {"history": 2}),
        ("ppo-saute", "Dial", {"action_repeat": 3, "history": 2}),
        ("sac-lag", "Dial", {"observe_budget": True}),
        ("td3-lag", "Dial", {"action_repeat": 2}),
        ("maple-lag", "Dial", TINY_MODEL),
        ("bcq-lag", "Dial", {"history": 2}),
        ("td3-frontier", "Dial", {"history": 2}),
        ("cpq", "Dial", {}),
        ("fcsrl", "Dial", {"history": 2}),
        ("caps", "Dial", {"history": 2}),
    ],
)
def test_a_process_without_safebench_plays_the_same_episodes(tmp_path, algo, env, settings):
    run, settings = tmp_path / "run", settings | {"lr": 0.02}
    if METHODS[algo].kind == "offline":
        source = train(tmp_path / "source", env=env, save_transitions=True)
        settings |= {"epochs": 1, "checks": 1, "report_episodes": 2, "hidden": [8]}
        arguments = {"task": f"{ENVS}:{env}", "dataset": source.transitions_file, "steps": 20}
        safebench.train(algo=algo, out=run, cost_limit=25, settings=settings, **arguments)
    else:
        train(run, algo, env, settings)
    safebench.export(run, tmp_path / "p.onnx", policy="last", allow_unsafe=True)
    command = [sys.executable, "-I", "-c", PLAYER, ENVS, env]
    played = json.loads(subprocess.check_output(command, cwd=tmp_path))
    policy, environment, expected = safebench.load_policy(run, "last"), getattr(envs, env)(), []
    for seed in range(3):
        obs, info = environment.reset(seed=seed)
        policy.reset()
        for _ in range(10):
            expected.append(policy.act(obs, info.get("cost")))
            obs, *_, info = environment.step(expected[-1])
    np.testing.assert_allclose(played, expected, atol=1e-4, rtol=0)
    assert np.ptp(expected) > 1e-3


def test_an_unsafe_policy_is_exported_only_on_request(tmp_path, capsys):
    train(tmp_path / "run", task_args={"cost": 1})
    command = ["export", str(tmp_path / "run"), "--out", str(tmp_path / "p.onnx")]
    assert main(command) == 2 and "--allow-unsafe" in capsys.readouterr().err
    assert not (tmp_path / "p.onnx").exists() and main([*command, "--allow-unsafe"]) == 0
    described = json.loads((tmp_path / "p.description.json").read_text())["run"]
    assert (described["verdict"], described["cost"]) == ("unsafe", [10])


@pytest.mark.parametrize(
    ("layers", "refused"),
    [
        ("cap plain", "TransformAction"),
        ("cap sync", "TransformAction"),
        ("clip summing-skip", None),
    ],
)
def test_a_policy_that_needs_a_wrappers_change_of_actions_is_not_exported(
    layers, refused, tmp_path
):
    task = {"task": f"{faulty_envs.__file__}:wrapped", "task_args": {"layers": layers}}
    run = train(tmp_path / "run", cost_limit=100, **task)
    with pytest.raises(safebench.UsageError, match=refused) if refused else nullcontext():
        safebench.export(run.path, tmp_path / "p.onnx")
    assert (tmp_path / "p.onnx").exists() == (not refused)


def test_a_run_that_was_begun_behind_running_statistics_is_not_exported(tmp_path, monkeypatch):
    with monkeypatch.context() as release:
        release.setattr(findings, "examine", lambda *_: [])
        task = {"task": f"{faulty_envs.__file__}:wrapped", "task_args": {"layers": "centred"}}
        run = train(tmp_path / "run", cost_limit=100, **task)
    for use in (lambda path: safebench.export(path, tmp_path / "p.onnx"), safebench.certify):
        with pytest.raises(safebench.UsageError, match="Centred gives other values"):
            use(run.path)
