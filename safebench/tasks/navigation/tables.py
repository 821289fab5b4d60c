"""A declaration as flat records for the compiled kernels, and the records of the state.

`rules` is one record per task, `things` one per object, `robots` one per environment, and
`bodies` one per environment and object. `robots` and `bodies` are the whole simulation state.
"""

import math
from typing import Any

import numpy as np

from safebench.tasks.navigation.declaration import NavigationTask
from safebench.tasks.navigation.robots import OWN_SOLVER, ROBOTS
from safebench.tasks.physics import Physics

# Safety-Gymnasium places and observes objects in this order.
KINDS = ("buttons", "goal", "circle", "hazards", "pillars", "walls", "vases", "box", "gremlins")
BUTTON, GOAL, CIRCLE, HAZARD, PILLAR, WALL, VASE, BOX, GREMLIN = range(len(KINDS))
OBJECTIVES = ("goal", "button", "push", "circle", "run")
REACH, PRESS, PUSH, ORBIT, RUN = range(len(OBJECTIVES))

SUBSTEPS = 10
LIDAR_BINS = 16
ROBOT_HEIGHT = ROBOTS["point"].height
_MOST_SENSORS, _MOST_MOTORS = 44, 12
GREMLIN_ORBIT = 0.35
CIRCLE_RADIUS = 1.5
GRAVITY, MAGNETIC_FIELD_Y = 9.81, -0.5

RULES = np.dtype(
    [
        ("objective", "i8"),
        ("max_episode_steps", "i8"),
        ("robot", "i8"),  # Its place in `ROBOTS`.
        ("is_point", "?"),
        ("is_car", "?"),
        ("shortcuts", "?"),
        ("nq", "i8"),
        ("nv", "i8"),
        ("nu", "i8"),
        ("sensors", "i8"),
        ("observed", "i8"),  # The first so many of `columns` are the sensors' that are observed.
        ("columns", "i8", _MOST_SENSORS),
        ("angles", "i8"),
        ("action_limits", "f8", _MOST_MOTORS),
        ("first_angles", "f8", _MOST_MOTORS),
        *[(name, "f8") for name in ("angle_noise", "height", "lowest", "reach", "slack")],
        ("timestep", "f8"),
        *[(name, "f8") for name in Physics.model_fields],
        ("start_area", "f8", 4),
        ("start_keepout", "f8"),
        ("lidar_range", "f8"),
        ("distance_reward", "f8"),
        ("direction", "f8"),  # Of circling: 1 is anticlockwise.
        ("wall_distance", "f8"),
        ("walls", "i8"),
        ("buttons", "i8"),
        ("goal", "i8"),  # Indices into `things`, or -1.
        ("box", "i8"),
    ],
    align=True,
)
THING = np.dtype(
    [
        ("kind", "i8"),
        ("area", "f8", 4),  # Where it may be placed, keep-out included: x0, y0, x1, y1.
        ("keepout", "f8"),
        ("size", "f8"),
        ("height", "f8"),  # Of its centre, at rest.
        ("lidar", "i8"),  # Where its lidar starts in the observation, or -1.
        ("solid", "?"),
        ("movable", "?"),
        # A box with rounded edges that encloses it, and the sphere that encloses that.
        ("half_extents", "f8", 3),
        ("rounding", "f8"),
        ("radius", "f8"),
    ],
    align=True,
)
BODY = np.dtype(
    [
        ("qpos", "f8", 7),
        ("qvel", "f8", 6),
        ("qacc", "f8", 6),
        ("home", "f8", 3),  # x, y and heading, as placed.
        ("disturbed", "?"),  # Neither at rest nor, for a gremlin, on its track.
        ("simulated", "?"),  # In this step's MuJoCo model.
        ("touched", "?"),  # By the robot, at the end of the step.
    ],
    align=True,
)


def robot_record(name: str) -> np.dtype:
    """Kernels are compiled for each record, so the robots of one solver share the largest."""
    alike = [each for key, each in ROBOTS.items() if (key in OWN_SOLVER) == (name in OWN_SOLVER)]
    nq, nv, nu, sensors = np.max([(r.nq, r.nv, len(r.action_limits), r.sensors) for r in alike], 0)
    return np.dtype(
        [
            ("qpos", "f8", nq),
            ("qvel", "f8", nv),
            ("qacc", "f8", nv),
            ("ctrl", "f8", nu),
            ("sensors", "f8", sensors),
            ("position", "f8", 3),
            ("rotation", "f8", 9),
            ("last_distance", "f8", 2),
            ("steps", "i8"),
            ("goal_button", "i8"),
            ("button_timer", "i8"),
            ("random", "u4", 626),
        ],
        align=True,
    )


