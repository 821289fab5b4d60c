"""Steps Car, and any robot among the objects that it may touch, as MuJoCo's Euler step does.

It is quick because each part's mass is constant in its own frame (see `workspace`), and because
one call covers all environments and substeps. What it cannot do, it leaves untouched for MuJoCo.
"""

import math
from typing import Any

import numpy as np

from safebench.common.compiled import engine_kernel
from safebench.tasks.navigation import car, point
from safebench.tasks.navigation.collisions import find_contacts
from safebench.tasks.navigation.constraints import DAMPER, SPRING, add_equality, impedance, solve
from safebench.tasks.navigation.lanes import (
    add_to,
    clear,
    cross,
    dot,
    joined,
    load,
    mix,
    put,
    quadruple,
    store,
    triple,
    vector,
)
from safebench.tasks.navigation.models import WELD_DAMPING_RATIO
from safebench.tasks.navigation.rotations import (
    facing,
    inverse,
    matrix_rows,
    product,
    rotated,
    turn_by,
    unit,
)
from safebench.tasks.navigation.tables import (
    GRAVITY,
    GREMLIN,
    MAGNETIC_FIELD_Y,
    ROBOT_HEIGHT,
    SUBSTEPS,
)
from safebench.tasks.navigation.workspace import (
    FIRST_THING,
    FLOOR,
    MAX_BLOCKS,
    MAX_CONTACTS,
    ROBOT,
)

_BALL = 1  # Car's second block.
_FIXED, _ABSENT = MAX_BLOCKS, -1  # The `block` of a part that has none.
_WILD_SPEED = 1e6
_WELD_SPRING = SPRING / WELD_DAMPING_RATIO**2


@engine_kernel
def advance(
    rules_row: np.ndarray,
    things: np.ndarray,
    guide: np.ndarray,
    robots: np.ndarray,
    bodies: np.ndarray,
    waiting: np.ndarray,
    refused: np.ndarray,
    work_row: np.ndarray,
    parts: np.ndarray,
    geoms: np.ndarray,
    positions: np.ndarray,
    rotations: np.ndarray,
    contacts: np.ndarray,
) -> None:
    """Take the waiting environments through one step. `refused` keeps those left for MuJoCo.

    They have too many objects or contacts, a car that tips over, or a solver that cycles.
    """
    rules, work = rules_row[0], work_row[0]
    for env in range(len(robots)):
        if not waiting[env]:
            continue
        robot, own = robots[env], bodies[env]
        fits = _load_objects(work, parts, things, own)
        _load_robot(rules, work, parts[ROBOT], robot)
        for substep in range(SUBSTEPS + 1):  # The last pass is for the sensors.
            fits = fits and _is_tame(rules, work, parts[ROBOT])
            if not fits:
                break
            _free_motion(rules, work, parts, robot)
            work.last_contacts, work.contacts = work.contacts if substep else 0, 0
            for block in range(work.robot_blocks - 1, work.blocks):
                a = work.part_of[block]
                if a != ROBOT and things[a - FIRST_THING].kind == GREMLIN:
                    step, at = robot.steps, min(substep, SUBSTEPS - 1)
                    offset = vector(guide[step, at, 0], guide[step, at, 1], guide[step, at, 2])
                    _add_weld(work, parts[a], load(own[a - FIRST_THING].home), offset)
                for b in range(len(parts)):
                    parts[b].touched &= a != ROBOT
                    if parts[b].block > parts[a].block:
                        find_contacts(work, parts, geoms, positions, rotations, contacts, a, b)
            fits = work.contacts <= MAX_CONTACTS and solve(work, contacts)
            for block in range(work.blocks):
                acceleration = load(work.unknown, block) - DAMPER * load(work.velocity, block)
                store(work.acceleration, block, acceleration)
            if substep < SUBSTEPS:
                _integrate(work, parts, rules.timestep)
        if fits:
            _store_robot(rules, work, parts[ROBOT], robot)
            _store_objects(work, parts, own)
        refused[env] = not fits


@engine_kernel
def _load_objects(work: Any, parts: np.ndarray, things: np.ndarray, bodies: np.ndarray) -> bool:
    """Give a block to each object that is simulated. False if there are too many."""
    block, parts[FLOOR].block = work.robot_blocks, _FIXED
    for index in range(len(things)):
        part, body, thing = parts[FIRST_THING + index], bodies[index], things[index]
        part.block = _FIXED if thing.solid and not thing.movable else _ABSENT
        if body.simulated or part.block == _FIXED:
            qpos = load(body.qpos)
            _place(part, triple(qpos, 0), quadruple(qpos, 3))
        if body.simulated:
            if block == MAX_BLOCKS:
                return False
            part.block, work.part_of[block] = block, FIRST_THING + index
            for row in range(6):
                store(work.mass, work.first_dof[block] + row, block, load(part.mass, row))
            qvel, qacc = load(body.qvel), load(body.qacc)
            _start(work, part, triple(qvel, 0), triple(qvel, 3), triple(qacc, 0), triple(qacc, 3))
            block += 1
    work.blocks, work.dofs = block, work.first_dof[block]
    return True


