"""The records that `dynamics` works in, with constants read from a MuJoCo model of the task.

Each moving part has a block of 8 lanes, in the part's own frame: travel (3), turning (3) and Car's
wheels (2). Point uses lanes 0, 1 and 5. Car's ball turns in a second block, in the chassis's frame.
Wheels and ball are symmetric about their joints, so in these frames masses and shapes are constant.
Only constants carry over from one step to the next.
"""

import ctypes
from pathlib import Path

import mujoco
import numpy as np

from safebench.tasks.navigation.models import build_model

LANES, MAX_BLOCKS, MAX_CONTACTS = 8, 8, 96
FLOOR, ROBOT, FIRST_THING = 0, 1, 2  # Indices into `parts`.
_POINT_LANES, CAR_LANES = [0, 1, 5], [*range(8), 11, 12, 13]
_MAX_DOFS, _GEOM_TYPES = 6 * MAX_BLOCKS, mujoco.mjtGeom.mjNGEOMTYPES.value
# With a spare block, the rows of a matrix do not compete for the same lines of the cache.
_VECTOR, _MATRIX = (MAX_BLOCKS, LANES), (_MAX_DOFS, MAX_BLOCKS + 1, LANES)

_PART = np.dtype(
    [
        ("first_geom", "i8"),
        ("end_geom", "i8"),
        ("radius", "f8"),  # Of a sphere around its position that encloses it.
        ("mass", "f8", (6, LANES)),
        ("inverse_weight", "f8", 2),  # For travel and for turning.
        ("block", "i8"),
        ("touched", "i8"),
        ("position", "f8", 3),
        ("quaternion", "f8", 4),
        ("world_velocity", "f8", 3),
        ("to_world", "f8", (3, 3)),  # `mix(vector, to_world)` takes a vector out of its frame.
        ("to_local", "f8", (3, 3)),
    ]
)
_GEOM = np.dtype(
    [
        ("type", "i8"),
        ("layers", "i8"),  # Two geoms collide if they share one of these bits.
        ("radius", "f8"),
        ("offset", "f8", 3),  # This and `axes` are in the frame of its part.
        ("axes", "f8", (3, 3)),
        ("friction", "f8", 3),  # Sliding, twisting and rolling.
        ("inverse_weight", "f8"),
        ("blocks", "i8"),  # How many move it.
        ("motion", "f8", (2, 2, 3, LANES)),  # By block: its travel and turning per unit of a lane.
    ]
)
_POSITION, _ROTATION = np.dtype([("value", "f8", 3)]), np.dtype([("rows", "f8", (3, 3))])
_CONTACT = np.dtype(
    [
        # By block: speeds along the normal and, times their friction, the five ways to slip.
        ("rows", "f8", (3, 6, LANES)),
        ("pushing", "f8", (2, LANES)),  # 1 for each edge that does: normal + slip, normal - slip.
        ("blocks", "i8", 3),
        ("block_count", "i8"),
        ("spring", "f8"),
        ("stiffness", "f8"),
        ("origin", "i8"),  # Which geoms, and which of their contacts.
        ("is_new", "i8"),  # Its place in the list had another origin in the last substep.
    ]
)
_WORK = np.dtype(
    [
        *[(name, "f8", _MATRIX) for name in ("mass", "hessian", "factor")],
        ("damped", "f8", _MATRIX),  # From an acceleration to the one that Euler's step takes.
        *[(name, "f8", _VECTOR) for name in ("damping", "velocity", "acceleration", "force")],
        *[(name, "f8", _VECTOR) for name in ("unknown", "spare")],
        ("weighted", "f8", (6, LANES)),
        ("swept", "f8", LANES),  # How far each lane of the robot has moved in this step.
        ("ball", "f8", 4),  # Its quaternion.
        *[(name, "f8", _MAX_DOFS) for name in ("solution", "inverses")],
        ("found", "f8", (mujoco.mjMAXCONPAIR, 10)),  # Room for MuJoCo's `mjPreContact`s.
        ("colliders", "i8", (_GEOM_TYPES, _GEOM_TYPES)),  # This and the next two are addresses.
        ("model", "i8"),
        ("data", "i8"),
        # The lanes in use, numbered through the blocks.
        ("block_of", "u8", _MAX_DOFS),
        ("lane_of", "u8", _MAX_DOFS),
        ("first_dof", "i8", MAX_BLOCKS + 1),
        ("part_of", "i8", MAX_BLOCKS),
        *[(name, "i8") for name in ("robot_blocks", "blocks", "dofs", "contacts", "last_contacts")],
    ]
)


