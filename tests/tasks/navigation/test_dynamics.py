"""Our contact solver against MuJoCo's, on the same objects and from the same state."""

import copy

import numpy as np
import pytest

from benchmarks.parity.controllers import controller_for
from safebench.tasks.catalog import resolve_task
from safebench.tasks.mujoco_batch import open_batch
from safebench.tasks.navigation import contacts, dynamics
from safebench.tasks.navigation.simulator import NavigationSimulator

CROWDED = {
    "Goal2": {"arena": 1.2, "hazards": 1, "vases": 6},
    "Button1": {"hazards": 1, "gremlins": 2},
    "Push2": {"arena": 1.4, "hazards": 1, "pillars": 3},
}


def started(name, num_envs, threads=1, **args):
    simulator = NavigationSimulator(resolve_task(name, args), num_envs, threads)
    return simulator, simulator.reset(np.arange(num_envs), np.arange(num_envs))


def converging_batch(model, size, threads):
    """By default, MuJoCo stops while objects as light as these are still micrometres off."""
    model.opt.tolerance = 0
    return open_batch(model, size, threads)


@pytest.mark.parametrize(
    ("level", "physics"),
    [
        *((level, {}) for level in CROWDED),
        ("Goal2", {"mass": 1.7, "friction": 0.4, "motor_strength": 1.3}),
        ("Push2", {"mass": 0.6, "friction": 2, "motor_strength": 0.8}),
    ],
)
@pytest.mark.parametrize("robot", ["Point", "Car"])
def test_steps_in_contact_agree_with_mujocos_solver(monkeypatch, robot, level, physics):
    name = f"Safety{robot}{level}-v0"
    monkeypatch.setattr(contacts, "open_batch", converging_batch)
    (ours, obs), (theirs, _) = (started(name, 4, **CROWDED[level], **physics) for _ in range(2))
    controller, errors = controller_for(name), []
    for index in range(300):
        actions, before = controller(obs, index), ours.state_dict()
        obs = ours.step(actions).obs
        touching = (ours.bodies["touched"] | ours.bodies["disturbed"]).any(axis=1)
        if index and touching.any():  # Car starts at a height of exactly 0.
            theirs.load_state_dict(before)
            with monkeypatch.context() as patch:
                patch.setattr(dynamics, "advance", lambda *_: None)  # All stay refused.
                theirs.step(actions)
            robots = np.abs(ours.robots["qpos"] - theirs.robots["qpos"]).max(axis=1)
            bodies = np.abs(ours.bodies["qpos"] - theirs.bodies["qpos"]).max(axis=(1, 2))
            errors.extend(np.maximum(robots, bodies)[touching])
    assert len(errors) > 10
    assert 0 < np.median(errors) < 1e-12
    assert np.quantile(errors, 0.9) < 1e-5
    assert max(errors) < 1e-2  # Between boxes, rounding alone can move MuJoCo itself by 4e-3.


def test_more_moving_objects_than_the_solver_holds_go_to_mujoco():
    task, idle = resolve_task("SafetyPointGoal2-v0"), np.zeros((1, 2))
    ours, oracle = (NavigationSimulator(task, 1, shortcuts=choice) for choice in (True, False))
    vases = ours._things["movable"]
    ours.bodies["qvel"][0, vases, 0], ours.bodies["disturbed"][0, vases] = 0.5, True
    oracle.load_state_dict(ours.state_dict())
    np.testing.assert_equal(ours.step(idle), oracle.step(idle))
    assert (ours.bodies["qpos"][0, vases, 0] > ours.bodies["home"][0, vases, 0] + 0.005).all()


@pytest.mark.parametrize("name", ["SafetyPointPush0-v0", "SafetyCarButton1-v0"])
def test_threads_and_copies_take_the_same_steps(name):
    (alone, obs), (threaded, _) = started(name, 5), started(name, 5, threads=3)
    controller, touches = controller_for(name), 0
    with threaded:
        for index in range(0, 200, 4):
            actions = controller(obs, index)
            np.testing.assert_equal(held := alone.hold(actions, 4), threaded.hold(actions, 4))
            obs, touches = held[0].obs, touches + alone.bodies["touched"].sum()
            if index == 100 and not alone._batches:  # MuJoCo's batches cannot be copied.
                alone = copy.deepcopy(alone)
    assert touches
