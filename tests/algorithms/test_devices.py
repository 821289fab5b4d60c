"""Every method on a GPU: the real one if there is one, and otherwise the stand-in."""

import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch

import safebench
from benchmarks.gpu.methods import CASES, arguments_of, brief, check_method
from benchmarks.gpu.stand_in import DEVICE, RefusedByCuda, stand_in
from safebench.algorithms import base
from safebench.algorithms.adam import Adam
from safebench.algorithms.registry import METHODS

pytestmark = pytest.mark.filterwarnings("ignore:.*copying from a non-meta parameter")
QUICK = ("ppo-lag", "exploration", "own-module")


def gpu():
    return nullcontext() if torch.cuda.is_available() else stand_in()


def test_the_stand_in_catches_stray_tensors_and_counts_read_backs():
    with stand_in() as device:
        remote = torch.ones(2).to(DEVICE)
        with pytest.raises(RefusedByCuda):
            remote + torch.ones(2)
        assert device.read_backs == 0
        assert (remote * 3).sum().item() == 6
        assert remote.tolist() == [1, 1]
        assert device.read_backs == 2


@pytest.mark.parametrize(
    "case", [pytest.param(case, marks=() if case in QUICK else pytest.mark.slow) for case in CASES]
)
def test_a_run_agrees_with_the_cpus_resumes_exactly_and_moves_between_devices(case, tmp_path):
    with gpu():
        assert max(check_method(case, tmp_path).values()) < 0.05


def test_the_checks_fail_if_adam_takes_parameters_as_they_are(tmp_path, monkeypatch):
    class Careless(Adam):
        def __init__(self, parameters, max_grad_norm):
            parameters = list(parameters)
            as_given = [parameter.data for parameter in parameters]
            super().__init__(parameters, max_grad_norm)
            for parameter, data in zip(parameters, as_given, strict=True):
                parameter.data = data

    monkeypatch.setattr(base, "Adam", Careless)
    with gpu(), pytest.raises((RefusedByCuda, RuntimeError), match=r"strides|layout"):
        check_method("own-module", tmp_path)


def test_torchs_switches_are_left_as_they_were(request):
    torch.backends.cudnn.conv.fp32_precision = "ieee"
    request.addfinalizer(lambda: setattr(torch.backends.cudnn.conv, "fp32_precision", "tf32"))
    with gpu():
        safebench.make_trainer(**brief("ppo"), device="cuda").run()
    assert torch.backends.cudnn.rnn.fp32_precision == "tf32"
    assert not (torch.are_deterministic_algorithms_enabled() or torch.backends.cudnn.deterministic)


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_more_minibatches_read_no_more_back(name, tmp_path):
    def read_backs(scale):
        arguments = arguments_of(name, tmp_path)
        more = {"minibatch": 32 // scale, "updates_per_step": scale / 16}
        more |= {"first_fit_updates": 2 * scale, "rollout_every": 1000}
        arguments["settings"] |= {k: v for k, v in more.items() if k in arguments["settings"]}
        arguments["steps"] *= scale if "dataset" in arguments else 1
        with stand_in() as device, safebench.make_trainer(**arguments, device="cuda") as trainer:
            update, counts = trainer.algorithm.update, []

            def counted(*given, **named):
                before, stats = device.read_backs, update(*given, **named)
                counts.append(device.read_backs - before)
                return stats

            trainer.algorithm.update = counted
            while not counts:
                trainer.step()
        return counts[0]

    assert read_backs(2) == read_backs(1) > 0


@pytest.mark.slow
def test_the_proof_command_writes_its_record(tmp_path):
    words = ["--out", tmp_path / "gpu.json", "--only", "kill"]
    words += [] if torch.cuda.is_available() else ["--stand-in"]
    root = Path(safebench.__file__).parents[1]
    subprocess.run([sys.executable, "-m", "benchmarks.gpu", *words], cwd=root, check=True)
    record = json.loads((tmp_path / "gpu.json").read_text())
    assert record["kill"]["passed"] and record["kill"]["resumed_at"] and not record["failed"]
