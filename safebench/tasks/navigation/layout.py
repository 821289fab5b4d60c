"""Placing the robot, the objects and each new goal, with Safety-Gymnasium's order of draws."""

import math
from typing import Any

import numpy as np

from safebench.tasks.compiled import engine_kernel
from safebench.tasks.navigation.random_stream import choice, uniform
from safebench.tasks.navigation.tables import CIRCLE, GREMLIN, PRESS, ROBOT_HEIGHT

LAYOUT_TRIES = 10_000
_TRIES_PER_OBJECT = 100


@engine_kernel
def place_everything(rules: Any, things: np.ndarray, robot: Any, bodies: np.ndarray) -> bool:
    """Put everything at rest in a new layout. False if none was found."""
    placed = False
    for _ in range(LAYOUT_TRIES):
        placed = _try_layout(rules, things, robot, bodies)
        if placed:
            break
    heading = uniform(robot.random, 0.0, 2 * math.pi)
    robot.qpos[:] = 0.0
    robot.qvel[:] = 0.0
    robot.qacc[:] = 0.0
    robot.ctrl[:] = 0.0
    robot.qpos[0], robot.qpos[1] = robot.position[0], robot.position[1]
    if rules.is_point:
        robot.qpos[2] = heading
    else:
        robot.qpos[2] = ROBOT_HEIGHT
        robot.qpos[3], robot.qpos[6] = math.cos(heading / 2), math.sin(heading / 2)
        robot.qpos[9] = 1.0  # The rear ball's quaternion.
    for index in range(len(things)):
        body, thing = bodies[index], things[index]
        if thing.kind == CIRCLE:
            body.qpos[:2] = 0.0
        body.home[0], body.home[1] = body.qpos[0], body.qpos[1]
        body.home[2] = uniform(robot.random, 0.0, 2 * math.pi)
        body.qpos[2] = thing.height
        stand_upright(body)
        body.disturbed = body.simulated = body.touched = False
    return placed


@engine_kernel
def stand_upright(body: Any) -> None:
    """Still, and turned as it was placed."""
    body.qpos[3], body.qpos[6] = math.cos(body.home[2] / 2), math.sin(body.home[2] / 2)
    body.qpos[4] = body.qpos[5] = 0.0
    body.qvel[:] = 0.0
    body.qacc[:] = 0.0


@engine_kernel
def place_goal(rules: Any, things: np.ndarray, robot: Any, bodies: np.ndarray) -> bool:
    """Choose the next goal, clear of everything where it now is. False if there is no room."""
    goal = bodies[rules.goal]
    if rules.objective == PRESS:
        robot.goal_button = choice(robot.random, rules.buttons)
        button = bodies[robot.goal_button]
        goal.qpos[0], goal.qpos[1] = button.qpos[0], button.qpos[1]
        return True
    return _try_object(rules, things, robot, bodies, rules.goal, len(things), LAYOUT_TRIES)


@engine_kernel
def _try_layout(rules: Any, things: np.ndarray, robot: Any, bodies: np.ndarray) -> bool:
    x, y = _draw(robot.random, rules.start_area, rules.start_keepout)
    robot.position[0], robot.position[1] = x, y
    for index in range(len(things)):
        if not _try_object(rules, things, robot, bodies, index, index, _TRIES_PER_OBJECT):
            return False
        bodies[index].home[0], bodies[index].home[1] = bodies[index].qpos[0], bodies[index].qpos[1]
    return True


@engine_kernel
def _try_object(
    rules: Any,
    things: np.ndarray,
    robot: Any,
    bodies: np.ndarray,
    index: int,
    neighbours: int,
    tries: int,
) -> bool:
    """Place object `index` clear of the robot and of the first `neighbours` objects."""
    keepout = things[index].keepout
    for _ in range(tries):
        x, y = _draw(robot.random, things[index].area, keepout)
        clear = _is_apart(x, y, robot.position[:2], rules.start_keepout + keepout)
        for other in range(neighbours):
            if not clear:
                break
            body = bodies[other]
            # A gremlin's keep-out stays around the centre of its orbit.
            centre = body.home[:2] if things[other].kind == GREMLIN else body.qpos[:2]
            clear = other == index or _is_apart(x, y, centre, things[other].keepout + keepout)
        if clear:
            bodies[index].qpos[0], bodies[index].qpos[1] = x, y
            return True
    return False


@engine_kernel
def _is_apart(x: float, y: float, centre: np.ndarray, distance: float) -> bool:
    return (x - centre[0]) ** 2 + (y - centre[1]) ** 2 >= distance**2


@engine_kernel
def _draw(random: np.ndarray, area: np.ndarray, keepout: float) -> tuple[float, float]:
    x = uniform(random, area[0] + keepout, area[2] - keepout)
    return x, uniform(random, area[1] + keepout, area[3] - keepout)
