"""`safebench render RUN --out FILE`"""

import argparse
from pathlib import Path

from pydantic import Field

from safebench.cli.check import add_trust_code, heed_trust_code
from safebench.parsing import Declared, Int
from safebench.runs.folder import RunFolder
from safebench.text import say


class _Count(Declared):
    episodes: Int | None = Field(ge=1, le=9)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=RunFolder, metavar="RUN", help="a run folder")
    add("--out", type=Path, required=True, metavar="FILE", help="a .png, .pdf, .gif or .mp4")
    add(
        "--view",
        choices=("paths", "camera", "exploration"),
        help="episodes from above (navigation tasks' default) or through MuJoCo's camera, or "
        "where training has been and its exploration bonus",
    )
    add("--policy", choices=("best", "last"), default="best", help="(best)")
    add("--actions", choices=("greedy", "sampled"), default="greedy", help="(greedy)")
    add("--episodes", help="up to 9 (4 in a still, 1 in a video)")
    add_trust_code(parser)


def main(args: argparse.Namespace) -> int:
    episodes = _Count.from_user({"episodes": args.episodes}, "option").episodes
    args.run.record()
    heed_trust_code(args, args.run.path)

    from safebench.render.picture import render

    render(
        args.run,
        args.out,
        view=args.view,
        policy=args.policy,
        actions=args.actions,
        episodes=episodes,
    )
    say(f"Wrote {args.out}")
    return 0
