"""From what a user asks for to a fully resolved run. Nothing here imports torch or writes.

Precedence of settings: the algorithm's default, the task family's preset, what the user gave.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Unpack

from pydantic import Field

from safebench.algorithms.offline.settings import OfflineCriticSettings
from safebench.algorithms.registry import (
    HELD_AND_MASKED,
    METHODS,
    OFFLINE,
    Method,
    find_method,
    require_actions,
)
from safebench.algorithms.settings import Settings
from safebench.common import user_code
from safebench.common.errors import UsageError
from safebench.common.parsing import Declared, Int, Seed
from safebench.planning.changes import checked_schedule, with_past_changes
from safebench.planning.datasets import describe_dataset, find_dataset
from safebench.planning.episode_counts import USUAL_STEPS, episode_counts
from safebench.planning.options import PathLike, ProblemArguments, RunArguments, Values
from safebench.policy.preference import MOST_PREFERENCES
from safebench.runs.folder import RunFolder
from safebench.runs.records import OWN_ORIGIN, Parent, RunConfig
from safebench.runs.results import Result
from safebench.runs.trees import load_tree
from safebench.tasks.catalog import Task, resolve_task
from safebench.tasks.disturbances import with_disturbances
from safebench.tasks.known_functions import known_functions
from safebench.tasks.reference.names import REFERENCE_TASKS
from safebench.tasks.safety_filter import find_filter
from safebench.verdicts.limits import USUAL_LIMIT, read_cost_limit, read_max_cost
from safebench.verdicts.risk import MEAN, ZERO_LIMIT, Criterion, read_risk

_SHAPING = {"hidden", "activation", "normalize_obs", "history", "observe_changes"}
_FASTEST_PACE = 4


class _Budget(Declared):
    steps: Int = Field(USUAL_STEPS, ge=1, le=10**12)
    seed: Seed = 0


@dataclass(frozen=True)
class Plan:
    config: RunConfig
    sources: dict[str, Path] = field(default_factory=dict)
    """By role, the files that the run folder keeps a copy of."""
    given: tuple[str, ...] = ()
    """The settings that the user gave a value; the others are defaults."""
    cautions: tuple[str, ...] = ()
    """What the user should know before it starts, such as a setting that has no effect."""
    insists_on_engine: bool = False
    """Whether the user named it."""

    @property
    def samplers(self) -> int:
        """Processes beside the run's own, each of which needs a core."""
        return self.config.settings.get("samplers", 0)

    def with_seed(self, seed: Any) -> "Plan":
        """The same run under another seed, without checking all the rest again."""
        checked = _Budget.from_user({"seed": seed}, "argument").seed
        return replace(self, config=self.config.model_copy(update={"seed": checked}))


