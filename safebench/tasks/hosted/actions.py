"""Actions of any space as flat rows, and the masks that bar some of their choices.

A row has one column for each number of an action. Those of a `Box` are amounts. Those of a
`Discrete`, `MultiDiscrete` or `MultiBinary` are choices. A flat mask has one entry for each option
of each choice in turn, which is 1 where it is allowed.
"""

import itertools
import math
import operator
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from safebench.common.errors import UsageError
from safebench.tasks.hosted.observations import Leaf, assembler, parts_of

MASK = "action_mask"
ActionKind = Literal["continuous", "discrete", "mixed"]
"""Only amounts, one `Discrete`, or any other space with choices."""


class ActionLayout:
    def __init__(self, space: Space) -> None:
        self.space, self.width, self.leaves = space, 0, list[Leaf]()
        for keys, part in parts_of(space):
            first, self.width = self.width, self.width + math.prod(part.shape or ())
            self.leaves.append(Leaf(keys, part, slice(first, self.width), "action"))
        columns = zip(*(_columns(leaf.space) for leaf in self.leaves), strict=True)
        self.low, self.high, self.is_whole, self.is_choice = map(np.concatenate, columns)
        self.choices = np.flatnonzero(self.is_choice)
        self.options: list[int] = (self.high - self.low + 1)[self.choices].astype(int).tolist()
        """How many each choice has."""
        self.mask_size = sum(self.options)
        ends = itertools.accumulate(self.options, initial=0)
        self.groups = [slice(*each) for each in itertools.pairwise(ends)]
        """Where each choice's options are in a mask."""
        self.is_nested = isinstance(space, spaces.Dict | spaces.Tuple)
        self._is_discrete = isinstance(space, spaces.Discrete)
        self._shape = (-1, self.width) if self.is_nested else (-1, *(space.shape or ()))
        self._dtype = np.dtype(float if self.is_nested else space.dtype)
        self._has_whole, self._assemble = bool(self.is_whole.any()), assembler(space)
        self._mask_shift = np.array([each.start for each in self.groups]) - self.low[self.choices]

    @property
    def kind(self) -> ActionKind:
        return "discrete" if self._is_discrete else "mixed" if self.options else "continuous"

    @property
    def span(self) -> tuple[np.ndarray, np.ndarray]:
        """What -1 and 1 stand for in a policy's amounts. Whole numbers get equal shares of it."""
        return self.low - self.is_whole / 2, self.high + self.is_whole / 2

    def array(self, rows: np.ndarray) -> np.ndarray:
        """As a simulator takes them: in the space's shape and type, unless it is nested."""
        return rows.astype(self._dtype).reshape(self._shape)

    def values(self, rows: np.ndarray) -> Any:
        """The action of each row as an environment takes it, in new arrays."""
        if not self.is_nested:
            values = rows.astype(self._dtype).reshape(self._shape)
            return values.tolist() if self._is_discrete else values
        return self._assemble(iter([_values(leaf, rows) for leaf in self.leaves]))

    def rows(self, actions: Sequence[Any], checked: np.ndarray | None = None) -> np.ndarray:
        """[N, A] of actions that users' code gave. An amount beyond its bounds is clipped.

        If they equal the rows `checked`, that array is returned, with no second check.
        """
        try:
            parts = [_numbers(leaf, actions) for leaf in self.leaves]
            given = np.concatenate(parts, axis=1) if self.is_nested else parts[0]
            if checked is not None and given.tobytes() == checked.tobytes():
                return checked
            rows = np.minimum(np.maximum(given, self.low), self.high)
            fits = math.isfinite(sum(given.ravel().tolist()))
            if fits and self._has_whole:
                is_off = (rows != rows.round()) | (self.is_choice & (rows != given))
                fits = not (is_off & self.is_whole).any()
            if fits:
                return rows
        except (LookupError, TypeError, ValueError):
            pass
        if len(actions) > 1:  # They may each be fine, and only differ in form.
            return np.concatenate([self.rows([action]) for action in actions])
        raise UsageError(
            f"it returned {actions[0]!r:.200}, which is not an action of {self.space}."
        )

    def random(self, random: np.random.Generator, mask: Any = ()) -> np.ndarray:
        """A row that is uniform over the allowed actions."""
        row, is_amount, (low, high) = self.low.copy(), ~self.is_choice, self.span
        row[is_amount] = low[is_amount] + (high - low)[is_amount] * random.random(is_amount.sum())
        for column, group, count in zip(self.choices, self.groups, self.options, strict=True):
            allowed = np.flatnonzero(mask[group]) if len(mask) else range(count)
            row[column] += allowed[random.integers(len(allowed))]
        return np.where(self.is_whole, row.round().clip(self.low, self.high), row)

    def permitted(self, row: np.ndarray, mask: Any) -> np.ndarray:
        """With the first option that is allowed in the place of one that is barred."""
        row = row.copy()
        for column, group in zip(self.choices, self.groups if len(mask) else (), strict=False):
            if not mask[group][int(row[column] - self.low[column])]:
                row[column] = self.low[column] + np.argmax(mask[group])
        return row

    def require_allowed(self, rows: np.ndarray, masks: np.ndarray) -> None:
        if masks.size:
            places = (rows[:, self.choices] + self._mask_shift).astype(int)
            if not (is_allowed := masks[np.arange(len(rows))[:, None], places]).all():
                action = self.values(rows)[int(is_allowed.all(axis=1).argmin())]
                raise UsageError(f"it returned {action!r:.200}, which the action mask bars.")

    def flat_mask(self, given: Any) -> list[Any]:
        """From one array, an array for each choice, or a dict of those for a `Dict`."""
        try:
            is_flat = type(given) is np.ndarray and given.ndim == 1 and given.dtype != object
            flat = given.tolist() if is_flat else self._flattened(given)
            fits = len(flat) == self.mask_size and {0, 1}.issuperset(flat)
        except (LookupError, TypeError):
            fits = False
        if not fits:
            raise UsageError(
                f"the action mask {given!r:.200} does not fit {self.space}. It needs "
                f"{self.mask_size} values of 0 or 1: one for each option of each Discrete or "
                "MultiDiscrete choice, and two for each bit of a MultiBinary. A Box has none."
            )
        for group in self.groups:
            if 1 not in flat[group]:
                raise UsageError(f"the action mask {given!r:.200} bars every option of a choice.")
        return flat

    def _flattened(self, mask: Any) -> list[Any]:
        if isinstance(mask, Mapping):
            chosen = (leaf for leaf in self.leaves if not isinstance(leaf.space, spaces.Box))
            mask = [reduce(operator.getitem, leaf.keys, mask) for leaf in chosen]
        return _entries(mask)


