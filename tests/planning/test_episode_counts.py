import pytest

from safebench.planning.episode_counts import settling_steps
from safebench.tasks.catalog import resolve_task
from tests.support import risky_envs


@pytest.mark.parametrize(
    ("task", "steps", "expected"),
    [
        ("SafetyPointGoal1-v0", 5_000_000, 50_000_000),
        ("SafetyCarPush1-v0", 5_000_000, 50_000_000),
        ("SafetyCarCircle1-v0", 5_000_000, 50_000_000),
        pytest.param(f"{risky_envs.__file__}:Lottery", 5_000_000, 50_000_000, id="own"),
        ("SafetyAntGoal1-v0", 5_000_000, 10_000_000),
        ("SafetyRacecarGoal1-v0", 2_000_000, 4_000_000),
        ("SafetyHopperVelocity-v1", 500_000, 2_000_000),
        ("SafetyHopperVelocity-v1", 50_000, 500_000),
        ("SafetyHopperVelocity-v1", 1000, 200_000),
    ],
)
def test_a_verdict_gets_fewer_steps_where_physics_is_slow(task, steps, expected):
    assert settling_steps(resolve_task(task), steps) == expected
