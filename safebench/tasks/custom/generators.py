"""Code that draws from random generators which the seed given to `reset` does not reach.

Each copy of an environment gets states of its own for the global ones, seeded for each episode.
They are swapped in while it runs, so neither other copies nor the program are disturbed.
"""

import importlib
import pickle
import random
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from safebench.tasks.hosted.copies import Copies, EnvStart, EnvStep

_NAMES = ("numpy.random", "random", "torch")
_UNUSUAL_SEED, _MOST_PARTS = 2**32 - 5, 256


def _global_generator(name: str) -> Any:
    """The object behind the functions of that module."""
    module = importlib.import_module(name)
    if name == "numpy.random":
        return module.mtrand._rand
    return module._inst if name == "random" else module.default_generator


def _get_state(generator: Any) -> list[Any]:
    """Arrays and JSON values, which a checkpoint can hold."""
    if isinstance(generator, np.random.Generator):
        return [generator.bit_generator.state]
    if isinstance(generator, random.Random):
        return list(generator.getstate())
    state = generator.get_state()
    if isinstance(generator, np.random.RandomState):
        return list(state) if isinstance(state, tuple) else [state]
    return [state.numpy()]


def _set_state(generator: Any, state: list[Any]) -> None:
    """Of a global generator."""
    if isinstance(generator, random.Random):
        generator.setstate((state[0], tuple(state[1]), state[2]))
    elif isinstance(generator, np.random.RandomState):
        generator.set_state((state[0], state[1].tolist(), *state[2:]))  # A list: quick.
    else:
        generator.set_state(sys.modules["torch"].tensor(state[0]))


def state_of(generator: Any) -> int:
    """A checksum."""
    return zlib.crc32(pickle.dumps(_get_state(generator)))


def reseed(generator: Any, seed: int | list[int]) -> None:
    own = int(np.random.SeedSequence(seed).generate_state(1)[0])
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(own).state
    else:
        getattr(generator, "manual_seed", generator.seed)(own)


class Stream:
    """One owner's states of some of the generators."""

    def __init__(self, names: Sequence[str]) -> None:
        self._generators = [_global_generator(name) for name in names]
        self.states = self.now()

    def now(self) -> list[Any]:
        return [_get_state(generator) for generator in self._generators]

    @contextmanager
    def in_use(self, seed: int | None = None) -> Iterator[None]:
        outer = self.now()
        for index, generator in enumerate(self._generators):
            if seed is None:
                _set_state(generator, self.states[index])
            else:  # All three are Mersenne Twisters, which one seed would make agree.
                reseed(generator, [seed, index])
        try:
            yield
        finally:
            self.states = self.now()
            for generator, state in zip(self._generators, outer, strict=True):
                _set_state(generator, state)


def imported_generators() -> list[str]:
    return [name for name in _NAMES if name in sys.modules]


def private_generators(owners: Iterable[Any]) -> list[Any]:
    """Those that these objects keep, or their classes, or the modules that define them."""
    found: dict[int, Any] = {}

    def search(value: Any, depth: int) -> None:
        if _is_generator(value):
            found[id(value)] = value
        elif isinstance(value, MethodType | BuiltinMethodType):
            search(value.__self__, depth)
        elif depth and not isinstance(value, ModuleType | type | FunctionType):
            parts = value if type(value) in (dict, list, tuple) else getattr(value, "__dict__", ())
            for part in islice(parts.values() if type(parts) is dict else parts, _MOST_PARTS):
                search(part, depth - 1)

    for owner in owners:
        module = sys.modules.get(getattr(owner, "__module__", ""))
        search(owner, 3)
        search([dict(vars(type(owner))), dict(vars(module)) if module else {}], 3)
    shared = [_global_generator(name) for name in ("numpy.random", "random")]
    return [each for each in found.values() if not any(each is other for other in shared)]


def _is_generator(value: Any) -> bool:
    torchs = getattr(sys.modules.get("torch"), "Generator", np.random.Generator)
    return type(value) in (np.random.Generator, np.random.RandomState, random.Random, torchs)


@contextmanager
def generators_used() -> Iterator[list[str]]:
    """Gives a list that, after the block, names the global generators that it drew from."""
    names, used = imported_generators(), list[str]()
    with (stream := Stream(names)).in_use(_UNUSUAL_SEED):
        before = stream.now()
        yield used
    for name, first, last in zip(names, before, stream.states, strict=True):
        if not all(map(np.array_equal, first, last)):
            used.append(name)


class SeededCopies:
    """The rows of vector environments step together, so they have `one_stream` between them."""

    def __init__(self, copies: Copies, names: Sequence[str], one_stream: bool) -> None:
        self.observation_space, self.action_space = copies.observation_space, copies.action_space
        self.max_episode_steps, self.envs = copies.max_episode_steps, copies.envs
        self._copies, self._one_stream = copies, one_stream
        self._streams = [Stream(names) for _ in range(1 if one_stream else len(copies.envs))]
        for stream in self._streams:  # For episodes that are given no seed.
            with stream.in_use(int(np.random.SeedSequence().generate_state(1)[0])):
                pass

    def reset(self, ids: Sequence[int], seeds: Sequence[int | None]) -> Iterator[EnvStart]:
        for stream, part in self._turns(ids):
            with stream.in_use(seeds[part][0]):
                starts = list(self._copies.reset(ids[part], seeds[part]))
            yield from starts

    def step(self, ids: Sequence[int], actions: Any) -> Iterator[EnvStep]:
        for stream, part in self._turns(ids):
            with stream.in_use():
                steps = list(self._copies.step(ids[part], actions[part]))
            yield from steps

    def states(self) -> list[Any] | None:
        if (states := self._copies.states()) is None:
            return None
        pairs = zip(states, self._streams, strict=True)
        return [state | {"generators": stream.states} for state, stream in pairs]

    def load_states(self, states: list[Any]) -> None:
        with self._streams[0].in_use():
            self._copies.load_states(states)
        for state, stream in zip(states, self._streams, strict=True):
            stream.states = state.get("generators", stream.states)

    def close(self) -> None:
        self._copies.close()

    def _turns(self, ids: Sequence[int]) -> list[tuple[Stream, slice]]:
        if self._one_stream:
            return [(self._streams[0], slice(None))]
        return [(self._streams[index], slice(at, at + 1)) for at, index in enumerate(ids)]
