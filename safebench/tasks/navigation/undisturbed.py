"""What objects do when nothing touches them, simulated once so that steps can look it up."""

import mujoco
import numpy as np

from safebench.tasks.navigation.models import lone_object_model
from safebench.tasks.navigation.tables import BOX, GREMLIN, GREMLIN_ORBIT, SUBSTEPS, VASE

_SETTLING_SUBSTEPS = 500
_ON_TRACK = np.dtype([(name, "f8", 3) for name in ("offset", "velocity", "acceleration")])


def sink_to_rest(rules: np.void, things: np.ndarray) -> None:
    """Set the heights at which vases and the box rest on the soft floor."""
    for kind in (VASE, BOX):
        chosen = things["kind"] == kind
        if chosen.any():
            model, data = _alone(rules, things[chosen][0])
            mujoco.mj_step(model, data, _SETTLING_SUBSTEPS)
            things["height"][chosen] = data.qpos[2]


def guide_offsets(rules: np.void, things: np.ndarray, steps: int) -> np.ndarray:
    """[steps, SUBSTEPS, 3]: where a gremlin's guide is, relative to its home on the floor."""
    gremlins = things[things["kind"] == GREMLIN]
    time = rules["timestep"] * np.arange(steps * SUBSTEPS * bool(len(gremlins)))
    height = np.full_like(time, 2 * gremlins["size"].max(initial=0))
    offsets = np.stack([GREMLIN_ORBIT * np.sin(time), GREMLIN_ORBIT * np.cos(time), height], -1)
    return offsets.reshape(-1, SUBSTEPS, 3)


def gremlin_track(rules: np.void, things: np.ndarray, guide: np.ndarray, steps: int) -> np.ndarray:
    """[steps + 1] records: a lone gremlin's offset from home, its velocity and its acceleration."""
    track = np.zeros((steps + 1, 9))
    if len(guide):
        model, data = _alone(rules, things[things["kind"] == GREMLIN][0])
        track[0, :3] = data.qpos[:3]
        for step, offsets in enumerate(guide, start=1):
            for offset in offsets:
                data.mocap_pos[0] = offset
                mujoco.mj_step(model, data)
            track[step] = np.concatenate([data.qpos[:3], data.qvel[:3], data.qacc[:3]])
    return track.view(_ON_TRACK)[:, 0]


def _alone(rules: np.void, thing: np.void) -> tuple[mujoco.MjModel, mujoco.MjData]:
    model = lone_object_model(rules, thing)
    data = mujoco.MjData(model)
    data.qpos[2] = thing["size"]
    return model, data
