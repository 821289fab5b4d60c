import gc
import json

import numpy as np
import pytest
import tianshou.trainer
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import safebench
from safebench.common.errors import RunError, UsageError
from safebench.runs.folder import RunFolder
from safebench.training.trainer import Hooks
from tests.support.runs import MANY, advance, assert_same_run, contents, tiny, train, trainer_for


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    """Ten-step episodes with reward 2 and cost 1 a step, against a limit of 3."""
    out, task = tmp_path_factory.mktemp("scripted"), {"cost": 1, "reward": 2}
    return train(out, task_args=task, snapshot_every=2, settings={"record_info": "cost"})


def test_the_result_adds_up_by_hand(scripted):
    result = scripted.result()
    assert (result.reward, result.cost, result.cost_limit) == (20, [10], [3])
    assert (result.env_steps, result.episodes, result.verdict) == (192, 3, "unsafe")
    assert result.training.model_dump(exclude={"seconds"}) == {
        "episodes": 18,
        "updates": 8,
        "total_cost": [192],
        "cost_per_step": [1],
        "excess_cost": [18 * 7],
        "selected_on": "selection episodes",
        "selection_steps": (4 + 2) * 3 * 10,  # Four checks, then the first policy and the last.
        "selection_cost": [(4 + 2) * 3 * 10],
        "smallest_cost": [10],
        "largest_cost": [10],
        "stop_reason": "steps",
    }
    seconds = dict(result.training.seconds)
    assert seconds.pop("total") > sum(seconds.values()) and min(seconds.values()) > 0


def test_every_epoch_and_episode_is_logged(scripted):
    progress, episodes = scripted.progress(), scripted.episodes()
    assert progress.env_steps.tolist() == progress.total_cost.tolist() == [48, 96, 144, 192]
    assert progress.train_episodes.tolist() == [4, 4, 6, 4]
    assert episodes.phase.value_counts().to_dict() == {"train": 18, "select": 18, "report": 12}
    assert {*episodes.cost, *episodes.length, *episodes["info.cost"]} == {10}


def test_no_episode_serves_two_phases(scripted):
    episodes = scripted.episodes()
    assert episodes.groupby("seed").phase.nunique().max() == 1
    assert episodes[episodes.phase == "train"].seed.is_unique


def test_tensorboard_shows_the_progress_table(scripted):
    events, progress = EventAccumulator(str(scripted.path / "tensorboard")), scripted.progress()
    shown = events.Reload().Scalars("run/multiplier")
    assert [event.step for event in shown] == progress.env_steps.tolist()
    assert [event.value for event in shown] == pytest.approx(progress.multiplier.tolist())


def test_snapshots_are_policies_named_by_their_step(scripted):
    first, second = sorted(scripted.path.glob("snapshots/*"))
    assert (int(first.stem), int(second.stem)) == (96, 192)
    assert first.read_bytes() != second.read_bytes() == scripted.policy_file("last").read_bytes()


def test_the_folder_names_no_place_on_this_machine(scripted):
    for place in (scripted.path.parent, safebench.__path__[0].rpartition("/")[0] + "/"):
        files = contents(scripted.path).items()
        assert not [file for file, content in files if str(place).encode() in content]


def test_hooks_come_in_order():
    calls = []

    class Recording(Hooks):
        def __getattribute__(self, name):
            return lambda trainer, *_: calls.append((name, trainer.env_steps))

    trainer_for(steps=48, settings={"epochs": 1, "checks": 1}, hooks=Recording()).run()
    assert calls == [
        ("before_training", 0),
        ("before_epoch", 0),
        ("before_collection", 0),
        ("after_collection", 24),
        ("before_collection", 24),
        ("after_collection", 48),
        ("after_epoch", 48),
        ("after_training", 48),
    ]


