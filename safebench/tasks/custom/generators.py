"""Code that draws from random generators which the seed given to `reset` does not reach.

Each copy of an environment gets states of its own for the global ones, seeded for each episode.
They are swapped in while it runs, so neither other copies nor the program are disturbed.
"""

import importlib
import pickle
import random
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from safebench.tasks.hosted.copies import Copies, EnvStep

_NAMES = ("numpy.random", "random", "torch")
_UNUSUAL_SEED, _MOST_PARTS = 2**32 - 5, 256


class _Generator(NamedTuple):
    """Its state is a list of arrays and JSON values, which a checkpoint can hold."""

    get: Callable[[], list[Any]]
    set: Callable[[list[Any]], Any]
    seed: Callable[[int], Any]


def _generator(name: str) -> _Generator:
    module = importlib.import_module(name)
    if name == "random":
        return _Generator(
            lambda: list(random.getstate()),
            lambda state: random.setstate((state[0], tuple(state[1]), state[2])),
            random.seed,
        )
    if name == "torch":
        return _Generator(
            lambda: [module.get_rng_state().numpy()],
            lambda state: module.set_rng_state(module.tensor(state[0])),
            module.default_generator.manual_seed,
        )
    return _Generator(
        lambda: list(module.get_state()),
        lambda state: module.set_state((state[0], state[1].tolist(), *state[2:])),  # A list: quick.
        module.seed,
    )


class Stream:
    """One owner's states of some of the generators."""

    def __init__(self, names: Sequence[str]) -> None:
        self._generators = [_generator(name) for name in names]
        self.states = self.now()

    def now(self) -> list[Any]:
        return [generator.get() for generator in self._generators]

    @contextmanager
    def in_use(self, seed: int | None = None) -> Iterator[None]:
        outer = self.now()
        for index, generator in enumerate(self._generators):
            if seed is None:
                generator.set(self.states[index])
            else:  # All three are Mersenne Twisters, which one seed would make agree.
                generator.seed(int(np.random.SeedSequence([seed, index]).generate_state(1)[0]))
        try:
            yield
        finally:
            self.states = self.now()
            for generator, state in zip(self._generators, outer, strict=True):
                generator.set(state)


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
    shared = (np.random.mtrand._rand, vars(random)["_inst"])
    return [each for each in found.values() if not any(each is other for other in shared)]


def _is_generator(value: Any) -> bool:
    torchs = getattr(sys.modules.get("torch"), "Generator", np.random.Generator)
    return type(value) in (np.random.Generator, np.random.RandomState, random.Random, torchs)


def state_of(generator: Any) -> int:
    """A checksum."""
    if isinstance(generator, np.random.Generator):
        state: Any = generator.bit_generator.state
    else:
        state = generator.getstate() if type(generator) is random.Random else generator.get_state()
    return zlib.crc32(pickle.dumps(state.tolist() if hasattr(state, "tolist") else state))


def reseed(generator: Any, seed: int) -> None:
    own = int(np.random.SeedSequence(seed).generate_state(1)[0])
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(own).state
    else:
        getattr(generator, "manual_seed", generator.seed)(own)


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

    def reset(self, ids: Sequence[int], seeds: Sequence[int | None]) -> Iterator[Any]:
        for stream, part in self._turns(ids):
            with stream.in_use(seeds[part][0]):
                observations = list(self._copies.reset(ids[part], seeds[part]))
            yield from observations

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
