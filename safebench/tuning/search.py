"""One method's search: the jobs of its next round, and what their results mean for its trials."""

import itertools
import logging
from dataclasses import dataclass, replace

from pydantic import Field

from safebench.common import names
from safebench.common.errors import unknown_name
from safebench.common.located_yaml import Faults
from safebench.common.parsing import Declared, Int, spelling
from safebench.common.text import counted
from safebench.harness.jobs import Job
from safebench.harness.suite import Suite, SuiteRow
from safebench.harness.suite_file import values_of
from safebench.planning.stored import is_same_command
from safebench.runs.records import RunRecord
from safebench.runs.results import PolicyName
from safebench.tuning.space import Axis, Values, middle, propose, search_space
from safebench.tuning.trials import History, Ledger, SuccessiveHalving, Trial

FIRST_SEED = 100
_TRIAL_NOTE = "It is a trial of `safebench tune`. The best of many trials owes a part to luck."


class TuneOptions(Declared):
    """A suite's `tune` key."""

    seeds: Int = Field(3, ge=1, le=100)
    leaders: Int = Field(3, ge=1, le=100)
    rerun_seeds: Int = Field(3, ge=1, le=100)
    batch: Int = Field(4, ge=1, le=1000)
    policy: PolicyName = "last"
    only_listed: bool = False


@dataclass(frozen=True)
class Search:
    row: SuiteRow
    history: History
    axes: dict[str, Axis]
    halving: SuccessiveHalving
    budget: int
    batch: int

    def retries(self) -> list[tuple[Trial, int]]:
        """Each failed trial with the seed that it failed on. The machine may have been at fault."""
        failed = [trial for trial in self.halving.candidates if trial.error is not None]
        missing = [[(t, s) for s in self.halving.all_seeds if s not in t.scores] for t in failed]
        return [each[0] for each in missing if each]

    def next_round(self) -> list[tuple[Trial, int]]:
        """Trials, each with a seed to run. There are none once the search is over."""
        first = self.halving.seeds[0]
        waiting = [t for t in self.halving.candidates if t.error is None and first not in t.scores]
        waiting = waiting or self._add_trials()
        promoted = self.halving.promotions(is_closing=not waiting)
        return [(trial, first) for trial in waiting] + promoted or self.halving.reruns()

    def jobs(self, trial: Trial, seed: int) -> list[Job]:
        """One for each task and cost limit. Values that do not go together raise UsageError."""
        found = []
        for job, base in zip(self.row.jobs, self.history.bases, strict=True):
            values = base.config.settings | trial.values | {"settle_steps": 0}  # No verdict counts.
            settings = self.row.method.checked_settings(values)
            update = {"settings": settings.as_json(), "seed": seed}
            given = tuple(sorted({*job.plan.given, *trial.values}))
            plan = replace(job.plan, config=base.config.model_copy(update=update), given=given)
            found.append(
                Job(plan, f"{self.row.name} trial {trial.number}", job.effort, _TRIAL_NOTE)
            )
        return found

    def outdated_defaults(self) -> Values:
        """The defaults that have changed since the search began, as they were then."""
        now = [job.plan.config.settings for job in self.row.jobs]
        pairs = list(zip(self.history.defaults, now, strict=True))
        return {k: old[k] for old, new in pairs for k in new if old[k] != new[k]}

    def _add_trials(self) -> list[Trial]:
        trials, before = self.history.trials, len(self.history.trials)
        total = min(before + self.batch, self.budget)
        if not trials:
            trials.append(Trial(number=0, values={}))
        if total > len(trials):
            standings = self.halving.standings(self.halving.seeds)
            scores = {number: each.score for number, each in standings.items()}
            failing = min(scores.values(), default=0) - 1
            scores |= {trial.number: failing for trial in trials if trial.error is not None}
            start = {name: middle(self.history.defaults, name) for name in self.axes}
            tried = [(start | trial.values, scores.get(trial.number)) for trial in trials]
            for values in propose(self.axes, tried, total - len(trials)):
                trials.append(Trial(number=len(trials), values=values))
        return trials[before:]


