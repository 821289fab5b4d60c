"""From a task's name and arguments to a checked description of it.

Built-in tasks are checked without loading an engine. A user's own is built and stepped once.
"""

import difflib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, get_args

import gymnasium
from pydantic import Field

from safebench.common import user_code
from safebench.common.errors import UsageError, blamed_on, unknown_name
from safebench.common.names import INTERVENTIONS, TOTAL_COST
from safebench.common.parsing import Declared, Int, spelling
from safebench.tasks.disturbances import Disturbances, split_arguments
from safebench.tasks.hosted.actions import ActionKind
from safebench.tasks.navigation.declaration import NAVIGATION_TASKS, NavigationTask
from safebench.tasks.navigation.robots import OWN_SOLVER
from safebench.tasks.reference.names import REFERENCE_TASKS, ReferenceTask
from safebench.tasks.safety_filter import FilterCode
from safebench.tasks.simulator import LARGE_OBSERVATION
from safebench.tasks.velocity.declaration import VELOCITY_TASKS, VelocityTask

Declaration = NavigationTask | VelocityTask
Engine = Literal["fast", "reference", "custom"]
Family = Literal[
    "point",
    "point-crowded",
    "point-button",
    "point-circle",
    "car",
    "racecar",
    "legged",
    "velocity",
    "other",
]

FAST_TASKS: dict[str, Declaration] = {**NAVIGATION_TASKS, **VELOCITY_TASKS}
ONCE_REFERENCE_ONLY = {
    name for name, task in NAVIGATION_TASKS.items() if task.robot not in OWN_SOLVER
}
"""Their default engine has changed, which a stored run must not take for another command."""
REVISION = "1"
"""Raised whenever a built-in task's episodes change, so that old runs are never reused."""
DEVELOPMENT_TASKS = (
    *(f"Safety{name}-v0" for name in ("PointGoal1", "PointGoal2", "PointButton1", "PointCircle1")),
    *(f"Safety{robot}Goal1-v0" for robot in ("Car", "Racecar", "Ant")),
    *("SafetyHopperVelocity-v1", "SafetyHalfCheetahVelocity-v1"),
)
"""Defaults are tuned on these alone. Every other built-in task is held out."""
ENVIRONMENT_NOTE = "Environment: "
"""How a run's notes on its user's environment begin. A leaderboard shows these."""
_BUILT_IN = {spelling(name): name for name in REFERENCE_TASKS}


@dataclass(frozen=True)
class Task:
    """All that it takes to build a task's simulator, in this process or another."""

    name: str
    """As recorded: a built-in id, a Gymnasium id, `module:factory`, or `file.py:factory`."""
    engine: Engine
    args: dict[str, Any] = field(default_factory=dict)
    constraints: tuple[str, ...] = (TOTAL_COST,)
    """The names of the C costs that its simulator reports."""
    info_keys: tuple[str, ...] = ()
    """The K `info` values that its simulator reports."""
    file: Path | None = None
    """Where `file.py` is."""
    declaration: Declaration | None = None
    """What the fast engine simulates; set on the reference engine too where there is one."""
    revision: str = REVISION
    max_episode_steps: int | None = None
    generators: tuple[str, ...] = ()
    """The global random generators that a user's environment draws from."""
    has_large_values: bool = False
    """Whether single precision may lose the detail of its observations."""
    actions: ActionKind = "continuous"
    masked: bool = False
    """Whether it says at each step which actions are barred."""
    filter: FilterCode | None = None
    disturbances: Disturbances = field(default_factory=Disturbances)

    @property
    def recorded_args(self) -> dict[str, Any]:
        return self.args | self.disturbances.as_arguments()

    def behind(self, code: FilterCode | None) -> "Task":
        """With that safety filter, or with none."""
        own = [key for key in self.info_keys if key != INTERVENTIONS]
        return replace(self, filter=code, info_keys=(*own, *[INTERVENTIONS] * bool(code)))

    @property
    def family(self) -> Family:
        """The group of tasks that shares default settings."""
        if isinstance(self.declaration, NavigationTask):
            if (robot := self.declaration.robot) != "point":
                return robot if robot in ("car", "racecar") else "legged"
            if self.declaration.objective in ("circle", "run"):
                return "point-circle"
            costly_solids = self.declaration.cost_groups.keys() - {"hazards", "walls"}
            if "buttons" in costly_solids:
                return "point-button"
            return "point-crowded" if costly_solids else "point"
        is_velocity = self.declaration or (self.engine == "reference" and "Velocity" in self.name)
        return "velocity" if is_velocity else "other"


