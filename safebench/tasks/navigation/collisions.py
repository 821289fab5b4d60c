"""Finds contacts with MuJoCo's own colliders, and writes each as rows for `constraints`."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types

from safebench.common.compiled import engine_kernel
from safebench.tasks.navigation.constraints import SPRING, impedance
from safebench.tasks.navigation.lanes import cross, dot, load, mix, operation, store, triple, vector
from safebench.tasks.navigation.workspace import MAX_CONTACTS, ROBOT

_ROUNDING = 1e-15  # Car starts at a height of exactly 0, which must not count as a contact.


@operation(lambda *_: types.int32)
def _collide(builder: Any, collider: Any, model: Any, data: Any, found: Any, *geoms: Any) -> Any:
    """Call an `mjfCollision` with no margin; returns how many contacts it has put in `found`."""
    integer = ir.IntType(32)
    arguments = [builder.inttoptr(address, found.type) for address in (model, data)]
    arguments += [found, *(builder.trunc(geom, integer) for geom in geoms), ir.DoubleType()(0.0)]
    function = ir.FunctionType(integer, [argument.type for argument in arguments])
    return builder.call(builder.inttoptr(collider, function.as_pointer()), arguments)


@engine_kernel
def find_contacts(
    work: Any,
    parts: np.ndarray,
    geoms: np.ndarray,
    positions: np.ndarray,
    rotations: np.ndarray,
    contacts: np.ndarray,
    a: int,
    b: int,
) -> None:
    """Add those between two parts. `work.contacts` also counts the ones that find no room."""
    part_a, part_b = parts[a], parts[b]
    if _are_apart(load(part_a.position), load(part_b.position), part_a.radius + part_b.radius):
        return
    for i in range(part_a.first_geom, part_a.end_geom):
        centre_a = _centre(part_a, geoms[i])
        for j in range(part_b.first_geom, part_b.end_geom):
            geom_a, geom_b = geoms[i], geoms[j]
            if not geom_a.layers & geom_b.layers:
                continue
            centre_b = _centre(part_b, geom_b)
            if _are_apart(centre_a, centre_b, geom_a.radius + geom_b.radius):
                continue
            _pose(part_a, geom_a, centre_a, positions[i], rotations[i])
            _pose(part_b, geom_b, centre_b, positions[j], rotations[j])
            # Colliders take geoms in order of type, and the normal points away from the first.
            in_order = geom_a.type < geom_b.type or (geom_a.type == geom_b.type and i < j)
            first, second, sign = (i, j, 1.0) if in_order else (j, i, -1.0)
            collider = work.colliders[geoms[first].type, geoms[second].type]
            for index in range(
                _collide(collider, work.model, work.data, work.found, first, second)
            ):
                part_b.touched |= a == ROBOT
                found = load(work.found, index)
                if found[0] < -_ROUNDING:
                    if work.contacts < MAX_CONTACTS:
                        contact, origin = contacts[work.contacts], (i << 32) + (j << 8) + index
                        contact.is_new = (
                            work.contacts >= work.last_contacts or contact.origin != origin
                        )
                        contact.origin = origin
                        _describe(contact, found, sign, part_a, geom_a, part_b, geom_b)
                    work.contacts += 1


@engine_kernel
def _are_apart(a: Any, b: Any, distance: float) -> bool:
    return dot(a - b, a - b) > distance * distance


@engine_kernel
def _centre(part: Any, geom: Any) -> Any:
    return load(part.position) + mix(load(geom.offset), part.to_world)


@engine_kernel
def _pose(part: Any, geom: Any, centre: Any, position: Any, rotation: Any) -> None:
    store(position.value, centre)
    for row in range(3):
        store(rotation.rows, row, mix(load(part.to_local, row), geom.axes))


@engine_kernel
def _describe(
    contact: Any, found: Any, sign: float, part_a: Any, geom_a: Any, part_b: Any, geom_b: Any
) -> None:
    """`found` is distance, position, normal and tangent. The friction pyramid follows the last."""
    distance, point, normal, tangent = (
        found[0],
        triple(found, 1),
        triple(found, 4),
        triple(found, 7),
    )
    if dot(tangent, tangent) < 0.25:
        tangent = vector(0.0, 1.0, 0.0) if abs(normal[1]) < 0.5 else vector(0.0, 0.0, 1.0)
    tangent = tangent - dot(tangent, normal) * normal
    tangent = 1 / math.sqrt(dot(tangent, tangent)) * tangent
    hardness = impedance(-distance)
    weight = geom_a.inverse_weight + geom_b.inverse_weight
    contact.spring = SPRING * hardness * distance
    sliding = max(geom_a.friction[0], geom_b.friction[0])
    softness = 2 * sliding * sliding * (1 + sliding * sliding)
    contact.stiffness = hardness / (softness * weight * (1 - hardness))
    contact.block_count = 0
    twisting = max(geom_a.friction[1], geom_b.friction[1])
    rolling = max(geom_a.friction[2], geom_b.friction[2])
    for side in range(2):
        part, geom, way = (part_b, geom_b, sign) if side else (part_a, geom_a, -sign)
        for offset in range(geom.blocks):
            slot = contact.block_count
            contact.blocks[slot], contact.block_count = part.block + offset, slot + 1
            arm = mix(point - load(part.position), part.to_local)
            along, across = way * mix(normal, part.to_local), way * mix(tangent, part.to_local)
            _write_rows(contact, slot, 0, geom, offset, arm, along, 1.0, twisting)
            _write_rows(contact, slot, 1, geom, offset, arm, across, sliding, rolling)
            third = way * cross(along, across)
            _write_rows(contact, slot, 2, geom, offset, arm, third, sliding, rolling)


@engine_kernel
def _write_rows(
    contact: Any,
    slot: int,
    row: int,
    geom: Any,
    block: int,
    arm: Any,
    axis: Any,
    sliding: float,
    turning: float,
) -> None:
    """The speed along an axis, and about it, each times its friction."""
    travel = mix(axis, geom.motion, block, 0) + mix(cross(arm, axis), geom.motion, block, 1)
    store(contact.rows, slot, row, sliding * travel)
    store(contact.rows, slot, 3 + row, mix(turning * axis, geom.motion, block, 1))
