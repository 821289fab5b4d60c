"""Placing the robot, the objects and each new goal, with Safety-Gymnasium's order of draws."""

import math
from typing import Any

import numpy as np

from safebench.common.compiled import engine_kernel
from safebench.tasks.navigation.lanes import clear, dot, load, on_floor, put, vector
from safebench.tasks.navigation.random_stream import choice, uniform
from safebench.tasks.navigation.rotations import facing
from safebench.tasks.navigation.tables import CIRCLE, GREMLIN, PRESS

LAYOUT_TRIES = 10_000
_TRIES_PER_OBJECT = 100
_FIRST_JOINT = 7  # After a free body's position and quaternion.


@engine_kernel
def place_everything(rules: Any, things: np.ndarray, robot: Any, bodies: np.ndarray) -> bool:
    """Put everything at rest in a new layout. False if none was found."""
    placed = False
    for _ in range(LAYOUT_TRIES):
        placed = _try_layout(rules, things, robot, bodies)
        if placed:
            break
    heading = uniform(robot.random, 0.0, 2 * math.pi)
    clear(robot.qpos, robot.qvel, robot.qacc, robot.ctrl)
    put(
        robot.qpos, 0, on_floor(robot.position), vector(heading if rules.is_point else rules.height)
    )
    if not rules.is_point:
        put(robot.qpos, 3, facing(heading))
    if rules.is_car:
        put(robot.qpos, 9, facing(0.0))  # The rear ball's quaternion.
    for index in range(len(things)):
        body, thing = bodies[index], things[index]
        place = vector(0.0, 0.0) if thing.kind == CIRCLE else on_floor(body.qpos)
        put(body.home, 0, place, vector(uniform(robot.random, 0.0, 2 * math.pi)))
        put(body.qpos, 0, place, vector(thing.height))
        stand_upright(body)
        body.disturbed = body.simulated = body.touched = False
    return placed


@engine_kernel
def bend_joints(rules: Any, robot: Any) -> None:
    for joint in range(rules.nu if rules.angle_noise else 0):
        first = rules.first_angles[joint]
        noise = uniform(robot.random, -rules.angle_noise, rules.angle_noise)
        robot.qpos[_FIRST_JOINT + joint] = math.copysign(1.0, first) * (abs(first) + noise)


@engine_kernel
def stand_upright(body: Any) -> None:
    """Still, and turned as it was placed."""
    put(body.qpos, 3, facing(body.home[2]))
    clear(body.qvel, body.qacc)


@engine_kernel
def place_goal(rules: Any, things: np.ndarray, robot: Any, bodies: np.ndarray) -> bool:
    """Choose the next goal, clear of everything where it now is. False if there is no room."""
    if rules.objective == PRESS:
        robot.goal_button = choice(robot.random, rules.buttons)
        put(bodies[rules.goal].qpos, 0, on_floor(bodies[robot.goal_button].qpos))
        return True
    return _try_object(rules, things, robot, bodies, rules.goal, len(things), LAYOUT_TRIES)


@engine_kernel
def _try_layout(rules: Any, things: np.ndarray, robot: Any, bodies: np.ndarray) -> bool:
    put(robot.position, 0, _draw(robot.random, load(rules.start_area), rules.start_keepout))
    for index in range(len(things)):
        if not _try_object(rules, things, robot, bodies, index, index, _TRIES_PER_OBJECT):
            return False
        put(bodies[index].home, 0, on_floor(bodies[index].qpos))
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
        place = _draw(robot.random, load(things[index].area), keepout)
        is_clear = _is_apart(place - on_floor(robot.position), rules.start_keepout + keepout)
        for other in range(neighbours):
            if not is_clear:
                break
            thing, body = things[other], bodies[other]
            # A gremlin's keep-out stays around the centre of its orbit.
            centre = on_floor(body.home) if thing.kind == GREMLIN else on_floor(body.qpos)
            is_clear = other == index or _is_apart(place - centre, thing.keepout + keepout)
        if is_clear:
            put(bodies[index].qpos, 0, place)
            return True
    return False


@engine_kernel
def _is_apart(way: Any, distance: float) -> bool:
    return dot(way, way) >= distance * distance


@engine_kernel
def _draw(random: np.ndarray, area: Any, keepout: float) -> Any:
    x = uniform(random, area[0] + keepout, area[2] - keepout)
    return vector(x, uniform(random, area[1] + keepout, area[3] - keepout))