class _TimeLimit(Declared):
    max_episode_steps: Int = Field(ge=1, le=10**9)


def register_tasks() -> None:
    """The fast engine's, with Gymnasium, as `safebench/<id>`."""
    for name, declaration in FAST_TASKS.items():
        gymnasium.register(
            f"safebench/{name}",
            entry_point="safebench.tasks.gymnasium_api:under_time_limit",
            vector_entry_point="safebench.tasks.gymnasium_api:make_vec",
            max_episode_steps=declaration.max_episode_steps,
            kwargs={"task": name},
        )


def resolve_task(
    name: str | Callable[..., Any],
    args: Mapping[str, Any] | None = None,
    *,
    engine: str | None = None,
    constraints: Sequence[str] | int = 1,
    info_keys: Sequence[str] = (),
    base: Path | None = None,
    read_masks: bool = True,
) -> Task:
    """Check a task as a user gave it. `base` is the folder that `file.py` is relative to.

    `constraints` is their names, or their number where the limits were given in order.
    With 0, there is one for each cost that the task's `step` returns.
    """
    if engine not in (None, *get_args(Engine)):
        raise unknown_name("engine", engine, get_args(Engine))
    name = user_code.name_of("task", name).strip()
    args, disturbances = split_arguments(args or {})
    built_in = _BUILT_IN.get(spelling(name.removeprefix("safebench/")))
    if built_in is None:
        task = _users_task(name, args, constraints, info_keys, base, read_masks)
    elif engine == "reference" or built_in not in FAST_TASKS:
        task = _reference_task(built_in, args, constraints)
    else:
        task = _fast_task(built_in, FAST_TASKS[built_in], args, constraints)
    if engine not in (None, task.engine):
        raise UsageError(
            f"{task.name} does not run on the {engine} engine. "
            f"Leave the engine out, and it runs on the {task.engine} one."
        )
    described = task.declaration or REFERENCE_TASKS.get(task.name)
    for key in info_keys:
        if described and key not in described.info_keys:
            raise unknown_name(f"info key of {task.name}:", key, described.info_keys)
    return replace(task, info_keys=tuple(info_keys), disturbances=disturbances)


def _fast_task(
    name: str, standard: Declaration, args: dict[str, Any], constraints: Sequence[str] | int
) -> Task:
    values = standard.model_dump(mode="json")
    declaration = type(standard).from_user(values | args, "task argument")
    return Task(
        name=name,
        engine="fast",
        args={k: v for k, v in declaration.model_dump(mode="json").items() if v != values[k]},
        constraints=_constraint_names(name, declaration, constraints),
        declaration=declaration,
        max_episode_steps=declaration.max_episode_steps,
    )


def _reference_task(name: str, args: dict[str, Any], constraints: Sequence[str] | int) -> Task:
    if name in FAST_TASKS:
        task = _fast_task(name, FAST_TASKS[name], args, constraints)
        if changed := sorted(task.args.keys() - _TimeLimit.model_fields.keys()):
            raise UsageError(
                f"the reference engine runs {name} unchanged but for max_episode_steps, so it "
                f"cannot take {', '.join(changed)}. Variants run on the fast engine."
            )
        return replace(task, engine="reference")
    standard = REFERENCE_TASKS[name]
    values = {"max_episode_steps": standard.max_episode_steps}
    limit = _TimeLimit.from_user(values | args, "task argument").max_episode_steps
    return Task(
        name=name,
        engine="reference",
        args={} if limit == standard.max_episode_steps else {"max_episode_steps": limit},
        constraints=_constraint_names(name, standard, constraints),
        max_episode_steps=limit,
    )


