import argparse
import sys
from pathlib import Path

from safebench.cli.headline import describe
from safebench.errors import UsageError
from safebench.parsing import parse_assignments
from safebench.runs.folder import RunFolder
from safebench.training.options import RunOptions
from safebench.training.plan import Plan, plan_continuation, plan_run

_OPTIONS = ("device", "threads", "workers", "checkpoint_seconds", "snapshot_every")
_PLAIN = ("algo", "task", "cost_limit", "steps", "seed", "engine", "init_from")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    pairs: dict = {"nargs": "+", "action": "extend", "default": [], "metavar": "KEY=VALUE"}
    add("--algo", help="a name from `safebench list algorithms`, or file.py:Class")
    add("--task", help="a name from `safebench list tasks`, a Gymnasium id, or file.py:factory")
    add("--out", type=Path, required=True, help="the run folder; an unfinished run in it resumes")
    add("--cost-limit", nargs="+", metavar="LIMIT", help="on mean episode cost; NAME=LIMIT (25)")
    add("--steps", help="environment steps to train for (1M)")
    add("--seed", help="decides everything random (0)")
    add("--set", **pairs, help="settings; `safebench list algorithms NAME` describes them")
    add("--task-arg", **pairs, help="task arguments; `safebench list tasks NAME` describes them")
    add("--engine", help="fast or reference (fast, where it has the task)")
    add("--init-from", metavar="RUN", help="start from that run's best policy")
    add("--continue-from", metavar="RUN", help="take that finished run on to --steps in total")
    for name in _OPTIONS:
        field = RunOptions.model_fields[name]
        add(f"--{name.replace('_', '-')}", help=f"{field.description} ({field.default})")


def main(args: argparse.Namespace) -> int:
    plan = _plan(args)
    given = {name: getattr(args, name) for name in _OPTIONS if getattr(args, name) is not None}
    options = RunOptions.from_user(given | {"progress_bar": True}, "option")

    from safebench.training.api import train_plan

    folder = RunFolder(args.out)
    was_finished = folder.is_finished()
    result = train_plan(plan, folder, options)
    if was_finished:
        print(f"{args.out} had already finished.", file=sys.stderr)
    for score in result.scores:
        print(describe(score, plan.config.constraints, result.cost_limit))
    return 0


def _plan(args: argparse.Namespace) -> Plan:
    given = {name: getattr(args, name) for name in _PLAIN if getattr(args, name) is not None}
    if args.continue_from:
        if set(given) != {"steps"} or args.set or args.task_arg:
            raise UsageError("--continue-from takes a larger --steps; all else is the parent's.")
        return plan_continuation(args.continue_from, args.steps)
    for required in ("algo", "task"):
        if required not in given:
            raise UsageError(f"--{required} is required. See `safebench train --help`.")
    return plan_run(
        **given,
        settings=parse_assignments("--set", args.set),
        task_args=parse_assignments("--task-arg", args.task_arg),
    )
