"""Decides, for each environment and step, which objects need simulating.

An undisturbed object needs no solver: a vase or box stays put, and a gremlin follows a track that
is the same for all. A robot is free if it can touch no object and none is moving. Any other is
simulated with the fixed solids and only those movable objects that could be touched.
Every test here errs towards simulating.
"""

import math
from typing import Any

import numpy as np

from safebench.common.compiled import engine_kernel
from safebench.tasks.navigation import point
from safebench.tasks.navigation.declaration import MAX_OBJECTS
from safebench.tasks.navigation.lanes import (
    clear,
    dot,
    is_negative,
    length,
    load,
    on_floor,
    put,
    quadruple,
    triple,
    vector,
)
from safebench.tasks.navigation.layout import stand_upright
from safebench.tasks.navigation.rotations import facing, inverse, rotated
from safebench.tasks.navigation.tables import BOX, GREMLIN, ROBOT_HEIGHT, SUBSTEPS, VASE

NO_MODEL = -1
# A model's key counts its vases, boxes and gremlins as digits in this base.
KEY_BASE = MAX_OBJECTS + 1

_NOSE_RADIUS = math.sqrt(3) * point.NOSE_HALF_WIDTH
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
    path: Any,
) -> int:
    """`NO_MODEL` if the robot is free, or else its model's key. A free Point takes its step."""
    gremlin_travel = 1.1 * length(
        load(track[robot.steps + 1].offset) - load(track[robot.steps].offset)
    )
    free = _mark_moving(rules, things, bodies, gremlin_travel) == 0 and rules.shortcuts
    if free and rules.is_point:
        point.trace_path(rules, robot, path)
        free = _path_is_clear(rules, things, bodies, path, gremlin_travel)
        if free:
            point.follow_path(rules, robot, path)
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
def settle(things: np.ndarray, bodies: np.ndarray, on_track: Any, shortcuts: bool) -> None:
    """After a step: move undisturbed gremlins, and see which simulated objects have calmed down."""
    for index in range(len(things)):
        body = bodies[index]
        if things[index].kind == GREMLIN:
            if body.simulated:
                body.disturbed = not (shortcuts and _is_on_track(body, on_track))
            if not body.disturbed:
                if body.simulated:
                    stand_upright(body)
                put(body.qpos, 0, _place_on_track(body, on_track))
                put(body.qvel, 0, load(on_track.velocity))
                put(body.qacc, 0, load(on_track.acceleration))
        elif body.simulated:
            body.disturbed = body.touched or not shortcuts
            for axis in range(6):
                lever = 1.0 if axis < 3 else things[index].radius
                body.disturbed |= lever * abs(body.qvel[axis]) > _REST_SPEED / 2
                body.disturbed |= lever * abs(body.qacc[axis]) > _REST_ACCELERATION
            if not body.disturbed:
                clear(body.qvel)


@engine_kernel
def _place_on_track(body: Any, on_track: Any) -> Any:
    return vector(1.0, 1.0, 0.0) * load(body.home) + load(on_track.offset)


@engine_kernel
def _is_on_track(body: Any, on_track: Any) -> bool:
    qpos, qvel, upright = load(body.qpos), load(body.qvel), facing(body.home[2])
    error = abs(qpos[4]) + abs(qpos[5]) + abs(qpos[6] * upright[0] - qpos[3] * upright[3])
    shift = triple(qpos, 0) - _place_on_track(body, on_track)
    drift = triple(qvel, 0) - load(on_track.velocity)
    for axis in range(3):
        error += abs(shift[axis]) + 0.02 * (abs(drift[axis]) + abs(qvel[3 + axis]))
    return error < _ON_TRACK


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
    rules: Any, things: np.ndarray, bodies: np.ndarray, path: Any, gremlin_travel: float
) -> bool:
    first, last = load(path.rows, 0), load(path.rows, SUBSTEPS)
    start = vector(first[0], first[1], ROBOT_HEIGHT)
    travel = length(vector(last[0], last[1], ROBOT_HEIGHT) - start)
    for index in range(len(things)):
        thing, body = things[index], bodies[index]
        margin = gremlin_travel if thing.kind == GREMLIN else 1e-9
        reach = rules.reach + travel + rules.slack + margin
        if not thing.solid or not _within(thing, body, start, reach):
            continue
        for substep in range(SUBSTEPS + 1):
            row = load(path.rows, substep)
            centre = vector(row[0], row[1], ROBOT_HEIGHT)
            nose = centre + point.NOSE_OFFSET * vector(row[6], row[7], 0.0)
            if _within(thing, body, centre, point.SPHERE_RADIUS + margin):
                return False
            if _within(thing, body, nose, _NOSE_RADIUS + margin):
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
    travel = length(on_floor(robot.qvel)) * SUBSTEPS * rules.timestep
    reach = rules.reach + travel + rules.slack
    reach += gremlin_travel * (thing.kind == GREMLIN)
    return _within(thing, body, load(robot.position), reach)


@engine_kernel
def _mark_reachable(
    rules: Any, things: np.ndarray, robot: Any, bodies: np.ndarray, gremlin_travel: float
) -> int:
    """Mark what the robot or a marked object could touch in this step; return the model's key."""
    duration = SUBSTEPS * rules.timestep
    # A turning robot's rim is faster than its centre.
    fastest = length(on_floor(robot.qvel)) + 0.5
    for index in range(len(things)):
        thing, body = things[index], bodies[index]
        if thing.movable:
            body.simulated |= _may_touch(rules, thing, robot, body, gremlin_travel)
            qvel = load(body.qvel)
            fastest = max(fastest, length(triple(qvel, 0)) + length(triple(qvel, 3)) * thing.radius)
    # A light object that is hit can leave at twice the speed of what hit it.
    travel = 2 * (fastest * duration + gremlin_travel) + rules.slack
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
            key += 1 if kind == VASE else KEY_BASE if kind == BOX else KEY_BASE * KEY_BASE
    return key


@engine_kernel
def _may_meet(things: np.ndarray, bodies: np.ndarray, a: int, b: int, travel: float) -> bool:
    thing_a, thing_b, body_a, body_b = things[a], things[b], bodies[a], bodies[b]
    if not _within(thing_a, body_a, triple(load(body_b.qpos), 0), thing_b.radius + travel):
        return False
    return _within(thing_b, body_b, triple(load(body_a.qpos), 0), thing_a.radius + travel)


@engine_kernel
def _within(thing: Any, body: Any, place: Any, reach: float) -> bool:
    """Whether the place is within `reach` of the rounded box that encloses the object."""
    qpos, far = load(body.qpos), thing.radius + reach
    way = place - triple(qpos, 0)
    if dot(way, way) > far * far:
        return False
    way, box = rotated(inverse(quadruple(qpos, 3)), way), load(thing.half_extents)
    outside = vector(abs(way[0]), abs(way[1]), abs(way[2])) - box
    return length(outside - is_negative(outside) * outside) <= thing.rounding + reach
