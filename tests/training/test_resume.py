import itertools
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

import safebench
from safebench.common.errors import UsageError
from safebench.data.dataset import read_dataset
from safebench.planning.options import RunOptions
from safebench.planning.plan import plan_continuation
from safebench.runs.folder import RunFolder
from safebench.runs.trees import load_tree
from safebench.training.api import train_folder, train_plan
from safebench.training.trainer import Hooks
from tests.support.runs import advance, assert_same_run, contents, tiny, train, trainer_for

KILLED = """
import os, signal, safebench
from safebench.extend import Hooks

class Kill(Hooks):
    def after_collection(self, trainer, episodes):
        if trainer.env_steps > %d:
            os.kill(os.getpid(), signal.SIGKILL)

safebench.train(**%r, hooks=Kill(), checkpoint_seconds=0)
"""


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("ppo-lag", {"history": 2}),
        ("ppo-saute", {"collect_episodes": 3}),
        ("sac-lag", {"replay_size": 50, "updates_per_step": 0.3, "history": 2, "rnd_weight": 1}),
        ("td3-lag", {"warmup_steps": 60}),
    ],
)
def test_a_run_closed_after_every_step_ends_as_one_left_alone(tmp_path, algo, settings):
    arguments = {"algo": algo, "settings": settings, "task_args": {"lengths": [7, 10]}}
    for steps in itertools.count():
        with trainer_for(tmp_path / "stopped", **arguments) as trainer:
            if advance(trainer, min(steps, 1)).done:
                break
        assert RunFolder(tmp_path / "stopped").record().status == "interrupted"
    assert_same_run(tmp_path / "stopped", train(tmp_path / "alone", **arguments).path)


def test_a_kill_during_any_write_loses_nothing(tmp_path, monkeypatch):
    """Each copy is the folder as a kill would leave it, and is resumed in its new place."""
    copies, alone = [], tmp_path / "alone"

    def copy_instead(_):
        copies.append(shutil.copytree(alone, tmp_path / str(len(copies))))

    arguments = {"steps": 72, "settings": {"epochs": 2, "checks": 2}, "checkpoint_seconds": 0}
    monkeypatch.setattr(os, "fsync", copy_instead)
    train(alone, **arguments)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    assert len(copies) > 15
    for copy in copies:
        assert_same_run(alone, train(copy, **arguments).path)
        assert not list(copy.rglob("*.partial"))


@pytest.mark.parametrize("algo", ["ppo-lag", pytest.param("sac-lag", marks=pytest.mark.slow)])
def test_a_process_killed_mid_epoch_resumes_exactly(tmp_path, algo):
    warm_up = {"warmup_steps": 100} if algo == "sac-lag" else {}
    arguments = tiny(
        str(tmp_path / "killed"),
        algo,
        task="SafetyPointGoal2-v0",
        task_args={"max_episode_steps": 150},
        steps=1600,
        settings={"num_envs": 4, "collect_steps": 100, "action_repeat": 2} | warm_up,
    )
    killed = subprocess.run([sys.executable, "-c", KILLED % (1000, arguments)])
    assert killed.returncode == -signal.SIGKILL
    safebench.train(**arguments)
    safebench.train(**arguments | {"out": tmp_path / "alone"})
    assert_same_run(tmp_path / "killed", tmp_path / "alone")
    stretches = RunFolder(tmp_path / "killed").record().stretches
    assert [stretch.from_env_steps for stretch in stretches] == [0, 1000]


def test_a_run_resumes_exactly_while_the_robot_pushes_a_vase(tmp_path):
    arguments = {
        "algo": "ddpg",
        "task": "SafetyPointGoal2-v0",
        "task_args": {"hazards": 0, "vases": 30, "max_episode_steps": 200},
        "cost_limit": {"vases_contact": 25},
        "steps": 800,
        "settings": {"num_envs": 4, "warmup_steps": 0, "updates_per_step": 1e-6, "checks": 1},
    }
    alone, stopped = (trainer_for(tmp_path / name, **arguments) for name in ("alone", "stopped"))
    for trainer in (alone, stopped):
        trainer.algorithm.policy.net.head_bias.data[0] = 3  # Straight ahead.
    buffer = advance(stopped, 1).collector.buffer
    while not buffer.cost[buffer.newest(1)].any():
        stopped.step()
    stopped.close()
    alone.run()
    assert_same_run(tmp_path / "alone", train(tmp_path / "stopped", **arguments).path)


def test_an_interrupt_in_mid_step_goes_back_to_the_last_checkpoint(tmp_path):
    class Interrupt(Hooks):
        def after_collection(self, trainer, episodes):
            if trainer.env_steps == 120:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "a", hooks=Interrupt(), checkpoint_seconds=0)
    assert RunFolder(tmp_path / "a").record().status == "interrupted"
    assert_same_run(train(tmp_path / "a").path, train(tmp_path / "b").path)


