from safebench.cli.main import main
from safebench.tasks.reference import install


def findings(capsys):
    return {line[:18].strip(): line[18:] for line in capsys.readouterr().out.splitlines()}


def test_an_absent_engine_is_no_fault_but_a_broken_one_is(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SAFEBENCH_CACHE", str(tmp_path))
    assert main(["doctor"]) == 0
    found = findings(capsys)
    assert found["fast engine"] == "works; 68 tasks"
    assert found["reference engine"] == "not installed; run: safebench reference install"

    install.interpreter().parent.mkdir(parents=True)
    install.interpreter().write_text("#!/bin/sh\nexit 9\n")
    install.interpreter().chmod(0o755)
    (install.folder() / "installed.json").write_text("{}")
    assert main(["doctor"]) == 1
    found = findings(capsys)
    assert "exited with status 9. To rebuild it" in found["reference engine"]
    assert "video" in found
