"""Suites, processes and comparisons that the harness's tests share."""

import subprocess
import time
from pathlib import Path

from safebench.runs.folder import find_runs

QUICK = """
task_args: {max_episode_steps: 20}
set: {epochs: %d, num_envs: 4, collect_steps: 200, select_episodes: 4, report_episodes: 4}
"""


def write_suite(folder, text, name="suite.yaml"):
    path = folder / name
    path.write_text(text, encoding="utf-8")
    return path


def quick_suite(folder, algorithms="ppo-lag", task="SafetyPointCircle1-v0", seeds=2, epochs=4):
    head = f"algorithms: {algorithms}\ntasks: {task}\nseeds: {seeds}\nsteps: {500 * epochs}"
    head += "\ncost_limits: 25" * (":" in task)
    return write_suite(folder, head + QUICK % epochs)


def wait_until(condition, seconds=180):
    """The deadline is generous: only a failing test waits for it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def living_processes():
    """Each one's parent, by process id. A zombie has ended, once its other threads have."""
    listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    rows = map(str.split, listing.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not _has_ended(state)}


def _has_ended(state):
    # The first thread is a zombie ("Z") before the others ("l") let go of the files and locks.
    return state.startswith("Z") and "l" not in state


def descendants(pid):
    parents, found = living_processes(), [pid]
    for member in found:
        found += [child for child, parent in parents.items() if parent == member]
    return found[1:]


def wait_until_gone(pids):
    wait_until(lambda: not living_processes().keys() & set(pids), seconds=30)


def outcome_of(out):
    """All that training leaves in a suite's folder, but for timings; apart from `reproduce`."""
    return {
        str(run.path.relative_to(out)): {
            "result": run.result().model_dump(exclude={"training": {"seconds"}}),
            "progress": [
                {key: value for key, value in row.items() if not key.startswith("seconds_")}
                for row in run.progress_log.rows()
            ],
            "episodes": run.episode_log.rows(),
            "best": run.policy_file("best").read_bytes(),
            "last": run.policy_file("last").read_bytes(),
        }
        for run in find_runs([Path(out)])
    }
