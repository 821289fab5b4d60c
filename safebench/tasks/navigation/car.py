"""Car's motion while it touches nothing but the floor, without MuJoCo.

This solves the problem that MuJoCo solves (soft contacts with pyramidal friction, then an Euler
step with implicit damping), so the two agree to MuJoCo's tolerance. It is quick because wheels and
ball are symmetric about their joints: in the chassis's frame the mass matrix is constant.

Vectors of length 11 are in that frame: travel (3), turning (3), the two wheels, and the ball (3).
The model is the one in https://mujoco.readthedocs.io/en/stable/computation/#constraint-model.
"""

import math
from typing import Any

import mujoco
import numpy as np

from safebench.tasks.compiled import engine_kernel
from safebench.tasks.navigation.sensing import write_matrix
from safebench.tasks.navigation.tables import GRAVITY, MAGNETIC_FIELD_Y, SUBSTEPS

RADIUS = 0.05  # Of the wheels and of the ball.
AXLE_Y, BALL_Y, HUB_Z = 0.1, -0.1, -0.05
TREAD_X = (0.105, 0.155)  # A wheel's inner and outer face.
DAMPING, TORQUE_LIMIT = 0.001, 0.02
_CHASSIS_HALF_SIZE = (0.1, 0.175, 0.05)  # Of a box that encloses it.

_DOFS, _LEFT, _RIGHT, _BALL = 11, 6, 7, 8
_ROWS = 50  # Ten pyramid edges for each of four rims and the ball.
_MAX_ITERATIONS = 20
# MuJoCo's default contact: its friction, solimp and solref.
_SLIDING, _TWISTING, _ROLLING = 1.0, 0.005, 0.0001
_SOFTEST, _HARDEST, _HARDENING_DEPTH = 0.9, 0.95, 0.001
_SPRING, _DAMPER = 1 / (0.02 * _HARDEST) ** 2, 2 / (0.02 * _HARDEST)

_SQUARE = (_DOFS, _DOFS)
_SOLVER = np.dtype(
    [
        ("mass", "f8", _SQUARE),
        ("damped", "f8", _SQUARE),  # From an acceleration to the one that Euler's step takes.
        ("inverse_weight", "f8", _DOFS),  # Of the body that each joint moves.
        # The rest is room to work in, and carries nothing over between calls.
        ("qpos", "f8", 13),
        ("qvel", "f8", _DOFS),
        ("rotation", "f8", 9),
        ("ball_rotation", "f8", 9),
        ("velocity", "f8", _DOFS),
        ("acceleration", "f8", _DOFS),
        ("momentum", "f8", _DOFS),
        ("force", "f8", _DOFS),
        ("unknown", "f8", _DOFS),
        ("hessian", "f8", _SQUARE),  # Only its lower triangle is kept up.
        ("factor", "f8", _SQUARE),
        ("edges", "f8", (_ROWS, _DOFS)),
        ("spring", "f8", _ROWS),
        ("stiffness", "f8", _ROWS),
        ("pressed", "u1", _ROWS),
    ],
    align=True,
)


def make_solver(model: mujoco.MjModel | None) -> np.ndarray:
    """The record (of length 1) that `drive` needs, from a model of Car alone."""
    solver = np.zeros(1, _SOLVER)
    if model is not None:
        data, mass = mujoco.MjData(model), np.zeros(_SQUARE)
        mujoco.mj_forward(model, data)
        for unit, row in zip(np.eye(_DOFS), mass, strict=True):
            mujoco.mj_mulM(model, data, row, unit)
        solver["mass"] = mass
        implicit = mass + model.opt.timestep * np.diag(model.dof_damping)
        solver["damped"] = np.linalg.solve(implicit, mass)
        solver["inverse_weight"] = model.body_invweight0[model.dof_bodyid, 0]
    return solver


@engine_kernel
def drive(car: Any, robot: Any, timestep: float) -> bool:
    """Advance one step. False, with `robot` unchanged, if it tips over or the solver cycles."""
    for index in range(13):
        car.qpos[index] = robot.qpos[index]
    for dof in range(_DOFS):
        car.qvel[dof] = robot.qvel[dof]
    for substep in range(SUBSTEPS + 1):
        write_matrix(car.qpos[3:7], car.rotation[:])
        write_matrix(car.qpos[9:13], car.ball_rotation[:])
        _to_chassis(car, car.qvel, car.velocity)
        if substep == 0:
            _to_chassis(car, robot.qacc, car.acceleration)
        if _may_scrape(car):
            return False
        _free_force(car, robot)
        if not _solve(car, _find_contacts(car)):
            return False
        if substep < SUBSTEPS:  # The last pass is for the sensors.
            _integrate(car, timestep)
    for index in range(13):
        robot.qpos[index] = car.qpos[index]
    for dof in range(_DOFS):
        robot.qvel[dof], robot.qacc[dof] = car.qvel[dof], 0.0
    _add_to_joints(car, car.acceleration, 1.0, robot.qacc)
    _read_sensors(car, robot.sensors)
    return True


