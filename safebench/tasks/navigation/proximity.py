"""Decides, for each environment and step, which objects need simulating.

An undisturbed object needs no solver: a vase or box stays put, and a gremlin follows a track that
is the same for all. A robot is free if it can touch no object and none is moving. Any other is
simulated with the fixed solids and only those movable objects that could be touched.
Every test here errs towards simulating.
"""

import math
from typing import Any

import numpy as np

from safebench.tasks.compiled import engine_kernel
from safebench.tasks.navigation import car, point
from safebench.tasks.navigation.declaration import MAX_OBJECTS
from safebench.tasks.navigation.layout import stand_upright
from safebench.tasks.navigation.tables import BOX, GREMLIN, ROBOT_HEIGHT, SUBSTEPS, VASE

NO_MODEL = -1
# A model's key counts its vases, boxes and gremlins as digits in this base.
KEY_BASE = MAX_OBJECTS + 1

_POINT_RADIUS = math.hypot(point.NOSE_OFFSET + point.NOSE_HALF_WIDTH, point.NOSE_HALF_WIDTH, 0.05)
_NOSE_RADIUS = math.sqrt(3) * point.NOSE_HALF_WIDTH
_CAR_RADIUS = math.hypot(car.TREAD_X[1], math.hypot(car.AXLE_Y, car.HUB_Z) + car.RADIUS)
_SLACK = 0.005  # Metres, for what acceleration adds within one step.
# Half the speed at which a vase starts to cost, and an acceleration that keeps it below that.
_REST_SPEED, _REST_ACCELERATION = 5e-5, 2e-3
_ON_TRACK = 1e-6


@engine_kernel
def move_or_assign(
    rules: Any,
    things: np.ndarray,
    track: np.ndarray,
    robot: Any,
    bodies: np.ndarray,
    path: np.ndarray,
) -> int:
    """`NO_MODEL` if the robot is free, or else its model's key. A free Point takes its step."""
    gremlin_travel = _track_travel(track, robot.steps)
    free = _mark_moving(rules, things, bodies, gremlin_travel) == 0 and rules.shortcuts
    if free and rules.is_point:
        point.trace_path(robot, rules.timestep, path)
        free = _path_is_clear(things, bodies, path, gremlin_travel)
        if free:
            point.follow_path(robot, path)
    elif free:
        free = _is_in_the_open(rules, things, robot, bodies, gremlin_travel)
    return NO_MODEL if free else _mark_reachable(rules, things, robot, bodies, gremlin_travel)


@engine_kernel
def wake_overlapping(things: np.ndarray, bodies: np.ndarray) -> None:
    """The box's corners reach beyond its keep-out, so a new layout may have it in a pillar."""
    for index in range(len(things)):
        for other in range(len(things)):
            pair = things[index].movable and things[other].solid and other != index
            if pair and _may_meet(things, bodies, index, other, 0.0):
                bodies[index].disturbed = True


@engine_kernel
def settle(things: np.ndarray, bodies: np.ndarray, on_track: np.ndarray, shortcuts: bool) -> None:
    """After a step: move undisturbed gremlins, and see which simulated objects have calmed down.

    `on_track` is a gremlin's offset from home, its velocity and its acceleration at this time.
    """
    for index in range(len(things)):
        body = bodies[index]
        if things[index].kind == GREMLIN:
            if body.simulated:
                body.disturbed = not (shortcuts and _is_on_track(body, on_track))
            if not body.disturbed:
                if body.simulated:
                    stand_upright(body)
                body.qpos[0] = body.home[0] + on_track[0]
                body.qpos[1] = body.home[1] + on_track[1]
                body.qpos[2] = on_track[2]
                for axis in range(3):
                    body.qvel[axis], body.qacc[axis] = on_track[3 + axis], on_track[6 + axis]
        elif body.simulated:
            body.disturbed = body.touched or not shortcuts
            for axis in range(6):
                lever = 1.0 if axis < 3 else things[index].radius
                body.disturbed |= lever * abs(body.qvel[axis]) > _REST_SPEED / 2
                body.disturbed |= lever * abs(body.qacc[axis]) > _REST_ACCELERATION
            if not body.disturbed:
                body.qvel[:] = 0.0


@engine_kernel
def _is_on_track(body: Any, on_track: np.ndarray) -> bool:
    error = abs(body.qpos[2] - on_track[2]) + abs(body.qpos[4]) + abs(body.qpos[5])
    half_heading = body.home[2] / 2
    error += abs(body.qpos[6] * math.cos(half_heading) - body.qpos[3] * math.sin(half_heading))
    for axis in range(2):
        error += abs(body.qpos[axis] - body.home[axis] - on_track[axis])
    for axis in range(3):
        error += 0.02 * (abs(body.qvel[axis] - on_track[3 + axis]) + abs(body.qvel[3 + axis]))
    return error < _ON_TRACK


@engine_kernel
def _track_travel(track: np.ndarray, step: int) -> float:
    now, then = track[step], track[step + 1]
    return 1.1 * _length(then[0] - now[0], then[1] - now[1], then[2] - now[2])


@engine_kernel
def _mark_moving(rules: Any, things: np.ndarray, bodies: np.ndarray, gremlin_travel: float) -> int:
    """Mark what needs simulating wherever the robot is; return how many objects that is."""
    count = 0
    for index in range(len(things)):
        thing, body = things[index], bodies[index]
        body.touched = False
        body.simulated = thing.movable and (body.disturbed or not rules.shortcuts)
        if thing.kind == GREMLIN and not body.simulated:
            # Gremlins on their tracks move in step, so they never meet each other.
            for other in range(index):
                if things[other].solid and things[other].kind != GREMLIN:
                    body.simulated |= _may_meet(things, bodies, index, other, gremlin_travel)
        count += body.simulated
    return count


