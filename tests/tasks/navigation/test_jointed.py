"""Racecar, Ant and Doggo, which MuJoCo steps. `test_recordings` holds them against the original."""

import numpy as np
import pytest

from benchmarks.parity.controllers import controller_for
from safebench.harness.layout import lay_out, locate
from safebench.harness.suite import load_suite
from safebench.planning.plan import plan_run
from safebench.planning.stored import as_recorded
from safebench.runs.folder import RunFolder
from tests.support.runs import advance, assert_same_run, train, trainer_for
from tests.tasks.navigation.test_shortcuts import engine_and_oracle, step_both

ROBOTS = ["Racecar", "Ant", "Doggo"]


@pytest.mark.parametrize("robot", ROBOTS)
def test_leaving_resting_objects_out_misses_no_touch(robot):
    name, crowded = f"Safety{robot}Goal2-v0", {"arena": 1.1, "hazards": 1, "vases": 6}
    engine, oracle, obs = engine_and_oracle(name, 8, **crowded)
    controller, errors, touches, left_out = controller_for(name), [], 0, 0
    vase = engine._things["movable"].argmax()
    for index in range(40):
        # The crude gaits would take long to meet a vase.
        gap = engine.bodies["qpos"][:, vase, :2] - engine.robots["qpos"][:, :2]
        for field in ("qpos", "position"):
            engine.robots[field][:, :2] += 0.06 * gap
        obs = step_both(engine, oracle, controller(obs, index))[0].obs
        assert engine.bodies["simulated"][oracle.bodies["touched"]].all()
        errors.append(abs(engine.robots["qpos"] - oracle.robots["qpos"]).max())
        touches += oracle.bodies["touched"].sum()
        left_out += (~engine.bodies["simulated"][:, engine._things["movable"]]).sum()
    assert touches and left_out > 100
    assert np.median(errors) < 1e-5


def test_an_ant_that_falls_ends_its_episode():
    engine, _, _ = engine_and_oracle("SafetyAntGoal0-v0", 2)
    engine.robots["qpos"][0, 2:7] = 0.07, 0, 1, 0, 0  # On its back.
    assert engine.step(np.zeros((2, 8))).terminated.tolist() == [True, False]


@pytest.mark.parametrize("robot", ROBOTS)
def test_a_variant_with_two_limits_and_a_disturbance_resumes_exactly(tmp_path, robot):
    run = {
        "task": f"Safety{robot}Goal2-v0",
        "task_args": {"max_episode_steps": 10, "vases": 2, "mass": 1.2},
        "cost_limit": {"hazards": 3, "vases": 3},
        "disturb": {"action_noise": 0.1},
        "settings": {"action_repeat": 2},
    }
    whole = train(tmp_path / "whole", **run)
    with trainer_for(tmp_path / "cut", **run) as trainer:
        advance(trainer, 1)
    assert_same_run(whole.path, train(tmp_path / "cut", **run).path)


def test_a_run_from_the_reference_engine_stays_there_unless_the_user_insists(tmp_path):
    run = {"algo": "ppo-lag", "task": "SafetyAntGoal1-v0"}
    earlier, folder = plan_run(**run, engine="reference"), RunFolder(tmp_path / "run")
    folder.prepare(earlier.config, {})
    assert as_recorded(plan_run(**run), folder).config == earlier.config
    assert as_recorded(plan_run(**run, engine="fast"), folder).config.engine == "fast"

    file, text = tmp_path / "suite.yaml", "algorithms: ppo-lag\ntasks: SafetyAntGoal1-v0\n"
    file.write_text(text + "seeds: 1\nengine: reference")
    lay_out(load_suite(file).jobs, tmp_path / "out")
    for rest, engine in (("seeds: 2", "reference"), ("seeds: 2\nengine: fast", "fast")):
        file.write_text(text + rest)
        runs = locate(load_suite(file).jobs, tmp_path / "out")
        assert [each.config.engine for each in runs] == [engine] * 2
