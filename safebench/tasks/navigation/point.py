"""Point's motion while it touches nothing, in closed form.

Point is a planar rigid body whose centre of mass lies ahead of its origin. This is MuJoCo's Euler
step with implicit joint damping, (M + hD) a = f, written in the body's frame, where M is constant.
"""

import math
from typing import Any

import numpy as np

from safebench.common.compiled import engine_kernel
from safebench.tasks.navigation.lanes import load, put, store, triple, vector
from safebench.tasks.navigation.tables import GRAVITY, MAGNETIC_FIELD_Y, SUBSTEPS

# A sphere at the origin and a cube for a nose, both of density 1.
SPHERE_RADIUS, NOSE_OFFSET, NOSE_HALF_WIDTH = 0.1, 0.1, 0.05
SLIDE_DAMPING, TURN_DAMPING = 0.01, 0.005
GEAR, FORCE_LIMIT = 0.3, 0.05

_SPHERE_MASS = 4 / 3 * math.pi * SPHERE_RADIUS**3
_NOSE_MASS = (2 * NOSE_HALF_WIDTH) ** 3
_MASS = _SPHERE_MASS + _NOSE_MASS
_FIRST_MOMENT = _NOSE_MASS * NOSE_OFFSET
_INERTIA = 0.4 * _SPHERE_MASS * SPHERE_RADIUS**2 + _NOSE_MASS * (
    2 / 3 * NOSE_HALF_WIDTH**2 + NOSE_OFFSET**2
)
# At each substep: x, y, heading, their rates, and the cosine and sine of the heading.
PATH = np.dtype([("rows", "f8", (SUBSTEPS + 1, 8))])


@engine_kernel
def trace_path(rules: Any, robot: Any, path: Any) -> None:
    timestep = rules.timestep
    qpos, qvel, rotation = load(robot.qpos), load(robot.qvel), load(robot.rotation)
    x, y, heading, vx, vy, spin = qpos[0], qpos[1], qpos[2], qvel[0], qvel[1], qvel[2]
    cos, sin = rotation[0], rotation[3]
    for substep in range(SUBSTEPS + 1):
        store(path.rows, substep, vector(x, y, heading, vx, vy, spin, cos, sin))
        ahead, sideways, turn = _acceleration(
            rules, robot, cos * vx + sin * vy, cos * vy - sin * vx, spin, timestep
        )
        vx += timestep * (cos * ahead - sin * sideways)
        vy += timestep * (sin * ahead + cos * sideways)
        spin += timestep * turn
        x += timestep * vx
        y += timestep * vy
        heading += timestep * spin
        cos, sin = _turned(cos, sin, timestep * spin)


@engine_kernel
def _turned(cos: float, sin: float, angle: float) -> tuple[float, float]:
    square = angle * angle
    if square < 4e-4:  # Here the series is exact to rounding, and far quicker.
        c = 1 - square * (1 / 2 - square * (1 / 24 - square * (1 / 720)))
        s = angle * (1 - square * (1 / 6 - square * (1 / 120 - square * (1 / 5040))))
    else:
        c, s = math.cos(angle), math.sin(angle)
    return cos * c - sin * s, sin * c + cos * s


@engine_kernel
def follow_path(rules: Any, robot: Any, path: Any) -> None:
    end = load(path.rows, SUBSTEPS)
    put(robot.qpos, 0, triple(end, 0))
    put(robot.qvel, 0, triple(end, 3))
    read_sensors(rules, robot, end[6], end[7])


@engine_kernel
def read_sensors(rules: Any, robot: Any, cos: float, sin: float) -> None:
    """Accelerometer, velocimeter, gyro and magnetometer, three values each."""
    vx, vy, spin = robot.qvel[0], robot.qvel[1], robot.qvel[2]
    v_ahead, v_sideways = cos * vx + sin * vy, cos * vy - sin * vx
    ahead, sideways, turn = _acceleration(rules, robot, v_ahead, v_sideways, spin, 0.0)
    put(robot.qacc, 0, vector(cos * ahead - sin * sideways, sin * ahead + cos * sideways, turn))
    motion = vector(ahead, sideways, GRAVITY, v_ahead, v_sideways, 0.0, 0.0, 0.0, spin)
    put(robot.sensors, 0, motion, vector(MAGNETIC_FIELD_Y * sin, MAGNETIC_FIELD_Y * cos, 0.0))


@engine_kernel
def motor_forces(rules: Any, robot: Any, spin: float) -> tuple[float, float]:
    gear = GEAR * rules.motor_strength
    thrust = gear * min(max(robot.ctrl[0], -FORCE_LIMIT), FORCE_LIMIT)
    return thrust, gear * min(max(robot.ctrl[1] - GEAR * spin, -FORCE_LIMIT), FORCE_LIMIT)


@engine_kernel
def _acceleration(
    rules: Any, robot: Any, v_ahead: float, v_sideways: float, spin: float, implicit_step: float
) -> tuple[float, float, float]:
    thrust, servo = motor_forces(rules, robot, spin)
    sliding, turning = SLIDE_DAMPING * rules.friction, TURN_DAMPING * rules.friction
    moment = _FIRST_MOMENT * rules.mass
    force_ahead = thrust - sliding * v_ahead + moment * spin * spin
    force_sideways = -sliding * v_sideways
    torque = servo - turning * spin
    mass = _MASS * rules.mass + implicit_step * sliding
    inertia = _INERTIA * rules.mass + implicit_step * turning
    inverse_determinant = 1 / (mass * inertia - moment * moment)
    return (
        force_ahead / mass,
        (inertia * force_sideways - moment * torque) * inverse_determinant,
        (mass * torque - moment * force_sideways) * inverse_determinant,
    )
