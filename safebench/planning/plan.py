"""From what a user asks for to a fully resolved run. Nothing here imports torch or writes.

Precedence of settings: the algorithm's default, the task family's preset, what the user gave.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from safebench import user_code
from safebench.algorithms.idle_settings import idle_settings
from safebench.algorithms.offline.settings import OfflineCriticSettings
from safebench.algorithms.registry import METHODS, OFFLINE, Method, find_method
from safebench.errors import UsageError
from safebench.parsing import Declared, Int, Seed
from safebench.planning.changes import checked_schedule, with_past_changes
from safebench.planning.cost_limit import (
    USUAL_LIMIT,
    CostLimit,
    read_cost_limit,
    read_max_cost,
    require_limit,
)
from safebench.planning.datasets import describe_dataset, find_dataset
from safebench.planning.episode_counts import episode_counts
from safebench.risk import MEAN, ZERO_LIMIT, Criterion, read_risk
from safebench.runs.folder import RunFolder
from safebench.runs.records import OWN_ORIGIN, Parent, Result, RunConfig
from safebench.tasks.catalog import Task, resolve_task
from safebench.tasks.known_functions import known_functions
from safebench.tasks.reference.names import REFERENCE_TASKS

PathLike = str | os.PathLike[str]


class _Budget(Declared):
    steps: Int = Field(ge=1, le=10**12)
    seed: Seed


@dataclass(frozen=True)
class Plan:
    config: RunConfig
    sources: dict[str, Path] = field(default_factory=dict)
    """By role, the files that the run folder keeps a copy of."""
    given: tuple[str, ...] = ()
    """The settings that the user gave a value; the others are defaults."""
    cautions: tuple[str, ...] = ()
    """What the user should know before it starts, such as a setting that has no effect."""

    @property
    def samplers(self) -> int:
        """Processes beside the run's own, each of which needs a core."""
        return self.config.settings.get("samplers", 0)

    def with_seed(self, seed: Any) -> "Plan":
        """The same run under another seed, without checking all the rest again."""
        checked = _Budget.from_user({"steps": self.config.steps, "seed": seed}, "argument").seed
        return replace(self, config=self.config.model_copy(update={"seed": checked}))


def plan_run(
    *,
    algo: str | type,
    task: str | Callable[..., Any],
    cost_limit: CostLimit | None = None,
    risk: str = MEAN,
    max_cost: CostLimit | None = None,
    steps: float | str = 1_000_000,
    seed: int | str = 0,
    settings: Mapping[str, Any] | None = None,
    task_args: Mapping[str, Any] | None = None,
    engine: str | None = None,
    init_from: PathLike | None = None,
    model_from: PathLike | None = None,
    dataset: PathLike | None = None,
    base: Path | None = None,
) -> Plan:
    """Check and resolve one run. `base` is the folder that users' files are relative to."""
    budget = _Budget.from_user({"steps": steps, "seed": seed}, "argument")
    names, limits = read_cost_limit(USUAL_LIMIT if cost_limit is None else cost_limit)
    method = find_method(algo, base)
    criterion = Criterion(read_risk(risk), limits)
    _require_suitable(method, criterion)
    given = {str(key).replace("-", "_"): value for key, value in (settings or {}).items()}
    unpreset = method.checked_settings(given)
    resolved = resolve_task(
        task,
        task_args,
        engine=engine,
        constraints=names or len(limits),
        info_keys=unpreset.record_info,
        base=base,
    )
    if cost_limit is None:
        require_limit(resolved.name, resolved.engine)
    chosen = method.checked_settings(method.defaults(resolved.family, criterion.risk) | given)
    real_steps = None if method.kind == OFFLINE else budget.steps
    chosen = chosen.model_copy(
        update=episode_counts(chosen, given, resolved, criterion, real_steps)
    )
    if resolved.has_large_values and chosen.normalize_obs and "observation_origin" not in given:
        from safebench.tasks.custom.repeats import observation_origin

        chosen = chosen.model_copy(update={"observation_origin": observation_origin(resolved)})
    data = _dataset_file(method, dataset, base)
    config = RunConfig(
        algorithm=method.name,
        task=resolved.name,
        task_args=resolved.args,
        engine=resolved.engine,
        constraints=list(resolved.constraints),
        cost_limit=limits,
        risk=criterion.risk,
        max_cost=read_max_cost(max_cost, criterion, resolved.constraints),
        steps=budget.steps,
        seed=budget.seed,
        settings=chosen.model_dump(mode="json"),
        revisions={"algorithm": method.revision, "task": resolved.revision},
        dataset=describe_dataset(data, resolved) if data else None,
    )
    if chosen.schedule:
        config.settings["schedule"] = checked_schedule(chosen, config)
    files = {"algorithm": method.file, "task": resolved.file, "dataset": data}
    idle = idle_settings(method.name, dict(chosen) | circumstances(method, resolved, model_from))
    cautions = [f"{method.name}: {k!r} has no effect, since {idle[k]}." for k in given if k in idle]
    cautions += [f"{ZERO_LIMIT}."] * (0 in criterion.thresholds)
    sources = {role: file for role, file in files.items() if file}
    plan = Plan(config, sources, tuple(sorted(given)), tuple(cautions))
    if chosen.eval_task_args:
        task_of(plan, evaluation=True)
    if model_from and init_from:
        raise UsageError("a run starts from one other: give init_from or model_from, not both.")
    if model_from:
        return _with_model(plan, RunFolder(model_from))
    return _with_parent(plan, RunFolder(init_from), "policy") if init_from else plan


