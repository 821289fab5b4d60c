import subprocess
import sys

import pytest

import safebench
from safebench.cli.main import COMMANDS, main

EVERY_HELP_AND_LIST = """
import contextlib, sys
from safebench.cli.main import COMMANDS, main
lists = ["algorithms", "algorithms cpo", "tasks", "tasks SafetyCarGoal1-v0", "suites"]
for words in ["--help", *(f"{c} --help" for c in COMMANDS), *(f"list {x}" for x in lists)]:
    with contextlib.suppress(SystemExit):
        assert main(words.split()) == 0
heavy = {"torch", "tianshou", "numba", "mujoco", "pandas", "matplotlib", "scipy", "ray", "h5py"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""


def test_help_and_lists_load_nothing_heavy():
    printed = subprocess.check_output([sys.executable, "-c", EVERY_HELP_AND_LIST], text=True)
    assert all(f"usage: safebench {command}" in printed for command in COMMANDS)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train --out x --algorithm ppo", "Did you mean '--algo'"),
        ("train", "--out"),
        ("evaluate x --policy worst", "invalid choice"),
        ("list algos", "Did you mean 'algorithms'"),
        ("list tasks SafetyPointGoal3-v0", "Did you mean"),
        ("list suites quikstart", "Did you mean 'quickstart'"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(words, message, capsys):
    assert main(words.split()) == 2
    out, err = capsys.readouterr()
    assert not out and message in err and err.count("\n") == 1


def test_every_public_name_loads():
    assert all(callable(getattr(safebench, name)) for name in safebench.__all__)
    assert not hasattr(safebench, "Trainer")


@pytest.mark.parametrize(("command", "status"), [("list", 0), ("certify", 141)])
def test_a_closed_pipe_is_success_only_where_printing_is_all(command, status, monkeypatch):
    def cut_short(words):
        raise BrokenPipeError

    monkeypatch.setattr("safebench.cli.main._dispatch", cut_short)
    monkeypatch.setattr("os.dup2", lambda *_: None)
    assert main([command]) == status
