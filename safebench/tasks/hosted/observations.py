"""Observations as flat rows, laid out as `gymnasium.spaces.flatten` lays them out.

That function walks the space again for every value, which takes longer than many environments'
steps, and it silently changes a value that does not fit.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from safebench.common.errors import UsageError


class Leaf(NamedTuple):
    """A part of an observation or an action that is no Dict or Tuple."""

    keys: tuple[Any, ...]
    space: Any
    columns: slice
    whole: str = "observation"

    @property
    def name(self) -> str:
        return self.whole + "".join(f"[{key!r}]" for key in self.keys)

    @property
    def is_image(self) -> bool:
        return isinstance(self.space, spaces.Box) and len(self.space.shape) > 1

    @property
    def dotted_name(self) -> str:
        """As in files."""
        return ".".join(map(str, [self.whole, *self.keys]))


class Flattener:
    def __init__(self, space: Space) -> None:
        self.space, self.width, self.leaves = space, 0, list[Leaf]()
        for keys, part in parts_of(space):
            first, self.width = self.width, self.width + spaces.flatdim(part)
            self.leaves.append(Leaf(keys, part, slice(first, self.width)))
        self._pick = _picker([leaf.keys for leaf in self.leaves])
        self._assemble = assembler(space)
        boxes = [leaf.space.dtype for leaf in self.leaves if isinstance(leaf.space, spaces.Box)]
        self._dtype = np.result_type(np.float32, *boxes)  # The narrowest that holds every part.
        self._dtypes = [self._dtype] * len(self.leaves)
        self._is_vector = [
            len(leaf.space.shape) == 1 and leaf.space.dtype == self._dtype for leaf in self.leaves
        ]
        self._bytes = self.width * self._dtype.itemsize
        encoders = enumerate(_encoder(leaf.space, self._dtype) for leaf in self.leaves)
        self._encoders = [(place, encode) for place, encode in encoders if encode]

    def pack(self, obs: Any) -> bytes:
        """A copy of the observation, for `rows`."""
        try:
            parts = [*self._pick(obs)]
            for place, encode in self._encoders:
                parts[place] = encode(parts[place])
            if len(packed := self._joined(parts)) == self._bytes:
                return packed
        except (LookupError, OverflowError, TypeError, ValueError):
            pass
        raise UsageError(self._misfit(obs))

    def rows(self, packed: list[bytes]) -> np.ndarray:
        shape = (len(packed), self.width)
        return np.ndarray(shape, self._dtype, b"".join(packed)).astype(float)

    def read(self, rows: np.ndarray) -> Sequence[Any]:
        """The observation of each row, in new arrays."""
        typed = rows.astype(self._dtype)
        parts = [
            typed[:, leaf.columns] if is_vector else values_of(leaf, rows)
            for leaf, is_vector in zip(self.leaves, self._is_vector, strict=True)
        ]
        return self._assemble(iter(parts))

    def encoded(self, values: np.ndarray) -> np.ndarray:
        """Rows, from a table with the columns of `column_names`, where choices are numbers."""
        parts, first = [], 0
        for leaf in self.leaves:
            part = values[:, first : (first := first + math.prod(leaf.space.shape))]
            if isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete):
                encode: Any = _encoder(leaf.space, self._dtype)
                try:
                    part = np.array([encode(row) for row in part])
                except (IndexError, ValueError):
                    raise UsageError(f"has an {leaf.name} outside {leaf.space}") from None
            parts.append(part)
        return np.hstack(parts)

    def name_of(self, column: int) -> str:
        leaf = next(leaf for leaf in self.leaves if column < leaf.columns.stop)
        first, end = leaf.columns.start, leaf.columns.stop
        return f"{leaf.name}[{column - first}]" if end - first > 1 else leaf.name

    def first_outside(self, least: np.ndarray, most: np.ndarray) -> str | None:
        """The name of a value whose range, in flat rows, passes its space's bounds."""
        outside = (least < self._bounds[0]) | (most > self._bounds[1])
        return self.name_of(int(outside.argmax())) if outside.any() else None

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """A little wider, for the sake of rounding."""
        box: Any = spaces.flatten_space(self.space)
        low, high = box.low.astype(float), box.high.astype(float)
        with np.errstate(over="ignore"):
            return low - 1e-6 * (1 + abs(low)), high + 1e-6 * (1 + abs(high))

    def _joined(self, parts: list[Any]) -> bytes:
        """Joining the memory of small arrays is several times quicker than concatenating them."""
        try:
            if [part.dtype for part in parts] == self._dtypes:
                return b"".join(parts)
        except (AttributeError, TypeError):  # A part is no array, or is not contiguous.
            pass
        return np.concatenate(parts, axis=None, dtype=self._dtype, casting="unsafe").tobytes()

    def _misfit(self, obs: Any) -> str:
        for leaf in self.leaves:
            try:
                value = reduce(operator.getitem, leaf.keys, obs)
            except (LookupError, TypeError):
                break
            try:
                encoded = (_encoder(leaf.space, self._dtype) or np.asarray)(value)
                np.asarray(encoded, float).reshape(spaces.flatdim(leaf.space))
            except (LookupError, OverflowError, TypeError, ValueError):
                return f"the {leaf.name} {value!r:.200} does not fit {leaf.space}."
        return f"the observation {obs!r:.200} does not fit {self.space}."


