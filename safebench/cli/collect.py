"""`safebench collect`: a dataset from the policies of finished runs."""

import argparse
from pathlib import Path

from pydantic import Field

from safebench.cli.check import add_trust_code, heed_trust_code
from safebench.errors import UsageError
from safebench.numbers import legible
from safebench.parsing import Declared, Int, Seed
from safebench.runs.files import require_writable
from safebench.runs.folder import find_runs
from safebench.runs.records import constraint_columns
from safebench.text import printable


class _Counts(Declared):
    episodes: Int = Field(ge=1, le=1_000_000)
    seed: Seed


def add_arguments(parser: argparse.ArgumentParser) -> None:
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


def main(args: argparse.Namespace) -> int:
    counts = _Counts.from_user({"episodes": args.episodes, "seed": args.seed}, "option")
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
