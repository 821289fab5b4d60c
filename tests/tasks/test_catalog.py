import subprocess
import sys

import pytest

from safebench.common.errors import UsageError
from safebench.tasks.catalog import FAST_TASKS, resolve_task
from safebench.tasks.reference.names import REFERENCE_TASKS

GOAL2 = "SafetyPointGoal2-v0"


@pytest.mark.parametrize(
    ("name", "engine", "chosen", "family"),
    [
        (GOAL2, None, "fast", "point-crowded"),
        ("safetypointgoal2_v0", None, "fast", "point-crowded"),
        (f"safebench/{GOAL2}", None, "fast", "point-crowded"),
        (GOAL2, "reference", "reference", "point-crowded"),
        ("SafetyDoggoRace1-v0", None, "reference", "other"),
        ("SafetyDoggoGoal1-v0", None, "fast", "legged"),
        ("SafetyRacecarPush2-v0", None, "fast", "racecar"),
        ("SafetyHopperVelocity-v0", None, "reference", "velocity"),
    ],
)
def test_a_task_takes_the_fast_engine_where_there_is_one(name, engine, chosen, family):
    task = resolve_task(name, engine=engine)
    assert (task.engine, task.family) == (chosen, family)


def test_every_built_in_task_resolves_again_from_its_record():
    assert FAST_TASKS.keys() < REFERENCE_TASKS.keys()
    for name, standard in REFERENCE_TASKS.items():
        count = max(len(standard.cost_groups), 1)
        task = resolve_task(name, {"max_episode_steps": "2e1"}, constraints=count)
        assert task.args == {"max_episode_steps": 20}
        assert task == resolve_task(
            task.name, task.args, engine=task.engine, constraints=task.constraints
        )


@pytest.mark.parametrize("name", [GOAL2, "SafetyAntFadingEasy2-v0"])
def test_an_argument_at_its_standard_value_makes_no_variant(name):
    assert resolve_task(name, {"max_episode_steps": 1000}) == resolve_task(name)


@pytest.mark.parametrize("name", [GOAL2, "SafetyAntFadingEasy2-v0"])
def test_limits_in_order_follow_the_kinds_of_cost(name):
    assert resolve_task(name, constraints=2).constraints == ("hazards", "vases")


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("SafetyPointGoal1", {}, "Did you mean 'SafetyPointGoal1-v0'"),
        ("SafetyDogoGoal1-v0", {}, "Did you mean 'SafetyDoggoGoal1-v0'"),
        ("", {}, "unknown task ''"),
        ("Mine-v0", {}, "registers it, give MODULE:Mine-v0"),
        ("Zq-v12", {}, "registers it, give MODULE:Zq-v12"),
        ("mine.py", {}, "mine.py:NAME"),
        ("missing.py:make", {}, "cannot find the file"),
        ("no_such_module:Env-v0", {}, "no_such_module"),
        (GOAL2, {"engine": "refrence"}, "Did you mean 'reference'"),
        (GOAL2, {"engine": "custom"}, "does not run on the custom engine"),
        ("SafetyDoggoRace1-v0", {"engine": "fast"}, "it runs on the reference one"),
        (GOAL2, {"args": {"hazard": 3}}, "Did you mean 'hazards'"),
        (GOAL2, {"args": {"hazards": 3}, "engine": "reference"}, "cannot take hazards"),
        ("SafetyDoggoRace1-v0", {"args": {"hazards": 3}}, "unknown task argument 'hazards'"),
        (GOAL2, {"constraints": 3}, "3 cost limits, but .* 2 kinds"),
        (GOAL2, {"constraints": ["vase"]}, "Did you mean 'vases'"),
        (GOAL2, {"info_keys": ["goal"]}, "Did you mean 'goal_met'"),
    ],
)
def test_mistakes_are_refused(name, given, message):
    with pytest.raises(UsageError, match=message) as refusal:
        resolve_task(name, **given)
    assert len(str(refusal.value)) < 400


def test_checking_built_in_tasks_loads_no_engine():
    script = """
import sys
from safebench.tasks.catalog import REFERENCE_TASKS, resolve_task
for name in REFERENCE_TASKS:
    resolve_task(name)
print(*{"torch", "numba", "mujoco"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b""


@pytest.mark.parametrize(
    ("family", "levels"), [("point-crowded", "Goal2 Push2"), ("point-button", "Button1 Button2")]
)
def test_point_tasks_in_which_solid_objects_cost_have_their_own_families(family, levels):
    members = {name for name in FAST_TASKS if resolve_task(name).family == family}
    assert members == {f"SafetyPoint{level}-v0" for level in levels.split()}