@engine_kernel
def _store_objects(work: Any, parts: np.ndarray, bodies: np.ndarray) -> None:
    for index in range(len(bodies)):
        part, body = parts[FIRST_THING + index], bodies[index]
        body.touched = part.touched
        if body.simulated:
            acceleration = load(work.acceleration, part.block)
            put(body.qpos, 0, load(part.position), load(part.quaternion))
            put(body.qvel, 0, load(part.world_velocity), triple(load(work.velocity, part.block), 3))
            put(body.qacc, 0, mix(acceleration, part.to_world), triple(acceleration, 3))


@engine_kernel
def _load_robot(rules: Any, work: Any, part: Any, robot: Any) -> None:
    qpos, qvel, qacc = load(robot.qpos), load(robot.qvel), load(robot.qacc)
    zero = vector(0.0, 0.0, 0.0)
    clear(work.swept)
    if rules.is_point:
        _place(part, vector(qpos[0], qpos[1], ROBOT_HEIGHT), facing(qpos[2]))
        level, upright = vector(1.0, 1.0, 0.0), vector(0.0, 0.0, 1.0)
        v, a = triple(qvel, 0), triple(qacc, 0)
        _start(work, part, level * v, upright * v, level * a, upright * a)
        return
    _place(part, triple(qpos, 0), quadruple(qpos, 3))
    _start(work, part, triple(qvel, 0), triple(qvel, 3), triple(qacc, 0), triple(qacc, 3))
    store(work.ball, unit(quadruple(qpos, 9)))
    for lane in range(6, 8):
        work.velocity[0, lane], work.acceleration[0, lane] = qvel[lane], qacc[lane]
    # MuJoCo has the ball's spin in the ball's frame.
    store(work.velocity, _BALL, joined(zero, rotated(load(work.ball), triple(qvel, 8))))
    store(work.acceleration, _BALL, joined(zero, rotated(load(work.ball), triple(qacc, 8))))


@engine_kernel
def _store_robot(rules: Any, work: Any, part: Any, robot: Any) -> None:
    velocity, acceleration = load(work.velocity, 0), load(work.acceleration, 0)
    put(robot.qpos, 0, vector(part.position[0], part.position[1]))
    travel, speeding = load(part.world_velocity), mix(acceleration, part.to_world)
    felt = triple(acceleration, 0) + GRAVITY * load(part.to_local, 2)
    north = MAGNETIC_FIELD_Y * load(part.to_local, 1)
    put(robot.sensors, 0, felt, triple(velocity, 0), triple(velocity, 3), north)
    swept = load(work.swept)
    if rules.is_point:
        robot.qpos[2] += swept[5]
        put(robot.qvel, 0, vector(travel[0], travel[1], velocity[5]))
        put(robot.qacc, 0, vector(speeding[0], speeding[1], acceleration[5]))
        return
    ball, wheels = load(work.ball), vector(robot.qpos[7] + swept[6], robot.qpos[8] + swept[7])
    spin = rotated(inverse(ball), triple(load(work.velocity, _BALL), 3))
    spin_up = rotated(inverse(ball), triple(load(work.acceleration, _BALL), 3))
    put(robot.qpos, 0, load(part.position), load(part.quaternion), wheels, ball)
    put(robot.qvel, 0, velocity, spin)
    put(robot.qvel, 0, travel)
    put(robot.qacc, 0, acceleration, spin_up)
    put(robot.qacc, 0, speeding)
    put(robot.sensors, 12, spin, ball)


@engine_kernel
def _start(work: Any, part: Any, travel: Any, spin: Any, speeding: Any, spin_up: Any) -> None:
    """MuJoCo has travel in the world's frame. The accelerations are only the solver's guess."""
    store(part.world_velocity, travel)
    store(work.velocity, part.block, joined(mix(travel, part.to_local), spin))
    store(work.acceleration, part.block, joined(mix(speeding, part.to_local), spin_up))


@engine_kernel
def _is_tame(rules: Any, work: Any, robot: Any) -> bool:
    """False if something has diverged, or if Car's chassis may scrape the floor."""
    speed = 0.0
    for block in range(work.blocks):
        speed += dot(load(work.velocity, block), load(work.velocity, block))
    up, (x, y, z) = load(robot.to_local, 2), car.CHASSIS_HALF_SIZE
    drop = x * abs(up[0]) + y * abs(up[1]) + z * abs(up[2])
    is_upright = rules.is_point or (robot.position[2] > drop and up[2] > 0.9)
    return is_upright and speed < _WILD_SPEED * _WILD_SPEED