def plan_run(*, base: Path | None = None, **arguments: Unpack[RunArguments]) -> Plan:
    """Check and resolve one run. `base` is the folder that users' files are relative to."""
    if missing := RunArguments.__required_keys__ - arguments.keys():
        raise UsageError(f"a run needs {' and '.join(sorted(missing))}.")
    method, steps = find_method(arguments["algo"], base), arguments.get("steps", USUAL_STEPS)
    steps = _Budget.from_user({"steps": steps}, "argument").steps
    init_from, model_from = arguments.get("init_from"), arguments.get("model_from")
    given = {str(k).replace("-", "_"): v for k, v in (arguments.get("settings") or {}).items()}
    _require_suitable(method, _read_criterion(arguments)[1])
    without_presets = method.checked_settings(given)
    task, config = plan_problem(arguments, without_presets.record_info, base)
    require_actions(method.name, method.action_kinds, task.actions)
    trained = _training_criterion(config, without_presets.as_json())
    chosen = method.checked_settings(method.defaults(task.family, trained.risk) | given)
    if task.masked and chosen.action_repeat > 1:
        raise UsageError(HELD_AND_MASKED)
    found = episode_counts(chosen, given, task, trained, None if method.kind == OFFLINE else steps)
    chosen = chosen.model_copy(update=found)
    if task.engine == "custom":
        chosen = _with_time_scales(chosen, given, task)
    if task.has_large_values and chosen.normalize_obs and "observation_origin" not in given:
        from safebench.tasks.custom.repeats import observation_origin

        chosen = chosen.model_copy(update={"observation_origin": observation_origin(task)})
    data = _dataset_file(method, arguments.get("dataset"), base)
    described, data = describe_dataset(data, task) if data else (None, None)
    config = config.model_copy(
        update={
            "algorithm": method.name,
            "steps": steps,
            "settings": chosen.as_json(),
            "revisions": {"algorithm": method.revision, **revisions_of(task)},
            "dataset": described,
        }
    )
    if "training_limit" in config.settings:
        config = config.judged_by(config.criterion)
    if chosen.schedule:
        config.settings["schedule"] = checked_schedule(chosen, config)
    idle = method.idle(dict(chosen) | circumstances(method, task, model_from))
    cautions = [f"{method.name}: {k!r} has no effect, since {idle[k]}." for k in given if k in idle]
    cautions += [f"{ZERO_LIMIT}."] * (0 in config.criterion.thresholds)
    sources = sources_of(task, algorithm=method.file, dataset=data)
    plan = Plan(
        config, sources, tuple(sorted(given)), tuple(cautions), bool(arguments.get("engine"))
    )
    if chosen.eval_task_args:
        task_of(plan, evaluation=True)
    if model_from and init_from:
        raise UsageError("a run starts from one other: give init_from or model_from, not both.")
    if model_from:
        return _with_model(plan, RunFolder(model_from))
    return _with_parent(plan, RunFolder(init_from), "policy") if init_from else plan


def _with_time_scales(settings: Settings, given: dict[str, Any], task: Task) -> Settings:
    """Held actions leave fewer decisions in the budget, so the learner makes more of each."""
    from safebench.tasks.custom.time_scales import TimeScales, time_scales

    unset = settings.offered().keys() - given.keys()
    if unset.isdisjoint(TimeScales._fields):
        return settings
    found = time_scales(task)._asdict()
    if "action_repeat" in unset:
        found |= settings.paced(min(found["action_repeat"], _FASTEST_PACE))
    return settings.model_copy(update={name: found[name] for name in unset & found.keys()})


def _read_criterion(arguments: ProblemArguments) -> tuple[list[str], Criterion]:
    """With the names of the constraints, unless the limits came in order."""
    limit = arguments.get("cost_limit")
    names, limits = read_cost_limit(USUAL_LIMIT if limit is None else limit)
    return names, Criterion(read_risk(arguments.get("risk", MEAN)), limits)


def _training_criterion(config: RunConfig, settings: dict[str, Any]) -> Criterion:
    trained = config.model_copy(update={"settings": settings}).training_criterion()
    if len(trained.limit) != len(config.cost_limit):
        raise UsageError(f"training_limit needs {len(config.cost_limit)} number(s), as the limit.")
    if "training_limit" in settings and len(trained.thresholds) > MOST_PREFERENCES:
        raise UsageError(
            f"a frontier spans at most {MOST_PREFERENCES} limits, and {len(trained.limit)} were "
            "given. The -lag methods handle more."
        )
    return trained


def plan_problem(
    arguments: ProblemArguments, info_keys: Sequence[str], base: Path | None = None
) -> tuple[Task, RunConfig]:
    """What a run has in common with a controller's. The config has yet to get its algorithm."""
    seed = _Budget.from_user({"seed": arguments.get("seed", 0)}, "argument").seed
    names, criterion = _read_criterion(arguments)
    task = resolve_task(
        arguments["task"],
        with_disturbances(arguments.get("task_args"), arguments.get("disturb")),
        engine=arguments.get("engine"),
        constraints=names or len(criterion.limit),
        info_keys=info_keys,
        base=base,
    )
    if arguments.get("cost_limit") is None and task.engine == "custom":
        raise UsageError(
            f"{task.name} needs a cost limit, in the units of its own cost: give --cost-limit, or "
            "`cost_limit` in Python, or `cost_limits` in a suite."
        )
    if (given := arguments.get("filter")) is not None:
        task = task.behind(find_filter(given, base))
    return task, RunConfig(
        algorithm="",
        task=task.name,
        task_args=task.recorded_args,
        engine=task.engine,
        constraints=list(task.constraints),
        cost_limit=list(criterion.limit),
        risk=criterion.risk,
        max_cost=read_max_cost(arguments.get("max_cost"), criterion, task.constraints),
        masked=task.masked,
        filter=task.filter.name if task.filter else None,
        steps=0,
        seed=seed,
    )


