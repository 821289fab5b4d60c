"""Where and how a run's gradient steps are computed, and that its record says so."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import safebench
from benchmarks.gpu.methods import require_identical
from safebench.algorithms import tracing
from safebench.harness.reproduce import reproduce
from safebench.planning.plan import plan_run
from safebench.planning.resources import belongs_on_gpu, gradient_steps
from safebench.runs.folder import RunFolder
from safebench.training import device
from tests.golden.record import recorded
from tests.golden.record import updates as weight_changes
from tests.support.runs import ENVS, advance, assert_same_run, tiny, train, trainer_for

WIDE = {"hidden": [256], "minibatch": 64}
OWN = f"{ENVS.parents[2]}/examples/one_change.py:CautiousPPO"


@pytest.fixture
def machine(monkeypatch):
    def having(*, bfloat16, compiler):
        monkeypatch.setattr(device, "_has_bfloat16", lambda: bfloat16)
        monkeypatch.setattr(device, "_has_compiler", lambda: compiler)

    return having


def used(folder):
    return [(each.updates, each.precision) for each in RunFolder(folder).record().stretches]


@pytest.mark.parametrize(
    ("has_both", "arguments", "expected"),
    [
        (True, {}, ("eager", "float32")),
        (True, {"settings": WIDE}, ("eager", "bfloat16")),
        (True, {"steps": "1M"}, ("compiled", "float32")),
        (True, {"updates": "compiled"}, ("compiled", "float32")),
        (True, {"steps": "1M", "algo": OWN}, ("eager", "float32")),
        (True, {"steps": "1M", "settings": WIDE, "updates": "plain"}, ("eager", "float32")),
        (False, {"steps": "1M", "settings": WIDE}, ("eager", "float32")),
    ],
)
def test_the_choice_follows_the_run_and_the_machine(
    has_both, arguments, expected, machine, tmp_path
):
    machine(bfloat16=has_both, compiler=has_both)
    trainer_for(tmp_path, **arguments).close()
    assert used(tmp_path) == [expected]


@pytest.mark.parametrize("algo", ["ppo-lag", "sac-lag"])
def test_a_run_in_bfloat16_resumes_exactly_and_saves_single_precision(algo, machine, tmp_path):
    machine(bfloat16=True, compiler=False)
    whole = train(tmp_path / "whole", algo, settings=WIDE)
    advance(trainer_for(tmp_path / "resumed", algo, settings=WIDE), 3).close()
    train(tmp_path / "resumed", algo, settings=WIDE)
    assert_same_run(whole.path, tmp_path / "resumed")
    weights = trainer_for(None, algo, settings=WIDE).algorithm.policy.weights()
    assert weights["net.weight0"].dtype == np.float32
    plain = train(tmp_path / "plain", algo, settings=WIDE, updates="plain")
    with pytest.raises(AssertionError, match="differs"):
        require_identical(whole.path, plain.path)


def test_resuming_and_reproducing_compute_as_the_run_did(machine, tmp_path):
    machine(bfloat16=True, compiler=False)
    advance(trainer_for(tmp_path / "run", settings=WIDE, updates="plain"), 3).close()
    run = train(tmp_path / "run", settings=WIDE)
    assert used(run.path) == [("eager", "float32")] * 2
    assert not reproduce(run, tmp_path / "again").numbers


def test_a_run_goes_on_eagerly_if_compiling_fails(machine, monkeypatch, tmp_path, caplog):
    def failing(_):
        raise tracing.CompilerFailed("Python.h: No such file")

    machine(bfloat16=False, compiler=True)
    monkeypatch.setitem(tracing.BACKENDS, "compiled", failing)
    run = train(tmp_path / "failing", "td3-lag", updates="compiled")
    assert used(run.path) == [("eager", "float32")] and "Python.h" in caplog.text
    assert_same_run(run.path, train(tmp_path / "plain", "td3-lag", updates="plain").path)


@pytest.mark.parametrize("algo", ["ppo-lag", "cpo", "td3-lag"])
def test_the_estimate_of_gradient_steps(algo, monkeypatch):
    trainer, steps = trainer_for(None, algo), []
    run = trainer.algorithm.runner.run
    trainer.algorithm.runner.run = lambda *given, **named: steps.append(1) or run(*given, **named)
    trainer.run()
    arguments = {k: v for k, v in tiny(algo=algo).items() if k not in ("out", "device")}
    assert gradient_steps(plan_run(**arguments).config) == len(steps)


@pytest.mark.parametrize(
    ("arguments", "alone", "crowded"),
    [
        ({"algo": "ppo-lag", "steps": "100k"}, False, False),
        ({"algo": "ppo-lag", "steps": "10M"}, True, False),
        ({"algo": OWN, "steps": "10M"}, False, False),
        ({"algo": "td3-lag", "steps": "10M", "settings": {"hidden": [256, 256]}}, True, True),
    ],
)
def test_auto_takes_a_gpu_only_where_that_is_quicker(arguments, alone, crowded, tmp_path):
    config, folder = plan_run(task="SafetyPointGoal1-v0", **arguments).config, RunFolder(tmp_path)
    assert belongs_on_gpu(config, folder) == alone
    assert belongs_on_gpu(config, folder, cards_are_scarce=True) == crowded


needs_a_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="there is no C++ compiler")


@pytest.mark.slow
@needs_a_compiler
@pytest.mark.parametrize("case", ["ppo-lag", "sac-lag", "exploration"])
def test_compiled_steps_pass_the_pins_of_eager_ones(case, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(device, "gradient_steps", lambda _: np.inf)
    built, build = [], tracing.BACKENDS["compiled"]
    monkeypatch.setitem(tracing.BACKENDS, "compiled", lambda t: built.append(build(t)) or built[-1])
    found, expected = weight_changes(case, tmp_path), recorded("updates", case)
    assert built
    for network, pin in expected.items():
        assert np.linalg.norm(np.subtract(found[network], pin)) < 0.01 * np.linalg.norm(pin)


@pytest.mark.slow
@needs_a_compiler
def test_a_compiled_run_resumes_exactly_in_a_process_that_compiles_again(tmp_path):
    arguments = {"algo": "sac-lag", "settings": WIDE, "updates": "compiled"}
    whole = train(tmp_path / "whole", **arguments)
    advance(trainer_for(tmp_path / "resumed", **arguments), 4).close()
    uncached = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-m", "safebench", "train", "--out", tmp_path / "resumed"]
    subprocess.run(command, env=os.environ | uncached, check=True)
    precision = "bfloat16" if torch.cpu.get_capabilities().get("avx512_bf16") else "float32"
    assert used(tmp_path / "resumed") == [("compiled", precision)] * 2
    assert_same_run(whole.path, tmp_path / "resumed")


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["false", "no-such-compiler"])
def test_a_machine_without_a_working_compiler_trains(compiler, tmp_path):
    safebench.make_trainer(**tiny(tmp_path / "run", steps=96), updates="compiled").close()
    variables = {"CXX": compiler, "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "cache")}
    command = [sys.executable, "-m", "safebench", "train", "--out", tmp_path / "run"]
    subprocess.run(command, env=os.environ | variables, check=True)
    assert used(tmp_path / "run")[-1] == ("eager", "float32")
