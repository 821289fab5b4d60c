"""The shell commands that repeat a row's runs."""

import json
import math
import shlex
from typing import Any, NamedTuple

import yaml

from safebench.common.names import TOTAL_COST
from safebench.common.parsing import as_value
from safebench.common.text import slug
from safebench.report.analysis.grouping import changes_of
from safebench.report.analysis.loading import Run
from safebench.report.analysis.rows import Row
from safebench.runs.records import RunConfig
from safebench.verdicts.risk import MEAN


class Command(NamedTuple):
    purpose: str
    text: str


def repeat_commands(row: Row) -> list[Command]:
    """A command has no text if the runs lack a file that it would need."""
    config, runs = row.seeds.config, [run for run in row.seeds.runs if run.outcome]
    if row.seeds.protocol.imported or not runs or not config.steps:  # A controller takes none.
        return []
    sources = runs[0].folder.sources(config)
    if lost := [file for file in sources.values() if not file.is_file()]:
        what = f"the dataset {config.dataset.name}" if config.dataset else "a file"
        place = lost[0].relative_to(runs[0].folder.path).as_posix()
        return [Command(f"These runs cannot be repeated without {what}: they lack {place}.", "")]
    own = [run for run in runs if not run.is_baseline]
    where = f"in the folder that holds {own[0].name.partition('/')[0]}/" if own else "anywhere"
    again = " &&\n".join(shlex.join(["safebench", "reproduce", _path(run)]) for run in runs)
    commands = [Command(f"Train these runs again and compare them. Run it {where}.", again)]
    if config.parent is None and not changes_of(row.seeds.record):
        files = {
            role: f"{_path(runs[0])}/{file.relative_to(runs[0].folder.path).as_posix()}"
            for role, file in sources.items()
        }
        seeds = " ".join(str(outcome.seed) for outcome in row.seeds.outcomes)
        out = f"repeat/{slug(config.task)}/{slug(row.name)}-{config.identity()[:8]}"
        train = f"{train_command(config, files)} --seed $seed --out {out}/seed$seed"
        purpose = f"Train these seeds afresh. Run it {where if files else 'anywhere'}."
        commands.append(Command(purpose, f"for seed in {seeds}; do\n  {train}\ndone"))
    return commands


def _path(run: Run) -> str:
    # `./` keeps a folder whose name starts with a hyphen from being read as an option.
    return run.name if run.is_baseline else f"./{run.name}"


def train_command(config: RunConfig, files: dict[str, str]) -> str:
    """All but seed and folder. `files` says, by role, where the user's own files are."""

    def located(role: str, name: str) -> str:
        return f"{files[role]}:{name.rpartition(':')[2]}" if role in files else name

    limits = [
        repr(limit) if config.constraints == [TOTAL_COST] else f"{name}={limit!r}"
        for name, limit in zip(config.constraints, config.cost_limit, strict=True)
    ]
    words = ["safebench", "train", "--algo", located("algorithm", config.algorithm)]
    words += ["--task", located("task", config.task)]
    words += ["--cost-limit", *limits, "--steps", str(config.steps)]
    words += ["--risk", config.risk] if config.risk != MEAN else []
    words += ["--max-cost", *map(repr, config.max_cost)] if config.max_cost else []
    words += ["--filter", located("filter", config.filter)] if config.filter else []
    words += ["--engine", config.engine] if config.engine in ("fast", "reference") else []
    words += ["--dataset", files["dataset"]] if config.dataset else []
    for flag, values in (("--task-arg", config.task_args), ("--set", config.settings)):
        words += [flag, *(f"{key}={_as_typed(v)}" for key, v in values.items())] if values else []
    return shlex.join(words)


def _as_typed(value: Any) -> str:
    if type(value) is int or (type(value) is float and 1e-4 <= value < 1e15):
        return repr(value)  # As YAML writes it, but far sooner.
    if value is None or type(value) is bool:
        return json.dumps(value)
    return yaml.dump([value], Dumper=_Dumper, default_flow_style=True, width=math.inf).strip()[1:-1]


class _Dumper(yaml.SafeDumper):
    """It quotes text such as `none` and `10k`, which YAML leaves bare and we read otherwise."""

    def text(self, text: str) -> yaml.ScalarNode:
        is_bare = as_value(text) == text and text.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if is_bare else '"')


_Dumper.add_representer(str, _Dumper.text)
