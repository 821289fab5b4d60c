"""A change that fails these is made on purpose with `python -m tests.golden.record`."""

import pytest

from safebench.algorithms.registry import METHODS
from tests.golden.record import HERE, defaults, losses, recorded, tables


@pytest.mark.parametrize("name", METHODS)
def test_defaults_and_identities(name, tmp_path):
    assert defaults(name, tmp_path) == recorded("defaults", name)


@pytest.mark.parametrize("name", METHODS)
def test_the_losses_of_a_short_run(name, tmp_path):
    """The tolerance allows for another CPU's rounding."""
    (found,), (expected,) = losses(name, tmp_path).values(), recorded("losses", name).values()
    assert found == pytest.approx(expected, rel=0.01, abs=1e-4)


def test_the_reports_tables(tmp_path):
    for name, text in tables(tmp_path).items():
        assert text == (HERE / name).read_text(encoding="utf-8")