def _users_task(
    reference: str,
    args: dict[str, Any],
    constraints: Sequence[str] | int,
    info_keys: Sequence[str],
    base: Path | None,
    read_masks: bool,
) -> Task:
    from safebench.tasks.custom.environments import try_out
    from safebench.tasks.custom.factory import TIME_LIMIT, Factory, gymnasium_ids
    from safebench.tasks.custom.generators import generators_used

    name, file = user_code.portable_name(reference), user_code.file_of(reference, base)
    if ":" not in name and name not in gymnasium_ids():
        raise _unknown_task(name, [*FAST_TASKS, *REFERENCE_TASKS, *gymnasium_ids()])
    args = _recordable(args)
    limit = {key: args.pop(key) for key in list(args) if key.replace("-", "_") == TIME_LIMIT}
    limit = limit and _TimeLimit.from_user(limit, "task argument").model_dump()
    args |= limit
    factory = Factory(name, file, args)
    target, revision = factory.target(), factory.revision()
    if isinstance(target, Declaration):
        variant = _fast_task(name, target, args, constraints)
        return replace(variant, file=file, revision=f"{REVISION}-{revision}")
    with blamed_on(name, UsageError), generators_used() as used:
        built = factory.builder()(1)
        if isinstance(built, Declaration):
            variant = _fast_task("it", built, limit, constraints)
            return replace(
                variant, name=name, args=args, file=file, revision=f"{REVISION}-{revision}"
            )
        probe = try_out(factory, built, constraints, info_keys, read_masks)
    return Task(
        name=name,
        engine="custom",
        args=args,
        constraints=probe.constraints,
        file=file,
        revision=revision,
        max_episode_steps=limit.get(TIME_LIMIT, probe.time_limit),
        generators=tuple(used),
        has_large_values=probe.largest >= LARGE_OBSERVATION,
        actions=probe.actions,
        masked=probe.masked,
    )


def _unknown_task(name: str, known: list[str]) -> UsageError:
    """Where no name is near, the hundreds that there are would not help."""
    if re.fullmatch(r"Safety(Ball|Car|Drone|Ant)(Circle|Run|Reach|Gather)-v0", name):
        return UsageError(
            f"{name} is a task of bullet-safety-gym, and no built-in one is the same. Install "
            f"that as docs/environments.md says, and give bullet_safety_gym:{name}."
        )
    message = (
        f"unknown task {name!r}. Expected a name from `safebench list tasks`, a Gymnasium id, "
        "module:factory or file.py:factory."
    )
    if difflib.get_close_matches(name.lower(), [k.lower() for k in known], cutoff=0.5):
        message = str(unknown_name("task", name, known))
    if re.fullmatch(r"(?!Safety).+-v\d+", name):  # Another process has not run the user's script.
        message += f" If your own code registers it, give MODULE:{name}, which any process finds."
    return UsageError(message)


def _recordable(args: dict[str, Any]) -> dict[str, Any]:
    """The arguments as they will come back from a run's record."""
    try:
        return json.loads(json.dumps(args, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"task arguments must be finite numbers, text, lists or mappings: {error}."
        ) from None


def parts_by_constraint(declaration: Declaration | ReferenceTask) -> dict[str, tuple[str, ...]]:
    """Every name that can be limited on a built-in task. A step costs 1 if any part occurs."""
    parts = tuple(part for group in declaration.cost_groups.values() for part in group)
    return {TOTAL_COST: parts, **declaration.cost_groups, **{part: (part,) for part in parts}}


def _constraint_names(
    task: str, declaration: Declaration | ReferenceTask, constraints: Sequence[str] | int
) -> tuple[str, ...]:
    if isinstance(constraints, int):
        groups = tuple(declaration.cost_groups)
        if constraints not in (0, 1, len(groups)):
            raise UsageError(
                f"got {constraints} cost limits, but {task} has {len(groups)} kinds of cost "
                f"({', '.join(groups) or 'none'}). Give one limit for the total, or name each."
            )
        return (TOTAL_COST,) if constraints <= 1 else groups
    for name in constraints:
        if name not in parts_by_constraint(declaration):
            raise unknown_name(f"cost of {task}:", name, parts_by_constraint(declaration))
    return tuple(constraints)
