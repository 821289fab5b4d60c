"""Real samplers: local processes and Ray actors."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import safebench
from safebench.cli.main import main
from safebench.common.errors import RunError, UsageError
from safebench.data import seeds
from safebench.planning.plan import plan_run
from safebench.policy.actor import Actor
from safebench.runs.folder import RunFolder
from safebench.runs.trees import load_tree
from safebench.training.decoupled.sampler import Order, PolicyUpdate, Sampler, SamplerSpec
from tests.support.ray_cluster import RayCluster
from tests.support.runs import ENVS, advance, tiny, trainer_for
from tests.support.suites import descendants, living_processes, wait_until, wait_until_gone

JOURNAL_ENV = Path(__file__).with_name("journal_env.py")
STALL, EVALUATION_SEEDS = 6, 2**30


class Entry(NamedTuple):
    seed: int
    pid: int
    has_torch: bool


def entries(home, event):
    journal = home / "journal"
    rows = map(str.split, journal.read_text().splitlines() if journal.exists() else [])
    found = [
        Entry(int(seed), int(pid), torch == "True") for e, seed, pid, torch in rows if e == event
    ]
    return [entry for entry in found if entry.seed < EVALUATION_SEEDS]


def trained_seeds(run):
    return sorted(run.episodes().query("phase == 'train'").seed)


@contextmanager
def command(home, samplers, *flags, **popen):
    """`safebench train`, and the sampler that is stuck in its seventh episode."""
    words = ["train", "--algo", "sac-lag", "--task", f"{JOURNAL_ENV}:Journal", "--steps", 200]
    words += ["--cost-limit", 25]
    words += ["--task-arg", f"file={home / 'journal'}", f"stall={STALL}", "--device", "cpu"]
    words += ["--set", "warmup_steps=20", "collect_steps=16", "epochs=4", "hidden=8"]
    words += ["--samplers", samplers, "--out", home / "run", *flags]
    program = [sys.executable, "-m", "safebench", *map(str, words)]
    with subprocess.Popen(program, stderr=subprocess.PIPE, text=True, **popen) as learner:
        try:
            wait_until(lambda: entries(home, "stalled") or learner.poll() is not None)
            assert learner.poll() is None, learner.stderr.read()
            yield learner, entries(home, "stalled")[0].pid
        finally:
            learner.kill()


def assert_only_the_stalled_episode_is_lost(home):
    run, finished = RunFolder(home / "run"), entries(home, "finished")
    assert trained_seeds(run) == sorted(entry.seed for entry in finished)
    assert trained_seeds(run) == [seed for seed in range(21) if seed != STALL]
    assert (run.result().env_steps, run.result().training.total_cost) == (200, [200])
    assert run.progress()["sampling.replaced_samplers"].iloc[-1] == 1
    assert "not exactly repeatable" in run.record().notes[0]
    assert not any(entry.has_torch for entry in finished)
    wait_until_gone(entry.pid for entry in finished)


def journal_trainer(home, steps=200, stall=-1, **settings):
    arguments = {"task": f"{JOURNAL_ENV}:Journal", "steps": steps}
    arguments["task_args"] = {"file": str(home / "journal"), "stall": stall}
    return trainer_for(home / "run", "sac-lag", settings={"samplers": 1} | settings, **arguments)


def test_killing_a_sampler_loses_only_its_unfinished_episode(tmp_path):
    with journal_trainer(tmp_path, stall=STALL, samplers=2) as trainer:
        trainer.step()
        os.kill(wait_until(lambda: entries(tmp_path, "stalled"))[0].pid, signal.SIGKILL)
        trainer.run()
    assert_only_the_stalled_episode_is_lost(tmp_path)


@pytest.mark.slow
def test_on_ray_a_lost_node_loses_only_its_unfinished_episode(tmp_path):
    pytest.importorskip("ray")
    with closing(RayCluster()) as cluster:
        cluster.add_node(cpus=0)
        doomed = cluster.add_node()
        with command(tmp_path, 1, "--ray", cluster.address, env=cluster.environment) as started:
            learner, sampler = started
            assert sampler in descendants(doomed.pid)
            cluster.kill(doomed)
            cluster.add_node()
            errors = learner.communicate(timeout=300)[1]
            assert learner.returncode == 0, errors
            assert errors.count("Replacing a sampler") == 1, errors
        assert_only_the_stalled_episode_is_lost(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("stop", "status"), [(signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_no_sampler_outlives_the_learner(tmp_path, stop, status):
    with command(tmp_path, 2) as (learner, stuck):
        samplers = descendants(learner.pid)
        assert stuck in samplers
        learner.send_signal(stop)
        assert "Traceback" not in learner.communicate(timeout=120)[1]
        assert learner.returncode == status
        wait_until_gone(samplers)


def test_a_run_resumes_and_an_early_stop_counts_what_was_still_queued(tmp_path):
    with journal_trainer(tmp_path, steps=10_000, sampler_lead=50) as first:
        advance(first, 2)
    before = entries(tmp_path, "finished")
    assert before[0].pid not in living_processes()
    with journal_trainer(tmp_path, steps=10_000, sampler_lead=50) as second:
        assert second.env_steps == first.env_steps == len(second.collector.buffer) == 50
        wait_until(lambda: len(entries(tmp_path, "finished")) == len(before) + 5)
        second.stop()
    later = [entry.seed for entry in entries(tmp_path, "finished")[len(before) :]]
    assert trained_seeds(RunFolder(tmp_path / "run")) == [0, 1, 2, 3, 4, *later]
    assert (second.result.training.episodes, second.result.training.total_cost) == (10, [100])


def test_a_nan_fails_the_run_by_step_and_field(tmp_path):
    arguments = {"settings": {"samplers": 1}, "task_args": {"nan": ["reward", 53]}}
    with pytest.raises(RunError, match="nan in its reward, at step 3 of the episode with seed 5"):
        trainer_for(tmp_path, "sac-lag", **arguments).run()
    assert RunFolder(tmp_path).record().status == "failed"


@pytest.mark.slow
def test_the_fast_engine_with_history_several_costs_and_visits(tmp_path):
    arguments = tiny(tmp_path, "td3-lag", settings={"samplers": 1, "history": 2}, steps=100)
    arguments |= {"task": "SafetyPointGoal2-v0", "task_args": {"max_episode_steps": 20}}
    result = safebench.train(**arguments | {"cost_limit": {"hazards": 5, "vases": 1}})
    assert (result.training.episodes, len(result.training.total_cost)) == (5, 2)
    assert load_tree(RunFolder(tmp_path).exploration_file)["steps"].sum() == 100 / 4  # Decisions.


def test_an_episode_over_many_calls_is_played_by_the_orders_policy(tmp_path, monkeypatch):
    monkeypatch.setattr("safebench.training.decoupled.sampler._SECONDS_PER_CALL", -1)
    settings = {"exploration_noise": 0, "first_std": 0, "hidden": 8}
    with trainer_for(algo="ddpg-lag", settings=settings) as trainer:
        policy = advance(trainer, 3).algorithm.policy
    own = Path(shutil.copy(ENVS, tmp_path))
    plan = plan_run(algo="ddpg-lag", task=f"{own}:Dial", cost_limit=3, settings=settings)
    spec = SamplerSpec.of(plan, policy.shape)
    own.write_text("raise RuntimeError('edited since the run began')")
    with closing(Sampler(spec)) as sampler:
        assert sampler.advance(None) is None
        seed = int(seeds.episode_seeds(0, "train", 4, 1)[0])
        replies = [sampler.advance(Order(PolicyUpdate(9, policy.weights()), seed, random_steps=3))]
        replies += [sampler.advance(None) for _ in range(9)]
    *unfinished, played = replies
    assert unfinished == [None] * 9
    assert (played.version, played.totals.seed[0]) == (9, seed)
    assert played.steps["obs"][:, 0].tolist() == list(range(10))
    np.testing.assert_array_equal(played.steps["obs"][1:], played.steps["obs_next"][:-1])
    greedy = Actor(policy.shape, policy.weights()).choose(played.steps["obs"], None)
    assert (played.steps["act"] == greedy)[:, 0].tolist() == [False] * 3 + [True] * 7


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--algo ppo-lag --samplers 2", "ppo-lag has no setting 'samplers'"),
        ("--algo sac-lag --samplers -1", "'samplers' cannot be -1"),
        ("--algo mopo-lag --samplers 1", "mopo-lag has no setting 'samplers'"),
        ("--algo sac-lag --ray auto", "needs --samplers"),
        ("--algo sac-lag --samplers 1 --save-transitions", "without samplers"),
    ],
)
def test_what_samplers_cannot_do_is_refused(tmp_path, capsys, flags, words):
    out = tmp_path / "run"
    assert (
        main(
            ["train", "--task", f"{ENVS}:Dial", "--cost-limit=3", "--out", str(out), *flags.split()]
        )
        == 2
    )
    assert words in capsys.readouterr().err
    assert not out.exists()


def test_a_bad_ray_address_is_refused_before_the_folder_is_made(tmp_path):
    pytest.importorskip("ray")
    with pytest.raises(UsageError, match="HOST:PORT"):
        trainer_for(tmp_path / "run", "sac-lag", settings={"samplers": 1}, ray="local")
    assert not (tmp_path / "run").exists()


def test_queued_episodes_do_not_make_a_loose_limit_the_last(tmp_path):
    schedule = {0: {"cost_limit": 100}, 60: {"cost_limit": 3}}
    with journal_trainer(tmp_path, steps=10_000, sampler_lead=50, schedule=schedule) as trainer:
        trainer.step()
        wait_until(lambda: len(entries(tmp_path, "finished")) >= 7)
        assert trainer.env_steps < 60
        trainer.stop()
    assert trainer.env_steps > 60 and trainer.result.cost_limit == [3]
