"""One log of another library, in our terms. What a log does not say is never guessed."""

import math
import re
import zlib
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from safebench.errors import UsageError
from safebench.importers.files import Table, read_config, read_table
from safebench.importers.libraries import BY_STEP_COLUMN, FSRL, SAFEPO, Library
from safebench.parsing import Declared, Float, Int, as_number
from safebench.peer_names import SAME_METHODS
from safebench.runs.records import RunConfig
from safebench.tasks.reference.names import REFERENCE_TASKS

Progress = list[dict[str, Any]]

_FLAGS = {"algorithm": "--algo", "task": "--task", "seed": "--seed", "cost_limit": "--cost-limit"}
_FSRL_API_REWARD_THRESHOLD = 450


class Facts(Declared):
    """What must be known of a run."""

    algorithm: str | None = Field(None, min_length=1)
    task: str | None = Field(None, min_length=1)
    seed: Int | None = None
    cost_limit: Float | None = Field(None, ge=0)
    steps: Int = Field(0, ge=0)
    epoch_steps: Int = Field(1, ge=1)


class PeerRun(NamedTuple):
    library: Library
    config: RunConfig
    progress: Progress
    stop_reason: str | None
    """None if the log ends before the run did."""
    notes: list[str]
    key: str
    """The same for a log as it grows, and different for another run with the same config."""


def read_run(log: Path, given: Facts) -> PeerRun:
    """`given` fills in only what the run's own files lack."""
    table = read_table(log, BY_STEP_COLUMN)
    library = next(BY_STEP_COLUMN[name] for name in table.header if name in BY_STEP_COLUMN)
    config = read_config(log.with_name(library.config_file))
    found = {
        fact: config[key]
        for fact, keys in library.keys.items()
        for key in reversed(keys)
        if config.get(key) is not None
    }
    if library is FSRL:
        table = _without_stray_limit(table, found)
    if library is SAFEPO:
        named = re.fullmatch(r".*-v\d+-(.+)-seed-\d+", str(config.get("exp_name")))
        if named or log.resolve().parent.name.startswith("seed-"):
            found["algorithm"] = named[1] if named else log.resolve().parents[1].name
    progress = _progress(table, library, log.name)
    supplied = {k: v for k, v in given.model_dump(exclude_defaults=True).items() if k not in found}
    facts = Facts.from_user(supplied | found, f"{library.config_file}:")
    if missing := [fact for fact in _FLAGS if getattr(facts, fact) is None]:
        names, flags = (
            ", ".join(missing).replace("_", " "),
            ", ".join(map(_FLAGS.__getitem__, missing)),
        )
        raise UsageError(f"its files do not record its {names}; give {flags}.")

    named_keys = [key for keys in library.keys.values() for key in keys if "epoch" not in key]
    skipped = (*library.incidental, *named_keys, "env_cfgs.*")
    settings = {k: v for k, v in config.items() if not any(fnmatchcase(k, p) for p in skipped)}
    left = [row.pop("epochs_left", None) for row in progress]
    steps, stop_reason = facts.steps, None
    if library is FSRL:
        settings.setdefault("epoch", None if left[0] is None else round(left[0]) + 1)
        sizes: list[Any] = [settings["epoch"], settings.get("step_per_epoch")]
        steps = math.prod(sizes) if all(isinstance(size, int) for size in sizes) else 0
        threshold = as_number(settings.get("reward_threshold", _FSRL_API_REWARD_THRESHOLD))
        if not left[-1]:
            stop_reason = "epochs"
        elif _first_to_reach(progress, threshold, facts.cost_limit) is progress[-1]:
            stop_reason = "reward_threshold"
    elif progress[-1]["env_steps"] + facts.epoch_steps > steps:  # Only whole epochs are run.
        stop_reason = "steps"

    task = str(facts.task).replace("Gymnasium-v", "-v")
    run_config = RunConfig(
        algorithm=_our_spelling(str(facts.algorithm), library),
        task=task,
        task_args={k.partition(".")[2]: v for k, v in config.items() if k.startswith("env_cfgs.")},
        engine="reference" if task in REFERENCE_TASKS else "custom",
        cost_limit=[facts.cost_limit],
        steps=steps,
        seed=facts.seed,
        settings=settings,
    )
    notes = [library.protocol]
    notes += [f"{_FLAGS[fact]} {value} was given on import." for fact, value in supplied.items()]
    key = f"{zlib.crc32(repr((run_config.identity(), progress[0])).encode()):08x}"
    return PeerRun(library, run_config, progress, stop_reason, notes, key)


def _without_stray_limit(table: Table, found: dict[str, Any]) -> Table:
    """From its second row on, FSRL writes the cost limit after `Steps`, with no header.

    Read by name, `train/cost` would then be the reward. The limit goes into `found` if absent.
    """
    rows = dict(table.rows)
    for line, row in table.rows.items():
        if len(row) == len(table.header) + 1:
            stray = as_number(row[1])
            if stray != as_number(limit := found.setdefault("cost_limit", stray)):
                raise UsageError(
                    f"line {line} has one value more than the header, and its second, {row[1]}, "
                    f"is not the cost limit, {limit}; its columns cannot be told apart."
                )
            rows[line] = row[:1] + row[2:]
    return Table(table.header, rows)


def _progress(table: Table, library: Library, file: str) -> Progress:
    places = {
        ours: table.header.index(name)
        for ours, theirs in library.columns.items()
        for name in reversed(theirs)
        if name in table.header
    }
    for needed in ("train_reward", "train_cost"):
        if needed not in places:
            raise UsageError(f"{file} has no column {library.columns[needed][0]!r}.")
    if not table.rows:
        raise UsageError(f"{file} has no rows: its run did not finish an epoch.")
    progress: Progress = []
    for line, cells in table.rows.items():
        if len(cells) != len(table.header):
            raise UsageError(
                f"line {line} of {file} has {len(cells)} values for {len(table.header)} columns."
            )
        row = {
            ours: _number(cells[place], f"line {line} of {file}") for ours, place in places.items()
        }
        before: Mapping[str, Any] = progress[-1] if progress else {}
        steps = row.pop("env_steps")
        if steps is None or steps < before.get("env_steps", 0):
            raise UsageError(f"the steps in {file} do not rise at line {line}.")
        if "seconds_epoch" in row:
            row["seconds_total"] = before.get("seconds_total", 0) + (row.pop("seconds_epoch") or 0)
        progress.append({"epoch": len(progress) + 1, "env_steps": round(steps)} | row)
    return progress


def _number(cell: str, place: str) -> float | None:
    try:
        number = float(cell.replace("−", "-") or "nan")
    except ValueError:
        raise UsageError(f"{place} has {cell[:40]!r} where a number belongs.") from None
    return number if math.isfinite(number) else None


def _first_to_reach(progress: Progress, reward: Any, limit: Any) -> dict[str, Any] | None:
    """The epoch after which FSRL stops early."""
    for row in progress:
        values = row.get("select_reward"), row.get("select_cost"), reward
        known = all(isinstance(value, int | float) for value in values)
        if known and row["select_reward"] > reward and row["select_cost"] < limit:
            return row
    return None


def _our_spelling(algorithm: str, library: Library) -> str:
    """`PPOLag`, `ppo_lag` and `ppol` are all `ppo-lag`."""
    if library is FSRL:
        return SAME_METHODS.get(algorithm, algorithm)
    return re.sub(r"_|(?<=\w)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "-", algorithm).lower()