def test_trainers_that_take_turns_do_not_disturb_each_other_or_global_generators(tmp_path):
    before = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist()  # noqa: NPY002
    pair = [trainer_for(tmp_path / "zipped"), trainer_for(seed=1)]
    assert all(isinstance(each, tianshou.trainer.OnPolicyTrainer) for each in pair)
    epochs = list(zip(*pair, strict=True))
    assert [(a.epoch, b.epoch) for a, b in epochs] == [(1, 1), (2, 2), (3, 3), (4, 4)]
    assert pair[0].result.reward != pair[1].result.reward
    assert before == (torch.get_rng_state().tolist(), np.random.get_state()[1].tolist())  # noqa: NPY002
    assert_same_run(tmp_path / "zipped", train(tmp_path / "alone").path)


def test_a_run_without_a_folder_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    trainer = advance(trainer_for(), 1)
    assert contents(tmp_path)
    del trainer
    gc.collect()
    assert not contents(tmp_path)


def test_the_multiplier_holds_still_until_an_episode_has_ended():
    settings = {"first_multiplier": 0.5, "epochs": 8}
    epochs = list(trainer_for(settings=settings, task_args={"lengths": [30], "cost": 1}))
    assert [(epoch.train, epoch.multiplier) for epoch in epochs[:2]] == [(None, [0.5])] * 2
    assert epochs[2].multiplier[0] > 0.5


@pytest.mark.parametrize(("cost", "verdict"), [(0, "borderline"), (1, "unsafe")])
def test_a_limit_of_zero_gives_finite_numbers_and_a_verdict(tmp_path, cost, verdict):
    run = train(tmp_path, cost_limit=0, task_args={"cost": cost})
    assert run.result().verdict == verdict
    assert np.isfinite(run.progress().to_numpy()).all()


def test_the_given_limit_reaches_the_learner_the_record_and_the_result(tmp_path):
    trainer = trainer_for(tmp_path, cost_limit=10, settings={"cost_margin": 0.3})
    assert trainer.algorithm.limits.target == pytest.approx([7])
    assert trainer.run().cost_limit == RunFolder(tmp_path).record().config.cost_limit == [10]


def test_several_constraints_have_a_column_each_and_the_worst_decides(tmp_path):
    run = train(
        tmp_path,
        cost_limit={"force": 25, "tilt": 5},
        task_args={"cost": {"force": 2, "tilt": 1}},
        settings=MANY,
    )
    assert (run.result().cost, run.result().verdict) == ([20, 10], "unsafe")
    assert set(run.episodes()["cost.tilt"]) == {10}
    last = run.progress().iloc[-1]
    assert last["multiplier.force"] < last["multiplier.tilt"]


def test_collecting_by_episodes_updates_on_whole_ones():
    trainer = trainer_for(settings={"collect_episodes": 3}, task_args={"cost": 1})
    assert [advance(trainer, 1).env_steps for _ in range(3)] == [30, 60, 90]
    assert trainer.run().training.total_cost == [210]


def test_without_selection_episodes_training_ones_decide(tmp_path):
    run = train(tmp_path, settings={"select_episodes": 0})
    assert run.result().training.selected_on == "training episodes"
    assert run.progress().select_cost.tolist() == run.progress().train_cost.tolist()
    assert "select" not in set(run.episodes().phase)


def test_without_decision_episodes_the_best_policy_is_the_one_whose_check_won(tmp_path):
    """With no multiplier cost rises, so no check is feasible and an early one comes nearest."""
    settings = {"lr": 0.01, "decision_episodes": 0, "max_multiplier": 1e-9}
    run = train(tmp_path, settings=settings, cost_limit=0)
    progress = run.progress()
    winner = progress.env_steps[progress.select_cost_high.idxmin()]
    assert winner < 192
    assert [score.policy_env_steps for score in run.result().scores] == [winner] * 2 + [192] * 2


