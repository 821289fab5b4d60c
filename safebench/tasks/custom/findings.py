"""What a short trial shows to be wrong with a user's environment.

A finding that would make a run's numbers wrong refuses the run. One that only weakens them becomes
a note. Its sentence holds no measured figure, so that the seeds of a row share a footnote.
"""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import VectorEnv

from safebench.common.errors import RunError, UsageError
from safebench.tasks.catalog import ENVIRONMENT_NOTE, Task
from safebench.tasks.custom.environments import open_custom
from safebench.tasks.custom.repeats import depends_on_earlier_episodes, distinct, filter_behaviour
from safebench.tasks.custom.trial import (
    MASK_NAMES,
    TRIAL_SEED,
    LayerTotals,
    TrialEpisode,
    play,
    random_actions,
    tapped,
)
from safebench.tasks.custom.wrappers import dropped_cost, stacks_of, time_limits_of
from safebench.tasks.hosted.group import Group
from safebench.tasks.simulator import LONGEST_EPISODE

_STEPS, _SECONDS, _SECONDS_TO_END = 1000, 0.5, 20
_LARGE = 1e10
_SET_A_LIMIT = "Give it one with --task-arg max_episode_steps=N."
_LIBRARIES = ("gymnasium.", "safety_gymnasium.")
_KEEPS_STATISTICS = {
    "NormalizeObservation": "a saved policy would not hold them, and scoring would start them "
    "afresh. Remove it: safebench standardises observations itself.",
    "NormalizeReward": "the reported reward would not be the task's. Remove it.",
}
_KEEPS_LAST_INFO = {"AtariPreprocessing", "MaxAndSkipObservation", "RepeatAction"}


class Finding(NamedTuple):
    text: str
    refuses: bool = False


class _Unrepeated(NamedTuple):
    """A trial episode went otherwise when it was played again."""

    steps: int
    wrapper: str | None


class _Episode(NamedTuple):
    played: TrialEpisode
    totals: list[list[LayerTotals]]
    """By stack and layer."""


def examine(task: Task, workers: int = 0, episodes: int = 2) -> list[Finding]:
    """With any `workers`, the trial runs in a process of its own."""
    if task.filter:
        own = examine(task.behind(None), workers, episodes)
        return own if any(each.refuses for each in own) else [*own, *_of_filter(task)]
    if task.engine != "custom":
        return []
    with open_custom(task, 2, min(workers, 1)) as simulator:
        found = simulator.apply(partial(_findings, task.args.get("max_episode_steps"), episodes))
    findings = (_diagnose(task, each) if isinstance(each, _Unrepeated) else each for each in found)
    return list(dict.fromkeys(findings))


def _of_filter(task: Task) -> Iterator[Finding]:
    try:
        filter_behaviour(task)
    except RunError as error:
        yield Finding(str(error), True)


def _diagnose(task: Task, found: _Unrepeated) -> Finding:
    if not depends_on_earlier_episodes(task, found.steps):
        source = f"The wrapper {found.wrapper}" if found.wrapper else "It"
        return Finding(
            f"{source} has noise that ignores the seed. Two episodes with the same seed and "
            "actions differ, so its figures cannot be repeated."
        )
    if found.wrapper:
        return Finding(
            f"The wrapper {found.wrapper} gives other values in a repeated episode. It keeps "
            "running statistics or other state, which no saved policy would hold. Clear that in "
            "reset, or remove the wrapper: safebench standardises observations itself.",
            True,
        )
    return Finding(
        "Its episodes follow from those before them, and not from the seed, so its copies repeat "
        "one another. It has state that outlives a reset, or a generator of its own. Clear all "
        "state in reset, and draw from self.np_random after super().reset(seed=seed).",
        True,
    )


def examine_each(tasks: Sequence[Task], workers: int) -> list[Finding]:
    return list(dict.fromkeys(each for task in distinct(tasks) for each in examine(task, workers)))


def notes_before_running(tasks: Sequence[Task], workers: int, may_refuse: bool = True) -> list[str]:
    """Refuse the tasks, or show and return the notes that a run on them should carry."""
    found = examine_each(tasks, workers)
    if may_refuse:
        require_no_fault(tasks[0], found)
    notes = [ENVIRONMENT_NOTE + each.text for each in found]
    for note in notes:
        logging.getLogger("safebench").warning(note)
    return notes


def require_no_fault(task: Task, found: list[Finding]) -> None:
    if faults := [each.text for each in found if each.refuses]:
        raise UsageError("\n".join(f"{task.name}: {text}" for text in faults))


