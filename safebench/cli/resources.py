"""The options that say where jobs run, which `run` and `tune` share."""

import argparse
from typing import Any

_METAVARS = {
    "device": None,
    "updates": None,
    "ray": "ADDRESS",
    "gpus_per_job": "G",
    "wandb": "PROJECT",
}


def add_resource_arguments(parser: argparse.ArgumentParser) -> None:
    from safebench.harness.resources import OPTIONS

    for name, field in OPTIONS.items():
        text = (
            field.description if field.default is None else f"{field.description} ({field.default})"
        )
        parser.add_argument(
            f"--{name.replace('_', '-')}", metavar=_METAVARS.get(name, "N"), help=text
        )


def given_resources(args: argparse.Namespace) -> dict[str, Any]:
    from safebench.harness.resources import OPTIONS

    return {name: getattr(args, name) for name in OPTIONS if getattr(args, name) is not None}
