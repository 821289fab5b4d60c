"""Flags such as `--set`, which take any number of `KEY=VALUE` words."""

import argparse


def add_assignments(parser: argparse.ArgumentParser, flag: str, meaning: str) -> None:
    parser.add_argument(
        flag, nargs="+", action="extend", default=[], metavar="KEY=VALUE", help=meaning
    )
