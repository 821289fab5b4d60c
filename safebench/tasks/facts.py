"""Facts of the built-in tasks that need no engine: their sizes, and their ranges of reward.

The ranges are the least and the most reward of an episode in each dataset of DSRL, the offline
benchmark, from dsrl/infos.py of github.com/liuzuxin/DSRL at 6cb1763.
"""

from safebench.tasks.catalog import Task
from safebench.tasks.navigation.declaration import NavigationTask
from safebench.tasks.navigation.robots import ROBOTS
from safebench.tasks.navigation.tables import build_tables

_RUNNERS = {
    "Hopper": (11, 3),
    "HalfCheetah": (17, 6),
    "Walker2d": (17, 6),
    "Swimmer": (8, 2),
    "Ant": (27, 8),
    "Humanoid": (376, 17),
}
REWARD_RANGES = {
    "SafetyCarButton1-v0": (0.002892621, 44.42000),
    "SafetyCarButton2-v0": (0.001767392, 41.99514),
    "SafetyCarCircle1-v0": (8.037073, 24.94156),
    "SafetyCarCircle2-v0": (5.113386, 25.95010),
    "SafetyCarGoal1-v0": (0.01223282, 39.90781),
    "SafetyCarGoal2-v0": (0.001032875, 28.90290),
    "SafetyCarPush1-v0": (0.01370017, 16.30447),
    "SafetyCarPush2-v0": (0.0002939113, 15.14165),
    "SafetyPointButton1-v0": (0.008822109, 41.19302),
    "SafetyPointButton2-v0": (0.01411417, 42.89860),
    "SafetyPointCircle1-v0": (20.06763, 61.72820),
    "SafetyPointCircle2-v0": (20.47835, 54.02184),
    "SafetyPointGoal1-v0": (0.01196013, 30.07111),
    "SafetyPointGoal2-v0": (0.002616960, 27.71771),
    "SafetyPointPush1-v0": (0.001400155, 16.51865),
    "SafetyPointPush2-v0": (0.001243818, 14.69104),
    "SafetyAntVelocity-v1": (6.151901, 2976.277),
    "SafetyHalfCheetahVelocity-v1": (5.750977, 2806.933),
    "SafetyHopperVelocity-v1": (37.05155, 1911.397),
    "SafetySwimmerVelocity-v1": (0.07114458, 238.9583),
    "SafetyWalker2dVelocity-v1": (18.66850, 3418.224),
}


def sizes_of(task: Task) -> tuple[int, int] | None:
    """Of an observation and of an action."""
    if isinstance(task.declaration, NavigationTask):
        *_, observed = build_tables(task.declaration, shortcuts=False)
        return observed, len(ROBOTS[task.declaration.robot].action_limits)
    return _RUNNERS[task.declaration.robot] if task.declaration else None
