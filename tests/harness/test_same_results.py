"""Real training: however a suite is run or broken off, it leaves the same bytes behind.

Faults are timed by the runs' progress, not by the clock, so they land mid-run on any machine.
"""

import os
import random
import re
import resource
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress

import pytest

from safebench.cli.main import main
from safebench.harness.jobs import log_file
from safebench.harness.layout import lay_out
from safebench.harness.status import read_state
from safebench.harness.suite import load_suite
from safebench.runs.folder import find_runs
from tests.support.ray_cluster import RayCluster
from tests.support.suites import (
    descendants,
    outcome_of,
    quick_suite,
    wait_until,
    wait_until_gone,
    write_suite,
)

pytestmark = pytest.mark.slow

EPOCHS, RUNS = 20, 4
SUITE = f"""
algorithms:
  - {{name: ppo-lag, set: {{collect_steps: 48}}}}
  - {{name: ppo, set: {{collect_steps: 48}}}}
tasks: SafetyPointGoal1-v0
seeds: 2
steps: {EPOCHS * 400}
task_args: {{max_episode_steps: 30}}
set: {{epochs: {EPOCHS}, num_envs: 4, select_episodes: 4, report_episodes: 4}}
"""
OFTEN = ("--device", "cpu", "--checkpoint-seconds", "0.05")
NO_REPORT = ("--shard", "0/1")


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    return write_suite(tmp_path_factory.mktemp("suite"), SUITE)


@pytest.fixture(scope="module")
def left_alone(suite):
    out = suite.parent / "out"
    assert main(["run", str(suite), "--out", str(out), "--jobs", "1", "--device", "cpu"]) == 0
    outcome = outcome_of(out)
    assert len({run["last"] for run in outcome.values()}) == RUNS
    return outcome


def epochs_done(out):
    return sum(len(run.progress_log.rows()) for run in find_runs([out]))


def resumed_midway(run):
    return any(stretch.from_env_steps > 0 for stretch in run.record().stretches)


def worker_of(run):
    return int(re.findall(r"process (\d+) on", log_file(run).read_text())[-1])


def midway(out):
    """The runs that have two checkpoints and much still to do."""
    return [
        run
        for run in find_runs([out])
        if len(run.checkpoints()) > 1 and len(run.progress_log.rows()) < EPOCHS * 0.7
    ]


def succeeds(harness):
    errors = harness.communicate(timeout=600)[1]
    assert harness.returncode == 0, errors
    return errors


def test_two_jobs_at_a_time_and_the_same_report(suite, left_alone, tmp_path):
    assert main(["run", str(suite), "--out", str(tmp_path), "--jobs", "2", *OFTEN]) == 0
    assert outcome_of(tmp_path) == left_alone
    run = find_runs([tmp_path])[-1]
    assert main(["reproduce", str(run.path)]) == 0, "a worker's later job equals a run on its own"


def test_shards_at_the_same_time(suite, left_alone, tmp_path, launch):
    words = ("run", suite, "--out", tmp_path, "--jobs", 1, *OFTEN)
    for shard in [launch(*words, "--shard", f"{index}/2") for index in range(2)]:
        succeeds(shard)
    assert outcome_of(tmp_path) == left_alone


