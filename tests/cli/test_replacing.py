"""A command replaces only what it wrote, and its files are all old or all new."""

import errno
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest

from safebench.cli.main import main
from safebench.runs import files
from tests.support.runs import contents, train

COMMANDS = {
    "certify": ("certify a --max-cost 10 --episodes 4", "certify a --max-cost 10 --episodes 99"),
    "export": (
        "export a --allow-unsafe --out out/p.onnx",
        "export b --allow-unsafe --out out/p.onnx",
    ),
    "report": ("report a --style tables.yaml --out out", "report b --style tables.yaml --out out"),
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    home = tmp_path_factory.mktemp("outputs")
    train(home / "a", cost_limit=9)
    train(home / "b", cost_limit=8, seed=1)
    (home / "tables.yaml").write_text("plots: []")
    return home


@pytest.fixture
def home(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "home"))
    return Path()


def failing_once(function, calls, number, error):
    def call(*arguments):
        if next(calls) == number:
            raise error
        return function(*arguments)

    return call


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("error", "status"), [(OSError(errno.ENOSPC, "No space"), 2), (KeyboardInterrupt(), 130)]
)
def test_whichever_write_fails_the_files_stay_all_old(home, capsys, command, error, status):
    first, second = (words.split() for words in COMMANDS[command])
    main(first)
    old = contents(home)
    for number in itertools.count():
        with pytest.MonkeyPatch.context() as patch:
            calls = itertools.count()
            for name in ("write_bytes", "replace"):
                patch.setattr(Path, name, failing_once(getattr(Path, name), calls, number, error))
            ended = main(second)
        if next(calls) <= number:
            break
        assert (ended, contents(home)) == (status, old)
    assert number >= 6 and ended == 0 and contents(home) != old
    assert "checkpoint" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("export", f"p.{end}") for end in ("onnx", "description.json", "vectors.json")),
        *(("report", name) for name in ("index.html", "leaderboard.json", "tables/overview.tex")),
    ],
)
@pytest.mark.parametrize("after_a_first", [False, True])
def test_a_users_file_is_not_replaced(home, capsys, command, name, after_a_first):
    first = COMMANDS[command][0].replace("report a", "report a b")
    if after_a_first:
        assert main(first.split()) == 0
    (file := Path("out", name)).parent.mkdir(parents=True, exist_ok=True)
    file.write_text('{"mine": 1}')
    before = contents(home)
    assert main(first.split()) == 2
    assert "would be overwritten" in capsys.readouterr().err
    assert contents(home) == before


@pytest.mark.parametrize(
    ("command", "manifest"), [("export", "p.description.json"), ("report", "leaderboard.json")]
)
def test_the_outputs_of_release_0_2_are_replaced(home, command, manifest):
    first, second = (words.split() for words in COMMANDS[command])
    main(first)
    content = json.loads((file := Path("out", manifest)).read_text())
    file.write_text(json.dumps({key: content[key] for key in content.keys() - {"sha256"}}))
    assert main(second) == 0


def test_only_what_a_dead_process_left_is_cleared(tmp_path):
    live, elsewhere = files._partial_of(tmp_path / "a"), tmp_path / ".b.00000000-1-00000000.partial"
    dead = tmp_path / live.name.replace(f"-{os.getpid()}-", "-999999999-")
    for file in (live, elsewhere, dead, mine := tmp_path / ".notes.partial"):
        file.touch()
    files.replace_together({tmp_path / "c": b"new"})
    assert set(tmp_path.iterdir()) == {live, elsewhere, mine, tmp_path / "c"}
