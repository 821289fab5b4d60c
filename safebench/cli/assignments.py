"""Flags such as `--set`, which take any number of `KEY=VALUE` words."""

import argparse
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from safebench.errors import UsageError
from safebench.harness.located_yaml import Faults, read_yaml


def add_assignments(parser: argparse.ArgumentParser, flag: str, meaning: str) -> None:
    parser.add_argument(
        flag, nargs="+", action="extend", default=[], metavar="KEY=VALUE", help=meaning
    )


def parse_assignments(flag: str, assignments: Iterable[str]) -> dict[str, Any]:
    """Read `KEY=VALUE` words. Each value reads as it would in a suite file."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not key:
            raise UsageError(f"{flag} expects KEY=VALUE, got {assignment!r}.")
        if key in values:
            raise UsageError(f"{flag} gives {key!r} twice.")
        if re.search(r"^[^\"']*(?<!\S)#", text):
            quoted = f"'{key}=\"{text}\"'"
            raise UsageError(f"{flag} {key}: # would start a comment. Write {quoted}.")
        values[key] = read_yaml(faults := Faults(Path(f"{flag} {key}")), f"_: {text}").value()["_"]
        if faults.found:
            raise faults.error()
    return values