def test_killed_at_random_moments(suite, left_alone, tmp_path, launch):
    rng = random.Random(int(os.environ.get("SAFEBENCH_KILL_SEED", 0)))
    words = ("run", suite, "--out", tmp_path, *OFTEN)
    # Two moments fall while it starts and lays out its folders, and three while it trains.
    moments = [0, 0, *sorted(rng.sample(range(1, EPOCHS * RUNS - EPOCHS // 2), 3))]
    for number, moment in enumerate(moments):
        before = epochs_done(tmp_path)
        harness = launch(*words, "--jobs", rng.choice([1, 1, 2]))
        if moment:
            wait_until(lambda: epochs_done(tmp_path) >= max(moment, before + 1))  # noqa: B023
        time.sleep(rng.uniform(0, 0.05 if moment else 1.5))
        assert harness.poll() is None
        workers = descendants(harness.pid)
        victims = [[harness.pid], [*workers, harness.pid], [harness.pid, *workers]][number % 3]
        for pid in victims:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        wait_until_gone([harness.pid, *workers])
    succeeds(launch(*words, "--jobs", 1, *NO_REPORT))
    assert outcome_of(tmp_path) == left_alone
    assert any(map(resumed_midway, find_runs([tmp_path])))


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_a_killed_worker_then_a_full_disk_then_a_damaged_checkpoint(
    suite, left_alone, tmp_path, launch
):
    words = ("run", suite, "--out", tmp_path, "--shard", f"0/{RUNS}", *OFTEN)
    harness = launch(*words)
    (run,) = wait_until(lambda: midway(tmp_path))
    os.kill(worker_of(run), signal.SIGKILL)
    wait_until(lambda: resumed_midway(run))
    for pid in (harness.pid, worker_of(run)):  # Every write now stops after ten bytes.
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (10, 10))
    errors = harness.communicate(timeout=600)[1]
    assert harness.returncode == 1
    assert "retry 1 of 3" in errors
    assert "File too large" in errors
    assert "Traceback" not in errors

    newest = run.checkpoints()[0]
    newest.write_bytes(newest.read_bytes()[:-100])
    succeeds(launch(*words))
    assert run.record().stretches[-1].from_env_steps > 0
    assert "damaged" in run.record().notes[0]
    name = str(run.path.relative_to(tmp_path))
    assert outcome_of(run.path)["."] == left_alone[name]


@pytest.fixture
def cluster():
    pytest.importorskip("ray")
    with closing(RayCluster()) as started:
        started.add_node()
        yield started


def test_on_ray_with_a_node_killed_midway(suite, left_alone, tmp_path, launch, cluster):
    doomed = cluster.add_node()
    words = ("run", suite, "--out", tmp_path, "--ray", cluster.address, *OFTEN, *NO_REPORT)
    harness = launch(*words, env=cluster.environment)
    (run,) = wait_until(
        lambda: [run for run in midway(tmp_path) if worker_of(run) in descendants(doomed.pid)]
    )
    cluster.kill(doomed)
    assert "Ray lost its node" in succeeds(harness)
    assert resumed_midway(run)
    assert outcome_of(tmp_path) == left_alone


def test_on_ray_a_faulty_node_that_joins_late_fails_no_job(tmp_path, launch, cluster):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/sitecustomize.py").write_text(
        "import sys\nif sys.argv == ['-c']:\n    import safebench\n    safebench.__version__ = '0'"
    )
    suite, out = quick_suite(tmp_path, seeds=3), tmp_path / "out"
    with ExitStack() as held:  # No job starts before the node has joined.
        for run in lay_out(load_suite(suite).jobs, out):
            held.enter_context(run.folder.lock())
        words = ("run", suite, "--out", out, "--ray", cluster.address, *NO_REPORT)
        harness = launch(*words, env=cluster.environment)
        assert any("left to another process" in line for line in harness.stderr)
        cluster.environment |= {"PYTHONPATH": str(tmp_path / "old")}
        cluster.add_node()
    assert succeeds(harness).count("Jobs go to other nodes") == 1
    assert [run.is_finished() for run in find_runs([out])] == [True] * 3


OWN_TASK = """
import gymnasium

class Flat(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return self.observation_space.low, {}

    def step(self, action):
        return self.observation_space.low, 1.0, False, False, {"cost": 0.0}
"""


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_on_ray_the_users_file_travels_and_workers_end_with_the_harness(
    tmp_path, launch, cluster, stop
):
    (tmp_path / "mine.py").write_text(OWN_TASK)
    suite = quick_suite(tmp_path, task="mine.py:Flat", seeds=1, epochs=100_000)
    (run,) = lay_out(load_suite(suite).jobs, tmp_path / "out")
    with run.folder.lock():  # Holds the job back until the original is out of the node's reach.
        words = ("run", suite, "--out", tmp_path / "out", "--ray", cluster.address)
        harness = launch(*words, env=cluster.environment, stdout=subprocess.DEVNULL)
        assert any("left to another process" in line for line in harness.stderr)
        (tmp_path / "mine.py").unlink()
    wait_until(run.folder.progress_log.rows)
    harness.send_signal(stop)
    assert harness.wait(120) == (130 if stop == signal.SIGTERM else -stop)
    wait_until_gone([worker_of(run.folder)])
    assert read_state(run.folder).status == "interrupted"
