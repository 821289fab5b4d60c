"""`safebench check`: what a task is, and what is wrong with it."""

import argparse
from collections.abc import Iterator
from statistics import fmean
from typing import TYPE_CHECKING

from safebench.cli.options import add_arguments, given_arguments
from safebench.common.text import counted, printable
from safebench.runs.records import constraint_columns
from safebench.verdicts.risk import MEAN, Criterion

if TYPE_CHECKING:
    from safebench.evaluation.check import Checked, RandomPlay


def check_arguments(parser: argparse.ArgumentParser) -> None:
    add_arguments(
        parser, "task", "task_args", "cost_limit", "risk", "filter", "engine", required="task"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def check_command(args: argparse.Namespace) -> int:
    from safebench.evaluation.check import check

    found = check(**given_arguments(args))
    print(found.model_dump_json() if args.json else "\n".join(map(printable, _lines(found))))
    return 2 if found.problems else 0


def _lines(found: "Checked") -> Iterator[str]:
    yield f"{found.task}, on the {found.engine} engine"
    yield f"Observations: {found.observation_space}"
    yield f"Actions: {found.action_space}" + ", with a mask" * found.masked
    yield f"Costs: {', '.join(found.constraints)}"
    yield f"Time limit: {found.max_episode_steps or 'none declared'}"
    if names := " and ".join(found.seeded_generators):
        yield f"It draws from the global generator of {names}, which is seeded for each episode."
    if found.random:
        yield from _random_play(found, found.random)
    yield from (f"Note: {note}" for note in found.notes)
    yield from (f"Problem: {problem}" for problem in found.problems)
    yield "It is not ready to train on." if found.problems else "It is ready to train on."


def _random_play(found: "Checked", play: "RandomPlay") -> Iterator[str]:
    yield f"Speed: {play.steps_per_second:,.0f} steps a second in one copy"
    if not (count := len(play.lengths)):
        yield f"A random policy ended no episode in {counted(play.steps, 'step')}."
        return
    yield f"A random policy, over {counted(count, 'episode')}:"
    yield f"  length {_spread(play.lengths)}; {play.terminated / count:.0%} terminated"
    yield f"  reward {_spread(play.rewards)}"
    for place, name in enumerate(constraint_columns("cost", found.constraints)):
        costs, against = [episode[place] for episode in play.costs], ""
        for limit in found.cost_limit[place : place + 1]:
            over = f"{fmean(cost > limit for cost in costs):.0%} of episodes are over"
            if found.risk == MEAN:
                side = "over" if fmean(costs) > limit else "within"
                against = f"{side} the limit of {limit:g}; {over} it, and "
            else:
                against = f"{over} {limit:g}, and "
        costly = f"{100 * play.costly_steps[place] / play.steps:.3g}% of steps cost anything"
        yield f"  {name} {_spread(costs)}: {against}{costly}"
    if found.judged and found.risk != MEAN:
        criterion = Criterion(found.risk, found.cost_limit)
        for value, most in zip(found.judged, criterion.thresholds, strict=True):
            side = "over" if value > most else "within"
            yield f"  {criterion.subject} {value:.3g}: {side} the limit of {most:g}"
    if found.filter:
        yield f"  {found.filter} changed {100 * play.filtered_steps / play.steps:.3g}% of actions"


def _spread(values: list[float] | list[int]) -> str:
    return f"{fmean(values):.4g} (from {min(values):.4g} to {max(values):.4g})"