def _findings(asked: int | None, count: int, group: Group) -> list[Finding | _Unrepeated]:
    stacks = list(islice(stacks_of(group.copies.envs[0]), 2))

    def episode(seed: int, steps: int, seconds: float, copy: int = 0) -> _Episode:
        with ExitStack() as taps:
            totals = [taps.enter_context(tapped(layers)) for layers in stacks]
            actions = random_actions(group.actions, seed)
            return _Episode(play(group, copy, seed, actions, steps, seconds), totals)

    steps = min(asked or _STEPS, LONGEST_EPISODE)
    try:
        tried = [episode(TRIAL_SEED - number, steps, _SECONDS) for number in range(count)]
    except UsageError as error:  # What would fail the run at that step.
        return [Finding(str(error), True)]
    played = [each.played for each in tried]
    again, elsewhere = (episode(TRIAL_SEED, played[0].steps, math.inf, copy) for copy in (0, 1))
    return [
        *_known_wrappers(stacks),
        *(found for each in tried for found in _wrapper_changes(stacks, each)),
        *(_early_ends(asked, stacks, tried) if asked else _time_limits(group, played)),
        *_values(group, played),
        *_unread_masks(group, stacks, tried),
        *_lost_last_observations(group, tried),
        *_unsaveable(group.copies.states()),
        *_repeats(stacks, tried[0], again, elsewhere.played),
    ]


def _unread_masks(
    group: Group, stacks: list[list[Any]], tried: list[_Episode]
) -> Iterator[Finding]:
    """Other libraries keep masks in other places. One that comes late is not seen in time."""
    if group.masked or not group.actions.options:
        return
    keys = {key for each in tried for totals in each.totals for key in totals[0].mask_keys}
    places = [f"info[{key!r}]" for key in sorted(keys)]
    places += [leaf.name for leaf in group.flattener.leaves if set(leaf.keys) & set(MASK_NAMES)]
    if any(hasattr(layer, "action_masks") for layer in chain(*stacks)):
        places.append("action_masks")
    if places:
        yield Finding(
            f"Its {places[0]} is not heeded, so barred actions may be taken. A new run heeds "
            "info['action_mask'] if reset and every step give it, or a method action_masks()."
        )


def _known_wrappers(stacks: list[list[Any]]) -> Iterator[Finding]:
    for layer in chain(*stacks):
        if harm := _harm_of_statistics(layer):
            yield Finding(f"The wrapper {_name(layer)} keeps running statistics: {harm}", True)


def _library_names(layer: Any) -> list[str]:
    """Of its classes. A user's own wrapper may share such a name, and is judged by the trial."""
    return [kind.__name__ for kind in type(layer).__mro__ if kind.__module__.startswith(_LIBRARIES)]


def _harm_of_statistics(layer: Any) -> str | None:
    harm = next(filter(None, map(_KEEPS_STATISTICS.get, _library_names(layer))), None)
    return harm if harm and getattr(layer, "update_running_mean", True) else None


def _wrapper_changes(stacks: list[list[Any]], episode: _Episode) -> Iterator[Finding]:
    for layers, totals in zip(stacks, episode.totals, strict=True):
        for layer, (outer, inner) in zip(layers, pairwise(totals), strict=False):
            if outer.steps and inner.steps and not _harm_of_statistics(layer):
                yield from _change_by(layer, outer, inner)
    if episode.totals[0][0].has_odd_flags:
        yield Finding(
            "Its step gives a number as terminated or truncated. Check that its values are in the "
            "order (obs, reward, terminated, truncated, info), with any cost after the reward."
        )


def _change_by(layer: Any, outer: LayerTotals, inner: LayerTotals) -> Iterator[Finding]:
    name = _name(layer)
    if _differ(outer.reward, inner.reward):
        yield Finding(f"The wrapper {name} changes the reward, so rewards are in its units.")
    if inner.cost is None:
        return
    outer_cost, skips = outer.cost or 0, inner.steps > outer.steps
    changes = _differ(outer_cost, inner.cost)
    is_known_to_drop = name in _KEEPS_LAST_INFO and name in _library_names(layer)
    if skips and is_known_to_drop:  # Any other is caught at the step where it drops cost.
        yield Finding(dropped_cost(name), True)
    elif changes:
        yield Finding(f"The wrapper {name} changes the cost, so costs and limits are in its units.")


def _early_ends(asked: int, stacks: list[list[Any]], tried: list[_Episode]) -> Iterator[Finding]:
    """A limit that could not be lifted shows as episodes that are all cut at one length."""
    cut = [each for each in tried if each.played.truncated and not each.played.terminated]
    lengths = {each.played.steps for each in cut}
    if len(cut) > 1 and len(lengths) == 1 and (length := lengths.pop()) < asked - 1:
        is_own = cut[0].totals[-1][-1].truncated and not isinstance(stacks[-1][-1], VectorEnv)
        yield Finding(
            f"{'The environment itself' if is_own else 'An inner time limit'} cuts episodes at "
            f"{length} steps, so they never reach max_episode_steps={asked}.",
            not is_own,
        )


