import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from safebench.cli.main import main
from safebench.harness import local
from tests.harness.scripted_worker import read_journal
from tests.support.suites import quick_suite

SCRIPTED_WORKER = [sys.executable, "-P", "-u", str(Path(__file__).with_name("scripted_worker.py"))]
SCRIPTED_HARNESS = f"""
from safebench.cli.main import main
from safebench.harness import local
local.WORKER_COMMAND = {SCRIPTED_WORKER!r}
raise SystemExit(main())
"""


@pytest.fixture
def launch():
    """Starts `safebench` in a process of its own, which is killed if the test leaves it."""
    started = []

    def start(*words, program=("-m", "safebench"), **popen):
        popen = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | popen
        # A test run in the background inherits an ignored SIGINT, which a user's shell does not.
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        started.append(subprocess.Popen([sys.executable, *program, *map(str, words)], **popen))
        signal.signal(signal.SIGINT, previous)
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


class Scripted:
    """`safebench run` with real workers that follow a script instead of training."""

    def __init__(self, folder, launch):
        self.folder, self.out, self._launch = folder, folder / "out", launch

    def set(self, seeds, script=None):
        self.suite = quick_suite(self.folder, seeds=seeds)
        (self.folder / "script.json").write_text(json.dumps(script or {}))

    def run(self, *flags, report=False):
        return main(self._words(flags, report))

    def launch(self, *flags, **popen):
        return self._launch(*self._words(flags, False), program=("-c", SCRIPTED_HARNESS), **popen)

    def journal(self):
        return read_journal(self.folder)

    def seeds_tried(self):
        return sorted(entry["seed"] for entry in self.journal())

    def _words(self, flags, report):
        whole = [] if report or "--shard" in flags else ["--shard", "0/1"]
        return ["run", str(self.suite), "--out", str(self.out), *whole, *flags]


@pytest.fixture
def scripted(tmp_path, monkeypatch, launch):
    monkeypatch.setattr(local, "WORKER_COMMAND", SCRIPTED_WORKER)
    monkeypatch.setenv("SCRIPT_DIR", str(tmp_path))
    return Scripted(tmp_path, launch)
