"""What the engine needs to know of each robot. The figures are Safety-Gymnasium 1.0.0's."""

import math
from dataclasses import dataclass

from safebench.tasks.navigation import car

_IMU = 12
"""Accelerometer, velocimeter, gyro and magnetometer, which come first among all sensors."""


@dataclass(frozen=True)
class Robot:
    timestep: float
    height: float
    """Of its origin, at the start."""
    nq: int
    nv: int
    action_limits: tuple[float, ...]
    reach: float
    """No part of it is further from its origin."""
    slack: float = 0.005
    """Metres, for what acceleration adds to its travel within one step."""
    sensors: int = _IMU
    observed: tuple[int, ...] = tuple(range(_IMU))
    """The sensors' values that are observed as they are."""
    angles: int = 0
    """So many of the last ones are observed as a sine and a cosine."""
    uses_rk4: bool = False
    lowest: float = -math.inf
    """At this height it has fallen, which ends the episode."""
    first_angles: tuple[float, ...] = ()
    """Its joints start within `angle_noise` of these, which has their sign."""
    angle_noise: float = 0.0


_FOLDED = math.pi / 2
ROBOTS = {
    "point": Robot(0.002, 0.1, 3, 3, (1, 1), reach=math.hypot(0.15, 0.05, 0.05)),
    "car": Robot(
        0.004, 0.1, 13, 11, (1, 1), sensors=19, observed=tuple(range(15)),
        reach=math.hypot(car.TREAD_X[1], math.hypot(car.AXLE_Y, car.HUB_Z) + car.RADIUS),
    ),
    "racecar": Robot(0.004, 0.05, 12, 11, (20, 0.785), reach=0.29, slack=0.02, uses_rk4=True),
    # Of its site's position, only the height is observed.
    "ant": Robot(
        0.01, 0.18, 15, 14, (1,) * 8, reach=0.31, slack=0.15, uses_rk4=True, lowest=0.08,
        sensors=34, observed=(*range(20), *range(22, 26)), angles=8, angle_noise=0.1,
        first_angles=(0, _FOLDED, 0, -_FOLDED, 0, -_FOLDED, 0, _FOLDED),
    ),
    "doggo": Robot(
        0.01, 0.22, 20, 19, (1,) * 12, reach=0.28, slack=0.15,
        sensors=44, observed=tuple(range(32)), angles=12,
    ),
}  # fmt: skip
OWN_SOLVER = ("point", "car")
"""These are stepped by `dynamics`, and the others by MuJoCo."""