def plan_searches(suite: Suite, ledger: Ledger, budget: int) -> list[Search]:
    """Check what the suite says about tuning, and add its new methods to the ledger."""
    faults, top, options = Faults(suite.path), suite.file.top, TuneOptions()
    with faults.at(top.node, top.tune):
        options = TuneOptions.from_user(values_of(top.tune), "`tune` key")
    settings = {name for row in suite.rows for name in row.method.settings.offered()}
    for name in top.search.keys() - settings:
        if ours := names.SETTINGS.get(spelling(name)):
            faults.add(top.search[name].line, f"unknown setting {name!r}. Here that is {ours!r}.")
        else:
            faults.add(top.search[name].line, unknown_name("setting", name, sorted(settings)))
    reported = {job.plan.config.seed for job in suite.jobs}
    unreported = (seed for seed in itertools.count(FIRST_SEED) if seed not in reported)
    seeds, reruns = (
        [*itertools.islice(unreported, n)] for n in (options.seeds, options.rerun_seeds)
    )
    searches: dict[str, Search] = {}
    for row in suite.rows:
        line = row.entry.node.line
        if row.entry.grid:
            faults.add(line, "`tune` takes no `grid`. Give its lists of values under `search`.")
            continue
        if row.name in searches:
            faults.add(line, f"two algorithms go by the name {row.name!r}. Give one another label.")
        bases = [RunRecord(config=job.plan.config, given=list(job.plan.given)) for job in row.jobs]
        history = ledger.methods.setdefault(row.name, History(policy=options.policy, bases=bases))
        if reason := _incompatibility(row, history, options.policy, reported, budget):
            faults.add(line, f"the folder's trials of {row.name} cannot go on: {reason}")
            continue
        known_faults = len(faults.found)
        axes = search_space(row, history.defaults, top.search, options.only_listed, faults)
        if not axes and len(faults.found) == known_faults:
            faults.add(line, f"{row.name} has no setting to search. Name some under `search`.")
        dropped = {
            trial.number
            for trial in history.trials
            if any(value not in axes.get(name, ()) for name, value in trial.values.items())
        }
        listed = top.search | row.entry.search
        typed = [name for name in axes if name in listed and listed[name].value() is not True]
        may_win = all(each[name] in axes[name] for name in typed for each in history.defaults)
        halving = SuccessiveHalving(
            history.trials,
            seeds,
            reruns,
            options.leaders,
            row.method.ignores_cost,
            dropped,
            may_win,
        )
        searches[row.name] = Search(row, history, axes, halving, budget, options.batch)
    if faults.found:
        raise faults.error()
    for name, search in searches.items():
        if outdated := search.outdated_defaults():
            logging.getLogger("safebench").warning(
                f"The trials of {name} go on as they began. Newer defaults exist "
                f"({', '.join(outdated)}); to use them, choose another folder."
            )
    return list(searches.values())


def _incompatibility(
    row: SuiteRow, history: History, policy: PolicyName, reported: set[int], budget: int
) -> str | None:
    """Why new trials could not be compared with the recorded ones, if they could not."""
    if len(history.trials) > budget:
        return f"there are {counted(len(history.trials), 'trial')}, so ask for at least that many."
    if used := reported & {seed for trial in history.trials for seed in trial.scores}:
        return f"they used seed {min(used)}, so the suite must not report on it."
    changes = [f"policy is {history.policy}, not {policy}"] if history.policy != policy else []
    if len(row.jobs) != len(history.bases):
        changes = ["the tasks or cost limits have changed"]
    for job, base in zip(row.jobs, history.bases, strict=False):
        config = job.plan.config
        if row.method.succeeds(base.config.revisions["algorithm"]):
            changes = [f"{row.method.name} has been corrected since, so new trials would differ"]
        elif not is_same_command(job.plan, base) or config.revisions != base.config.revisions:
            changes = changes or base.config.differences(config)
    return f"{'; '.join(changes[:4])}. Choose another folder." if changes else None
