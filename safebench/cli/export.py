"""`safebench export RUN --out FILE.onnx`"""

import argparse
from pathlib import Path

from safebench.cli.check import add_trust_code
from safebench.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run folder")
    add("--out", type=Path, required=True, metavar="FILE.onnx", help="two JSON files go beside it")
    add("--policy", choices=("best", "last"), default="best", help="(best)")
    add("--allow-unsafe", action="store_true", help="export even a policy that breaks its limit")
    add_trust_code(parser)


def main(args: argparse.Namespace) -> int:
    from safebench.evaluation.export import export

    done = export(
        args.run,
        args.out,
        policy=args.policy,
        allow_unsafe=args.allow_unsafe,
        trust_code=args.trust_code,
    )
    print(printable(f"Wrote {done.model}, {done.description} and {done.vectors}."))
    print(f"Over {done.steps:,} steps its actions are within {done.error:.1e} of the policy's.")
    return 0
