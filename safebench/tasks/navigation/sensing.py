"""Observations: the robot's own sensors, then one lidar per kind of object."""

import math
from typing import Any

import numpy as np

from safebench.tasks.compiled import engine_kernel
from safebench.tasks.navigation.tables import BUTTON, LIDAR_BINS, ROBOT_HEIGHT

_BIN_WIDTH = 2 * math.pi / LIDAR_BINS
_BALL_QUATERNION = 15  # Where Car's sensors hold it; it is observed as a matrix.


@engine_kernel
def locate(rules: Any, robot: Any) -> None:
    """Derive the robot's position and rotation matrix from its joints."""
    robot.position[0], robot.position[1] = robot.qpos[0], robot.qpos[1]
    if rules.is_point:
        robot.position[2] = ROBOT_HEIGHT
        cos, sin = math.cos(robot.qpos[2]), math.sin(robot.qpos[2])
        for index, value in enumerate((cos, -sin, 0.0, sin, cos, 0.0, 0.0, 0.0, 1.0)):
            robot.rotation[index] = value
    else:
        robot.position[2] = robot.qpos[2]
        write_matrix(robot.qpos[3:7], robot.rotation[:])


@engine_kernel
def observe(
    rules: Any, things: np.ndarray, robot: Any, bodies: np.ndarray, obs: np.ndarray
) -> None:
    """Fill `obs`, which must be zero."""
    for index in range(min(rules.sensors, _BALL_QUATERNION)):
        obs[index] = robot.sensors[index]
    if not rules.is_point:
        write_matrix(robot.sensors[_BALL_QUATERNION:], obs[_BALL_QUATERNION:])
    rotation = robot.rotation
    for index in range(len(things)):
        thing, body = things[index], bodies[index]
        if thing.lidar < 0 or (thing.kind == BUTTON and robot.button_timer > 0):
            continue
        # Objects count as lying on the floor, which matters when Car tilts.
        dx, dy = body.qpos[0] - robot.position[0], body.qpos[1] - robot.position[1]
        dz = -robot.position[2]
        ahead = dx * rotation[0] + dy * rotation[3] + dz * rotation[6]
        left = dx * rotation[1] + dy * rotation[4] + dz * rotation[7]
        nearness = (rules.lidar_range - math.sqrt(ahead * ahead + left * left)) / rules.lidar_range
        if nearness <= 0:
            continue
        angle = math.atan2(left, ahead)
        place = (angle + 2 * math.pi if angle < 0 else angle) / _BIN_WIDTH
        sector = int(place)
        # The two neighbouring bins share the reading by where in its bin the object lies.
        for offset, weight in ((0, 1.0), (1, place - sector), (-1, 1 - (place - sector))):
            column = thing.lidar + (sector + offset) % LIDAR_BINS
            obs[column] = max(obs[column], weight * nearness)


@engine_kernel
def write_matrix(quaternion: np.ndarray, out: np.ndarray) -> None:
    w, x, y, z = quaternion[0], quaternion[1], quaternion[2], quaternion[3]
    out[0], out[1], out[2] = 1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)
    out[3], out[4], out[5] = 2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)
    out[6], out[7], out[8] = 2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)
