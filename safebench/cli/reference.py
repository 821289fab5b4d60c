"""`safebench reference install`."""

import argparse
import sys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["install"], help="safe to repeat or interrupt")
    parser.add_argument(
        "--python", metavar="PATH", help="the Python 3.10 to build on (default: find or fetch one)"
    )


def main(args: argparse.Namespace) -> int:
    from safebench.tasks.reference import install

    versions = install.install(args.python, lambda line: print(line, file=sys.stderr))
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    print(f"The reference engine is ready in {install.folder()}: {listed}.")
    return 0
