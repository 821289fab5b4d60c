import subprocess
import sys

import numpy as np
import pytest

from safebench.common.errors import RunError
from safebench.tasks.catalog import resolve_task
from safebench.tasks.engines import open_simulator
from tests.support import scripted_envs
from tests.support.processes import children_of, is_running, wait_until

FAILING = f"{scripted_envs.__file__}:Failing"
HANG = f"""
import safebench
envs = safebench.make_vec({FAILING!r}, 1, workers=1, fault="hang", at=3)
envs.reset()
while True:
    envs.step([[0.0]])
"""


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", r"scripted_envs.py:Failing raised KeyError: 'gearbox' \(at scripted_envs.py:\d+"),
        ("exit", r"scripted_envs.py:Failing: worker process \d+ exited with status 3"),
        ("fork and exit", "exited with status 3"),
    ],
)
def test_a_failing_worker_is_named_and_none_is_left(fault, message):
    with open_simulator(resolve_task(FAILING, {"fault": fault, "at": 3}), 2, 2) as simulator:
        pids = [host.process.pid for host in simulator.hosts]
        simulator.reset(np.arange(2), None)
        for _ in range(2):
            simulator.step(np.zeros((2, 1)))
        assert all(map(is_running, pids))
        with pytest.raises(RunError, match=message):
            simulator.step(np.zeros((2, 1)), np.array([False, True]))
    assert not any(map(is_running, pids))


def test_a_hanging_worker_dies_with_its_killed_parent():
    with subprocess.Popen([sys.executable, "-c", HANG], stderr=subprocess.PIPE) as parent:
        try:
            assert b"hanging\n" in parent.stderr
            (worker,) = children_of(parent.pid)
        finally:
            parent.kill()
    wait_until(lambda: not is_running(worker), seconds=30)
