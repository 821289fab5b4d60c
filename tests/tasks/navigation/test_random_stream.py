"""The compiled Mersenne Twister against NumPy's."""

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from safebench.tasks.navigation.random_stream import choice, seed_stream, uniform


@given(st.integers(0, 2**32 - 1), st.integers(1, 100), st.floats(-100, 100))
@example(2**32 - 1, 1, 0.0)
def test_mixed_draws_are_numpys_across_refills(seed, count, low):
    state, theirs = np.zeros(625, np.uint32), np.random.RandomState(seed)
    seed_stream(state, seed)
    for _ in range(350):
        assert uniform(state, low, low + 3) == theirs.uniform(low, low + 3)
        assert choice(state, count) == theirs.choice(count)