@engine_kernel
def _free_motion(rules: Any, work: Any, parts: np.ndarray, robot: Any) -> None:
    """Start the solver's system with gravity, damping, motors and Kirchhoff's gyroscopic forces."""
    zero = vector(0.0, 0.0, 0.0)
    for block in range(work.blocks):
        velocity = load(work.velocity, block)
        gravity = joined(-GRAVITY * load(parts[work.part_of[block]].to_local, 2), zero)
        store(work.spare, block, DAMPER * velocity + gravity)
        store(work.unknown, block, DAMPER * velocity + load(work.acceleration, block))
    for block in range(work.blocks):
        force = momentum = joined(zero, zero)
        for dof in range(work.dofs):
            own, lane, mass = work.block_of[dof], work.lane_of[dof], load(work.mass, dof, block)
            store(work.hessian, dof, block, mass)
            force = force + work.spare[own, lane] * mass
            if lane >= 3:  # Uniform travel causes no force.
                momentum = momentum + work.velocity[own, lane] * mass
        spin = triple(load(work.velocity, parts[work.part_of[block]].block), 3)
        force = force - joined(cross(spin, triple(momentum, 0)), cross(spin, triple(momentum, 3)))
        store(work.force, block, force - load(work.damping, block) * load(work.velocity, block))
    if rules.is_point:
        thrust, servo = point.motor_forces(rules, robot, work.velocity[0, 5])
        add_to(work.force, 0, vector(thrust, 0.0, 0.0, 0.0, 0.0, servo, 0.0, 0.0))
    else:
        left = rules.motor_strength * min(max(robot.ctrl[0], -car.TORQUE_LIMIT), car.TORQUE_LIMIT)
        right = rules.motor_strength * min(max(robot.ctrl[1], -car.TORQUE_LIMIT), car.TORQUE_LIMIT)
        add_to(work.force, 0, vector(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, left, right))


@engine_kernel
def _add_weld(work: Any, part: Any, home: Any, offset: Any) -> None:
    """A gremlin is dragged towards its guide, which is at `offset` from its home on the floor."""
    guide = vector(home[0], home[1], 0.0) + offset
    shift = mix(load(part.position) - guide, part.to_local)
    turn = product(inverse(load(part.quaternion)), facing(home[2]))
    twist, spin = triple(turn, 1), triple(load(work.velocity, part.block), 3)
    hardness = impedance(math.sqrt(dot(shift, shift) + dot(twist, twist)))
    spring, stiffness = _WELD_SPRING * hardness, hardness / (1 - hardness)
    axis, zero = vector(1.0, 0.0, 0.0), vector(0.0, 0.0, 0.0)
    for lane in range(3):
        row = joined(axis, zero)
        add_equality(
            work, part.block, row, stiffness / part.inverse_weight[0], spring * shift[lane]
        )
        row = joined(zero, -0.5 * (turn[0] * axis + cross(twist, axis)))
        pull = (spring - dot(spin, spin) / 4) * twist[lane]  # The second term is centripetal.
        add_equality(work, part.block, row, stiffness / part.inverse_weight[1], pull)
        axis = vector(axis[2], axis[0], axis[1])


@engine_kernel
def _integrate(work: Any, parts: np.ndarray, timestep: float) -> None:
    for block in range(work.blocks):
        change = 0.0 * load(work.damping, block)
        for dof in range(work.dofs):
            rate = work.acceleration[work.block_of[dof], work.lane_of[dof]]
            change = change + timestep * rate * load(work.damped, dof, block)
        part, velocity = parts[work.part_of[block]], load(work.velocity, block) + change
        turn = turn_by(timestep * triple(velocity, 3))
        if block == part.block:
            travel = load(part.world_velocity) + mix(change, part.to_world)
            store(part.world_velocity, travel)
            position = load(part.position) + timestep * travel
            _place(part, position, product(load(part.quaternion), turn))
            turning = vector(0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0, 1.0) * velocity
            velocity = turning + joined(mix(travel, part.to_local), vector(0.0, 0.0, 0.0))
        else:
            store(work.ball, unit(product(turn, load(work.ball))))
        store(work.velocity, block, velocity)
    add_to(work.swept, timestep * load(work.velocity, 0))


@engine_kernel
def _place(part: Any, position: Any, quaternion: Any) -> None:
    quaternion = unit(quaternion)
    store(part.position, position)
    store(part.quaternion, quaternion)
    first, second, third = matrix_rows(quaternion)
    put(part.to_local, 0, first, second, third)
    for axis in range(3):
        store(part.to_world, axis, vector(first[axis], second[axis], third[axis]))
