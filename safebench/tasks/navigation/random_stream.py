"""NumPy's legacy `RandomState` (MT19937), as a plain array that kernels can draw from.

Safety-Gymnasium draws layouts from it, so the same seed must give the same numbers. The state is
624 words and, after them, the position of the next one.
"""

import numpy as np

from safebench.common.compiled import engine_kernel

_WORDS = 624


@engine_kernel
def seed_stream(state: np.ndarray, seed: int) -> None:
    word = np.int64(seed)
    for index in range(_WORDS):
        state[index] = word
        word = (1812433253 * (word ^ (word >> 30)) + index + 1) & 0xFFFFFFFF
    state[_WORDS] = _WORDS


@engine_kernel
def _next_word(state: np.ndarray) -> np.int64:
    if state[_WORDS] == _WORDS:
        for index in range(_WORDS):
            upper, lower = np.int64(state[index]), np.int64(state[(index + 1) % _WORDS])
            joined = (upper & 0x80000000) | (lower & 0x7FFFFFFF)
            twist = (joined >> 1) ^ (0x9908B0DF * (joined & 1))
            state[index] = np.int64(state[(index + 397) % _WORDS]) ^ twist
        state[_WORDS] = 0
    word = np.int64(state[state[_WORDS]])
    state[_WORDS] += 1
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)


@engine_kernel
def uniform(state: np.ndarray, low: float, high: float) -> float:
    upper = _next_word(state) >> 5
    lower = _next_word(state) >> 6
    return low + (high - low) * (float(upper * 2**26 + lower) / 2.0**53)


@engine_kernel
def choice(state: np.ndarray, count: int) -> int:
    """An integer below `count`, by rejection under a bit mask."""
    mask = 0
    while mask < count - 1:
        mask = 2 * mask + 1
    while mask:
        drawn = int(_next_word(state) & mask)
        if drawn < count:
            return drawn
    return 0
