"""The options that several commands share."""

import argparse
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Required, get_args, get_origin, get_type_hints

from pydantic.fields import FieldInfo

from safebench.common.errors import UsageError
from safebench.common.located_yaml import Faults, read_yaml
from safebench.planning.options import RunArguments

_ASSIGNING = {"settings": "--set", "task_args": "--task-arg", "disturb": "--disturb"}


def add_arguments(parser: argparse.ArgumentParser, *names: str, required: str = "") -> None:
    """Those of `RunArguments`, or else all of them."""
    hints = get_type_hints(RunArguments, include_extras=True)
    for name in names or hints:
        hint = get_args(hints[name])[0] if get_origin(hints[name]) is Required else hints[name]
        form: Any = {"nargs": "+"} if name in ("cost_limit", "max_cost") else {}
        if name in _ASSIGNING:
            form = {"nargs": "+", "action": "extend", "metavar": "KEY=VALUE"}
        flag, text = _ASSIGNING.get(name, _flag(name)), hint.__metadata__[0]
        parser.add_argument(flag, dest=name, required=name == required, help=text, **form)


def given_arguments(args: argparse.Namespace) -> Any:
    found = given_options(args, *RunArguments.__annotations__)
    assigned = found.keys() & _ASSIGNING.keys()
    return found | {name: parse_assignments(_ASSIGNING[name], found[name]) for name in assigned}


def add_options(parser: argparse.ArgumentParser, fields: Mapping[str, FieldInfo]) -> None:
    for name, field in fields.items():
        text = f"{field.description} ({field.default})" if field.default else field.description
        form: Any = {"action": "store_true"} if field.default is False else {}
        parser.add_argument(_flag(name), help=text, **form)


def given_options(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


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


def add_trust_code(parser: argparse.ArgumentParser) -> None:
    meaning = "run the code that came with someone else's run folder; your own runs need no flag"
    parser.add_argument("--trust-code", action="store_true", help=meaning)


def heed_trust_code(args: argparse.Namespace, *runs: Path) -> None:
    if args.trust_code:
        from safebench.planning.stored import trust

        for run in runs:
            trust(run)
