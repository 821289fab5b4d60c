"""From what a user asks for to a fully resolved run. Nothing here imports torch or writes.

Precedence of settings: the algorithm's default, the task family's preset, what the user gave.
"""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from safebench import user_code
from safebench.algorithms.registry import Method, find_method
from safebench.algorithms.settings import Settings
from safebench.errors import UsageError
from safebench.parsing import Declared, Int, as_list, as_number
from safebench.runs.folder import RunFolder
from safebench.runs.records import Parent, RunConfig
from safebench.tasks.catalog import Task, resolve_task

CostLimit = float | str | Sequence[float | str] | Mapping[str, float | str]
PathLike = str | os.PathLike[str]

# Selection steps per training step. A Point step is cheap beside its share of an update;
# elsewhere physics dominates both. Either way selection takes about a seventh of a run.
_SELECTION_SHARE = {"point": 0.3, "point-circle": 0.3}
_DEFAULT_SELECTION_SHARE = 0.15
_MIN_CHECKS = 3
_CHECKS_WITHOUT_TIME_LIMIT = 10


class _Budget(Declared):
    steps: Int = Field(ge=1, le=10**12)
    seed: Int = Field(ge=0, lt=2**32)


@dataclass(frozen=True)
class Plan:
    config: RunConfig
    sources: dict[str, Path] = field(default_factory=dict)
    """By role, the files that the run folder keeps a copy of."""

    def with_seed(self, seed: Any) -> "Plan":
        """The same run under another seed, without checking all the rest again."""
        checked = _Budget.from_user({"steps": self.config.steps, "seed": seed}, "argument").seed
        return Plan(self.config.model_copy(update={"seed": checked}), self.sources)


def plan_run(
    *,
    algo: str,
    task: str,
    cost_limit: CostLimit = 25,
    steps: float | str = 1_000_000,
    seed: int | str = 0,
    settings: Mapping[str, Any] | None = None,
    task_args: Mapping[str, Any] | None = None,
    engine: str | None = None,
    init_from: PathLike | None = None,
    base: Path | None = None,
) -> Plan:
    """Check and resolve one run. `base` is the folder that users' files are relative to."""
    budget = _Budget.from_user({"steps": steps, "seed": seed}, "argument")
    names, limits = read_cost_limit(cost_limit)
    method = find_method(algo, base)
    if method.single_constraint and len(limits) > 1:
        raise UsageError(
            f"{method.name} handles one constraint, and {len(limits)} limits were given. "
            "The -lag methods handle several."
        )
    given = {str(key).replace("-", "_"): value for key, value in (settings or {}).items()}
    unpreset = method.settings.from_user(given, f"{method.name} setting")
    resolved = resolve_task(
        task,
        task_args,
        engine=engine,
        constraints=names or len(limits),
        info_keys=unpreset.record_info,
        base=base,
    )
    chosen = _apply_presets(method, resolved, given, budget.steps)
    config = RunConfig(
        algorithm=method.name,
        task=resolved.name,
        task_args=resolved.args,
        engine=resolved.engine,
        constraints=list(resolved.constraints),
        cost_limit=limits,
        steps=budget.steps,
        seed=budget.seed,
        settings=chosen.model_dump(mode="json"),
        revisions={"algorithm": method.revision, "task": resolved.revision},
    )
    files = {"algorithm": method.file, "task": resolved.file}
    plan = Plan(config, {role: file for role, file in files.items() if file})
    if chosen.eval_task_args:
        task_of(plan, evaluation=True)
    return _with_parent(plan, RunFolder(init_from), "policy") if init_from else plan


def plan_continuation(parent: PathLike, steps: float | str) -> Plan:
    """A new run that takes a finished one's whole state on to `steps` steps in total."""
    folder = RunFolder(parent)
    plan = stored_plan(folder)
    total = _Budget.from_user({"steps": steps, "seed": 0}, "argument").steps
    longer = Plan(plan.config.model_copy(update={"steps": total}), plan.sources)
    return _with_parent(longer, folder, "state")


