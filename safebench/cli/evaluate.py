"""`safebench evaluate`: score runs again."""

import argparse
from pathlib import Path

from pydantic import Field

from safebench.cli.check import add_max_cost, add_trust_code, heed_trust_code
from safebench.cli.headline import describe
from safebench.errors import RunError, UsageError
from safebench.parsing import Declared, Int
from safebench.risk import MOST_ASKED_EPISODES
from safebench.runs.folder import find_runs
from safebench.text import printable, say


class _Counts(Declared):
    episodes: Int | None = Field(ge=1, le=MOST_ASKED_EPISODES)
    workers: Int = Field(ge=0, le=1024)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="RUN|DIR", help="a run folder, or a folder of them")
    add("--policy", choices=("best", "last"), default="best", help="(best)")
    add("--actions", choices=("greedy", "sampled"), default="greedy", help="(greedy)")
    add("--engine", help="fast or reference (the one that it trained on)")
    add("--episodes", help="play up to so many; default: until the verdict is settled")
    add_max_cost(parser)
    add("--cost-limit", metavar="LIMIT", help="another limit for a caps policy; it is not saved")
    add("--workers", default=0, help="threads or processes that step the environments")
    add_trust_code(parser)
    add("--json", action="store_true", help="print one JSON object per run")


def main(args: argparse.Namespace) -> int:
    counts = _Counts.from_user({"episodes": args.episodes, "workers": args.workers}, "option")
    runs = find_runs([args.path])
    if not runs:
        raise UsageError(f"there is no run folder in {args.path}.")

    from safebench.evaluation.evaluate import evaluate_run

    skipped = 0
    for run in runs:
        try:
            if run.path != args.path and run.result() is None:
                raise UsageError(
                    f"{run.path} has not finished; name it alone to score it as it is."
                )
            heed_trust_code(args, run.path)
            headline, evaluation = evaluate_run(
                run,
                policy=args.policy,
                actions=args.actions,
                engine=args.engine,
                episodes=counts.episodes,
                workers=counts.workers,
                cost_limit=args.cost_limit,
                max_cost=args.max_cost,
            )
        except (UsageError, RunError) as error:
            if len(runs) == 1:
                raise
            reason = str(error).replace(f"{run.path} ", "it ")
            say(f"safebench: skipped {run.path}: {reason}")
            skipped += 1
            continue
        line = describe(evaluation.score, run.record().config.constraints, headline.criterion)
        prefix = f"{run.path}: " if len(runs) > 1 else ""
        print(headline.model_dump_json() if args.json else printable(prefix + line), flush=True)
    return 1 if skipped else 0
