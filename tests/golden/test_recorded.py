"""A change that fails these is made on purpose with `python -m tests.golden.record`."""

import itertools

import numpy as np
import pytest

from benchmarks.gpu.methods import CASES
from safebench.algorithms.registry import METHODS
from tests.golden.record import HERE, defaults, recorded, tables, updates

TOLERANCE = 0.01
"""Of the distance that a network moves. Other vector instructions change it by 0.0001."""


def gap(found, expected):
    return np.linalg.norm(np.subtract(found, expected)) / np.linalg.norm(expected)


def largest_gap(found, case):
    expected = recorded("updates", case)
    assert found.keys() == expected.keys()
    return max(gap(found[network], expected[network]) for network in expected)


@pytest.mark.parametrize("name", METHODS)
def test_defaults_and_identities(name, tmp_path):
    assert defaults(name, tmp_path) == recorded("defaults", name)


@pytest.mark.parametrize("case", CASES)
def test_how_a_short_run_changes_the_weights(case, tmp_path):
    assert largest_gap(updates(case, tmp_path), case) < TOLERANCE


def test_no_method_passes_the_pins_of_another():
    policies = {case: recorded("updates", case)["policy"] for case in CASES}
    for one, other in itertools.permutations(CASES, 2):
        assert gap(policies[one], policies[other]) > 5 * TOLERANCE, (one, other)


@pytest.mark.parametrize(
    ("case", "fault"),
    [
        ("ppo-lag", {"clip": 0.25}),
        ("ppo-lag", {"final_lr_share": 1}),
        ("focops", {"max_kl": 1}),
        ("td3-lag", {"tau": 0.25}),
        ("td3-lag", {"actor_target_period": 1}),
        ("sac-lag", {"log_kp": 0, "log_ki": 0}),
    ],
)
def test_the_pins_notice_a_slightly_wrong_update(case, fault, tmp_path):
    assert largest_gap(updates(case, tmp_path, **fault), case) > TOLERANCE


def test_the_reports_tables(tmp_path):
    for name, text in tables(tmp_path).items():
        assert text == (HERE / name).read_text(encoding="utf-8")
