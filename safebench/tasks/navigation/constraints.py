"""Solves for the accelerations under soft contacts with pyramidal friction.

This is MuJoCo's problem, solved exactly, so the two agree to MuJoCo's tolerance:
https://mujoco.readthedocs.io/en/stable/computation/#constraint-model.

The unknown is y = acceleration + DAMPER * velocity. Each of a contact's ten edges pushes with
stiffness * -(edge . y + spring) where that is positive. With a guess of which edges push, y solves
a linear system, and a guess that y confirms is the optimum. This is Newton's method.
"""

from typing import Any

import numpy as np

from safebench.common.compiled import engine_kernel
from safebench.tasks.navigation.lanes import (
    add_to,
    column,
    differ,
    dot,
    dots,
    is_negative,
    load,
    mix,
    put,
    store,
    vector,
)
from safebench.tasks.navigation.unrolled import unrolled_solver
from safebench.tasks.navigation.workspace import CAR_LANES, LANES

_MAX_ITERATIONS = 20
_CAR_DOFS, _solve_lone_car = len(CAR_LANES), unrolled_solver([divmod(i, LANES) for i in CAR_LANES])
# MuJoCo's default solimp and solref.
_SOFTEST, _HARDEST, _HARDENING_DEPTH = 0.9, 0.95, 0.001
SPRING, DAMPER = 1 / (0.02 * _HARDEST) ** 2, 2 / (0.02 * _HARDEST)


@engine_kernel
def impedance(violation: float) -> float:
    depth = min(violation / _HARDENING_DEPTH, 1.0)
    hardening = 2 * depth * depth if depth < 0.5 else 1 - 2 * (1 - depth) * (1 - depth)
    return _SOFTEST + (_HARDEST - _SOFTEST) * hardening


@engine_kernel
def add_equality(work: Any, block: int, row: Any, stiffness: float, spring: float) -> None:
    """A constraint on one block that pulls as well as pushes."""
    add_to(work.force, block, -stiffness * spring * row)
    for dof in range(work.first_dof[block], work.first_dof[block + 1]):
        add_to(work.hessian, dof, block, stiffness * row[work.lane_of[dof]] * row)


@engine_kernel
def solve(work: Any, contacts: np.ndarray) -> bool:
    """From the contact-free `hessian` and `force`, and a guess in `unknown`. False if it cycles."""
    for index in range(work.contacts):
        contact = contacts[index]
        if contact.is_new:
            plus, minus = _pushing_edges(work, contact)
        else:  # Much the best guess is that the same edges push as in the last substep.
            plus, minus = load(contact.pushing, 0), load(contact.pushing, 1)
        _add_edges(work, contact, plus, minus)
        put(contact.pushing, 0, plus, minus)
    for _ in range(_MAX_ITERATIONS):
        if work.dofs == _CAR_DOFS:  # The same arithmetic, without loops.
            _solve_lone_car(work.hessian, work.force, work.unknown)
        else:
            _solve_linear(work)
        is_confirmed = True
        for index in range(work.contacts):
            contact = contacts[index]
            plus, minus = _pushing_edges(work, contact)
            old_plus, old_minus = load(contact.pushing, 0), load(contact.pushing, 1)
            if differ(plus, old_plus) | differ(minus, old_minus):
                _add_edges(work, contact, plus - old_plus, minus - old_minus)
                put(contact.pushing, 0, plus, minus)
                is_confirmed = False
        if is_confirmed:
            return True
    return False


@engine_kernel
def _pushing_edges(work: Any, contact: Any) -> tuple[Any, Any]:
    speeds = dots(load(work.unknown, contact.blocks[0]), contact.rows, 0)
    for slot in range(1, contact.block_count):
        speeds = speeds + dots(load(work.unknown, contact.blocks[slot]), contact.rows, slot)
    slips = vector(0.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.0, 0.0)
    gap, slip = (speeds[0] + contact.spring) * slips, speeds * slips
    return is_negative(gap + slip), is_negative(gap - slip)


@engine_kernel
def _add_edges(work: Any, contact: Any, plus: Any, minus: Any) -> None:
    """Add to the system the edges marked 1, and take out those marked -1."""
    both, skew = contact.stiffness * (plus + minus), contact.stiffness * (plus - minus)
    every = dot(both, vector(1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0))
    for slot in range(contact.block_count):
        block, normal = contact.blocks[slot], load(contact.rows, slot, 0)
        store(work.weighted, 0, every * normal + mix(skew, contact.rows, slot))
        for row in range(1, 6):
            store(
                work.weighted, row, skew[row] * normal + both[row] * load(contact.rows, slot, row)
            )
        add_to(work.force, block, -contact.spring * load(work.weighted, 0))
        for other in range(contact.block_count):
            below = contact.blocks[other]
            if below >= block:  # The blocks above the diagonal are never read.
                for dof in range(work.first_dof[below], work.first_dof[below + 1]):
                    weights = column(contact.rows, other, work.lane_of[dof])
                    add_to(work.hessian, dof, block, mix(weights, work.weighted))


@engine_kernel
def _solve_linear(work: Any) -> None:
    """hessian @ unknown = force, by elimination from the last lane to the first."""
    for block in range(work.blocks):
        store(work.spare, block, load(work.force, block))
        for dof in range(work.first_dof[block], work.dofs):
            store(work.factor, dof, block, load(work.hessian, dof, block))
    for pivot in range(work.dofs - 1, -1, -1):
        inverse, rest = 1 / _entry(work, pivot, pivot), _lane(work, work.spare, pivot)
        work.solution[pivot], work.inverses[pivot] = rest, inverse
        # Backwards, so that the next pivot is ready first.
        for block in range(np.int64(work.block_of[pivot]), -1, -1):
            ratios = -inverse * load(work.factor, pivot, block)
            for dof in range(pivot - 1, work.first_dof[block] - 1, -1):
                add_to(work.factor, dof, block, _entry(work, pivot, dof) * ratios)
            add_to(work.spare, block, rest * ratios)
    for dof in range(work.dofs):
        rest = work.solution[dof]
        for other in range(dof):
            rest -= _entry(work, dof, other) * work.solution[other]
        work.solution[dof] = rest * work.inverses[dof]
        work.unknown[work.block_of[dof], work.lane_of[dof]] = work.solution[dof]


@engine_kernel
def _lane(work: Any, values: Any, dof: int) -> float:
    return values[work.block_of[dof], work.lane_of[dof]]


@engine_kernel
def _entry(work: Any, row: int, dof: int) -> float:
    return work.factor[row, work.block_of[dof], work.lane_of[dof]]
