import shutil

import pytest

import safebench
from safebench.algorithms.registry import METHODS
from safebench.common.errors import UsageError
from safebench.harness.reproduce import reproduce
from safebench.planning.plan import plan_continuation
from safebench.runs.folder import RunFolder
from safebench.runs.records import Change
from safebench.runs.trees import load_tree
from safebench.training.trainer import Hooks
from tests.support.runs import advance, assert_same_run, contents, train, trainer_for

TIGHTENING = {0: {"cost_limit": 50}, 60: {"cost_limit": 20, "lr": 0.01}, 144: {"cost_limit": 3}}
MODEL_FREE = [name for name, each in METHODS.items() if "policy" in each.kind]


class Halving(Hooks):
    def before_epoch(self, trainer):
        trainer.set(lr=trainer.settings.lr / 2)

    def after_collection(self, trainer, episodes):
        trainer.set(cost_limit=trainer.cost_limit[0] / 2)


def last_policy(out):
    return RunFolder(out).policy_file("last").read_bytes()


@pytest.mark.parametrize("algo", [name for name in MODEL_FREE if name != "ppo-saute"])
def test_no_method_holds_on_to_a_changeable_value(tmp_path, algo):
    """Changing every one at step 0 must give what planning with them gives."""
    kind = METHODS[algo].settings
    changed = {
        key: value + 1 if isinstance(value, int) else value * 0.9 + 0.01
        for key in kind.changeable()
        if (value := getattr(kind(), key)) is not None
    }
    trainer = trainer_for(tmp_path / "live", algo, steps=72, cost_limit=50)
    trainer.set(cost_limit=3, **changed)
    trainer.run()
    planned = train(tmp_path / "planned", algo, steps=72, settings=changed)
    assert last_policy(tmp_path / "live") == last_policy(planned.path)


def test_sautes_budget_follows_the_limit_from_the_next_update():
    with trainer_for(algo="ppo-saute") as trainer:
        trainer.set(cost_limit=8, cost_margin=0.5)
        assert advance(trainer, 1).algorithm.policy.budget.tolist() == [4]


def test_a_change_is_recorded_with_its_step_and_holds_from_there(tmp_path):
    trainer = advance(trainer_for(tmp_path), 3)
    trainer.set(lr="1e-30")
    trainer.set(cost_limit=5, critic_lr=trainer.settings.critic_lr)
    weights = trainer.algorithm.policy.weights()["net.weight0"]
    assert trainer.run().cost_limit == [5]
    run = RunFolder(tmp_path)
    assert run.record().changes == [Change(env_steps=72, values={"lr": 1e-30, "cost_limit": [5]})]
    assert run.progress().cost_limit.tolist() == [3, 5, 5, 5]
    assert (trainer.algorithm.policy.weights()["net.weight0"] == weights).all()


def test_a_new_limit_re_judges_the_best_checkpoint_at_once(tmp_path):
    trainer = trainer_for(tmp_path, cost_limit=100, settings={"lr": 0.01})
    epochs = [next(trainer) for _ in range(3)]
    thrifty = min(epochs, key=lambda epoch: epoch.select_cost_high)
    rich = max(epochs, key=lambda epoch: epoch.select.reward)
    assert thrifty is not rich
    for limit, winner in ((thrifty.select_cost_high, thrifty), (100, rich)):
        trainer.set(cost_limit=limit)
        assert load_tree(tmp_path / "best.safetensors")["env_steps"] == winner.env_steps
    trainer.close()


@pytest.mark.parametrize("algo", ["ppo-lag", "sac-lag"])
def test_resume_and_reproduce_replay_changes_and_a_stop(tmp_path, algo):
    live = tmp_path / "live"
    advance(trainer_for(live, algo), 1).close()
    trainer = advance(trainer_for(live, algo), 1)
    trainer.set(lr=0.02, cost_limit=1)
    advance(trainer, 3).set(cost_margin=0.5)
    killed = shutil.copytree(live, tmp_path / "killed")  # Its checkpoint precedes both changes.
    advance(trainer, 2).stop()
    assert (trainer.result.env_steps, trainer.result.training.stop_reason) == (168, "stopped")
    advance(trainer_for(killed, algo), 6).stop()
    assert_same_run(live, killed)
    assert reproduce(RunFolder(live), tmp_path / "again").numbers == []


def test_hooks_that_ask_again_after_a_resume_change_nothing_twice(tmp_path):
    alone = train(tmp_path / "alone", hooks=Halving())
    advance(trainer_for(tmp_path / "a", hooks=Halving()), 2).close()
    with advance(trainer_for(tmp_path / "a", hooks=Halving()), 3):
        killed = shutil.copytree(tmp_path / "a", tmp_path / "killed")
    assert train(killed, hooks=Halving()).record().changes == alone.record().changes
    assert alone.result().cost_limit == [3 / 2**8]
    assert_same_run(alone.path, killed)
    assert reproduce(alone, tmp_path / "again").numbers == []


@pytest.mark.parametrize(("steps", "rows"), [(0, [0]), (1, [24]), (2, [48, 48]), (4, [48, 96])])
def test_a_stop_checks_the_last_policy_once(tmp_path, steps, rows):
    trainer = advance(trainer_for(tmp_path / "a", settings={"checks": 2}), steps)
    trainer.stop()
    progress = RunFolder(tmp_path / "a").progress()
    assert trainer.done and progress.env_steps.tolist() == rows
    assert progress.feasible.notna().tolist() == [False] * (len(rows) - 1) + [True]
    assert reproduce(RunFolder(tmp_path / "a"), tmp_path / "again").numbers == []
    with pytest.raises(UsageError, match="has finished"):
        trainer.set(lr=1)


