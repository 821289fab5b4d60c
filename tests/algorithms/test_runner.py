"""Traced steps against eager ones. A trace freezes all that a CUDA graph would."""

import pytest

from benchmarks.gpu.methods import CASES, arguments_of, check_replay
from safebench.algorithms import tracing


@pytest.fixture
def replays(monkeypatch):
    """Traces run as they were recorded, with no compiler. Gives the list of those that ran."""
    ran = []

    def interpreted(trace):
        def replay(inputs):
            ran.append(trace)
            return trace.graph(*inputs, *trace.state)

        return replay

    monkeypatch.setitem(tracing.BACKENDS, "compiled", interpreted)
    monkeypatch.setattr(tracing, "_FOR_FUSING", {})
    return ran


@pytest.mark.parametrize("case", CASES)
def test_replayed_steps_equal_eager_ones(case, replays, tmp_path):
    check_replay(arguments_of(case, tmp_path), tmp_path, "cpu")
    assert bool(replays) == (case not in ("own-module", "tianshou")), "users' classes are eager"
