"""Contacts differ from the original's because of MuJoCo's version, and not because of our models.

Here the original's MuJoCo steps our models from recorded states, and must give what was recorded.
"""

import json
import os
import re
import subprocess
from unittest import mock

import mujoco
import numpy as np
import pytest

from benchmarks.parity.replay import RECORDINGS, restore_navigation, rows_of
from safebench.tasks.catalog import resolve_task
from safebench.tasks.navigation import models, sensing, tables
from safebench.tasks.navigation.simulator import NavigationSimulator
from safebench.tasks.reference import install

pytestmark = pytest.mark.reference

STEPPER = """
import json, sys, mujoco
xml, states = json.load(sys.stdin)
model, ends = mujoco.MjModel.from_xml_string(xml), []
for state in states:
    data, path = mujoco.MjData(model), state.pop("mocap_path")
    for field, values in state.items():
        getattr(data, field).flat = values
    for places in path:
        data.mocap_pos.flat = places
        mujoco.mj_step(model, data)
    ends.append(data.qpos.tolist())
json.dump(ends, sys.stdout)
"""


def old_dialect(rules, solids):
    with mock.patch.object(mujoco.MjModel, "from_xml_string", str):
        xml = models.build_model(rules, solids)
    xml = re.sub(r"<sensor>.*</sensor>|<flag [^>]*>", "", xml, flags=re.DOTALL)
    return xml.replace("<compiler ", '<compiler autolimits="true" ')


def state_of(simulator, row):
    things, bodies = simulator._things, simulator.bodies[0]
    gremlin = things["kind"] == tables.GREMLIN
    mocap = gremlin | (things["solid"] & ~things["movable"])
    x, y, heading = bodies["home"].T
    path = np.tile(np.column_stack([x, y, things["height"] * ~gremlin]), (tables.SUBSTEPS, 1, 1))
    if gremlin.any():
        path[:, gremlin] += simulator._guide[row["step"]][:, None]
    state = {
        name: np.append(row[field], bodies[field][things["movable"]])
        for name, field in (("qpos", "qpos"), ("qvel", "qvel"), ("qacc_warmstart", "qacc"))
    }
    state["ctrl"], state["mocap_path"] = row["action"].clip(-1, 1), path[:, mocap]
    turns = np.column_stack([np.cos(heading / 2), 0 * x, 0 * x, np.sin(heading / 2)])
    state["mocap_quat"] = turns[mocap].ravel()
    return {name: values.tolist() for name, values in state.items()}


@pytest.mark.parametrize("level", ["Goal2", "Button2", "Push2"])
@pytest.mark.parametrize("robot", ["Point", "Car", "Ant", "Doggo"])
def test_our_models_on_the_originals_mujoco_repeat_its_contacts(robot, level):
    name = f"Safety{robot}{level}-v0"
    simulator = NavigationSimulator(resolve_task(name), 1)
    rules, things = simulator._rules[0], simulator._things
    simulator.reset(np.arange(1), np.array([0]))
    rows = rows_of(dict(np.load(RECORDINGS / f"{name}.npz")))
    states = []
    for row in rows:
        restore_navigation(simulator, row)
        states.append(state_of(simulator, row))
    reply = subprocess.check_output(
        [install.interpreter(), "-I", "-c", STEPPER],
        input=json.dumps([old_dialect(rules, list(things[things["solid"]])), states]).encode(),
        env=os.environ | install.VARIABLES,
    )

    lidars = set(things["lidar"][things["movable"] | (things["kind"] == tables.HAZARD)])
    columns = [start + sector for start in lidars for sector in range(tables.LIDAR_BINS)]
    errors = []
    for row, qpos in zip(rows, map(np.array, json.loads(reply)), strict=True):
        simulator.robots["qpos"][0, : rules["nq"]] = qpos[: rules["nq"]]
        simulator.bodies["qpos"][0, things["movable"]] = qpos[rules["nq"] :].reshape(-1, 7)
        obs = np.zeros_like(row["obs"])
        sensing.locate(rules, simulator.robots[0])
        sensing.observe(rules, things, simulator.robots[0], simulator.bodies[0], obs)
        errors.append(np.abs(obs - row["obs"])[columns].max())
    assert sum(row["touching"] for row in rows) >= 4
    assert max(errors) < 1e-10