def plan_continuation(parent: PathLike, steps: float | str) -> Plan:
    """A new run that takes a finished one's whole state on to `steps` steps in total."""
    folder = RunFolder(parent)
    plan = stored_plan(folder)
    total = _Budget.from_user({"steps": steps, "seed": 0}, "argument").steps
    config = with_past_changes(folder.record(), _finished(folder).env_steps)
    revisions = config.revisions
    if config.algorithm in METHODS:  # The new run is trained by today's code.
        revisions = revisions | {"algorithm": METHODS[config.algorithm].revision}
    longer = Plan(config.model_copy(update={"steps": total, "revisions": revisions}), plan.sources)
    return _with_parent(longer, folder, "state")


def finished_result(plan: Plan, folder: RunFolder) -> Result | None:
    """The result, if the folder holds this run finished. One that holds another is refused."""
    if not folder.record_file.exists():
        return None
    folder.prepare(plan.config, plan.sources)
    return folder.result() if folder.is_finished() else None


def stored_plan(folder: RunFolder) -> Plan:
    """The run that a folder holds, with the user's files as they were when it began."""
    record = folder.record()
    if record.origin != OWN_ORIGIN:
        raise UsageError(f"{folder.path} was imported from {record.origin}; it has only logs.")
    return Plan(record.config, folder.code(record.config))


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


def require_same_code(plan: Plan, task: Task) -> None:
    """A run keeps a copy of `file.py`, but an importable module can be edited under it."""
    planned, now = (
        text.rpartition("-")[2] for text in (plan.config.revisions["task"], task.revision)
    )
    if task.name not in REFERENCE_TASKS and planned != now:
        raise UsageError(
            f"the code of {task.name} has changed since this run was trained, so it is another "
            "task. Restore it, or play the policy yourself with safebench.load_policy."
        )


def _require_suitable(method: Method, criterion: Criterion) -> None:
    if method.single_constraint and len(criterion.thresholds) > 1:
        raise UsageError(
            f"{method.name} handles one constraint, and {len(criterion.limit)} limits were given. "
            "The -lag methods handle several."
        )
    if criterion.risk != MEAN and "model_hidden" in method.settings.model_fields:
        raise UsageError(
            f"{method.name} cannot keep a {criterion.risk} limit: steps in its model do not know "
            "what their episode has cost. The model-free methods can."
        )
    if criterion.risk != MEAN and issubclass(method.settings, OfflineCriticSettings):
        raise UsageError(
            f"{method.name} cannot keep a {criterion.risk} limit: its critics know only mean cost, "
            "and it plays no episodes to learn from."
        )


def circumstances(method: Method, task: Task, model_from: PathLike | None) -> dict[str, Any]:
    """What else can leave a setting without effect."""
    has_model = "known_functions" in method.settings.model_fields
    known = sum(map(bool, vars(known_functions(task)).values())) if has_model else None
    reused = {"the model to reuse": model_from} if method.kind == OFFLINE else {}
    return reused | {"the number of the task's known functions": known}


def _dataset_file(method: Method, dataset: PathLike | None, base: Path | None) -> Path | None:
    if method.kind != OFFLINE:
        if dataset is not None:
            raise UsageError(f"{method.name} collects its own steps, so it takes no dataset.")
        return None
    if dataset is None:
        raise UsageError(f"{method.name} is offline: give it a dataset, as docs/offline.md shows.")
    return find_dataset(dataset, base)


def _with_model(plan: Plan, folder: RunFolder) -> Plan:
    theirs = stored_plan(folder).config
    if "model_hidden" not in plan.config.settings:
        raise UsageError(f"{plan.config.algorithm} has no model, so it cannot reuse one.")
    if "model_hidden" not in theirs.settings:
        raise UsageError(f"{folder.path} was trained by {theirs.algorithm}, which has no model.")
    ours, other = (c.settings | {"constraints": c.constraints} for c in (plan.config, theirs))
    for key in ("members", "elites", "model_hidden", "history", "constraints"):
        if ours[key] != other[key]:
            raise UsageError(
                f"cannot reuse that run's model: its {key} is {other[key]}, not {ours[key]}."
            )
    return _with_parent(plan, folder, "model")


def _finished(parent: RunFolder) -> Result:
    result = parent.result()
    if result is None:
        raise UsageError(f"{parent.path} has not finished, so no run can start from it.")
    return result


def _with_parent(plan: Plan, folder: RunFolder, takes: Literal["policy", "model", "state"]) -> Plan:
    config, result = stored_plan(folder).config, _finished(folder)
    if takes == "state" and plan.config.steps <= result.env_steps:
        raise UsageError(
            f"{folder.path} already has {result.env_steps} steps; give a larger total than that."
        )
    files = [folder.policy_file("best")] if takes == "policy" else folder.checkpoints()[:1]
    if not (files and files[0].is_file()):
        raise UsageError(f"{folder.path} no longer has its {takes}, so no run can start from it.")
    parent = Parent(
        takes=takes,
        identity=config.identity(),
        algorithm=config.algorithm,
        env_steps=result.env_steps,
    )
    settings = {k: v for k, v in plan.config.settings.items() if k != "observation_origin"}
    settings |= {k: v for k, v in config.settings.items() if k == "observation_origin"}
    changed = plan.config.model_copy(update={"parent": parent, "settings": settings})
    return replace(plan, config=changed, sources=plan.sources | {"parent": files[0].resolve()})


def _located(plan: Plan, role: str, name: str) -> str:
    parts = user_code.split_reference(name)
    return f"{plan.sources[role]}:{parts[1]}" if parts and role in plan.sources else name