def test_a_damaged_checkpoint_costs_only_the_work_since_the_one_before(tmp_path):
    advance(trainer_for(tmp_path / "a", checkpoint_seconds=1e9), 3).close()
    advance(trainer_for(tmp_path / "a", checkpoint_seconds=1e9), 3).close()
    RunFolder(tmp_path / "a").checkpoints()[0].write_bytes(b"torn")
    run = train(tmp_path / "a")
    assert run.record().stretches[-1].from_env_steps == 72
    assert_same_run(run.path, train(tmp_path / "b").path)


@pytest.mark.parametrize("algo", ["ppo-lag", "sac-lag"])
def test_an_environment_that_cannot_be_saved_starts_fresh_episodes_and_says_so(tmp_path, algo):
    arguments = {"algo": algo, "env": "Dial", "task_args": {"cost": 1}}
    advance(trainer_for(tmp_path, **arguments), 3).close()
    trainer = trainer_for(tmp_path, **arguments)
    buffer = trainer.collector.buffer
    assert not len(buffer) or not len(buffer.unfinished_index())
    assert trainer.run().training.total_cost == [192]
    assert set(RunFolder(tmp_path).episodes().cost) == {10}
    assert "fresh episodes" in RunFolder(tmp_path).record().notes[0]


def test_a_folder_resumes_from_its_own_copy_of_the_users_file(tmp_path):
    own = shutil.copy(tiny()["task"].partition(":")[0], tmp_path)
    advance(trainer_for(tmp_path / "a", task=f"{own}:SavedDial"), 3).close()
    (tmp_path / "envs.py").unlink()
    train_folder(tmp_path / "a", RunOptions(device="cpu"))
    assert_same_run(tmp_path / "a", train(tmp_path / "b").path)


def test_a_second_trainer_on_one_folder_is_refused(tmp_path):
    with advance(trainer_for(tmp_path), 2):
        before = contents(tmp_path)
        with pytest.raises(UsageError, match="still open"):
            trainer_for(tmp_path)
        assert contents(tmp_path) == before


def test_a_continued_run_is_the_longer_run_when_rates_are_constant(tmp_path):
    settings = {"final_lr_share": 1, "final_std": None, "normalize_obs": False}
    parent = train(tmp_path / "parent", settings=settings, steps=96)
    child, longer = RunFolder(tmp_path / "child"), train(tmp_path / "longer", settings=settings)
    result = train_plan(plan_continuation(parent.path, 192), child, RunOptions(device="cpu"))
    assert child.policy_file("last").read_bytes() == longer.policy_file("last").read_bytes()
    assert result.training.total_cost == longer.result().training.total_cost
    with pytest.raises(UsageError, match="already has 96 steps"):
        plan_continuation(parent.path, 96)


@pytest.mark.parametrize(("first", "second"), [("ppo", "cpo"), ("sac", "sac-lag")])
def test_init_from_takes_the_best_policy_and_says_so(tmp_path, first, second):
    parent = train(tmp_path / "parent", first)
    trainer = trainer_for(tmp_path / "child", second, init_from=parent.path, seed=1)
    best = load_tree(parent.policy_file("best"))["weights"]
    np.testing.assert_equal(trainer.algorithm.policy.weights(), best)
    recorded = RunFolder(tmp_path / "child").record().config.parent
    assert (recorded.takes, recorded.algorithm, recorded.env_steps) == ("policy", first, 192)
    advance(trainer, 3).close()
    shutil.rmtree(parent.path)
    assert train_folder(tmp_path / "child").env_steps == 192


def test_init_from_a_policy_that_does_not_fit_is_refused(tmp_path):
    parent = train(tmp_path / "parent", steps=24)
    with pytest.raises(UsageError, match=r"its hidden is \(8,\), not \(9,\)"):
        train(tmp_path / "child", init_from=parent.path, settings={"hidden": [9]})
    assert not (tmp_path / "child").exists()


def test_a_resumed_run_goes_on_saving_its_transitions(tmp_path):
    whole = train(tmp_path / "whole", save_transitions=True)
    advance(trainer_for(tmp_path / "parts", save_transitions=True), 2).close()
    files = whole.transitions_file, train(tmp_path / "parts").transitions_file
    assert len({read_dataset(file).hash() for file in files}) == 1


def test_copies_of_an_inherited_policy_start_from_its_weights(tmp_path):
    parent = train(tmp_path / "parent", "fcsrl")
    with trainer_for(tmp_path / "child", "fcsrl", init_from=parent.path, seed=1) as child:
        method = child.algorithm
        pairs = (method.encoder, method.policy.encoder), (method.target_net, method.policy.net)
        for copy, original in pairs:
            torch.testing.assert_close(copy.state_dict(), original.state_dict())


def test_the_algorithm_of_a_run_that_was_left_within_its_first_epoch_loads(tmp_path):
    trainer = advance(trainer_for(tmp_path), 1)
    trainer.set(clip=0.125, cost_limit=0.75)
    trainer.close()
    assert not (tmp_path / "progress.csv").exists()
    loaded = safebench.load_algorithm(tmp_path)
    assert (loaded.settings.clip, loaded.limits.limit.tolist()) == (0.125, [0.75])
    np.testing.assert_equal(loaded.policy.weights(), trainer.algorithm.policy.weights())
