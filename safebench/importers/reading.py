"""One log of another library, in our terms. What a log does not say is never guessed."""

import math
import re
import zlib
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field

from safebench.common.errors import UsageError
from safebench.common.names import SAME_METHODS
from safebench.common.parsing import Declared, Float, Int, as_number, spelling
from safebench.importers.libraries import FSRL, SAFEPO, Library
from safebench.importers.tables import Progress, read_config, read_progress, read_table, whole_rows
from safebench.runs.records import RunConfig
from safebench.tasks.reference.names import REFERENCE_TASKS

_FLAGS = {"algorithm": "--algo", "task": "--task", "seed": "--seed", "cost_limit": "--cost-limit"}
_FSRL_API_REWARD_THRESHOLD = 450


class RunMetadata(Declared):
    """What must be known of a run."""

    algorithm: str | None = Field(None, min_length=1)
    task: str | None = Field(None, min_length=1)
    seed: Int | None = None
    cost_limit: Float | None = Field(None, ge=0)
    steps: Int = Field(0, ge=0)
    epoch_steps: Int = Field(1, ge=1)


class ImportedRun(NamedTuple):
    library: Library
    config: RunConfig
    progress: Progress
    stop_reason: str | None
    """None if the log ends before the run did."""
    notes: list[str]
    key: str
    """The same for a log as it grows, and different for another run with the same config."""
    remarks: list[str]
    """What the user should hear of this import."""


def read_run(log: Path, given: RunMetadata) -> ImportedRun:
    """`given` fills in only what the run's own files lack."""
    table = read_table(log)
    library, options = table.library, given.model_dump(exclude_defaults=True)
    config = read_config(log.with_name(library.config_file))
    found = _recorded_facts(config, library, given)
    whole = whole_rows(table, found)
    if library is SAFEPO:
        named = re.fullmatch(r".*-v\d+-(.+)-seed-\d+", str(config.get("exp_name")))
        if named or log.resolve().parent.name.startswith("seed-"):
            found["algorithm"] = named[1] if named else log.resolve().parents[1].name
    progress = read_progress(whole)
    first_row = {
        name.replace("seconds_epoch", "seconds_total"): value
        for name, value in progress[0].items()
        if not name.startswith("epochs_")
    }
    notes = [library.protocol]
    if library is SAFEPO and _add_up_seconds(progress):
        notes.append(
            "Wall time is an estimate: SafePO did not time epochs without an episode's end."
        )
    supplied = {k: v for k, v in options.items() if k not in found}
    facts = RunMetadata.from_user(supplied | found, f"{library.config_file}:")
    if missing := [fact for fact in _FLAGS if getattr(facts, fact) is None]:
        names = ", ".join(missing).replace("_", " ")
        flags = ", ".join(_FLAGS[fact] for fact in missing)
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
    else:
        environments = config.get("num_envs") if library is SAFEPO else None
        epochs = _epochs_to_next_row(progress, facts.epoch_steps, environments)
        if progress[-1]["env_steps"] + epochs * facts.epoch_steps > steps:  # Epochs are whole.
            stop_reason = "steps"

    task = str(facts.task).replace("Gymnasium-v", "-v")
    run_config = RunConfig(
        algorithm=_our_spelling(str(facts.algorithm)),
        task=task,
        task_args={k.partition(".")[2]: v for k, v in config.items() if k.startswith("env_cfgs.")},
        engine="reference" if task in REFERENCE_TASKS else "custom",
        cost_limit=[facts.cost_limit],
        steps=steps,
        seed=facts.seed,
        settings=settings,
    )
    notes += [f"{_FLAGS[fact]} {value} was given on import." for fact, value in supplied.items()]
    key = f"{zlib.crc32(repr((run_config.identity(), first_row)).encode()):08x}"
    remarks = [
        f"{_FLAGS[fact]} {value} was not used, since its files record {getattr(facts, fact)}."
        for fact, value in options.items()
        if value != getattr(facts, fact)
    ]
    if cut := table.rows.keys() - whole.rows.keys():
        remarks.append(f"line {min(cut)} of {log.name} may be cut short, and was left out.")
    return ImportedRun(library, run_config, progress, stop_reason, notes, key, remarks)


def _recorded_facts(config: dict[str, Any], library: Library, given: RunMetadata) -> dict[str, Any]:
    found = {
        fact: config[key]
        for fact, keys in library.keys.items()
        for key in reversed(keys)
        if config.get(key) is not None
    }
    limits = {key: config[key] for key in library.keys["cost_limit"] if config.get(key) is not None}
    if any(limit != found["cost_limit"] for limit in limits.values()):
        del found["cost_limit"]
        for key, limit in limits.items():
            if any(fnmatchcase(str(found.get("algorithm")), p) for p in library.limit_readers[key]):
                found["cost_limit"] = limit
        if "cost_limit" not in found and given.cost_limit is None:
            listed = " and ".join(f"{key} is {limit}" for key, limit in limits.items())
            raise UsageError(f"in its config {listed}; give the one that it kept as --cost-limit.")
    return found


def _add_up_seconds(progress: Progress) -> bool:
    """SafePO times only the epochs that get a row. Says whether others had to be estimated."""
    total, before = 0.0, 0
    for row in progress:
        done, seconds = row.pop("epochs_done", None) or before + 1, row.pop("seconds_epoch", None)
        total, before = total + (seconds or 0) * (done - before), done
        row["seconds_total"] = None if seconds is None else total
    return before > len(progress)


def _epochs_to_next_row(progress: Progress, epoch_steps: int, environments: Any) -> int:
    """SafePO writes a row only in an epoch in which an episode ends."""
    if not (isinstance(environments, int) and 0 < environments <= epoch_steps):
        return 1
    steps = [0, *(row["env_steps"] for row in progress)]
    length, *others = {row.get("train_length") for row in progress}
    if others or not length:
        return max(epoch_steps, *(b - a for a, b in pairwise(steps))) // epoch_steps
    # Episodes of one length end in all the environments at once, at steps that are known.
    each = epoch_steps // environments
    return math.ceil((length - steps[-1] // epoch_steps * each % length) / each)


def _first_to_reach(progress: Progress, reward: Any, limit: Any) -> dict[str, Any] | None:
    """The epoch after which FSRL stops early."""
    for row in progress:
        values = row.get("select_reward"), row.get("select_cost"), reward
        known = all(isinstance(value, int | float) for value in values)
        if known and row["select_reward"] > reward and row["select_cost"] < limit:
            return row
    return None


def _our_spelling(algorithm: str) -> str:
    """`PPOLag`, `ppo_lag` and `ppol` are all `ppo-lag`."""
    if ours := SAME_METHODS.get(spelling(algorithm)):
        return ours
    return re.sub(r"_|(?<=\w)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "-", algorithm).lower()
