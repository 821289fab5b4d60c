import itertools
from typing import get_args

import numpy as np

from safebench.data import seeds


def test_no_episode_seed_is_shared_between_runs_or_phases():
    pairs = itertools.product(range(10), get_args(seeds.Phase))
    drawn = np.concatenate([seeds.episode_seeds(seed, phase, 0, 2000) for seed, phase in pairs])
    assert len(set(drawn.tolist())) == len(drawn)
    assert drawn.min() >= 0 and drawn.max() < 2**32


def test_the_first_hundred_runs_start_five_million_episodes_apart():
    starts = sorted(int(seeds.episode_seeds(seed, "train", 0, 1)[0]) for seed in range(100))
    assert np.diff([*starts, starts[0] + 2**30]).min() > 5_000_000


def test_an_episodes_seed_does_not_depend_on_how_many_are_asked_for():
    whole = seeds.episode_seeds(2**32 - 1, "report", 0, 9)
    assert whole[4:].tolist() == seeds.episode_seeds(2**32 - 1, "report", 4, 5).tolist()
    assert whole.max() < 2**32


def test_every_seed_and_purpose_has_its_own_repeatable_stream():
    pairs = list(itertools.product(range(3), get_args(seeds.Purpose)))
    firsts = [seeds.generator(*pair).random() for pair in pairs]
    assert len(set(firsts)) == len(pairs)
    assert firsts == [seeds.generator(*pair).random() for pair in pairs]
