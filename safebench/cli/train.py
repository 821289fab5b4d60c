"""The commands that make one run: train, calibrate and reproduce."""

import argparse
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safebench.cli.options import (
    add_arguments,
    add_options,
    add_trust_code,
    given_arguments,
    given_options,
    heed_trust_code,
    parse_assignments,
)
from safebench.cli.policies import describe
from safebench.common.errors import UsageError
from safebench.common.text import printable, say
from safebench.planning.options import RunOptions
from safebench.runs.folder import RunFolder
from safebench.runs.results import Result
from safebench.verdicts import numbers

if TYPE_CHECKING:
    from safebench.planning.plan import Plan

_OPTIONS = {name: each for name, each in RunOptions.model_fields.items() if name != "progress_bar"}
_LIMIT = {"cost_limit", "risk"}


def train_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, help="the run folder; given alone, its run resumes")
    add_arguments(parser)
    add("--continue-from", metavar="RUN", help="take that finished run on to --steps in total")
    add(
        "--goal",
        nargs="+",
        action="append",
        metavar=("NAME", "KEY=VALUE"),
        help="one of several goals that take turns: its task arguments, cost_limit and settings",
    )
    add("--samplers", metavar="N", help="processes that play while an off-policy method trains (0)")
    add_trust_code(parser)
    add_options(parser, _OPTIONS)


def train_command(args: argparse.Namespace) -> int:
    from safebench.planning.plan import finished_result
    from safebench.planning.resources import require_memory
    from safebench.planning.stored import as_recorded, require_trusted, set_crashed_try_aside

    if args.samplers is not None:
        args.settings = [*(args.settings or ()), f"samplers={args.samplers}"]
    options = given_options(args, *_OPTIONS)
    checked = RunOptions.from_user(options | {"progress_bar": True}, "option")
    if args.goal:
        return _train_goals(args, options)
    folder = RunFolder(args.out)
    plan = _plan(args)
    if args.algo is not None:
        set_crashed_try_aside(plan, folder)
    plan = as_recorded(plan, folder)
    if result := finished_result(plan, folder):
        if args.task and (plan.config.engine == "custom" or plan.config.filter):
            from safebench.evaluation.held import require_unchanged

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
    _print_result(result, folder)
    if not plan.config.dataset:
        checks = result.training.selection_steps or 0
        say(f"{result.env_steps:,} steps of training, and {checks:,} of checks")
    return 0


def _print_result(result: Result, folder: RunFolder) -> None:
    for score in result.scores:
        if score.policy == "best" or not result.frontier:  # Its last policy is its best.
            print(describe(score, folder.record().config.constraints, result.criterion))
    if result.frontier:
        if price := result.frontier.price:
            bounds = numbers.between(price, numbers.decimals_for([price.mean], digits=2), 0)
            print(f"At this limit, one more unit of cost buys a reward of {bounds}.")
        print(printable(f"The frontier is in {folder.path / 'frontier.csv'} and frontier.png."))


def calibrate_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a finished run of a frontier method")
    add_arguments(parser, "cost_limit", required="cost_limit")
    add("--risk", help="mean, chance:P or cvar:A (the run's own)")
    add("--out", type=Path, required=True, metavar="RUN2", help="a new run folder")
    add_options(parser, {"workers": _OPTIONS["workers"]})
    add_trust_code(parser)


def calibrate_command(args: argparse.Namespace) -> int:
    from safebench.training.calibrating import plan_calibration

    plan_calibration(args.run, args.cost_limit, args.risk)  # Refuses before torch is loaded.

    from safebench.training.api import calibrate

    result = calibrate(**given_options(args, *vars(args)))
    _print_result(result, RunFolder(args.out))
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
            say(f"{name}: {epoch.env_steps:,} steps{latest}")
        joint = trainer.run()
    for name in goals:
        folder = RunFolder(args.out / name)
        if result := folder.result():
            constraints = folder.record().config.constraints
            print(f"{name}: {describe(result.scores[0], constraints, result.criterion)}")
    print(f"all goals: {joint.verdict}")
    return 0


def _plan(args: argparse.Namespace) -> "Plan":
    from safebench.planning.plan import plan_continuation, plan_run, stored_plan

    given = set(given_arguments(args))
    if args.continue_from:
        if given != {"steps"}:
            parent = RunFolder(args.continue_from)
            is_limit = given & _LIMIT and parent.record_file.exists()
            advice = f" {parent.for_another_limit()}" if is_limit else ""
            raise UsageError(
                f"--continue-from takes a larger --steps; all else is the parent's.{advice}"
            )
        heed_trust_code(args, args.continue_from)
        return plan_continuation(args.continue_from, args.steps)
    if not given:
        heed_trust_code(args, args.out)
        return stored_plan(RunFolder(args.out))
    if given == {"steps"} and RunFolder(args.out).record_file.exists():
        raise UsageError(
            f"a run keeps its budget. To go further: --continue-from {args.out} --steps N --out NEW"
        )
    if given <= _LIMIT and RunFolder(args.out).record_file.exists():
        raise UsageError(f"a run keeps its limit. {RunFolder(args.out).for_another_limit()}")
    return plan_run(**_arguments(args))


def _arguments(args: argparse.Namespace) -> dict[str, Any]:
    given = given_arguments(args)
    for required in ("algo", "task"):
        if required not in given:
            raise UsageError(f"--{required} is required. See `safebench train --help`.")
    return given


def reproduce_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", type=Path, help="a finished run")
    add("--out", metavar="DIR", type=Path, help="keep the new run here, and resume it if stopped")
    add("--device", help="auto, cpu, cuda or cuda:N (the kind that the run used)")
    add_trust_code(parser)


def reproduce_command(args: argparse.Namespace) -> int:
    from safebench.harness.reproduce import reproduce
    from safebench.runs.archive import baseline_folder

    original = RunFolder(args.run if args.run.exists() else baseline_folder(args.run))
    heed_trust_code(args, original.path)
    with tempfile.TemporaryDirectory(prefix="safebench-") as scratch:
        comparison = reproduce(original, args.out or Path(scratch), args.device)
    stack = "another stack" if comparison.stack else "the same stack"
    if comparison.numbers:
        print(f"Different results, on {stack}.")
    elif comparison.is_archived:
        print(f"Identical results and logs, on {stack}. The record has no policies to compare.")
    else:
        print(f"Identical results, logs and policies, on {stack}.")
    sections = {"Stack": comparison.stack, "Numbers": comparison.numbers}
    if comparison.numbers:
        record = original.record()
        timed = record.config.settings.get("max_seconds")
        sections["Notes"] = record.notes + ["max_seconds stops a run by the clock."] * bool(timed)
    for heading, lines in sections.items():
        if lines:
            print(f"\n{heading}:", *(f"  {printable(line)}" for line in lines), sep="\n")
    return 1 if comparison.numbers else 0