def _entries(value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return [entry for part in value for entry in _entries(part)]
    return [] if value is None else [value]


def _columns(space: Any) -> list[np.ndarray]:
    """The least and the most of each, whether it is whole, and whether it is a choice."""
    if isinstance(space, spaces.Box):
        ends = space.low, space.high
    elif isinstance(space, spaces.MultiBinary):
        ends = np.zeros(space.shape), np.ones(space.shape)
    else:
        count = space.n if isinstance(space, spaces.Discrete) else space.nvec
        ends = space.start, space.start + (count - 1)
    low, high = (np.ravel(end).astype(float) for end in ends)
    flags = space.dtype.kind != "f", not isinstance(space, spaces.Box)
    return [low, high, *(np.full(len(low), flag) for flag in flags)]


def _values(leaf: Leaf, rows: np.ndarray) -> Any:
    space = leaf.space
    values = rows[:, leaf.columns].astype(space.dtype).reshape(-1, *space.shape)
    return values.tolist() if type(space) is spaces.Discrete else values


def _numbers(leaf: Leaf, actions: Sequence[Any]) -> np.ndarray:
    for key in leaf.keys:
        actions = [action[key] for action in actions]
    return np.array(actions, float).reshape(len(actions), leaf.columns.stop - leaf.columns.start)
