"""release_0_1/ holds unfinished runs and a suite's folder, as release 0.1 wrote them.

calls.json has the arguments that made the runs.
"""

import json
import shutil

import pytest

import safebench
from safebench.algorithms.registry import PRESETS
from safebench.cli.main import main
from safebench.harness.layout import lay_out, locate
from safebench.harness.suite import load_suite
from safebench.runs.folder import RunFolder, find_runs
from safebench.training.api import train_folder
from tests.golden.record import HERE
from tests.support.runs import advance, contents, tiny, trainer_for

CALLS = json.loads((HERE / "release_0_1/calls.json").read_text())


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(HERE / "release_0_1", tmp_path / "stored")


@pytest.fixture
def upgrade(monkeypatch):
    """Call it to change two defaults of every method."""
    changed = {"lr": {"all": 0.0123}, "gamma": {"all": 0.5}}
    newer = {name: table | changed for name, table in PRESETS.items() if name != "groups"}
    return lambda: monkeypatch.setattr("safebench.algorithms.registry.PRESETS", PRESETS | newer)


def suite_of(stored, old="", new=""):
    file = stored / "suite.yaml"
    file.write_text(file.read_text().replace(old, new))
    return load_suite(file).jobs, stored / "suite"


@pytest.mark.parametrize("algo", CALLS)
def test_the_same_call_finishes_a_released_run(algo, stored, upgrade, caplog):
    run = RunFolder(stored / algo)
    before = run.record().config
    upgrade()
    safebench.train(**CALLS[algo], out=run.path, device="cpu")
    assert run.record().config == before and run.record().stretches[-1].from_env_steps > 0
    assert run.result().env_steps == before.steps
    assert caplog.text.count("Newer defaults exist") == 1
    assert "corrected revision" in "".join(run.record().notes)


def test_a_value_that_is_given_and_differs_is_still_refused(stored):
    call = CALLS["ppo-lag"] | {"settings": CALLS["ppo-lag"]["settings"] | {"lr": 0.5}}
    with pytest.raises(safebench.UsageError, match="holds another run"):
        safebench.train(**call, out=stored / "ppo-lag")


def test_a_value_that_was_given_is_no_default(tmp_path):
    advance(trainer_for(tmp_path, settings={"gamma": 0.7}), 1).close()
    with pytest.raises(safebench.UsageError, match=r"gamma is 0\.7"):
        trainer_for(tmp_path)


def test_goals_go_on_as_they_began(tmp_path, upgrade):
    advance(safebench.GoalTrainer(goals={"one": {}}, **tiny(tmp_path)), 1).close()
    upgrade()
    with safebench.GoalTrainer(goals={"one": {}}, **tiny(tmp_path)) as trainer:
        assert trainer.trainers["one"].settings.gamma != 0.5


def test_a_run_that_had_not_begun_gets_the_corrected_revision(stored):
    run = RunFolder(stored / "mbpo-lag")
    shutil.rmtree(run.path / "checkpoint")
    train_folder(run.path)
    assert run.record().config.revisions["algorithm"] != "1" and not run.record().notes


def test_a_released_suite_trains_only_what_is_missing(stored, upgrade, capsys):
    upgrade()
    finished, *_ = folders = find_runs([stored / "suite"])
    result = finished.result_file.read_bytes()
    assert (
        main(["run", str(stored / "suite.yaml"), "--out", str(stored / "suite"), "--dry-run"]) == 0
    )
    printed = capsys.readouterr()
    assert "1 finished, 2 to do" in printed.out and printed.err.count("--new-defaults") == 1
    runs = lay_out(*suite_of(stored))
    assert [run.folder.path for run in runs] == [folder.path for folder in folders]
    for run in runs:
        train_folder(run.folder.path)
        assert run.folder.is_finished()
    assert finished.result_file.read_bytes() == result
    assert main(["report", str(stored / "suite"), "--out", str(stored / "report")]) == 0


def test_an_added_seed_gets_its_rows_settings_and_a_new_label_trains_nothing(stored, upgrade):
    upgrade()
    first, _, added, _ = lay_out(*suite_of(stored, "seeds: 2", "seeds: 3"))
    assert added.folder.record().config.settings == first.folder.record().config.settings
    lay_out(*suite_of(stored, "label: slow", "label: careful"))
    assert len(find_runs([stored / "suite"])) == 4


def test_a_setting_that_leaves_a_suite_makes_new_runs(stored, upgrade):
    upgrade()
    old = {run.folder.path for run in lay_out(*suite_of(stored))}
    assert not old & {run.folder.path for run in locate(*suite_of(stored, "hidden: [8], "))}


def test_new_defaults_make_new_runs_and_then_stay(stored, upgrade):
    upgrade()
    before = contents(stored / "suite")
    runs = lay_out(*suite_of(stored), new_defaults=True)
    assert {run.folder.record().config.settings["gamma"] for run in runs} == {0.5}
    assert before.items() <= contents(stored / "suite").items()
    assert [run.folder.path for run in locate(*suite_of(stored))] == [r.folder.path for r in runs]