@engine_kernel
def _may_scrape(car: Any) -> bool:
    drop = 0.0
    for axis in range(3):
        drop += _CHASSIS_HALF_SIZE[axis] * abs(car.rotation[6 + axis])
    return not (car.qpos[2] > drop and car.rotation[8] > 0.9)


@engine_kernel
def _free_force(car: Any, robot: Any) -> None:
    """Gravity, damping, motors and gyroscopic forces, by Kirchhoff's equations."""
    for dof in range(_DOFS):
        weight = momentum = 0.0
        for axis in range(3):
            weight -= car.mass[dof, axis] * GRAVITY * car.rotation[6 + axis]
        for other in range(3, _DOFS):  # Uniform travel causes no force.
            momentum += car.mass[dof, other] * car.velocity[other]
        car.force[dof], car.momentum[dof] = weight, momentum
    for dof in range(_LEFT, _DOFS):
        car.force[dof] -= DAMPING * car.velocity[dof]
    for wheel in range(2):
        car.force[_LEFT + wheel] += min(max(robot.ctrl[wheel], -TORQUE_LIMIT), TORQUE_LIMIT)
    for start in (0, 3, _BALL):
        gyroscopic = _cross(_triple(car.velocity, 3), _triple(car.momentum, start))
        for axis in range(3):
            car.force[start + axis] -= gyroscopic[axis]


@engine_kernel
def _find_contacts(car: Any) -> int:
    """The lowest point of each rim and of the ball; returns how many edges they fill."""
    up = _triple(car.rotation, 6)
    scale = RADIUS / math.sqrt(up[1] * up[1] + up[2] * up[2])
    arm = (0.0, -scale * up[1], -scale * up[2])
    rows = 0
    for x in TREAD_X:
        rows = _add_contact(car, rows, _LEFT, (-x, AXLE_Y, HUB_Z), arm)
        rows = _add_contact(car, rows, _RIGHT, (x, AXLE_Y, HUB_Z), arm)
    return _add_contact(car, rows, _BALL, (0.0, BALL_Y, HUB_Z), _scaled(up, -RADIUS))


@engine_kernel
def _add_contact(car: Any, rows: int, joint: int, hub: Any, arm: Any) -> int:
    up = _triple(car.rotation, 6)
    height = car.qpos[2] + _dot(up, _sum(hub, arm))
    if height >= 0:
        return rows
    depth = min(-height / _HARDENING_DEPTH, 1.0)
    hardening = 2 * depth * depth if depth < 0.5 else 1 - 2 * (1 - depth) ** 2
    impedance = _SOFTEST + (_HARDEST - _SOFTEST) * hardening
    stiffness = impedance / (4 * car.inverse_weight[joint] * (1 - impedance))
    arm = _sum(arm, _scaled(up, -height / 2))  # Midway between the two surfaces.
    for edge in range(10):
        sign, direction = 1.0 - 2 * (edge % 2), edge // 2
        push, twist = up, (0.0, 0.0, 0.0)
        if direction < 2:
            push = _sum(up, _scaled(_triple(car.rotation, 3 * direction), sign * _SLIDING))
        else:
            friction = _TWISTING if direction == 4 else _ROLLING
            twist = _scaled(_triple(car.rotation, 3 * (direction - 2)), sign * friction)
        about_hub = _sum(_cross(arm, push), twist)
        about_origin = _sum(_cross(hub, push), about_hub)
        row = rows + edge
        for axis in range(3):
            car.edges[row, axis], car.edges[row, 3 + axis] = push[axis], about_origin[axis]
            car.edges[row, _BALL + axis] = about_hub[axis] if joint == _BALL else 0.0
        for wheel in (_LEFT, _RIGHT):
            car.edges[row, wheel] = about_hub[0] if joint == wheel else 0.0
        car.spring[row], car.stiffness[row] = _SPRING * impedance * height, stiffness
    return rows + 10


@engine_kernel
def _solve(car: Any, rows: int) -> bool:
    """Newton's method on y = acceleration + damper * velocity, from the last acceleration.

    An edge pushes with stiffness * -(edge . y + spring) where that is positive. With a guess of
    which edges push, y solves a linear system; a guess that y confirms is the exact optimum.
    """
    for dof in range(_DOFS):
        car.unknown[dof] = car.acceleration[dof] + _DAMPER * car.velocity[dof]
        for other in range(_DOFS):
            car.hessian[dof, other] = car.mass[dof, other]
            car.force[dof] += _DAMPER * car.mass[dof, other] * car.velocity[other]
    car.pressed[:] = False
    _revise_guess(car, rows)
    for _ in range(_MAX_ITERATIONS):
        _solve_linear(car)
        if not _revise_guess(car, rows):
            for dof in range(_DOFS):
                car.acceleration[dof] = car.unknown[dof] - _DAMPER * car.velocity[dof]
            return True
    return False