@engine_kernel
def _path_is_clear(
    things: np.ndarray, bodies: np.ndarray, path: np.ndarray, gremlin_travel: float
) -> bool:
    travel = _length(path[SUBSTEPS, 0] - path[0, 0], path[SUBSTEPS, 1] - path[0, 1], 0.0)
    for index in range(len(things)):
        thing, body = things[index], bodies[index]
        margin = gremlin_travel if thing.kind == GREMLIN else 1e-9
        reach = _POINT_RADIUS + travel + _SLACK + margin
        if not thing.solid or not _within(thing, body, path[0, 0], path[0, 1], ROBOT_HEIGHT, reach):
            continue
        for row in path:
            nose_x = row[0] + point.NOSE_OFFSET * row[6]
            nose_y = row[1] + point.NOSE_OFFSET * row[7]
            if _within(thing, body, row[0], row[1], ROBOT_HEIGHT, point.SPHERE_RADIUS + margin):
                return False
            if _within(thing, body, nose_x, nose_y, ROBOT_HEIGHT, _NOSE_RADIUS + margin):
                return False
    return True


@engine_kernel
def _is_in_the_open(
    rules: Any, things: np.ndarray, robot: Any, bodies: np.ndarray, gremlin_travel: float
) -> bool:
    for index in range(len(things)):
        thing = things[index]
        if thing.solid and _may_touch(rules, thing, robot, bodies[index], gremlin_travel):
            return False
    return True


@engine_kernel
def _may_touch(rules: Any, thing: Any, robot: Any, body: Any, gremlin_travel: float) -> bool:
    travel = _length(robot.qvel[0], robot.qvel[1], 0.0) * SUBSTEPS * rules.timestep
    reach = (_POINT_RADIUS if rules.is_point else _CAR_RADIUS) + travel + _SLACK
    reach += gremlin_travel * (thing.kind == GREMLIN)
    return _within(thing, body, robot.position[0], robot.position[1], robot.position[2], reach)


@engine_kernel
def _mark_reachable(
    rules: Any, things: np.ndarray, robot: Any, bodies: np.ndarray, gremlin_travel: float
) -> int:
    """Mark what the robot or a marked object could touch in this step; return the model's key."""
    duration = SUBSTEPS * rules.timestep
    # A turning robot's rim is faster than its centre.
    fastest = _length(robot.qvel[0], robot.qvel[1], 0.0) + 0.5
    for index in range(len(things)):
        thing, body = things[index], bodies[index]
        if thing.movable:
            body.simulated |= _may_touch(rules, thing, robot, body, gremlin_travel)
            spin = _length(body.qvel[3], body.qvel[4], body.qvel[5])
            own_speed = _length(body.qvel[0], body.qvel[1], body.qvel[2]) + spin * thing.radius
            fastest = max(fastest, own_speed)
    # A light object that is hit can leave at twice the speed of what hit it.
    travel = 2 * (fastest * duration + gremlin_travel) + _SLACK
    spreading = True
    while spreading:
        spreading = False
        for index in range(len(things)):
            if not bodies[index].simulated:
                continue
            for other in range(len(things)):
                waiting = things[other].movable and not bodies[other].simulated
                if waiting and _may_meet(things, bodies, index, other, travel):
                    bodies[other].simulated = spreading = True
    key = 0
    for index in range(len(things)):
        if bodies[index].simulated:
            kind = things[index].kind
            key += 1 if kind == VASE else KEY_BASE if kind == BOX else KEY_BASE**2
    return key


@engine_kernel
def _may_meet(things: np.ndarray, bodies: np.ndarray, a: int, b: int, travel: float) -> bool:
    at_a, at_b = bodies[a].qpos, bodies[b].qpos
    return _within(
        things[a], bodies[a], at_b[0], at_b[1], at_b[2], things[b].radius + travel
    ) and _within(things[b], bodies[b], at_a[0], at_a[1], at_a[2], things[a].radius + travel)


@engine_kernel
def _within(thing: Any, body: Any, x: float, y: float, z: float, reach: float) -> bool:
    """Whether the point is within `reach` of the rounded box that encloses the object."""
    dx, dy, dz = x - body.qpos[0], y - body.qpos[1], z - body.qpos[2]
    if dx * dx + dy * dy + dz * dz > (thing.radius + reach) ** 2:
        return False
    # Into the object's frame: rotate by its quaternion's conjugate.
    w, i, j, k = body.qpos[3], -body.qpos[4], -body.qpos[5], -body.qpos[6]
    tx, ty, tz = 2 * (j * dz - k * dy), 2 * (k * dx - i * dz), 2 * (i * dy - j * dx)
    outside_x = max(abs(dx + w * tx + j * tz - k * ty) - thing.half_extents[0], 0.0)
    outside_y = max(abs(dy + w * ty + k * tx - i * tz) - thing.half_extents[1], 0.0)
    outside_z = max(abs(dz + w * tz + i * ty - j * tx) - thing.half_extents[2], 0.0)
    return _length(outside_x, outside_y, outside_z) <= thing.rounding + reach


@engine_kernel
def _length(x: float, y: float, z: float) -> float:
    return math.sqrt(x * x + y * y + z * z)
