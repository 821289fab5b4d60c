"""`tune`: rounds of trials on the harness, until every method of a suite has its settings.

A round's trials are recorded before they run, and its scores once all have ended. So the result
does not depend on how many jobs run at a time, nor on whether the search was interrupted.
"""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from safebench.common.errors import RunError, UsageError, require_posix
from safebench.common.locks import Timeout, locked
from safebench.common.machine import usable_cores
from safebench.common.parsing import Declared, Int
from safebench.common.text import counted
from safebench.evaluation.held import require_unchanged_tasks
from safebench.harness import find_suite, layout
from safebench.harness.jobs import Job, log_file
from safebench.harness.resources import Resources, Train
from safebench.harness.status import Display
from safebench.harness.suite import load_suite
from safebench.planning.options import PathLike
from safebench.runs.files import require_replaceable
from safebench.runs.folder import find_runs
from safebench.tuning.outputs import trials_table, tuned_suite
from safebench.tuning.search import Search, plan_searches
from safebench.tuning.space import Values
from safebench.tuning.trials import Ledger, RunScore, Trial

Work = Sequence[tuple[Search, Trial, int]]


class _Budget(Declared):
    trials: Int = Field(ge=1, le=10_000)


@dataclass(frozen=True)
class TuneResult:
    suite: Path
    """`tuned.yaml`."""
    table: Path
    """`trials.csv`."""
    settings: dict[str, Values]
    """By label, what was chosen. It is empty where the defaults won."""


def tune(suite: PathLike, *, out: PathLike, trials: int | str, **options: Any) -> TuneResult:
    """Give each method of a suite `trials` trials. `options` are those of `safebench run`."""
    resources = Resources.from_user(options)
    return Tuner(suite, out, trials).run(resources)


class Tuner:
    """Building one checks the suite against the folder, and writes nothing."""

    def __init__(self, suite: PathLike, out: PathLike, trials: int | str) -> None:
        self._budget = _Budget.from_user({"trials": trials}, "argument").trials
        self._suite, self._out = load_suite(find_suite(os.fspath(suite))), Path(out).expanduser()
        self._ledger_file, self._runs = self._out / "tuning.json", self._out / "runs"
        self._table_file, self._tuned_file = self._out / "trials.csv", self._out / "tuned.yaml"
        layout.require_suite_folder(self._out)
        self._ledger = Ledger.read(self._ledger_file)
        for file in (self._table_file, self._tuned_file):
            require_replaceable(file, self._ledger.sha256.get(file.name), "tune")
        self.searches = plan_searches(self._suite, self._ledger, self._budget)

    def run(self, resources: Resources) -> TuneResult:
        require_posix("`safebench tune`")
        samples = layout.locate([job for row in self._suite.rows for job in row.jobs], self._runs)
        resources.require_memory(samples)
        earlier = find_runs([self._runs]) if self._runs.is_dir() else []
        require_unchanged_tasks((run.job.plan for run in samples), earlier)
        # One run stands for many trials of its size, so that memory limits the jobs at a time.
        samples *= usable_cores()
        with resources.opened(self._out, samples) as train, self._locked(), Display() as display:
            retries = [(s, *run) for s in self.searches for run in s.retries()]
            self._run_round(retries, train, display)
            while work := [(s, *run) for s in self.searches for run in s.next_round()]:
                begun = sum(len(search.history.trials) for search in self.searches)
                total = self._budget * len(self.searches)
                display.event(f"{self._suite.name}: {begun} of {counted(total, 'trial')} begun")
                self._run_round(work, train, display)
            self._save(is_final=True)
            chosen = {search.row.name: self._choice(search) for search in self.searches}
            text = tuned_suite(self._suite, self.searches, chosen, self._out)
            self._ledger.write(self._ledger_file, {self._tuned_file.name: text})
        return TuneResult(self._tuned_file, self._table_file, chosen)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with ExitStack() as held:
            try:
                held.enter_context(locked(self._out / ".tune", seconds=0))
            except Timeout:
                raise UsageError(f"another `safebench tune` is working in {self._out}.") from None
            except OSError as error:
                raise UsageError(f"cannot write to {self._out}: {error}") from None
            yield

    def _run_round(self, work: Work, train: Train, display: Display) -> None:
        self._save(is_final=False)
        jobs: list[list[Job]] = []
        for search, trial, seed in work:
            try:
                jobs.append(search.jobs(trial, seed))
                trial.error = None
            except UsageError as error:
                jobs.append([])
                trial.error = str(error)
        runs = layout.lay_out([*itertools.chain(*jobs)], self._runs)
        reasons = {run.folder.path: reason for run, reason in train(runs, display)}
        remaining = iter(run.folder for run in runs)
        for (search, trial, seed), own in zip(work, jobs, strict=True):
            folders = list(itertools.islice(remaining, len(own)))
            results = [result for folder in folders if (result := folder.result())]
            if failed := [folder for folder in folders if folder.path in reasons]:
                trial.error = f"{reasons[failed[0].path]} (log: {log_file(failed[0])})"
            elif results:
                trial.scores[seed] = [RunScore.of(r, search.history.policy) for r in results]
        self._save(is_final=False)

    def _save(self, is_final: bool) -> None:
        table = trials_table(self.searches, is_final)
        self._ledger.write(self._ledger_file, {self._table_file.name: table})

    def _choice(self, search: Search) -> Values:
        if (winner := search.halving.winner()) is None:
            error = next(trial.error for trial in search.history.trials if trial.error)
            raise RunError(
                f"no trial of {search.row.name} finished. The same command tries them again. "
                f"The first failed with: {error}"
            )
        # The trials never saw newer defaults. One value can stand for all tasks only if they agree.
        outdated, defaults = search.outdated_defaults(), search.history.defaults
        kept = {k: v for k, v in outdated.items() if all(each[k] == v for each in defaults)}
        return kept | winner.values