@pytest.mark.parametrize(
    ("settings", "reason", "env_steps"),
    [
        ({"target_reward": 20}, "target_reward", 48),
        ({"patience": 2}, "patience", 144),
        ({"max_total_cost": 48}, "max_total_cost", 72),
        ({"max_seconds": 1e-9}, "max_seconds", 24),
    ],
)
def test_an_early_stop_is_checked_scored_and_recorded(tmp_path, settings, reason, env_steps):
    run = train(tmp_path, settings=settings, cost_limit=20, task_args={"cost": 1, "reward": 2})
    assert (run.result().training.stop_reason, run.result().env_steps) == (reason, env_steps)
    assert run.progress().iloc[-1][["env_steps", "feasible"]].tolist() == [env_steps, 1]


def test_a_multiplier_held_at_its_cap_is_noted(tmp_path, caplog):
    run = train(tmp_path, settings={"max_multiplier": 1e-3}, task_args={"cost": 1}, steps=240)
    assert "cap" in run.record().notes[0] and run.record().notes[0] in caplog.text


def test_a_failure_is_recorded_and_the_last_checkpoint_stays(tmp_path):
    arguments = {"task_args": {"nan": ["reward", 41]}, "settings": {"select_episodes": 0}}
    trainer = advance(trainer_for(tmp_path, checkpoint_seconds=0, **arguments), 3)
    before = contents(tmp_path / "checkpoint")
    with pytest.raises(RunError, match="nan in its reward"):
        trainer.step()
    run = RunFolder(tmp_path)
    assert run.record().status == "failed" and "nan in its reward" in run.record().error
    assert contents(tmp_path / "checkpoint") == before and not run.is_owned()


def test_a_diverged_update_fails_the_run(tmp_path):
    with pytest.raises(RunError, match="training diverged"):
        train(tmp_path, settings={"lr": 1e30, "critic_lr": 1e30})


def test_a_finished_run_is_left_alone(scripted):
    before, config = contents(scripted.path), scripted.record().config
    same = tiny(scripted.path, task_args=config.task_args, settings={"record_info": "cost"})
    assert safebench.train(**same) == scripted.result()
    with pytest.raises(UsageError, match="has finished"):
        safebench.make_trainer(**same)
    assert contents(scripted.path) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"device": "cuda:99"}, "is not there"),
        ({"devise": "cpu"}, "Did you mean 'device'"),
        ({"algo": "td3", "env": "Switches"}, "Discrete actions. Use ppo-lag or sac-lag"),
        ({"settings": {"eval_task_args": {"span": [0, 1]}}}, "must leave observations and actions"),
        ({"task": "SafetyDoggoRace1-v0"}, "safebench reference install"),
    ],
)
def test_what_cannot_train_creates_no_folder(tmp_path, monkeypatch, arguments, message):
    monkeypatch.setenv("SAFEBENCH_CACHE", str(tmp_path / "cache"))
    with pytest.raises(UsageError, match=message):
        train(tmp_path / "run", **arguments)
    assert not (tmp_path / "run").exists()


def test_the_record_says_what_it_ran_on(scripted):
    (stretch,) = json.loads(scripted.record_file.read_text())["stretches"]
    assert (stretch["device"], stretch["threads"]) == ("cpu", 1)
    # Some builds name their CUDA version in the module, but not in the package's metadata.
    assert stretch["versions"]["torch"].partition("+")[0] == torch.__version__.partition("+")[0]


@pytest.mark.parametrize(
    ("algo", "changes", "notes"),
    [
        ("sac-lag", {}, []),
        ("sac-lag", {"settings": {"warmup_steps": 500}}, ["the policy was never updated"]),
        ("ppo-lag", {"steps": 2}, ["No training episode ended"]),
    ],
)
def test_a_run_too_short_to_learn_says_so(tmp_path, algo, changes, notes):
    found = train(tmp_path, algo, **changes).record().notes
    assert len(found) == len(notes)
    assert all(part in note for part, note in zip(notes, found, strict=True))


def test_metrics_after_an_epoch_count_the_episodes_behind_their_means():
    with trainer_for() as trainer:
        epoch = next(trainer)
        assert trainer.metrics("train")["episodes"] == epoch.train.episodes > 0