def test_stops_by_a_hook_and_by_stop_fn_are_reproduced(tmp_path):
    class Stop(Hooks):
        def after_collection(self, trainer, episodes):
            if trainer.env_steps == 72:
                trainer.stop()

    hooked = train(tmp_path / "hooked", hooks=Stop())
    decided = train(tmp_path / "decided", stop_fn=lambda reward, cost: True)
    assert (hooked.result().training.updates, decided.result().env_steps) == (3, 48)
    for run in (hooked, decided):
        assert reproduce(run, run.path.with_suffix(".again")).numbers == []


def test_a_hook_cannot_checkpoint_half_a_step(tmp_path):
    class Close(Hooks):
        def after_collection(self, trainer, episodes):
            trainer.close()

    with pytest.raises(UsageError, match="call stop"):
        train(tmp_path, hooks=Close())
    assert not RunFolder(tmp_path).checkpoints()


def test_a_bad_change_leaves_the_run_as_it_was(tmp_path):
    trainer = advance(trainer_for(tmp_path / "a"), 2)
    before = contents(tmp_path)
    for values, message in [
        ({"lr": 0.5, "hidden": [4]}, "hidden cannot change"),
        ({"critic_rl": 1}, "Did you mean 'critic_lr'"),
        ({"cost_limit": 1, "lr": -1}, "'lr' cannot be -1"),
        ({"cost_limit": [1, 2]}, "one limit for each of cost"),
    ]:
        with pytest.raises(UsageError, match=message):
            trainer.set(**values)
    assert contents(tmp_path) == before
    trainer.run()
    assert_same_run(tmp_path / "a", train(tmp_path / "b").path)


def test_limits_by_name_may_come_in_any_order():
    with trainer_for(
        cost_limit={"force": 25, "tilt": 5}, task_args={"cost": {"force": 2, "tilt": 1}}
    ) as trainer:
        trainer.set(cost_limit={"tilt": 1, "force": 2})
        assert trainer.cost_limit == [2, 1]


def test_metrics_are_current_and_grouped():
    with trainer_for(task_args={"cost": 1, "reward": 2}) as trainer:
        assert trainer.metrics("select") == {}
        metrics = advance(trainer, 3).metrics()
        assert metrics["train"] == {"episodes": 2, "reward": 20, "cost": 10, "length": 10}
        assert metrics["select"]["cost_high"] == 10 and "critics" in metrics["loss"]
        assert metrics["run"].items() >= {"env_steps": 72, "total_cost": 72, "feasible": 0}.items()
        with pytest.raises(UsageError, match="Did you mean 'loss'"):
            trainer.metrics("losses")


def test_the_policy_can_be_saved_between_any_two_steps(tmp_path):
    trainer = advance(trainer_for(tmp_path / "run"), 3)
    trainer.save_policy(tmp_path / "now")
    trainer.stop()
    now, last = (safebench.load_policy(tmp_path / name, "last") for name in ("now", "run"))
    assert now.act([1, 2]) == last.act([1, 2])


def test_a_schedule_is_the_same_as_making_its_changes_by_hand(tmp_path):
    arguments = {"settings": {"schedule": TIGHTENING}}
    advance(trainer_for(tmp_path / "scheduled", **arguments), 3).close()
    scheduled = train(tmp_path / "scheduled", **arguments)
    by_hand = trainer_for(tmp_path / "by hand")
    for values in TIGHTENING.values():
        by_hand.set(**values)
        advance(by_hand, 3 if values["cost_limit"] > 3 else 2)
    assert scheduled.progress().cost_limit.tolist() == [50, 20, 20, 3]
    assert_same_run(scheduled.path, tmp_path / "by hand")


@pytest.mark.parametrize(
    ("settings", "env_steps"), [({"target_reward": -99}, 192), ({"max_total_cost": 1}, 24)]
)
def test_a_loose_early_limit_neither_stops_nor_judges_a_run(settings, env_steps):
    result = trainer_for(settings=settings | {"schedule": TIGHTENING}, task_args={"cost": 1}).run()
    assert (result.env_steps, result.cost_limit, result.verdict) == (env_steps, [3], "unsafe")


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ({0: {"cost_limit": 50}}, "must end at the run's own"),
        ({"1k": {"lr": 0.1}}, "step 1000 is outside"),
        ({5: {"gamma": 0.5}}, "at step 5: gamma cannot change"),
        ({"lr": {0: 0.1}}, "'schedule' cannot be"),
    ],
)
def test_a_bad_schedule_is_refused_before_training(schedule, message):
    with pytest.raises(UsageError, match=message):
        trainer_for(settings={"schedule": schedule})


def test_a_continued_run_starts_from_its_parents_last_values(tmp_path):
    trainer = advance(trainer_for(tmp_path, settings={"schedule": TIGHTENING}), 7)
    trainer.set(cost_limit=4)
    trainer.run()
    config = plan_continuation(tmp_path, 400).config
    assert (config.cost_limit, config.settings["lr"]) == ([4], 0.01)
    assert not config.settings["schedule"]