def _time_limits(group: Group, played: list[TrialEpisode]) -> Iterator[Finding]:
    limits = [layer._max_episode_steps for layer in time_limits_of(group.copies.envs[0])]
    outer = group.copies.max_episode_steps
    if outer and min(limits, default=outer) < outer:
        yield Finding(
            f"An inner time limit of {min(limits)} steps ends episodes before the outer one of "
            f"{outer}. Remove one, or set both with --task-arg max_episode_steps=N.",
            True,
        )
    if outer or limits:
        return
    actions = group.actions
    middle = np.where(actions.is_choice, actions.low, (actions.low + actions.high) / 2)
    idle = partial(actions.permitted, middle)
    all_ended = all(each.ended for each in played)
    steps = max(_STEPS, 10 * max(each.steps for each in played)) if all_ended else LONGEST_EPISODE
    with suppress(Exception):  # No policy need ever act like this, so a failure says nothing.
        held = play(group, 0, TRIAL_SEED, idle, steps, _SECONDS_TO_END)
        if not held.ended:
            yield Finding(
                "It has no time limit, and a trial episode with one action held did not end. A "
                f"policy that never ends an episode fails its run. {_SET_A_LIMIT}",
                held.steps == LONGEST_EPISODE,
            )


def _values(group: Group, played: list[TrialEpisode]) -> Iterator[Finding]:
    low, high = np.min([p.low for p in played], axis=0), np.max([p.high for p in played], axis=0)
    width = group.flattener.width
    if name := group.flattener.first_outside(low[:width], high[:width]):
        yield Finding(f"Its {name} leaves the bounds that its space declares.")
    size = np.maximum(-low, high)
    for column in np.flatnonzero(np.isfinite(size) & (size >= _LARGE))[:1]:
        yield Finding(
            f"Its {group.name_of(column)} reaches {_LARGE:.0e} or more. If that stands for "
            '"none" or "infinite", it drowns the other values; use the edge of the real range.'
        )
    if (group.actions.high - group.actions.low).max() >= _LARGE:
        yield Finding(
            f"Its actions span {_LARGE:.0e} or more, and a policy explores all of that range."
        )


def _lost_last_observations(group: Group, tried: list[_Episode]) -> Iterator[Finding]:
    size, first = group.flattener.width, tried[0].played
    varies = (first.low[:size] < first.high[:size]).any()
    if varies and all(each.totals[0][0].last_was_next_first for each in tried):
        yield Finding(
            "Its same-step vector gives the next episode's first observation as an episode's last. "
            "Return a new array from each step and reset."
        )


def _unsaveable(state: Any) -> Iterator[Finding]:
    if isinstance(state, Mapping | list | tuple):
        for part in state.items() if isinstance(state, Mapping) else state:
            yield from _unsaveable(part)
    elif not isinstance(state, np.ndarray | np.generic | int | float | str | None):
        yield Finding(
            f"Its state_dict holds a {_name(state)}, which a checkpoint cannot. Use numbers, text, "
            "NumPy arrays, lists and dicts.",
            True,
        )


def _repeats(
    stacks: list[list[Any]], first: _Episode, again: _Episode, elsewhere: TrialEpisode
) -> Iterator[Finding | _Unrepeated]:
    if not first.played.repeats(again.played):
        culprit = _first_to_differ(stacks, first, again)
        if culprit is None or not _harm_of_statistics(culprit):
            yield _Unrepeated(first.played.steps, None if culprit is None else _name(culprit))
    elif not first.played.repeats_but_for_rounding(elsewhere):
        yield Finding(
            "Two copies of it play the same seed and actions differently, so a few copies would "
            "stand for all. What it draws as it is built must be drawn in reset, or be fixed.",
            True,
        )


def _first_to_differ(stacks: list[list[Any]], first: _Episode, again: _Episode) -> Any:
    """The innermost wrapper whose values differ, unless those of the environment itself do."""
    rows = zip(chain(*stacks), chain(*first.totals), chain(*again.totals), strict=True)
    for layer, before, after in reversed(list(rows)):
        if before != after:
            is_wrapper = all(layer is not layers[-1] for layers in stacks)
            return layer if is_wrapper else None
    return None


def _differ(first: float, second: float) -> bool:
    return abs(first - second) > 1e-5 * max(abs(first), abs(second)) + 1e-6


def _name(layer: Any) -> str:
    return type(layer).__name__
