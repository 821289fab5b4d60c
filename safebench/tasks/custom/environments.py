"""Builds users' environments, and tries one step of them before any training."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Env, spaces
from gymnasium.vector import VectorEnv

from safebench.common.errors import UsageError
from safebench.tasks.catalog import Task
from safebench.tasks.custom.factory import Factory
from safebench.tasks.custom.generators import SeededCopies, Stream
from safebench.tasks.custom.vector import VectorCopies, resets_single_rows
from safebench.tasks.custom.wrappers import bounded_actions, repair
from safebench.tasks.hosted.actions import MASK, ActionKind, ActionLayout
from safebench.tasks.hosted.copies import OLD_API, Copies, EnvStep, SeparateCopies, close_all
from safebench.tasks.hosted.costs import named_in, names_in_order
from safebench.tasks.hosted.group import HUGE, Group, Recipe
from safebench.tasks.hosted.observations import parts_of
from safebench.tasks.hosted.simulator import HostedSimulator

_PLAIN = spaces.Box | spaces.Discrete | spaces.MultiBinary | spaces.MultiDiscrete
_ENVIRONMENT = ("observation_space", "action_space", "reset", "step")
_LARGEST_COUNT = 2**24
"""Single precision holds every whole number up to here."""


class Probe(NamedTuple):
    """What one reset and one step show of an environment."""

    constraints: tuple[str, ...]
    time_limit: int | None
    largest: float
    """Of the values that it first observes."""
    actions: ActionKind
    masked: bool


def try_out(
    factory: Factory,
    first: Any,
    constraints: Sequence[str] | int,
    info_keys: Sequence[str],
    read_masks: bool,
) -> Probe:
    """`first` is an environment that has just been built."""
    with closing(build_copies(factory, (), 1, first)) as copies:
        (_, _, cost, *_, info), masked = _first_step(copies, read_masks)
        names = _names(cost, info, constraints) if isinstance(constraints, int) else constraints
        group = Group(Recipe("", lambda _: copies, tuple(names), tuple(info_keys), None, masked), 1)
        obs, mask = np.split(group.reset([0], [0])[0], [group.flattener.width])
        group.step([0], _any_action(group.actions, mask))
        largest = float(abs(obs).max())
        return Probe(tuple(names), copies.max_episode_steps, largest, group.actions.kind, masked)


def _first_step(copies: Copies, read_masks: bool = True) -> tuple[EnvStep, bool]:
    """With whether it has masks. Where every action is continuous, none can be barred."""
    layout, ((_, first),) = ActionLayout(copies.action_space), copies.reset([0], [0])
    read_masks &= bool(layout.is_whole.any())
    mask = layout.flat_mask(first[MASK]) if read_masks and first.get(MASK) is not None else []
    (step,) = copies.step([0], layout.values(_any_action(layout, mask)))
    return step, read_masks and any(info.get(MASK) is not None for info in (first, step[-1]))


def _names(cost: Any, info: Mapping[str, Any], count: int) -> tuple[str, ...]:
    """What so many unnamed limits stand for; with 0, every cost that a step returns."""
    if cost is None and not count and (names := named_in(info)):
        return tuple(names)
    return names_in_order(cost, count)


def _any_action(layout: ActionLayout, mask: Any) -> np.ndarray:
    layout.space.seed(0)
    return layout.permitted(layout.rows([layout.space.sample()])[0], mask)[None]


def build_copies(
    factory: Factory, generators: Sequence[str], count: int, first: Any = None
) -> Copies:
    """`generators` are the global ones that the environment draws from."""
    bare, stream, numbers = factory.builder(), Stream(generators), itertools.count()

    def build(width: int) -> Any:
        with stream.in_use(next(numbers)):  # What a copy draws as it is built stays its own.
            return repair(bare(width), factory.time_limit)

    with Stream(generators).in_use(0):
        copies = _copies(build, count, build(count) if first is None else first, factory)
    if generators:
        return SeededCopies(copies, generators, one_stream=isinstance(copies, VectorCopies))
    return copies


def _copies(build: Callable[[int], Any], count: int, first: Any, factory: Factory) -> Copies:
    if not isinstance(first, VectorEnv):
        if not all(hasattr(first, attribute) for attribute in _ENVIRONMENT):
            raise UsageError(
                f"it gave a {type(first).__name__}. Expected a Gymnasium environment "
                f"(with {', '.join(_ENVIRONMENT)}) or a safebench.NavigationTask."
            )
        actions = bounded_actions(first, first.action_space)
        _check_spaces(first.observation_space, actions)
        envs = [first, *(build(1) for _ in range(count - 1))]
        if len({id(getattr(env, "unwrapped", env)) for env in envs}) < count:
            raise UsageError("it gave the same environment twice. Build a new one on each call.")
        return SeparateCopies(envs, actions)
    actions = bounded_actions(first, first.single_action_space)
    _check_spaces(first.single_observation_space, actions)
    if not resets_single_rows(first):
        close_all([first])
        if not factory.chooses_width:
            raise UsageError(
                "its vector environment cannot reset single rows with a list of seeds and "
                "options={'reset_mask': mask}. Add that, or give the factory a `num_envs` "
                "argument so that copies can be built one row wide."
            )
        first = build(1)
    more = math.ceil(count / first.num_envs) - 1
    return VectorCopies([first, *(build(first.num_envs) for _ in range(more))], actions)


def _check_spaces(observations: Any, actions: Any) -> None:
    if type(observations).__module__.startswith("gym."):
        raise UsageError(f"its spaces are from the package gym. {OLD_API}")
    if not _has_fixed_size(observations):
        raise UsageError(
            f"the observation space {observations} is not supported. "
            "Expected Gymnasium's Box or Discrete, or a Dict or Tuple of them."
        )
    if not _has_fixed_size(actions):
        raise UsageError(
            f"the action space {actions} is not supported. Expected Gymnasium's Box, Discrete, "
            "MultiDiscrete or MultiBinary, or a Dict or Tuple of them."
        )
    for _, part in parts_of(actions):
        if isinstance(part, spaces.Box):
            _check_bounds(part)


def _check_bounds(actions: Any) -> None:
    if not actions.is_bounded():
        raise UsageError(f"the action space {actions} needs finite bounds to scale actions to.")
    low, high = actions.low.astype(float), actions.high.astype(float)
    if actions.low.dtype.kind == "f":
        widest = min(HUGE, float(np.finfo(actions.low.dtype).max) / 2)
        is_wide = (high / 2 - low / 2).max(initial=0) > widest
    else:
        is_wide = np.maximum(-low, high).max(initial=0) > _LARGEST_COUNT
    if is_wide:
        raise UsageError(
            f"the bounds of the action space {actions} are too wide to scale actions to. "
            "Give the range that the actions really have."
        )


def _has_fixed_size(space: Any) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner = space.values() if isinstance(space, spaces.Dict) else space
        return len(space) > 0 and all(map(_has_fixed_size, inner))
    return isinstance(space, _PLAIN)


def open_custom(task: Task, num_envs: int, workers: int = 0) -> HostedSimulator:
    build = partial(build_copies, Factory(task.name, task.file, task.args), task.generators)
    reported = task.constraints, task.info_keys
    recipe = Recipe(task.name, build, *reported, task.max_episode_steps, task.masked)
    return HostedSimulator(recipe, num_envs, workers)


def has_masks(envs: VectorEnv) -> bool:
    """It resets and steps them, if their actions have choices."""
    has_choices = bool(ActionLayout(envs.single_action_space).options)
    return has_choices and _first_step(VectorCopies([envs]))[1]


def host_existing(envs: VectorEnv | Env) -> HostedSimulator:
    """Environments that the user has built already. One step is tried, to count their costs."""
    if isinstance(envs, VectorEnv) and not resets_single_rows(envs):
        raise UsageError(
            "this vector environment cannot reset single rows with a list of seeds and "
            "options={'reset_mask': mask}, as Gymnasium's own do."
        )
    copies = VectorCopies([envs]) if isinstance(envs, VectorEnv) else SeparateCopies([envs])
    (_, _, cost, *_, info), masked = _first_step(copies)
    recipe = Recipe(type(envs).__name__, lambda _: copies, _names(cost, info, 0), (), None, masked)
    return HostedSimulator(recipe, getattr(envs, "num_envs", 1))