def revisions_of(task: Task) -> dict[str, str]:
    return {"task": task.revision} | ({"filter": task.filter.revision} if task.filter else {})


def sources_of(task: Task, **others: Path | None) -> dict[str, Path]:
    """By role, those of the task's files and of the others that there are."""
    files = {"task": task.file, "filter": task.filter.file if task.filter else None} | others
    return {role: file for role, file in files.items() if file}


def plan_continuation(parent: PathLike, steps: float | str) -> Plan:
    """A new run that takes a finished one's whole state on to `steps` steps in total."""
    folder = RunFolder(parent)
    plan = stored_plan(folder)
    total = _Budget.from_user({"steps": steps}, "argument").steps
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


def task_of(
    plan: Plan, *, evaluation: bool = False, engine: str | None = None, changes: Values = None
) -> Task:
    """The task that a run trains on, or is evaluated on, perhaps changed or on another engine."""
    config = plan.config
    held_out = config.settings["eval_task_args"] if evaluation else {}
    task = resolve_task(
        _located(plan, "task", config.task),
        {**config.task_args, **held_out, **(changes or {})},
        engine=engine or config.engine,
        constraints=config.constraints,
        info_keys=config.settings["record_info"],
        read_masks=config.masked,
    )
    return (
        task.behind(find_filter(_located(plan, "filter", config.filter))) if config.filter else task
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
    if task.filter and task.filter.revision != plan.config.revisions["filter"]:
        raise UsageError(f"the filter {task.filter.name} has changed since this run. Restore it.")


def _require_suitable(method: Method, criterion: Criterion) -> None:
    if method.single_constraint and len(criterion.thresholds) > 1:
        raise UsageError(
            f"{method.name} handles one constraint, and {len(criterion.limit)} limits were given. "
            "The -lag methods handle several."
        )
    if criterion.risk != MEAN and "model_hidden" in method.settings.offered():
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
    has_model = "known_functions" in method.settings.offered()
    known = sum(map(bool, vars(known_functions(task)).values())) if has_model else None
    reused = {"the model to reuse": model_from} if method.kind == OFFLINE else {}
    return reused | {"the number of the task's known functions": known}


def _dataset_file(method: Method, dataset: PathLike | None, base: Path | None) -> Path | None:
    if method.kind != OFFLINE:
        if dataset is not None:
            raise UsageError(f"{method.name} collects its own steps, so it takes no dataset.")
        return None
    if dataset is None:
        raise UsageError(
            f"{method.name} is offline: give it a dataset, as docs/environments.md shows."
        )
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
    if takes == "state":
        require_whole_state(folder, load_tree(files[0])["state"])
    parent = Parent(
        takes=takes,
        identity=config.identity(),
        algorithm=config.algorithm,
        env_steps=result.env_steps,
    )
    # The parent's weights rest on these.
    shaping = {"observation_origin", *(_SHAPING - {*plan.given} if takes == "policy" else ())}
    settings: dict[str, Any] = plan.config.settings | {"observation_origin": []}
    settings |= {name: config.settings[name] for name in shaping & config.settings.keys()}
    changed = plan.config.model_copy(update={"parent": parent, "settings": settings})
    return replace(plan, config=changed, sources=plan.sources | {"parent": files[0].resolve()})


def require_whole_state(folder: RunFolder, state: dict[str, Any]) -> None:
    if state.get("policy_only"):
        raise UsageError(
            f"{folder.path} comes from a ready policy, which has no critics. --init-from starts a "
            "run from it."
        )


def _located(plan: Plan, role: str, name: str) -> str:
    parts = user_code.split_reference(name)
    return f"{plan.sources[role]}:{parts[1]}" if parts and role in plan.sources else name
