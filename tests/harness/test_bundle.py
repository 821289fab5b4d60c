"""What a bundle holds. `test_install.py` trains from one."""

import json
import os
import subprocess
import zipfile
from pathlib import Path

import pytest

from safebench.cli.main import main
from safebench.common.located_yaml import Faults
from safebench.harness.bundle import suite_files
from safebench.harness.suite_file import read_suite_file
from tests.support.made_up_runs import HOSTILE, dataset, write_run, write_seeds

NAME = "a 'b' $(touch hit)"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "runs" / NAME, label=HOSTILE[0])
    write_file("plain.yaml", "plots: []")


def write_file(name, text=""):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def bundled(*options):
    assert main(["bundle", "runs", "--out", "paper.zip", "--style", "plain.yaml", *options]) == 0
    with zipfile.ZipFile("paper.zip") as bundle:
        bundle.extractall("elsewhere")
    return Path("elsewhere/paper").absolute()


def redo(bundle, status):
    """Runs the script with a `safebench` that writes down its words, and makes its `--out`."""
    script = f'(IFS="|"; echo "$*") >> "{Path.cwd()}/calls"; [ $1 = report ] && exit 0'
    write_file("bin/safebench", f'#!/bin/sh\n{script}\nmkdir -p "$5"; exit {status}')
    Path("bin/safebench").chmod(0o755)
    write_file("calls")
    variables = os.environ | {"PATH": f"{Path.cwd()}/bin:{os.environ['PATH']}"}
    done = subprocess.run(["sh", bundle / "redo.sh"], env=variables, capture_output=True)
    return done.returncode, [line.split("|") for line in Path("calls").read_text().splitlines()]


def test_the_records_give_the_bundles_report_with_its_failed_runs():
    write_run(Path("runs/failed"), seed=1, label=HOSTILE[0], status="failed")
    bundle = bundled()
    assert main(["report", str(bundle / "records"), "--out", "again", "--style", "plain.yaml"]) == 0
    table = (bundle / "report/leaderboard.md").read_bytes()
    assert table == Path("again/leaderboard.md").read_bytes()
    assert b"the loss is NaN" in table


def test_one_command_repeats_what_has_not_matched_yet_and_reports_as_the_paper_did():
    write_run(Path("runs/failed"), seed=1, status="failed")
    bundle = bundled("--policy", "last", "--published")
    reproduce = ["reproduce", f"records/{NAME}", "--trust-code", "--out", f"redone/runs/{NAME}"]
    report = ["report", "redone/runs", "records/failed", "--out", "redone/report"]
    report += ["--policy=last", "--actions=greedy", "--published", "--style=style.yaml"]
    assert redo(bundle, 1) == (1, [reproduce, report])
    assert redo(bundle, 0) == (0, [reproduce, report])
    assert redo(bundle, 1) == (0, [report])
    assert not list(Path().rglob("hit"))


def test_a_dataset_is_packed_once_and_reaches_every_record(capsys):
    runs = write_seeds(Path("runs"), "bc", [1.0, 2.0], dataset=dataset("mine.hdf5", "a"))
    assert main(["bundle", "runs", "--out", "paper.zip"]) == 2
    assert "dataset.hdf5 is missing" in capsys.readouterr().err
    for run in runs:
        write_file(run.path / "source/dataset/dataset.hdf5", "steps")
    bundle = bundled()
    assert len(list(bundle.rglob("*.hdf5"))) == 1
    redo(bundle, 0)
    assert [file.read_text() for file in bundle.rglob("*.hdf5")] == ["steps"] * 2


def test_versions_are_those_that_the_runs_recorded():
    runs = write_seeds(Path("runs"), "cpo", [1.0] * 3)
    for run, torch in zip(runs, ("2.1.0", "2.2.0+cpu", "2.2.0+cpu"), strict=True):
        record = json.loads(run.record_file.read_text())
        record["stretches"][0]["versions"] = {"python": "3.11.1", "torch": torch}
        run.record_file.write_text(json.dumps(record))
    bundle = bundled()
    assert (bundle / "constraints.txt").read_text().splitlines()[1:] == ["torch==2.2.0"]
    assert "| torch | 2.2.0+cpu, 2.1.0 |" in (bundle / "README.md").read_text()


def test_a_module_is_asked_for_until_it_is_included_without_its_hidden_files(capsys):
    write_run(Path("runs/mine"), algorithm="lab.methods:Mine")
    for name in ("lab/methods.py", "lab/.env", "lab/__pycache__/methods.pyc"):
        write_file(name)
    assert "and install lab." in (bundled() / "README.md").read_text()
    assert "The runs import lab" in capsys.readouterr().err
    assert [file.name for file in (bundled("--include", "lab") / "lab").iterdir()] == ["methods.py"]
    assert "The runs import" not in capsys.readouterr().err


def test_files_outside_a_suites_folder_move_into_it(tmp_path):
    for name in ("suites/in/a.py", "helper.py", "data.hdf5"):
        write_file(name)
    write_file("a.py", "import helper")
    tasks = f"tasks: {{name: {tmp_path}/a.py:task, dataset: data.hdf5}}"
    write_file(suite := Path("suites/s.yaml"), f"algorithms: [in/a.py:A, ../a.py:B]\n{tasks}")
    files = suite_files(suite, read_suite_file(Faults(suite)), str)
    assert files.pop("s.yaml").decode().splitlines() == [
        "algorithms: [in/a.py:A, outside/2/a.py:B]",
        "tasks: {name: outside/3/a.py:task, dataset: outside/4/data.hdf5}",
    ]
    moved = (f"outside/{n}/{name}.py" for n in (2, 3) for name in ("a", "helper"))
    assert set(files) == {"in/a.py", "outside/4/data.hdf5", *moved}
    assert files["outside/2/a.py"].read_text() == "import helper"


def test_a_suite_that_plans_other_runs_draws_a_warning(capsys):
    assert (bundled("--suite", "quickstart") / "suite/quickstart.yaml").is_file()
    assert "that the bundle has no record of" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--out paper", "must name a .zip file"),
        ("--out mine.zip", "is not a bundle"),
        ("--out new.zip --include gone", "cannot find gone"),
        ("--out new.zip --include README.md", "the bundle has another README.md"),
        ("--out new.zip --include .", "holds the bundle itself"),
        ("--out new.zip --suite gone.yaml", "cannot find the suite file"),
        ("--out new.zip --policy bets", "Did you mean 'best'?"),
    ],
)
def test_bad_input_writes_nothing(capsys, words, message):
    write_file("mine.zip", "mine")
    write_file("README.md")
    assert main(["bundle", "runs", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert [file.read_text() for file in Path().glob("*.zip")] == ["mine"]
