"""`safebench train`: one algorithm on one task."""

import argparse
import sys
from pathlib import Path
from typing import Any

from safebench.cli.assignments import add_assignments, parse_assignments
from safebench.cli.check import add_cost_limit, add_max_cost, add_trust_code, heed_trust_code
from safebench.cli.headline import describe
from safebench.errors import UsageError
from safebench.planning.memory import require_memory
from safebench.planning.options import RunOptions
from safebench.planning.plan import Plan, finished_result, plan_continuation, plan_run, stored_plan
from safebench.planning.stored_code import require_trusted
from safebench.planning.upgrade import as_recorded
from safebench.runs.folder import RunFolder
from safebench.text import say

_OPTIONS = (
    "device",
    "threads",
    "updates",
    "workers",
    "checkpoint_seconds",
    "snapshot_every",
    "ray",
    "wandb",
)
_PLAIN = (
    "algo",
    "task",
    "cost_limit",
    "risk",
    "max_cost",
    "steps",
    "seed",
    "engine",
    "dataset",
    "init_from",
    "model_from",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--algo", help="a name from `safebench list algorithms`, or file.py:Class")
    add("--task", help="a name from `safebench list tasks`, a Gymnasium id, or file.py:factory")
    add("--out", type=Path, required=True, help="the run folder; given alone, its run resumes")
    add_cost_limit(parser)
    add("--risk", help="what the limit is on: mean, chance:P or cvar:A (mean)")
    add_max_cost(parser)
    add("--steps", help="environment steps to train for; offline, gradient updates (1M)")
    add("--seed", help="decides everything random (0)")
    add_assignments(parser, "--set", "settings; `safebench list algorithms NAME` describes them")
    add_assignments(
        parser, "--task-arg", "task arguments; `safebench list tasks NAME` describes them"
    )
    add("--engine", help="fast or reference (fast, where it has the task)")
    add("--dataset", metavar="FILE", help="what an offline algorithm learns from: HDF5, as DSRL's")
    add("--model-from", metavar="RUN", help="start from that run's fitted model")
    add("--init-from", metavar="RUN", help="start from that run's best policy")
    add("--continue-from", metavar="RUN", help="take that finished run on to --steps in total")
    add(
        "--goal",
        nargs="+",
        action="append",
        metavar=("NAME", "KEY=VALUE"),
        help="one of several goals that take turns: its task arguments, cost_limit and settings",
    )
    add("--samplers", metavar="N", help="processes that play while an off-policy method trains (0)")
    add("--save-transitions", action="store_true", help="keep its episodes in RUN/transitions.hdf5")
    add_trust_code(parser)
    for name in _OPTIONS:
        field = RunOptions.model_fields[name]
        default = "" if field.default is None else f" ({field.default})"
        add(f"--{name.replace('_', '-')}", help=f"{field.description}{default}")


def main(args: argparse.Namespace) -> int:
    if args.samplers is not None:
        args.set = [*args.set, f"samplers={args.samplers}"]
    options = {name: getattr(args, name) for name in _OPTIONS if getattr(args, name) is not None}
    options["save_transitions"] = args.save_transitions
    checked = RunOptions.from_user(options | {"progress_bar": True}, "option")
    if args.goal:
        return _train_goals(args, options)
    folder = RunFolder(args.out)
    plan = as_recorded(_plan(args), folder)
    if result := finished_result(plan, folder):
        if args.task and plan.config.engine == "custom":
            from safebench.evaluation.same_task import require_unchanged

            require_unchanged(plan, [folder])
        say(f"{args.out} had already finished.")
    else:
        require_memory(plan.config)
        folder.require_unused()

        from safebench.training.api import train_plan
        from safebench.training.session import require_usable_options

        if args.algo is None:  # The plan is a folder's.
            require_usable_options(plan, checked)
            require_trusted(plan, "algorithm", "task")
        result = train_plan(plan, folder, checked)
    for score in result.scores:
        print(describe(score, plan.config.constraints, result.criterion))
    if not plan.config.dataset:
        checks = result.training.selection_steps or 0
        print(f"{result.env_steps:,} steps of training, and {checks:,} of checks", file=sys.stderr)
    return 0


def _train_goals(args: argparse.Namespace, options: dict[str, Any]) -> int:
    if args.continue_from:
        raise UsageError("--continue-from takes one goal's own folder, and no --goal.")
    goals = {name: parse_assignments(f"--goal {name}", pairs) for name, *pairs in args.goal}
    if len(goals) < len(args.goal):
        raise UsageError("--goal gives one name twice.")
    arguments = _arguments(args)

    from safebench.training.goals import GoalTrainer
    from safebench.training.heartbeat import describe_training

    with GoalTrainer(goals=goals, out=args.out, **arguments, **options) as trainer:
        for name, epoch in trainer:
            train = epoch.train
            latest = describe_training(train.reward, train.cost) if train else ""
            print(f"{name}: {epoch.env_steps:,} steps{latest}", file=sys.stderr)
        joint = trainer.run()
    for name in goals:
        folder = RunFolder(args.out / name)
        if result := folder.result():
            constraints = folder.record().config.constraints
            print(f"{name}: {describe(result.scores[0], constraints, result.criterion)}")
    print(f"all goals: {joint.verdict}")
    return 0


def _plan(args: argparse.Namespace) -> Plan:
    given = {name for name in (*_PLAIN, "set", "task_arg") if getattr(args, name)}
    if args.continue_from:
        if given != {"steps"}:
            raise UsageError("--continue-from takes a larger --steps; all else is the parent's.")
        heed_trust_code(args, args.continue_from)
        return plan_continuation(args.continue_from, args.steps)
    if not given:
        heed_trust_code(args, args.out)
        return stored_plan(RunFolder(args.out))
    if given == {"steps"} and RunFolder(args.out).record_file.exists():
        raise UsageError(
            f"a run keeps its budget. To go further: --continue-from {args.out} --steps N --out NEW"
        )
    return plan_run(**_arguments(args))


def _arguments(args: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(args, name) for name in _PLAIN if getattr(args, name) is not None}
    for required in ("algo", "task"):
        if required not in given:
            raise UsageError(f"--{required} is required. See `safebench train --help`.")
    return given | {
        "settings": parse_assignments("--set", args.set),
        "task_args": parse_assignments("--task-arg", args.task_arg),
    }
