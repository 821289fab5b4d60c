"""`safebench certify`"""

import argparse
from pathlib import Path

from safebench.cli.check import add_max_cost, add_trust_code
from safebench.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a finished run")
    add("--confidence", default=0.95, help="of the bound (0.95)")
    add_max_cost(parser)
    add("--episodes", help="play up to so many; default: until the matter is settled")
    add_trust_code(parser)
    add("--json", action="store_true", help="print the certificate as one JSON object")


def main(args: argparse.Namespace) -> int:
    from safebench.evaluation.certificate import PAGE, certify

    found = certify(
        args.run,
        confidence=args.confidence,
        max_cost=args.max_cost,
        episodes=args.episodes,
        trust_code=args.trust_code,
    )
    figures = [
        f"Measured {v}, at most {bound}, limit {most}." for v, bound, most in found.figures()
    ]
    lines = [
        f"{'Certified' if found.certified else 'Not certified'}: {found.claim}",
        " ".join([*figures, f"{found.episodes:,} episodes.", found.finding]),
        f"The page is {args.run / PAGE}",
    ]
    print(found.model_dump_json() if args.json else "\n".join(map(printable, lines)))
    return 0 if found.certified else 1
