"""What release 0.2 stored opens whole. make_release_0_2.py says how the samples were made."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest

import safebench
from safebench.cli.main import main
from safebench.runs.folder import RunFolder, find_runs
from safebench.runs.trees import load_tree
from tests.golden.make_release_0_2 import ALGORITHMS, actions_of
from tests.golden.record import HERE
from tests.support.runs import contents


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The calls that made the runs, and what their policies did. The samples are in the cwd."""
    with tarfile.open(HERE / "release_0_2.tar.xz") as samples:
        samples.extractall(tmp_path, filter="data")
    (calls,) = tmp_path.rglob("calls.json")
    monkeypatch.chdir(calls.parent)
    return json.loads(calls.read_text())


def test_every_kind_of_policy_acts_as_it_did(stored):
    for algo, actions in stored["actions"].items():
        found = actions_of(f"unfinished/{algo}", "last")
        assert np.array(found) == pytest.approx(np.array(actions), abs=1e-5), algo


@pytest.mark.parametrize("algo", ALGORITHMS.split())
def test_an_unfinished_run_goes_on_from_its_checkpoint(stored, algo):
    run = RunFolder(f"unfinished/{algo}")
    rows = run.progress_log.rows()
    assert main(["train", "--out", str(run.path), "--device", "cpu"]) == 0
    assert run.result().env_steps >= stored["calls"][algo]["steps"]
    assert run.record().stretches[-1].from_env_steps == int(rows[-1]["env_steps"]) > 0
    assert run.progress_log.rows()[0].items() >= rows[0].items()


def test_the_same_call_does_not_train_a_finished_run_again(stored):
    run = RunFolder("finished/td3-lag")
    before = run.result_file.read_bytes()
    assert safebench.train(**stored["calls"]["td3-lag"], out=run.path) == run.result()
    assert run.result_file.read_bytes() == before
    assert len(run.evaluations()[0].rewards) == 6
    assert main(["evaluate", str(run.path), "--episodes", "8"]) == 0
    assert main(["report", "finished", "--out", "report"]) == 0


def test_a_certificate_stands(stored):
    file = RunFolder("finished/rule").path / "certificate.json"
    before = json.loads(file.read_text())
    assert main(["certify", "finished/rule", "--trust-code"]) == 0
    after = json.loads(file.read_text())
    assert after["certified"] and after["episodes"] >= before["episodes"]


def test_a_suite_trains_only_what_is_missing(stored):
    done = {run.path: run.result() for run in find_runs(["suite"]) if run.is_finished()}
    assert len(done) == 2
    assert main(["run", "suite.yaml", "--out", "suite"]) == 0
    assert [run.is_finished() for run in find_runs(["suite"])] == [True] * 4
    assert {path: RunFolder(path).result() for path in done} == done


def test_a_search_opens_and_its_trials_are_not_mixed_with_a_corrected_methods(stored, capsys):
    before = contents(Path("search"))
    assert main(["tune", "suite.yaml", "--out", "search", "--trials", "3"]) == 2
    assert "ppo-lag has been corrected since" in capsys.readouterr().err
    assert before.items() <= contents(Path("search")).items()
    assert [run.is_finished() for run in find_runs(["search"])].count(True) >= 4
    assert main(["run", "search/tuned.yaml", "--dry-run"]) == 0


def test_a_multiplier_goes_on_from_its_integral_term(stored):
    run = RunFolder("unfinished/td3-lag")
    state = load_tree(run.checkpoints()[0])["state"]["algorithm"]["_extra_state"]["attributes"]
    with safebench.make_trainer(**stored["calls"]["td3-lag"], out=run.path) as trainer:
        assert trainer.algorithm.multiplier() == state["_first_multiplier"] != 0.5
    assert run.record().config.settings["ki"] == 0.05
