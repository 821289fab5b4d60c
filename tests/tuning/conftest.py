import csv
from contextlib import contextmanager

import pytest

import safebench
from safebench.harness.resources import Resources
from safebench.runs.folder import encode
from tests.support.suites import write_suite
from tests.tuning.formula_worker import result_of


class Formula:
    """`tune` in this process, with the formula in place of workers."""

    def __init__(self, folder):
        self.folder, self.out, self.trained = folder, folder / "out", []
        self.fails = lambda config: False

    def tune(self, text, trials):
        return safebench.tune(write_suite(self.folder, text), out=self.out, trials=trials)

    def train(self, runs, display):
        failures = []
        for run in (run for run in runs if not run.folder.is_finished()):
            config = run.folder.record().config
            self.trained.append(config)
            if self.fails(config):
                failures.append((run, "=diverged\x1b[2J"))
            else:
                run.folder.progress_log.append([{"env_steps": config.steps, "train_reward": 1}])
                run.folder.result_file.write_bytes(encode(result_of(config)))
        return failures

    def table(self):
        with (self.out / "trials.csv").open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))


@pytest.fixture
def formula(tmp_path, monkeypatch):
    made = Formula(tmp_path)
    monkeypatch.setattr(Resources, "opened", contextmanager(lambda *_: (yield made.train)))
    return made
