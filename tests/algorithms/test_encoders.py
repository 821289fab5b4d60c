from pathlib import Path

import numpy as np
import pytest
import torch

import safebench
from safebench.policy.files import read_policy
from tests.support.encoders import Camera
from tests.support.runs import advance, assert_same_run, train, trainer_for

OWN = Path(__file__).parents[1] / "support/encoders.py"
PIXELS = Path(__file__).parents[2] / "examples/pixels.py"
TASK = {"task": f"{OWN}:Camera", "task_args": {}}


@pytest.mark.parametrize(
    "algo",
    ["OnPolicy", *(pytest.param(a, marks=pytest.mark.slow) for a in ("TrustRegion", "OffPolicy"))],
)
def test_an_encoder_learns_resumes_loads_and_exports(tmp_path, algo):
    run = TASK | {"settings": {"history": 2}}
    whole = train(tmp_path / "whole", f"{OWN}:{algo}", **run)
    with trainer_for(tmp_path / "cut", f"{OWN}:{algo}", **run) as trainer:
        first = {name: each.clone() for name, each in trainer.algorithm.named_parameters()}
        advance(trainer, 1)
    assert_same_run(whole.path, train(tmp_path / "cut", f"{OWN}:{algo}", **run).path)

    algorithm = safebench.load_algorithm(whole.path)
    for name, weight in algorithm.named_parameters():
        if "encoder" in name and name.endswith("0.weight"):  # Of policy, critics and targets.
            assert not torch.equal(weight, first[name]), name
        elif "gear" in name:
            assert torch.equal(weight, first[name]), name

    inputs = np.random.default_rng(0).uniform(0, 99, (5, algorithm.policy.shape.input_size))
    with torch.no_grad():
        learned = algorithm.policy.acting.greedy(algorithm.tensor(inputs))
    acted = algorithm.policy.actor().choose(inputs.astype(np.float32), None)
    assert acted == pytest.approx(learned.numpy(), abs=1e-5)

    weights = read_policy(whole.path)["weights"]
    assert len({*weights["normalizer.scale"][3:19]}) == 1
    assert b"encoders.py" not in weights["encoder_graph"].tobytes()
    assert safebench.load_policy(whole.path).act(Camera().reset(seed=0)[0]).shape == (1,)
    assert safebench.export(whole.path, tmp_path / "p.onnx", allow_unsafe=True).error < 1e-5


@pytest.mark.parametrize(
    ("algo", "message"),
    [
        ("Misshapen", r"must give a tensor \[3, size\], got dict"),
        ("Twice", "cannot take an encoder"),
    ],
)
def test_an_encoder_that_cannot_serve_is_refused_and_leaves_nothing(tmp_path, algo, message):
    with pytest.raises(safebench.UsageError, match=message):
        train(tmp_path / "run", f"{OWN}:{algo}", **TASK)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_the_example_learns_from_images_within_its_limit(tmp_path):
    run = {"algo": f"{PIXELS}:PixelPPO", "task": f"{PIXELS}:Puddle", "cost_limit": 0.5}
    result = safebench.train(**run, steps="200k", out=tmp_path / "run")
    assert result.verdict == "safe"
    assert result.reward > 7.5  # Going straight earns 4.6.
    assert safebench.export(tmp_path / "run", tmp_path / "p.onnx").error < 1e-5
