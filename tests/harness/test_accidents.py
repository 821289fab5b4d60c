"""`safebench run` when memory is short, a folder goes, or a result is damaged."""

import shutil

from safebench.harness import layout
from safebench.runs.folder import find_runs


def test_no_more_jobs_start_than_memory_holds(scripted, monkeypatch, capsys):
    monkeypatch.setattr("safebench.harness.resources.usable_memory", lambda **_: 10**9)
    scripted.set(seeds=2)
    assert scripted.run("--jobs", "2") == 0
    assert "Running 1 at a time, not 2" in capsys.readouterr().err
    assert len({entry["worker"] for entry in scripted.journal()}) == 1


def test_a_damaged_result_is_to_do_and_a_vanished_folder_is_named(scripted, monkeypatch, capsys):
    def lay_out_and_lose_one(*arguments, lay_out=layout.lay_out):
        runs = lay_out(*arguments)
        runs[0].folder.result_file.write_text("{")
        shutil.rmtree(runs[1].folder.path)
        return runs

    monkeypatch.setattr(layout, "lay_out", lay_out_and_lose_one)
    scripted.set(seeds=2)
    assert scripted.run() == 1
    assert "has vanished" in capsys.readouterr().err
    assert [run.result().reward for run in find_runs([scripted.out])] == [10]