class Workspace:
    """`arrays` holds the `work` record, `parts`, `geoms`, MuJoCo's poses of them and `contacts`."""

    def __init__(self, rules: np.void, things: np.ndarray) -> None:
        self._made_from = rules, things
        model = build_model(rules, list(things[things["solid"]]))
        self._model, self._data = model, mujoco.MjData(model)  # The colliders read both.
        mujoco.mj_kinematics(model, self._data)
        mujoco.mj_comPos(model, self._data)
        mujoco.mj_makeM(model, self._data)
        self._robot_lanes = np.array(_POINT_LANES if rules["is_point"] else CAR_LANES)
        parts, geoms = np.zeros(FIRST_THING + len(things), _PART), np.zeros(model.ngeom, _GEOM)
        solids = FIRST_THING + np.flatnonzero(things["solid"])
        names = ["world", "robot", *(f"solid{index}" for index in range(len(solids)))]
        for index, name in zip([FLOOR, ROBOT, *solids], names, strict=True):
            self._describe(model.body(name).id, parts[index], geoms)
        parts["to_world"] = parts["to_local"] = np.eye(3)
        parts["radius"][FLOOR] = geoms["radius"][FLOOR] = np.inf
        # A car whose chassis comes near the floor goes to MuJoCo, so that pair is left out.
        geoms["layers"] = np.where(model.geom_bodyid == model.body("robot").id, 2, 3)
        geoms["layers"][FLOOR] = 1
        poses = self._data.geom_xpos.view(_POSITION), self._data.geom_xmat.view(_ROTATION)
        contacts = _aligned(MAX_CONTACTS, _CONTACT)
        self.arrays = (self._work(), parts, geoms, *(pose.ravel() for pose in poses), contacts)

    def __reduce__(self) -> tuple[type, tuple[np.void, np.ndarray]]:
        """A copy is built afresh: the records hold addresses that only this one keeps alive."""
        return Workspace, self._made_from

    def _describe(self, root: int, part: np.void, geoms: np.ndarray) -> None:
        model, data = self._model, self._data
        own = np.flatnonzero(model.body_rootid[model.geom_bodyid] == root)
        dofs = np.flatnonzero(model.body_rootid[model.dof_bodyid] == root)
        is_robot = root == model.body("robot").id
        lanes = self._robot_lanes if is_robot else np.arange(len(dofs))
        for index in own:
            geom, body = geoms[index], model.geom_bodyid[index]
            geom["type"], geom["radius"] = model.geom_type[index], model.geom_rbound[index]
            geom["offset"] = data.geom_xpos[index] - data.xpos[root]
            geom["axes"] = data.geom_xmat[index].reshape(3, 3)
            geom["friction"] = model.geom_friction[index]
            geom["inverse_weight"] = model.body_invweight0[body, 0]
            jacobian, motion = np.zeros((2, 3, model.nv)), np.zeros((2, 3, 2 * LANES))
            mujoco.mj_jac(model, data, *jacobian, data.xpos[root], body)
            motion[..., lanes] = jacobian[..., dofs]
            geom["motion"] = np.split(motion, 2, axis=-1)
            geom["blocks"] = geom["motion"].any(axis=(1, 2, 3)).sum()
        part["first_geom"], part["end_geom"] = own[0], own[-1] + 1
        part["radius"] = max(np.linalg.norm(geoms["offset"][own], axis=1) + geoms["radius"][own])
        part["inverse_weight"] = model.body_invweight0[root]
        if len(dofs) and not is_robot:
            part["mass"][:, :6] = self._mass(dofs)

    def _mass(self, dofs: np.ndarray) -> np.ndarray:
        rows = np.zeros((len(dofs), self._model.nv))
        for dof, row in zip(dofs, rows, strict=True):
            mujoco.mj_mulM(self._model, self._data, row, np.eye(1, len(row), dof)[0])
        return rows[:, dofs]

    def _work(self) -> np.ndarray:
        records, model, own = _aligned(1, _WORK), self._model, self._robot_lanes
        work, robot_blocks = records[0], own[-1] // LANES + 1
        others = np.arange(robot_blocks, MAX_BLOCKS)[:, None] * LANES + np.arange(6)
        blocks, lanes = np.divmod(np.append(own, others), LANES)
        dofs = np.arange(len(lanes))
        work["block_of"][dofs], work["lane_of"][dofs] = blocks, lanes
        work["first_dof"] = np.searchsorted(blocks, np.arange(MAX_BLOCKS + 1))
        work["robot_blocks"], work["part_of"] = robot_blocks, ROBOT
        work["damped"][dofs, blocks, lanes] = 1
        robot = dofs[: len(own)]
        mass, damping = self._mass(robot), model.dof_damping[robot]
        damped = np.linalg.solve(mass + model.opt.timestep * np.diag(damping), mass)
        place = blocks[robot], lanes[robot]
        work["damping"][place] = damping
        work["mass"][robot[:, None], *place] = mass
        work["damped"][robot[:, None], *place] = damped.T
        library = ctypes.CDLL(str(next(Path(mujoco.__file__).parent.glob("*mujoco.*"))))
        work["colliders"].flat = (ctypes.c_int64 * _GEOM_TYPES**2).in_dll(
            library, "mjCOLLISIONFUNC"
        )
        work["model"], work["data"] = model._address, self._data._address
        return records


def _aligned(count: int, record: np.dtype) -> np.ndarray:
    """Zeroed records in which no block straddles two cache lines."""
    size = count * record.itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(record)