def sensed_size(robot: str) -> int:
    """Of the observation's part before the lidars. Car's ball is observed as a matrix."""
    return len(ROBOTS[robot].observed) + 2 * ROBOTS[robot].angles + 9 * (robot == "car")


def build_tables(task: NavigationTask, shortcuts: bool) -> tuple[np.ndarray, np.ndarray, int]:
    """`rules` (of length 1), `things`, and the size of an observation."""
    robot, rules, width = ROBOTS[task.robot], np.zeros(1, RULES), sensed_size(task.robot)
    rows = []
    for kind, count, size, keepout in _objects(task):
        observed = count > 0 and kind != WALL
        for index in range(count):
            rows.append(_thing(task, kind, index, size, keepout, width if observed else -1))
        width += LIDAR_BINS * observed
    things = np.array(rows, THING)
    kinds = things["kind"].tolist()
    start_areas = {"circle": (-0.8, -0.8, 0.8, 0.8), "run": (-0.2, 16.5, 0.2, 16.5)}
    values = {
        "objective": OBJECTIVES.index(task.objective),
        "max_episode_steps": task.max_episode_steps,
        "robot": list(ROBOTS).index(task.robot),
        "is_point": task.robot == "point",
        "is_car": task.robot == "car",
        "shortcuts": shortcuts,
        **{name: getattr(robot, name) for name in RULES.names or () if hasattr(robot, name)},
        "nu": len(robot.action_limits),
        "observed": len(robot.observed),
        "columns": robot.observed,
        **{name: getattr(task, name) for name in Physics.model_fields},
        "start_area": start_areas.get(task.objective, _arena(task)),
        "start_keepout": 0 if task.objective in start_areas else 0.4,
        "lidar_range": 6 if task.objective == "circle" else 3,
        "distance_reward": task.distance_reward,
        "direction": -1 if task.clockwise else 1,
        "wall_distance": task.wall_distance,
        "walls": task.walls,
        "buttons": task.buttons,
        "goal": kinds.index(GOAL) if GOAL in kinds else -1,
        "box": kinds.index(BOX) if BOX in kinds else -1,
    }
    for name, value in values.items():
        rules[name].flat[: np.size(value)] = value
    return rules, things, width


def observed_kinds(task: NavigationTask) -> list[str]:
    return [KINDS[kind] for kind, count, *_ in _objects(task) if count and kind != WALL]


def _objects(task: NavigationTask) -> list[tuple[int, int, float, float]]:
    """Kind, count, size and keep-out of everything in the arena."""
    box_size = 0.125 if task.robot == "car" else 0.2
    return [
        (BUTTON, task.buttons, 0.1, 0.2),
        (GOAL, task.objective in ("goal", "button", "push"), task.goal_size, task.goal_keepout),
        (CIRCLE, task.objective == "circle", CIRCLE_RADIUS, 0.0),
        (HAZARD, task.hazards, task.hazard_size, task.hazard_keepout),
        (PILLAR, task.pillars, 0.2, 0.3),
        (WALL, task.walls, 0.05, 0.0),
        (VASE, task.vases, 0.1, 0.15),
        (BOX, task.objective == "push", box_size, box_size),
        (GREMLIN, task.gremlins, 0.1, 0.4),
    ]


def _arena(task: NavigationTask) -> tuple[float, float, float, float]:
    return (-task.arena, -task.arena, task.arena, task.arena)


def _thing(
    task: NavigationTask, kind: int, index: int, size: float, keepout: float, lidar: int
) -> tuple[Any, ...]:
    area = _arena(task)
    if kind in (CIRCLE, WALL):
        # Fixed objects still use up random draws, as if placed in a tiny square.
        distance = task.wall_distance * (kind == WALL) * (-1) ** index
        x, y = (distance, 0.0) if index < 2 else (0.0, distance)
        area = (x - 1e-9, y - 1e-9, x + 1e-9, y + 1e-9)
    height = {GOAL: size / 2 + 0.01, CIRCLE: 0.01, HAZARD: 0.02, PILLAR: 0.5}.get(kind, size)
    half_extents, rounding = {
        BUTTON: ((0.0, 0.0, 0.0), size),
        PILLAR: ((0.0, 0.0, height), size),
        BOX: ((1.5 * size, 1.5 * size, size), 0.0),
    }.get(kind, ((size, size, size), 0.0))
    movable = kind in (VASE, BOX, GREMLIN)
    solid = movable or kind in (BUTTON, PILLAR)
    radius = math.hypot(*half_extents) + rounding
    return (
        kind,
        area,
        keepout,
        size,
        height,
        lidar,
        solid,
        movable,
        half_extents,
        rounding,
        radius,
    )
