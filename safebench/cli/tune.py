"""`safebench tune SUITE`: search for each method's settings, and write a suite that uses them."""

import argparse
import json
import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from safebench.cli.resources import add_resource_arguments, given_resources
from safebench.text import counted, printable

if TYPE_CHECKING:
    from safebench.tuning.search import Search


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("suite", metavar="SUITE", help="a suite file, or a name from `safebench list suites`")
    add("--out", metavar="DIR", required=True, help="the folder for the trials and tuned.yaml")
    add("--trials", metavar="N", required=True, help="for each method; the first is its defaults")
    add("--dry-run", action="store_true", help="check the suite and print what would be searched")
    add_resource_arguments(parser)


def main(args: argparse.Namespace) -> int:
    from safebench.harness.resources import Resources
    from safebench.tuning.api import Tuner

    resources = Resources.from_user(given_resources(args))
    tuner = Tuner(args.suite, args.out, args.trials)
    result = None if args.dry_run else tuner.run(resources)
    for search in tuner.searches:
        for line in _outcome(search) if result else _plan(search):
            print(printable(line))
    if result:
        print("\nThese scores chose the settings, so they are too high to report. For fresh seeds:")
        print(f"  safebench run {shlex.quote(str(result.suite))}\nEvery trial: {result.table}")
    return 0


def _plan(search: "Search") -> Iterator[str]:
    from safebench.tuning.ranges import OneOf

    race, cells = search.race, len(search.row.jobs)
    yield (
        f"{search.row.name}: {counted(search.budget, 'trial')} on seeds {list(race.seeds)}, the "
        f"leaders again on {list(race.rerun_seeds)}; {counted(cells, 'run')} for each seed"
    )
    for name, axis in search.axes.items():
        yield f"  {name}: {json.dumps(axis.choices) if isinstance(axis, OneOf) else axis}"


def _outcome(search: "Search") -> Iterator[str]:
    from safebench.tuning.race import mean_scores

    race, winner = search.race, search.race.winner()
    assert winner is not None
    failed = sum(trial.error is not None for trial in race.trials)
    count = counted(len(race.trials), "trial") + f", of which {failed} failed" * (failed > 0)
    values = " ".join(f"{key}={json.dumps(value)}" for key, value in winner.values.items())
    yield f"{search.row.name}: {count}. Chose trial {winner.number}: {values or 'the defaults'}"
    shown = {"chosen": winner, "defaults": race.trials[0]}
    means = {name: mean_scores(t, race.all_seeds) for name, t in shown.items() if t.error is None}
    for index, base in enumerate(search.history.bases):
        scores = (
            f"{name} {each[index].reward:.4g} at cost {_joined(each[index].cost)}"
            for name, each in means.items()
        )
        yield f"  {base.config.task}, limit {_joined(base.config.cost_limit)}: {'; '.join(scores)}"
    if not race.standings(race.all_seeds)[winner.number].within_limit:
        yield "  No leader kept the limit. Try more trials, more steps or wider ranges."


def _joined(costs: list[float]) -> str:
    return "/".join(f"{cost:.4g}" for cost in costs)
