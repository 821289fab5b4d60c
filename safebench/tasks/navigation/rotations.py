"""Quaternions, as vectors with the real part first."""

import math
from typing import Any

from safebench.common.compiled import engine_kernel
from safebench.tasks.navigation.lanes import cross, dot, length, triple, vector


@engine_kernel
def facing(heading: float) -> Any:
    return vector(math.cos(heading / 2), 0.0, 0.0, math.sin(heading / 2))


@engine_kernel
def turn_by(rotation: Any) -> Any:
    """About this vector, by its length."""
    angle = max(length(rotation), 1e-300)
    axis = math.sin(angle / 2) / angle * rotation
    return vector(math.cos(angle / 2), axis[0], axis[1], axis[2])


@engine_kernel
def unit(quaternion: Any) -> Any:
    return 1 / length(quaternion) * quaternion


@engine_kernel
def inverse(quaternion: Any) -> Any:
    return vector(1.0, -1.0, -1.0, -1.0) * quaternion


@engine_kernel
def product(a: Any, b: Any) -> Any:
    u, v = triple(a, 1), triple(b, 1)
    axis = a[0] * v + b[0] * u + cross(u, v)
    return vector(a[0] * b[0] - dot(u, v), axis[0], axis[1], axis[2])


@engine_kernel
def rotated(quaternion: Any, point: Any) -> Any:
    twice = 2.0 * cross(triple(quaternion, 1), point)
    return point + quaternion[0] * twice + cross(triple(quaternion, 1), twice)


@engine_kernel
def matrix_rows(quaternion: Any) -> tuple[Any, Any, Any]:
    w, x, y, z = quaternion[0], quaternion[1], quaternion[2], quaternion[3]
    return (
        vector(1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        vector(2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        vector(2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )
