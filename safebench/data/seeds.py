"""Independent random streams from a run's one seed.

Generators come from `numpy.random.SeedSequence`. Episode seeds cannot: environments take 32 bits,
and that many random ones would collide. They are counted instead. The top two bits name the phase,
so training never sees an evaluation episode of any run, and within a phase runs start at multiples
of the golden ratio, which keeps seeds 0 to 99 over five million episodes apart.
"""

from typing import Literal, get_args

import numpy as np

Phase = Literal["train", "select", "report", "certify"]
Purpose = Literal["networks", "updates", "replay", Phase]
"""In both, a name's position decides its seeds."""

_PHASES, _PURPOSES = get_args(Phase), get_args(Purpose)
_PER_PHASE = 2**30
_GOLDEN_STRIDE = 663_608_943  # The odd number nearest to 2**30 / golden ratio.


def episode_seeds(seed: int, phase: Phase, first: int, count: int) -> np.ndarray:
    """The seeds of a phase's episodes number `first`, `first + 1`, and so on."""
    start = (seed * _GOLDEN_STRIDE + first) % _PER_PHASE
    return _PHASES.index(phase) * _PER_PHASE + (start + np.arange(count)) % _PER_PHASE


def is_of(episode_seeds: np.ndarray, phase: Phase) -> np.ndarray:
    return episode_seeds // _PER_PHASE == _PHASES.index(phase)


def generator(seed: int, purpose: Purpose, part: int = 0) -> np.random.Generator:
    key = [_PURPOSES.index(purpose), *([part] if part else [])]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def torch_seed(seed: int, purpose: Purpose) -> int:
    return int(generator(seed, purpose).integers(2**63))