def stored_plan(folder: RunFolder) -> Plan:
    """The run that a folder holds, with the folder's own copies of the user's files."""
    record = folder.record()
    if record.origin != "safebench":
        raise UsageError(f"{folder.path} was imported from {record.origin}; it has only logs.")
    return Plan(record.config, folder.sources(record.config))


def method_of(plan: Plan) -> Method:
    return find_method(_located(plan, "algorithm", plan.config.algorithm))


def task_of(plan: Plan, *, evaluation: bool = False, engine: str | None = None) -> Task:
    """The task that a run trains on, or is evaluated on, optionally on another engine."""
    config = plan.config
    held_out = config.settings["eval_task_args"] if evaluation else {}
    return resolve_task(
        _located(plan, "task", config.task),
        config.task_args | held_out,
        engine=engine or config.engine,
        constraints=config.constraints,
        info_keys=config.settings["record_info"],
    )


def read_cost_limit(given: CostLimit) -> tuple[list[str], list[float]]:
    """Constraint names (none if the limits came in order) and limits.

    Accepts `25`, `[25, 5]`, `{"force": 25, "tilt": 5}` and `["force=25", "tilt=5"]`.
    """
    if isinstance(given, Mapping):
        entries = [(str(name), value) for name, value in given.items()]
    else:
        entries = [
            (item.rpartition("=")[0].strip(), item.rpartition("=")[2])
            if isinstance(item, str)
            else ("", item)
            for item in as_list(given)
        ]
    names = [name for name, _ in entries if name]
    if not entries or len(set(names)) not in (0, len(entries)):
        raise UsageError(
            f"cost limits must be numbers in order or distinct NAME=NUMBER pairs, got {given!r}."
        )
    return names, [_limit(value) for _, value in entries]


def _limit(value: Any) -> float:
    try:
        limit = math.nan if isinstance(value, bool) else float(as_number(value))
    except (TypeError, ValueError, OverflowError):
        limit = math.nan
    if not 0 <= limit < math.inf:
        raise UsageError(f"a cost limit must be a finite number of at least 0, got {value!r}.")
    return limit


def _apply_presets(method: Method, task: Task, given: dict[str, Any], steps: int) -> Settings:
    values = method.settings.preset(task.family) | given
    settings = method.settings.from_user(values, f"{method.name} setting")
    if settings.checks is not None:
        if settings.checks > settings.epochs:
            raise UsageError(f"checks={settings.checks} is more than epochs={settings.epochs}.")
        return settings
    checks = _CHECKS_WITHOUT_TIME_LIMIT
    if not settings.select_episodes:
        checks = settings.epochs
    elif task.max_episode_steps:
        share = _SELECTION_SHARE.get(task.family, _DEFAULT_SELECTION_SHARE)
        checks = int(share * steps / (settings.select_episodes * task.max_episode_steps))
    return settings.model_copy(update={"checks": min(max(checks, _MIN_CHECKS), settings.epochs)})


def _with_parent(plan: Plan, folder: RunFolder, takes: Literal["policy", "state"]) -> Plan:
    config, result = stored_plan(folder).config, folder.result()
    if result is None:
        raise UsageError(f"{folder.path} has not finished, so no run can start from it.")
    if takes == "state" and plan.config.steps <= result.env_steps:
        raise UsageError(
            f"{folder.path} already has {result.env_steps} steps; give a larger total than that."
        )
    files = folder.checkpoints()[:1] if takes == "state" else [folder.policy_file("best")]
    if not (files and files[0].is_file()):
        raise UsageError(f"{folder.path} no longer has its {takes}, so no run can start from it.")
    parent = Parent(
        takes=takes,
        identity=config.identity(),
        algorithm=config.algorithm,
        env_steps=result.env_steps,
    )
    changed = plan.config.model_copy(update={"parent": parent})
    return Plan(changed, plan.sources | {"parent": files[0].resolve()})


def _located(plan: Plan, role: str, name: str) -> str:
    parts = user_code.split_reference(name)
    return f"{plan.sources[role]}:{parts[1]}" if parts and role in plan.sources else name
