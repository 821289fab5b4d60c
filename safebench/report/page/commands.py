"""The commands that repeat a row's runs."""

import math
import shlex

import yaml

from safebench.report.analysis.grouping import changes_of
from safebench.report.analysis.rows import Row
from safebench.risk import MEAN
from safebench.runs.records import TOTAL_COST, RunConfig


def repeat_commands(row: Row) -> list[tuple[str, str]]:
    """Pairs of a heading and shell lines."""
    if row.seeds.protocol.imported or not row.seeds.config.steps:  # A controller takes none.
        return []
    config = row.seeds.config
    finished = [run.name for run in row.seeds.runs if run.outcome]
    # `./` keeps a folder whose name starts with a hyphen from being read as an option.
    again = "\n".join(shlex.join(["safebench", "reproduce", f"./{name}"]) for name in finished)
    heading = "Repeat these runs and compare, from the deepest folder that holds all reported runs"
    commands = [(heading, again)] if again else []
    if config.parent is None and not changes_of(row.seeds.record):
        commands.append((f"Train seed {config.seed} without its folder", train_command(config)))
    return commands


def train_command(config: RunConfig) -> str:
    """The command that trains this run afresh. It gives every setting, as defaults can change."""
    limits = [
        repr(limit) if config.constraints == [TOTAL_COST] else f"{name}={limit!r}"
        for name, limit in zip(config.constraints, config.cost_limit, strict=True)
    ]
    words = ["safebench", "train", "--algo", config.algorithm, "--task", config.task]
    words += ["--cost-limit", *limits, "--steps", str(config.steps), "--seed", str(config.seed)]
    words += ["--risk", config.risk] if config.risk != MEAN else []
    words += ["--engine", config.engine] if config.engine in ("fast", "reference") else []
    words += ["--dataset", config.dataset.name] if config.dataset else []
    for flag, values in (("--task-arg", config.task_args), ("--set", config.settings)):
        for key, value in values.items():
            text = yaml.safe_dump([value], default_flow_style=True, width=math.inf).strip()[1:-1]
            words += [flag, f"{key}={text}"]
    return shlex.join([*words, "--out", "repeat"])
