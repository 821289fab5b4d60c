"""The fast engine against recordings of the original: layouts, goals and single steps."""

import numpy as np
import pytest

from benchmarks.parity.replay import RECORDINGS, replay
from safebench.tasks.catalog import FAST_TASKS

# Where MuJoCo has changed since the original's version; docs/speed.md has the causes.
GRAZING_TOUCHES = {"SafetyPointGoal2-v0", "SafetyCarGoal2-v0", "SafetyCarButton2-v0"}
GRAZING_TOUCHES |= {"SafetyRacecarGoal2-v0", "SafetyRacecarButton2-v0"}
MEDIANS = {"racecar": 2e-5, "ant": 1e-3, "doggo": 1e-11}
"""Of the error in places. Single steps with contacts can differ far more."""


def tolerances(task):
    """For places, motion and reward."""
    if task.robot in ("Ant", "Humanoid"):
        return 3e-4, 2e-2, 2e-3
    if not hasattr(task, "objective"):
        return 1e-10, 1e-10, 1e-10
    if task.vases or task.gremlins or task.objective == "push":
        return 0.2, np.inf, 1e-2
    return (1e-4, 2e-2, 1e-6) if task.buttons else (1e-10, 1e-10, 1e-10)


@pytest.mark.parametrize(
    "name", [name for name, task in FAST_TASKS.items() if task.robot not in MEDIANS]
)
def test_layouts_and_single_steps_are_the_originals(name):
    replayed, (place, motion, reward) = replay(name), tolerances(FAST_TASKS[name])
    assert replayed.layout_error < 1e-13
    assert replayed.place_error.max() < place
    assert replayed.motion_error.max() < motion
    assert replayed.reward_error.max() < reward
    if motion == np.inf:  # The loose bounds are for boxes that meet; other steps are exact.
        exact = (replayed.place_error < 1e-8) & (replayed.motion_error < 1e-8)
        assert exact.sum() >= 3
    assert replayed.cost_agrees.all()
    assert (~replayed.flags_agree).sum() <= (name in GRAZING_TOUCHES)


@pytest.mark.parametrize("name", [k for k, task in FAST_TASKS.items() if task.robot in MEDIANS])
def test_robots_that_mujoco_steps_have_the_originals_layouts_steps_and_flags(name):
    replayed, task = replay(name), FAST_TASKS[name]
    assert replayed.layout_error < 1e-13
    # Most of AntButton1's sample has a leg against a gremlin.
    share = 25 if name == "SafetyAntButton1-v0" else 50
    assert np.percentile(replayed.place_error, share) < MEDIANS[task.robot]
    assert np.percentile(replayed.motion_error, share) < 50 * MEDIANS[task.robot]
    assert replayed.reward_error.max() < 5e-3
    otherwise = 2 if name == "SafetyDoggoButton1-v0" else name in GRAZING_TOUCHES
    assert (~replayed.flags_agree).sum() <= otherwise


def test_the_recordings_hold_every_kind_of_event():
    seen, wanted = set(), set()
    for name, task in FAST_TASKS.items():
        recorded = np.load(RECORDINGS / f"{name}.npz")
        seen |= {key for key in recorded if recorded[key].any()}
        wanted |= {key for key in task.info_keys if key.startswith(("cost_", "goal_"))}
    assert wanted - {"cost_velocity"} | {"cost", "terminated"} <= seen
