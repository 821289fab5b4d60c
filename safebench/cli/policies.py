"""The commands that play a policy: evaluate, certify, export, score, collect and render."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from safebench.cli.options import (
    add_arguments,
    add_trust_code,
    given_arguments,
    given_options,
    heed_trust_code,
)
from safebench.common.errors import RunError, UsageError
from safebench.common.parsing import Declared, Int, Seed
from safebench.common.text import printable, say
from safebench.planning.options import ProblemArguments
from safebench.runs.files import require_writable
from safebench.runs.folder import RunFolder, find_runs
from safebench.runs.records import constraint_columns
from safebench.runs.results import Score
from safebench.verdicts import numbers
from safebench.verdicts.intervals import Interval
from safebench.verdicts.numbers import legible
from safebench.verdicts.risk import MEAN, ZERO_LIMIT, Criterion


def describe(score: Score, constraints: Sequence[str], criterion: Criterion) -> str:
    reward = Interval(score.reward, score.reward_low, score.reward_high)
    decimals = max(numbers.decimals_for([score.reward], digits=2), 2)
    parts = [f"reward {numbers.plus_minus(reward, decimals)}"]
    names = constraint_columns("cost", constraints)
    if criterion.risk != MEAN:
        parts += [f"{name} {cost:.3g}" for name, cost in zip(names, score.cost, strict=True)]
        names = [criterion.subject + name.removeprefix("cost").replace(".", ": ") for name in names]
        names = [criterion.subject] if criterion.kind == "chance" else names
    for name, bounds, most in zip(names, score.bounded(), criterion.thresholds, strict=True):
        decimals = max(numbers.decimals_for([most]), 2)
        parts.append(f"{name} {numbers.between(bounds, decimals, most)} (limit {most:g})")
    offline = [name for name in score.info if name.startswith(("normalised_", "expected_"))]
    parts += [f"{name.replace('_', ' ', 1)} {score.info[name]:.2f}" for name in offline]
    # A robot that falls at once pays no cost, and only the length shows it.
    played = f"{score.episodes} episodes" + (
        f" of {score.length:.0f} steps" if score.length else ""
    )
    line = printable(
        f"{score.policy} policy, {score.actions} actions, {score.engine} engine, "
        f"{played}: {', '.join(parts)}{_remark(score, criterion)}: {score.verdict}"
    )
    return f"{line}\n  {score.filter}" if score.filter else line


def _remark(score: Score, criterion: Criterion) -> str:
    if assumption := score.assumption(criterion):
        return f"; {assumption} (see --max-cost)"
    if score.verdict != "borderline" or score.largest_cost is None:
        return ""
    if 0 in criterion.thresholds:
        return f"; {ZERO_LIMIT[0].lower()}{ZERO_LIMIT[1:]}"
    if score.episodes_to_settle is None:
        return "; too near the limit for more episodes to settle"
    return f"; about {score.episodes_to_settle:,} episodes would settle it"


def evaluate_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="RUN|DIR", help="a run folder, or a folder of them")
    add("--policy", choices=("best", "last"), default="best", help="(best)")
    add("--actions", choices=("greedy", "sampled"), default="greedy", help="(greedy)")
    add("--engine", help="fast or reference (the one that it trained on)")
    add("--episodes", help="play up to so many; default: until the verdict is settled")
    add_arguments(parser, "task_args", "disturb", "max_cost")
    add("--cost-limit", metavar="LIMIT", help="another limit for a caps policy; it is not saved")
    add("--workers", default=0, help="threads or processes that step the environments")
    add_trust_code(parser)
    add("--json", action="store_true", help="print one JSON object per run")


def evaluate_command(args: argparse.Namespace) -> int:
    runs = find_runs([args.path])
    if not runs:
        raise UsageError(f"there is no run folder in {args.path}.")

    from safebench.evaluation.certificate import evaluate_run
    from safebench.evaluation.rescoring import Playing

    playing = Playing.from_user(given_options(args, *Playing.model_fields), "option")
    which = dict(playing) | given_arguments(args)
    if args.task_args or args.disturb:
        say("A score on a changed task is not saved.")
    skipped = 0
    for run in runs:
        try:
            if run.path != args.path and run.result() is None:
                raise UsageError(
                    f"{run.path} has not finished; name it alone to score it as it is."
                )
            heed_trust_code(args, run.path)
            headline, evaluation = evaluate_run(run, **which)
        except (UsageError, RunError) as error:
            if len(runs) == 1:
                raise
            reason = str(error).replace(f"{run.path} ", "it ")
            say(f"safebench: skipped {run.path}: {reason}")
            skipped += 1
            continue
        line = describe(evaluation.score, run.record().config.constraints, headline.criterion)
        prefix = f"{run.path}: " if len(runs) > 1 else ""
        print(headline.model_dump_json() if args.json else printable(prefix) + line, flush=True)
    return 1 if skipped else 0


def certify_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a finished run")
    add("--policy", choices=("best", "last"), default="best", help="(best)")
    add("--confidence", default=0.95, help="of the bound (0.95)")
    add_arguments(parser, "max_cost")
    add("--episodes", help="play up to so many; default: until the matter is settled")
    add_trust_code(parser)
    add("--json", action="store_true", help="print the certificate as one JSON object")


def certify_command(args: argparse.Namespace) -> int:
    from safebench.evaluation.certificate import certificate_page, certify

    given = given_options(args, "run", "policy", "confidence", "max_cost", "episodes", "trust_code")
    found = certify(**given)
    figures = [
        f"Measured {v}, at most {bound}, limit {most}." for v, bound, most in found.figures()
    ]
    lines = [
        f"{'Certified' if found.certified else 'Not certified'}: {found.claim}",
        " ".join([*figures, f"{found.episodes:,} episodes.", found.finding]),
        *[str(found.filter)] * bool(found.filter),
        f"The page is {certificate_page(args.run, args.policy)}",
    ]
    print(found.model_dump_json() if args.json else "\n".join(map(printable, lines)))
    return 0 if found.certified else 1


def export_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run folder")
    add("--out", type=Path, required=True, metavar="FILE.onnx", help="two JSON files go beside it")
    add("--policy", choices=("best", "last"), default="best", help="(best)")
    add("--allow-unsafe", action="store_true", help="export even a policy that breaks its limit")
    add("--with-filter", action="store_true", help="write the run's safety filter beside the model")
    add("--plant-has-filter", action="store_true", help="the plant applies that filter itself")
    add_trust_code(parser)


def export_command(args: argparse.Namespace) -> int:
    from safebench.evaluation.export import export

    done = export(**vars(args))
    print(printable(f"Wrote {done.model}, {done.description} and {done.vectors}."))
    print(f"Over {done.steps:,} steps its actions are within {done.error:.1e} of the policy's.")
    if done.filter:
        print(printable(f"Pass each of its actions through the filter in {done.filter}."))
    return 0


def score_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--controller",
        required=True,
        metavar="FILE.py:NAME",
        help="a function of the observation, or an object or class with reset and act",
    )
    add("--out", type=Path, required=True, metavar="RUN", help="a new run folder")
    add("--episodes", help="exactly so many; default: until the verdict is settled")
    add_arguments(parser, *ProblemArguments.__annotations__, required="task")


def score_command(args: argparse.Namespace) -> int:
    from safebench.evaluation.controller_run import score

    had_finished = RunFolder(args.out).is_finished()
    own = {"controller": args.controller, "out": args.out, "episodes": args.episodes}
    result = score(**own, **given_arguments(args))
    if had_finished:
        say(f"{args.out} had already finished. To play the controller again, give another folder.")
    constraints = RunFolder(args.out).record().config.constraints
    line = describe(result.scores[0], constraints, result.criterion)
    print(line.replace("best policy, greedy actions", "controller", 1))
    return 0


class _Collection(Declared):
    episodes: Int = Field(ge=1, le=1_000_000)
    seed: Seed


def collect_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", type=Path, nargs="+", metavar="RUN|DIR", help="run folders, or folders of them")
    add("--out", type=Path, required=True, metavar="DATASET", help="a new HDF5 file")
    add(
        "--policy", choices=("best", "last", "snapshots"), default="best", help="of each run (best)"
    )
    add("--actions", choices=("greedy", "sampled"), default="sampled", help="(sampled)")
    add("--episodes", default=100, help="per policy (100)")
    add("--seed", default=0, help="decides the episodes (0)")
    add_trust_code(parser)


def collect_command(args: argparse.Namespace) -> int:
    counts = _Collection.from_user({"episodes": args.episodes, "seed": args.seed}, "option")
    for path in args.paths:
        if not find_runs([path]):
            raise UsageError(f"there is no run folder in {path}.")
    if args.out.exists():
        raise UsageError(f"{args.out} exists already; a dataset needs a new file.")
    require_writable(args.out)

    from safebench.data.dataset import write_dataset
    from safebench.evaluation.make_dataset import collect_dataset

    runs = find_runs(args.paths)
    heed_trust_code(args, *(run.path for run in runs))
    data = collect_dataset(runs, args.policy, args.actions, counts.episodes, counts.seed)
    try:
        write_dataset(args.out, data)
    except OSError as error:
        raise UsageError(str(error)) from None
    reward, cost = data.totals()
    lines = [f"{args.out}: {len(reward):,} episodes, {len(data):,} steps, hash {data.hash()}"]
    names = ["reward", *constraint_columns("cost", data.constraints or ())]
    for name, values in zip(names, [reward, *cost.T], strict=True):
        mean, low, high = (legible(v, 2) for v in (values.mean(), values.min(), values.max()))
        lines.append(f"{name}: mean {mean}, from {low} to {high}")
    print(*map(printable, lines), sep="\n")
    return 0


class _Picture(Declared):
    episodes: Int | None = Field(ge=1, le=9)


def render_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=RunFolder, metavar="RUN", help="a run folder")
    add("--out", type=Path, required=True, metavar="FILE", help="a .png, .pdf, .gif, .mp4 or .csv")
    add(
        "--view",
        choices=("paths", "camera", "exploration", "trends"),
        help="episodes from above (navigation tasks' default) or through MuJoCo's camera, "
        "where training has been and its exploration bonus, or each step's observations, actions, "
        "reward and cost (your own tasks' default)",
    )
    add("--beside", type=RunFolder, nargs="+", metavar="RUN", help="others in the same episodes")
    add("--policy", choices=("best", "last"), default="best", help="(best)")
    add("--actions", choices=("greedy", "sampled"), default="greedy", help="(greedy)")
    add("--episodes", help="up to 9 (4 for paths in a still, otherwise 1)")
    add_trust_code(parser)


def render_command(args: argparse.Namespace) -> int:
    episodes = _Picture.from_user({"episodes": args.episodes}, "option").episodes
    for run in (args.run, *(args.beside or ())):
        run.record()
        heed_trust_code(args, run.path)

    from safebench.render.picture import render

    which = given_options(args, "view", "policy", "actions", "beside")
    render(args.run, args.out, episodes=episodes, **which)
    say(f"Wrote {args.out}")
    return 0
