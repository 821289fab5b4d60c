"""Observations: the robot's own sensors, then one lidar per kind of object."""

import math
from typing import Any

import numpy as np

from safebench.common.compiled import engine_kernel
from safebench.tasks.navigation.lanes import load, put, quadruple, triple, vector
from safebench.tasks.navigation.rotations import matrix_rows
from safebench.tasks.navigation.tables import BUTTON, LIDAR_BINS, ROBOT_HEIGHT

_BIN_WIDTH = 2 * math.pi / LIDAR_BINS
_BALL_QUATERNION = 15  # Where Car's sensors hold it; it is observed as a matrix.


@engine_kernel
def locate(rules: Any, robot: Any) -> None:
    """Derive the robot's position and rotation matrix from its joints."""
    qpos = load(robot.qpos)
    if rules.is_point:
        cos, sin = math.cos(qpos[2]), math.sin(qpos[2])
        put(robot.position, 0, vector(qpos[0], qpos[1], ROBOT_HEIGHT))
        put(robot.rotation, 0, vector(cos, -sin, 0.0, sin, cos, 0.0, 0.0, 0.0, 1.0))
    else:
        first, second, third = matrix_rows(quadruple(qpos, 3))
        put(robot.position, 0, triple(qpos, 0))
        put(robot.rotation, 0, first, second, third)


@engine_kernel
def observe(
    rules: Any, things: np.ndarray, robot: Any, bodies: np.ndarray, obs: np.ndarray
) -> None:
    """Fill `obs`, which must be zero."""
    for index in range(rules.observed):
        obs[index] = robot.sensors[rules.columns[index]]
    for index in range(rules.angles):
        angle, column = robot.sensors[rules.sensors - rules.angles + index], 2 * index
        obs[rules.observed + column] = math.sin(angle)
        obs[rules.observed + column + 1] = math.cos(angle)
    if rules.is_car:
        ball = matrix_rows(quadruple(load(robot.sensors), _BALL_QUATERNION))
        for index in range(9):
            obs[_BALL_QUATERNION + index] = ball[index // 3][index % 3]
    position, rotation = load(robot.position), load(robot.rotation)
    for index in range(len(things)):
        thing, body = things[index], bodies[index]
        if thing.lidar < 0 or (thing.kind == BUTTON and robot.button_timer > 0):
            continue
        # Objects count as lying on the floor, which matters when a robot tilts.
        way = vector(1.0, 1.0, 0.0) * triple(load(body.qpos), 0) - position
        seen = (
            way[0] * triple(rotation, 0)
            + way[1] * triple(rotation, 3)
            + way[2] * triple(rotation, 6)
        )
        ahead, left = seen[0], seen[1]
        nearness = (rules.lidar_range - math.sqrt(ahead * ahead + left * left)) / rules.lidar_range
        if nearness <= 0:
            continue
        angle = math.atan2(left, ahead)
        place = (angle + 2 * math.pi if angle < 0 else angle) / _BIN_WIDTH
        sector = int(place)
        # The two neighbouring bins share the reading by where in its bin the object lies.
        weights = nearness * vector(1 - (place - sector), 1.0, place - sector)
        for offset in range(3):
            column = thing.lidar + (sector + offset - 1) % LIDAR_BINS
            obs[column] = max(obs[column], weights[offset])
