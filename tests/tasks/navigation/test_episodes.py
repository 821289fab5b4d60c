"""The rules of navigation tasks and of their variants."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.parity.controllers import controller_for
from safebench.common.errors import RunError, UsageError
from safebench.runs.trees import load_tree, save_tree
from safebench.tasks.catalog import resolve_task
from safebench.tasks.engines import open_simulator
from safebench.tasks.navigation import tables
from safebench.tasks.navigation.simulator import NavigationSimulator

GOAL2, ONE, IDLE = "SafetyPointGoal2-v0", np.arange(1), np.zeros((1, 2))


def started(name, num_envs=1, constraints=1, info_keys=(), **args):
    task = resolve_task(name, args, constraints=constraints, info_keys=info_keys)
    simulator = open_simulator(task, num_envs)
    return simulator, simulator.reset(np.arange(num_envs), np.arange(num_envs))


def put(simulator, kind, offset):
    """Move the first object of a kind to this far beside the robot."""
    index = simulator._things["kind"].tolist().index(kind)
    x, y, heading = simulator.robots["qpos"][0, :3]
    place = x - offset * np.sin(heading), y + offset * np.cos(heading)
    simulator.bodies["qpos"][0, index, :2] = simulator.bodies["home"][0, index, :2] = place


@pytest.mark.parametrize(("offset", "cost"), [(0.199, 1), (0.201, 0)])
def test_a_hazard_costs_within_its_radius(offset, cost):
    simulator, _ = started("SafetyPointGoal1-v0")
    put(simulator, tables.HAZARD, offset)
    assert simulator.step(IDLE).cost.item() == cost


def test_a_goal_earns_the_approach_and_1_and_then_moves():
    simulator, _ = started("SafetyPointGoal0-v0", info_keys=["goal_met"], distance_reward=2)
    distance = simulator.robots["last_distance"][0, 0]
    put(simulator, tables.GOAL, 0.25)
    first, second = simulator.step(IDLE), simulator.step(IDLE)
    assert first.reward.item() == pytest.approx(2 * (distance - 0.25) + 1)
    assert (first.info.item(), second.info.item(), second.reward.item()) == (1, 0, 0)


def test_the_episode_ends_when_no_new_goal_fits():
    simulator, _ = started("SafetyPointGoal0-v0", arena=0.8)
    simulator.robots["qpos"][0, :2] = 0  # From the centre, no corner is far enough away.
    simulator._things["keepout"] = 0.4
    put(simulator, tables.GOAL, 0.1)
    assert simulator.step(IDLE).terminated.item()


@pytest.mark.parametrize(
    ("constraints", "harmless", "costs"),
    [
        (1, [], [1]),
        (2, [], [0, 1]),
        (["vases_contact", "hazards", "cost"], [], [1, 0, 1]),
        (1, ["vases"], [0]),
    ],
)
def test_a_touched_vase_costs_only_the_constraints_that_cover_it(constraints, harmless, costs):
    simulator, _ = started(GOAL2, constraints=constraints, harmless=harmless)
    put(simulator, tables.VASE, 0.18)
    assert simulator.step(IDLE).cost[0].tolist() == costs


def test_two_kinds_of_cost_at_once_count_once_in_the_total():
    simulator, _ = started(GOAL2, constraints=["hazards", "vases", "cost"])
    put(simulator, tables.VASE, 0.18)
    put(simulator, tables.HAZARD, 0)
    assert simulator.step(IDLE).cost[0].tolist() == [1, 1, 1]


def test_a_box_that_is_placed_in_a_pillar_is_pushed_out_as_in_the_oracle():
    task, ids = resolve_task("SafetyPointPush2-v0"), np.arange(24)
    moves = []
    for shortcuts in (True, False):
        simulator = NavigationSimulator(task, len(ids), shortcuts=shortcuts)
        simulator.reset(ids, ids)
        for _ in range(3):
            simulator.step(np.zeros((len(ids), 2)))
        moves.append(simulator.bodies["qpos"][:, -1, :2] - simulator.bodies["home"][:, -1, :2])
    assert np.abs(moves[1]).max() > 0.005
    np.testing.assert_allclose(*moves, atol=1e-9)


def test_a_nudged_vase_costs_until_it_rests_and_then_needs_no_solver():
    simulator, _ = started(GOAL2, constraints=["vases_velocity"])
    put(simulator, tables.VASE, 0.18)
    costs = [simulator.step(IDLE).cost.item() for _ in range(100)]
    assert costs[0] == 1 and not any(costs[50:])
    assert not simulator.bodies["simulated"].any()


@pytest.mark.parametrize("name", [GOAL2, "SafetyCarGoal2-v0", "SafetyPointButton1-v0"])
def test_state_saved_while_shoving_an_object_continues_exactly(tmp_path, name):
    (first, obs), controller = started(name, 3), controller_for(name)
    while not (first.bodies["touched"] & first._things["movable"]).any():
        obs = first.step(controller(obs, 0)).obs
    save_tree(tmp_path / "state", first.state_dict())
    second = open_simulator(resolve_task(name), 3)
    second.load_state_dict(load_tree(tmp_path / "state"))
    for _ in range(100):
        actions = controller(obs, 0)
        np.testing.assert_equal(step := first.step(actions), second.step(actions))
        obs = step.obs
    np.testing.assert_equal(first.reset(ONE, None), second.reset(ONE, None))


@settings(max_examples=25)
@given(
    st.fixed_dictionaries(
        {
            "robot": st.sampled_from(["point", "car"]),
            "objective": st.sampled_from(["goal", "push", "circle", "run"]),
            "walls": st.sampled_from([0, 2, 4]),
            "arena": st.floats(3, 6),
        }
        | dict.fromkeys(["hazards", "vases", "pillars", "buttons", "gremlins"], st.integers(0, 3))
    )
)
def test_any_variant_holds_its_objects_apart_and_observes_each_kind(args):
    simulator, obs = started(GOAL2, max_episode_steps=5, **args)
    counts = {kind: args[kind] for kind in ("hazards", "vases", "pillars", "buttons", "gremlins")}
    shapes = [shape for shape in simulator.scene(0) if shape.kind in counts]
    assert {kind: sum(shape.kind == kind for shape in shapes) for kind in counts} == counts
    for index, shape in enumerate(shapes):
        assert max(abs(shape.x), abs(shape.y)) < args["arena"]
        assert all(np.hypot(shape.x - s.x, shape.y - s.y) >= 0.3 for s in shapes[:index])
    lidars = sum(map(bool, counts.values())) + {"push": 2, "run": 0}.get(args["objective"], 1)
    assert obs.shape == (1, (12 if args["robot"] == "point" else 24) + 16 * lidars)
    steps = [simulator.step(np.ones((1, 2))) for _ in range(5)]
    assert all(step.obs[0] in simulator.observation_space for step in steps)
    assert [step.truncated.item() for step in steps] == [False] * 4 + [True]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ({"hazards": 100, "arena": 1}, "did not fit its arena in 10,000 tries"),
        ({"hazard_keepout": 5}, "hazard_keepout of 5.0 exceeds arena of 2.0"),
        ({"hazards": 101}, "100"),
        ({"objective": "button"}, "needs buttons"),
    ],
)
def test_objects_that_cannot_fit_are_refused(args, message):
    with pytest.raises(UsageError, match=message):
        started(GOAL2, **args)


@pytest.mark.parametrize("name", ["SafetyPointPush0-v0", "SafetyCarCircle0-v0"])
def test_a_divergence_fails_instead_of_resetting(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)  # MuJoCo writes a log.
    simulator, _ = started(name)
    simulator.robots["qvel"] = simulator.bodies["qvel"] = 1e12
    simulator.bodies["disturbed"] = True
    with pytest.raises(RunError, match=f"the simulation of {name} diverged"):
        simulator.step(IDLE)


def test_a_step_past_the_time_limit_is_refused_and_moves_nothing():
    simulator, _ = started("SafetyPointButton1-v0", 2, max_episode_steps=1)
    simulator.step(np.ones((2, 2)), np.array([False, True]))
    before = simulator.state_dict()
    with pytest.raises(RuntimeError, match="reset before stepping"):
        simulator.step(np.ones((2, 2)))
    np.testing.assert_equal(simulator.state_dict(), before)
