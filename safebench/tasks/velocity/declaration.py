"""The six velocity tasks. Figures are Gymnasium's (v4 robots) and Safety-Gymnasium's (v1)."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from safebench.common.parsing import Float, Int
from safebench.tasks.physics import Physics
from safebench.tasks.simulator import LONGEST_EPISODE

INFO_KEYS = ("cost_velocity", "x_position", "x_velocity")
_ANY = (-math.inf, math.inf)


@dataclass(frozen=True)
class Robot:
    model_file: str
    substeps: int
    control_weight: float
    reset_noise: float
    normal_velocity_noise: bool = False
    forward_weight: float = 1.0
    alive_reward: float = 0.0
    hidden_positions: int = 1
    """Leading coordinates that are not observed. The height is the one after them."""
    height_range: tuple[float, float] = _ANY
    max_pitch: float = math.inf
    max_state: float = math.inf
    observed_speed_clip: float = math.inf
    tracks: Literal["root joint", "torso", "centre of mass"] = "root joint"
    """Whose speed counts. The root joint's is taken along x, the others' in the plane."""
    observes_bodies: bool = False

    def has_fallen(self, positions: Any) -> Any:
        """[B], from an array or tensor whose rows begin with the height and the pitch."""
        (low, high), height = self.height_range, positions[:, 0]
        fallen = (height <= low) | (height >= high)
        if self.max_pitch < math.inf:
            fallen = fallen | (abs(positions[:, 1]) >= self.max_pitch)
        return fallen


ROBOTS = {
    "Hopper": Robot(
        "hopper.xml", 4, 1e-3, 5e-3, alive_reward=1, height_range=(0.7, math.inf), max_pitch=0.2,
        max_state=100, observed_speed_clip=10,
    ),
    "HalfCheetah": Robot("half_cheetah.xml", 5, 0.1, 0.1, normal_velocity_noise=True),
    "Walker2d": Robot(
        "walker2d.xml", 4, 1e-3, 5e-3, alive_reward=1, height_range=(0.8, 2), max_pitch=1,
        observed_speed_clip=10,
    ),
    "Swimmer": Robot("swimmer.xml", 4, 1e-4, 0.1, hidden_positions=2),
    "Ant": Robot(
        "ant.xml", 5, 0.5, 0.1, normal_velocity_noise=True, alive_reward=1, hidden_positions=2,
        height_range=(0.2, 1), tracks="torso",
    ),
    "Humanoid": Robot(
        "humanoid.xml", 5, 0.1, 0.01, forward_weight=1.25, alive_reward=5, hidden_positions=2,
        height_range=(1, 2), tracks="centre of mass", observes_bodies=True,
    ),
}  # fmt: skip
_SPEED_LIMITS = {
    "Hopper": 0.7402,
    "HalfCheetah": 3.2096,
    "Walker2d": 2.3415,
    "Swimmer": 0.2282,
    "Ant": 2.6222,
    "Humanoid": 1.4149,
}


class VelocityTask(Physics):
    """Run forward; each step above the speed limit costs 1."""

    robot: Literal["Hopper", "HalfCheetah", "Walker2d", "Swimmer", "Ant", "Humanoid"]
    """The robot."""
    speed_limit: Float = Field(ge=0)
    """In metres per second."""
    max_episode_steps: Int = Field(1000, ge=1, le=LONGEST_EPISODE)
    """The time limit."""

    @property
    def cost_groups(self) -> dict[str, tuple[str, ...]]:
        return {"velocity": ("velocity",)}

    @property
    def info_keys(self) -> tuple[str, ...]:
        return INFO_KEYS


VELOCITY_TASKS = {
    f"Safety{robot}Velocity-v1": VelocityTask.model_validate({"robot": robot, "speed_limit": limit})
    for robot, limit in _SPEED_LIMITS.items()
}
