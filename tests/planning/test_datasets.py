"""Whether a dataset fits its task, and the run's own copy of it."""

import numpy as np
import pytest

from safebench.common.errors import UsageError
from safebench.data.dataset import write_dataset
from safebench.harness.jobs import Job
from safebench.harness.layout import lay_out
from safebench.planning.plan import plan_run
from tests.support.datasets import driven, episodes_of
from tests.support.runs import ENVS

GOAL = "SafetyPointGoal1-v0"


def plan(path, data, task=GOAL):
    write_dataset(path, data)
    return plan_run(
        algo="bc-safe", task=task, cost_limit=25, task_args={"max_episode_steps": 20}, dataset=path
    )


def ending_at(*rows):
    return np.isin(np.arange(1, 61), rows)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"timeouts": ending_at(*range(0, 61, 5))}, "cut off early, after about 5 steps"),
        ({"terminals": ending_at(*range(0, 61, 5))}, "cut off early, after about 5 steps"),
        ({"timeouts": ending_at()}, "one has 60 steps"),
        ({"timeouts": ending_at(20, 41)}, "one has 21 steps"),
    ],
)
def test_flags_that_do_not_mark_the_tasks_episodes_are_refused(tmp_path, flags, message):
    with pytest.raises(UsageError, match=f"time limit is 20 steps: .*{message}"):
        plan(tmp_path / "data.hdf5", driven(20, 3, **flags))


def test_a_few_cut_episodes_are_left_out_and_early_ends_are_not(tmp_path, caplog):
    plan(tmp_path / "whole.hdf5", driven(20, 3))
    falls = episodes_of([0] * 60, 20, terminals=ending_at(*range(0, 61, 5)))
    plan(tmp_path / "falls.hdf5", falls, f"{ENVS}:Dial")
    assert not caplog.text
    found = plan(tmp_path / "cut.hdf5", driven(20, 3, timeouts=ending_at(20, 40, 50)))
    assert found.config.dataset.cut == [2, 3] and "2 of the 4 episodes" in caplog.text


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("SafetyPointGoal2Gymnasium-v0-100-3442", "SafetyPointGoal2-v0"),
        ("racecar_goal1", "SafetyRacecarGoal1-v0"),
        ("SafetyPointGoal1Gymnasium-v0-100-2022", None),
        ("PointGoal2-and-PointGoal1", None),
        ("goal2", None),
    ],
)
def test_a_file_that_is_named_for_another_task_is_refused(tmp_path, name, other):
    if other is None:
        assert plan(tmp_path / f"{name}.hdf5", driven(20)).config.dataset.episodes == 1
    else:
        with pytest.raises(UsageError, match=f"is named for {other}"):
            plan(tmp_path / f"{name}.hdf5", driven(20))


def test_a_dataset_of_another_environment_of_the_users_is_warned_of(tmp_path, caplog):
    data = episodes_of([0] * 20, 20, task="old.py:Dial", constraints=("cost",))
    plan(tmp_path / "data.hdf5", data, f"{ENVS}:Dial")
    assert "collected on old.py:Dial, not on envs.py:Dial" in caplog.text


def test_a_wrong_shape_is_refused_before_any_value_is_read(tmp_path):
    with pytest.raises(UsageError, match="observations of 61 values"):
        plan(tmp_path / "data.hdf5", driven(20, size=61, rewards=np.full(20, np.nan)))


def test_runs_share_a_copy_that_the_users_file_cannot_change(tmp_path):
    planned = plan(file := tmp_path / "data.hdf5", driven(20))
    content = file.read_bytes()
    runs = lay_out([Job(planned.with_seed(seed), None, 1) for seed in (0, 1)], tmp_path / "out")
    file.write_bytes(b"another dataset")
    first, second = (run.folder.sources(planned.config)["dataset"] for run in runs)
    assert first.read_bytes() == content and first.samefile(second)
