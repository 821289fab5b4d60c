"""`safebench run` from the suite to the report, with scripted workers."""

import csv
import io

import pytest

from safebench.cli.main import main
from safebench.harness import local
from safebench.runs.folder import find_runs
from tests.support.suites import quick_suite

VARIANT = """
import safebench
from sizes import HAZARDS

field = safebench.NavigationTask(objective="goal", hazards=HAZARDS)
"""


def leaderboard(out):
    return list(
        csv.DictReader(io.StringIO((out / "report/leaderboard.csv").read_text("utf-8-sig")))
    )


def test_the_report_is_printed_and_marks_a_failed_run(scripted, capsys, monkeypatch):
    scripted.set(4, {3: ["raise"]})
    monkeypatch.chdir(scripted.folder)
    assert main(["run", "suite.yaml", "--jobs", "1"]) == 1
    printed, errors = capsys.readouterr()
    assert "ppo-lag" in printed
    assert "failed" in printed
    assert printed.endswith("Report: runs/suite/report/index.html\n")
    assert "1 of 4 runs failed" in errors.splitlines()[-1]
    (row,) = leaderboard(scripted.folder / "runs/suite")
    assert (float(row["reward"]), int(row["seeds"])) == (11, 3)


def test_a_suite_in_which_every_run_fails_is_a_failure_and_not_bad_input(scripted):
    scripted.set(1, {0: ["raise"]})
    assert scripted.run(report=True) == 1


def test_an_edit_to_the_users_code_neither_reuses_nor_pools_old_runs(scripted, capsys):
    scripted.set(2)
    home = scripted.folder / "mes tâches"
    home.mkdir()
    (home / "mine.py").write_text(VARIANT)
    (home / "sizes.py").write_text("HAZARDS = 3")
    scripted.suite = quick_suite(home, task="mine.py:field")
    assert scripted.run("--jobs", "1") == scripted.run() == 0
    assert len({entry["pid"] for entry in scripted.journal()}) == 2, "user code gets a new process"

    (home / "sizes.py").write_text("HAZARDS = 4")
    scripted.suite = quick_suite(home, task="mine.py:field", seeds=1)
    assert scripted.run(report=True) == 0
    assert scripted.seeds_tried() == [0, 0, 1]
    (row,) = leaderboard(scripted.out)
    assert (float(row["reward"]), int(row["seeds"])) == (10, 1)
    assert "left out of the report: 2" in capsys.readouterr().err
    kept = [(run.path / "source/task/sizes.py").read_text() for run in find_runs([scripted.out])]
    assert sorted(kept) == ["HAZARDS = 3", "HAZARDS = 3", "HAZARDS = 4"]


@pytest.mark.parametrize(
    ("algorithms", "flags", "jobs"),
    [
        ("ppo", [], 12),
        ("ppo", ["--threads", "2", "--workers", "3"], 4),
        ("[ppo, {name: sac-lag, set: {samplers: 3}}]", [], 3),
        ("ppo", ["--threads", "20"], 1),
    ],
)
def test_as_many_jobs_start_as_have_cores(scripted, monkeypatch, algorithms, flags, jobs):
    def refuse(count, gpus):
        raise LookupError(count)

    monkeypatch.setattr("safebench.harness.resources.usable_cores", lambda: 12)
    monkeypatch.setattr(local, "LocalExecutor", refuse)
    scripted.suite = quick_suite(scripted.folder, algorithms=algorithms)
    with pytest.raises(LookupError, match=f"^{jobs}$"):
        scripted.run(*flags)


def test_a_missing_engine_is_refused_before_any_job_starts(scripted, capsys, monkeypatch):
    monkeypatch.setattr("safebench.tasks.reference.install.installed_versions", lambda: None)
    scripted.suite = quick_suite(
        scripted.folder, task="{name: SafetyPointGoal1-v0, engine: reference}"
    )
    assert scripted.run() == 2
    assert "safebench reference install" in capsys.readouterr().err
    assert not scripted.out.exists()