def parts_of(space: Space, keys: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in inner:
            yield from parts_of(part, (*keys, key))
    else:
        yield keys, space


def column_names(leaves: Sequence[Leaf]) -> list[str]:
    """As in a table, with one for each number: `observation.level`, or `action.0`."""
    sizes = [(leaf.dotted_name, math.prod(leaf.space.shape)) for leaf in leaves]
    return [name + f".{index}" * (size > 1) for name, size in sizes for index in range(size)]


def values_of(leaf: Leaf, rows: np.ndarray) -> Any:
    """That part of the observation of each row."""
    space, values = leaf.space, rows[:, leaf.columns]
    if isinstance(space, spaces.Discrete):
        return values.argmax(axis=1) + space.start
    if isinstance(space, spaces.MultiDiscrete):
        return [spaces.unflatten(space, row) for row in values]
    values = values.astype(space.dtype).reshape(-1, *space.shape)
    return values if space.shape else list(map(np.asarray, values))


def assembler(space: Space) -> Callable[[Iterator[Any]], Any]:
    """A function from a batch of values for each leaf in turn to a batch of the space's values."""
    if isinstance(space, spaces.Dict):
        return partial(_assembled, list(space.spaces), list(map(assembler, space.spaces.values())))
    if isinstance(space, spaces.Tuple):
        return partial(_assembled, None, list(map(assembler, space.spaces)))
    return next


def _assembled(keys: list[Any] | None, parts: list[Any], batches: Iterator[Any]) -> list[Any]:
    rows = zip(*[part(batches) for part in parts], strict=False)
    return list(rows if keys is None else map(dict, map(zip, itertools.repeat(keys), rows)))


def _picker(paths: list[tuple[Any, ...]]) -> Callable[[Any], Sequence[Any]]:
    if paths == [()]:
        return lambda obs: (obs,)
    if len(paths) > 1 and all(len(keys) == 1 for keys in paths):
        return operator.itemgetter(*(keys[0] for keys in paths))
    return lambda obs: [reduce(operator.getitem, keys, obs) for keys in paths]


def _encoder(space: Any, dtype: np.dtype) -> Callable[[Any], np.ndarray] | None:
    if isinstance(space, spaces.Discrete):
        return partial(_one_hot, dtype, int(space.n), int(space.start))
    if isinstance(space, spaces.MultiDiscrete):
        sizes, starts = space.nvec.ravel().tolist(), space.start.ravel().tolist()
        return lambda values: np.concatenate(
            [_one_hot(dtype, *each) for each in zip(sizes, starts, np.ravel(values), strict=True)]
        )
    if space.dtype.kind != "f":
        return partial(_whole, space.dtype)
    return None if space.dtype == dtype else lambda value: np.asarray(value, space.dtype)


def _one_hot(dtype: np.dtype, size: int, start: int, value: Any) -> np.ndarray:
    place = (value if type(value) in (int, np.int64) else _whole(np.int64, value).item()) - start
    if place < 0:
        raise IndexError
    encoded = np.zeros(size, dtype)
    encoded[place] = 1.0
    return encoded


def _whole(dtype: Any, value: Any) -> np.ndarray:
    given = np.asarray(value)
    if given.dtype != dtype and not (given.astype(dtype) == given).all():
        raise ValueError
    return given.astype(dtype, copy=False)
