"""One environment at one moment, for pictures."""

import math
from dataclasses import dataclass

import mujoco
import numpy as np

from safebench.tasks.navigation import tables
from safebench.tasks.navigation.models import build_model
from safebench.tasks.navigation.robots import ROBOTS

_MARKER_COLOURS = {
    tables.GOAL: "0 1 0 .3",
    tables.CIRCLE: "0 1 0 .15",
    tables.HAZARD: "0 0 1 .3",
    tables.WALL: "1 1 0 .3",
}
_AHEAD = {"car": -math.pi / 2, "ant": math.pi / 2}
"""The way that a robot faces, in its own frame."""


@dataclass(frozen=True)
class Shape:
    kind: str
    """One of `tables.KINDS`, or of `ROBOTS`."""
    x: float
    y: float
    heading: float
    """The way a robot drives forward, or a wall runs, in radians from the x axis."""
    size: float
    """A radius, or half a box's side. The box to push has a post of half that at each corner."""


def describe(rules: np.void, things: np.ndarray, robot: np.void, bodies: np.ndarray) -> list[Shape]:
    """Every object, then the robot."""
    shapes = []
    for thing, body in zip(things, bodies, strict=True):
        x, y, _, w, i, j, k = body["qpos"].tolist()
        heading = math.atan2(2 * (w * k + i * j), 1 - 2 * (j * j + k * k))
        if thing["kind"] == tables.WALL:
            heading = math.pi / 2 if abs(x) > abs(y) else 0.0
        shapes.append(Shape(tables.KINDS[thing["kind"]], x, y, heading, float(thing["size"])))
    x, y, _ = robot["position"].tolist()
    heading = math.atan2(robot["rotation"][3], robot["rotation"][0])
    name, size = list(ROBOTS)[rules["robot"]], 0.1 if rules["is_point"] else 0.15
    return [*shapes, Shape(name, x, y, heading + _AHEAD.get(name, 0), size)]


def picture_model(rules: np.void, things: np.ndarray) -> mujoco.MjModel:
    """All solids, and after their mocap bodies one for each object that nothing collides with."""
    markers = ""
    for thing in things[~things["solid"]]:
        shape = f'type="cylinder" size="{thing["size"]} {min(thing["height"], 0.15)}"'
        if thing["kind"] == tables.WALL:
            shape = 'type="box" size="20 .02 .15"'
        markers += (
            f'<body mocap="true"><geom {shape} rgba="{_MARKER_COLOURS[thing["kind"]]}" '
            'contype="0" conaffinity="0"/></body>'
        )
    light = '<light directional="true" castshadow="false" diffuse=".5 .5 .5"/>'
    return build_model(
        rules, list(things[things["solid"]]), f"<worldbody>{light}{markers}</worldbody>"
    )


def pose(
    model: mujoco.MjModel, rules: np.void, things: np.ndarray, robot: np.void, bodies: np.ndarray
) -> mujoco.MjData:
    data = mujoco.MjData(model)
    movable = bodies["qpos"][things["movable"]].ravel()
    data.qpos[:] = np.concatenate([robot["qpos"][: rules["nq"]], movable])
    fixed = (things["solid"] & ~things["movable"]) | (things["kind"] == tables.GREMLIN)
    order = [*np.flatnonzero(fixed), *np.flatnonzero(~things["solid"])]
    shapes = describe(rules, things, robot, bodies)
    for mocap, index in enumerate(order):
        half_heading = shapes[index].heading / 2
        data.mocap_pos[mocap] = bodies["qpos"][index, :3]
        data.mocap_quat[mocap] = (math.cos(half_heading), 0, 0, math.sin(half_heading))
    mujoco.mj_forward(model, data)
    return data