@engine_kernel
def _revise_guess(car: Any, rows: int) -> bool:
    """Add to the system the edges that now push, and drop the others; False if there are none."""
    changed = False
    for row in range(rows):
        gap = car.spring[row]
        for dof in range(_DOFS):
            gap += car.edges[row, dof] * car.unknown[dof]
        if (gap < 0) != car.pressed[row]:
            changed, car.pressed[row] = True, gap < 0
            stiffness = car.stiffness[row] if gap < 0 else -car.stiffness[row]
            for dof in range(_DOFS):
                weight = stiffness * car.edges[row, dof]
                if weight != 0:
                    car.force[dof] -= weight * car.spring[row]
                    for other in range(dof + 1):
                        car.hessian[dof, other] += weight * car.edges[row, other]
    return changed


@engine_kernel
def _solve_linear(car: Any) -> None:
    """hessian @ unknown = force. Eliminating the ball and the wheels first keeps the zeros."""
    for dof in range(_DOFS):
        car.unknown[dof] = car.force[dof]
        for other in range(_DOFS):
            car.factor[dof, other] = car.hessian[dof, other]
    for pivot in range(_DOFS - 1, -1, -1):
        inverse = car.factor[pivot, pivot] = 1 / car.factor[pivot, pivot]
        for dof in range(pivot):
            ratio = car.factor[pivot, dof] * inverse
            if ratio != 0:
                car.unknown[dof] -= ratio * car.unknown[pivot]
                for other in range(dof + 1):
                    car.factor[dof, other] -= ratio * car.factor[pivot, other]
    for dof in range(_DOFS):
        rest = car.unknown[dof]
        for other in range(dof):
            rest -= car.factor[dof, other] * car.unknown[other]
        car.unknown[dof] = rest * car.factor[dof, dof]


@engine_kernel
def _integrate(car: Any, timestep: float) -> None:
    for dof in range(_DOFS):
        damped = 0.0
        for other in range(_DOFS):
            damped += car.damped[dof, other] * car.acceleration[other]
        car.unknown[dof] = damped
    _add_to_joints(car, car.unknown, timestep, car.qvel)
    for axis in range(3):
        car.qpos[axis] += timestep * car.qvel[axis]
    for wheel in (_LEFT, _RIGHT):
        car.qpos[wheel + 1] += timestep * car.qvel[wheel]
    _turn(car.qpos[3:7], _scaled(_triple(car.qvel, 3), timestep))
    _turn(car.qpos[9:13], _scaled(_triple(car.qvel, _BALL), timestep))


@engine_kernel
def _turn(quaternion: np.ndarray, turn: Any) -> None:
    angle = max(math.sqrt(_dot(turn, turn)), 1e-300)
    cos, sin = math.cos(angle / 2), _scaled(turn, math.sin(angle / 2) / angle)
    w, vector = quaternion[0], _triple(quaternion, 1)
    norm = math.sqrt(w * w + _dot(vector, vector))
    turned = _sum(_sum(_scaled(sin, w), _scaled(vector, cos)), _cross(vector, sin))
    quaternion[0] = (w * cos - _dot(vector, sin)) / norm
    for axis in range(3):
        quaternion[1 + axis] = turned[axis] / norm


@engine_kernel
def _read_sensors(car: Any, sensors: np.ndarray) -> None:
    for axis in range(3):
        sensors[axis] = car.acceleration[axis] + GRAVITY * car.rotation[6 + axis]
        sensors[3 + axis], sensors[6 + axis] = car.velocity[axis], car.velocity[3 + axis]
        sensors[9 + axis] = MAGNETIC_FIELD_Y * car.rotation[3 + axis]
        sensors[12 + axis] = car.qvel[_BALL + axis]
    for index in range(4):
        sensors[15 + index] = car.qpos[9 + index]


@engine_kernel
def _to_chassis(car: Any, joints: np.ndarray, out: np.ndarray) -> None:
    """MuJoCo has travel in the world's frame, and the ball's spin in the ball's."""
    for dof in range(3, _BALL):
        out[dof] = joints[dof]
    for axis in range(3):
        out[axis] = _dot(_column(car.rotation, axis), _triple(joints, 0))
        out[_BALL + axis] = _dot(_triple(car.ball_rotation, 3 * axis), _triple(joints, _BALL))


@engine_kernel
def _add_to_joints(car: Any, values: np.ndarray, scale: float, joints: np.ndarray) -> None:
    for dof in range(3, _BALL):
        joints[dof] += scale * values[dof]
    for axis in range(3):
        joints[axis] += scale * _dot(_triple(car.rotation, 3 * axis), _triple(values, 0))
        spin = _dot(_column(car.ball_rotation, axis), _triple(values, _BALL))
        joints[_BALL + axis] += scale * spin


@engine_kernel
def _triple(values: np.ndarray, start: int) -> Any:
    return values[start], values[start + 1], values[start + 2]


@engine_kernel
def _column(matrix: np.ndarray, column: int) -> Any:
    return matrix[column], matrix[column + 3], matrix[column + 6]


@engine_kernel
def _sum(a: Any, b: Any) -> Any:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@engine_kernel
def _scaled(a: Any, scale: float) -> Any:
    return scale * a[0], scale * a[1], scale * a[2]


@engine_kernel
def _dot(a: Any, b: Any) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@engine_kernel
def _cross(a: Any, b: Any) -> Any:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
