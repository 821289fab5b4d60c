"""`safebench score`: put the user's own controller through the protocol of a trained policy."""

import argparse
from pathlib import Path

from safebench.cli.assignments import add_assignments, parse_assignments
from safebench.cli.check import add_max_cost, add_task_arguments
from safebench.cli.headline import describe
from safebench.runs.folder import RunFolder
from safebench.text import say

_PLAIN = (
    "controller",
    "task",
    "out",
    "cost_limit",
    "risk",
    "max_cost",
    "seed",
    "episodes",
    "engine",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--controller",
        required=True,
        metavar="FILE.py:NAME",
        help="a function of the observation, or an object or class with reset and act",
    )
    add_task_arguments(parser)
    add("--out", type=Path, required=True, metavar="RUN", help="a new run folder")
    add("--risk", help="what the limit is on: mean, chance:P or cvar:A (mean)")
    add_max_cost(parser)
    add("--seed", help="decides the episodes, which are those of a run with this seed (0)")
    add("--episodes", help="exactly so many; default: until the verdict is settled")
    add_assignments(parser, "--set", "record_info and eval_task_args, as in training")


def main(args: argparse.Namespace) -> int:
    from safebench.training.controller_run import score

    had_finished = RunFolder(args.out).is_finished()
    result = score(
        **{name: getattr(args, name) for name in _PLAIN if getattr(args, name) is not None},
        settings=parse_assignments("--set", args.set),
        task_args=parse_assignments("--task-arg", args.task_arg),
    )
    if had_finished:
        say(f"{args.out} had already finished. To play the controller again, give another folder.")
    constraints = RunFolder(args.out).record().config.constraints
    line = describe(result.scores[0], constraints, result.criterion)
    print(line.replace("best policy, greedy actions", "controller", 1))
    return 0
