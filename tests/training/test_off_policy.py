import numpy as np
import pytest
import tianshou.trainer

from safebench.runs.folder import RunFolder
from safebench.runs.trees import load_tree
from tests.support.runs import advance, assert_same_run, train, trainer_for


@pytest.mark.parametrize(
    ("ratio", "block", "expected"),
    [(1, 2, 20), (0.1, 2, 2), (0.35, 6, 7), (0.35, 50, 7), (3.5, 50, 70), (0.01, 2, 0)],
)
def test_any_ratio_of_updates_is_met_in_single_steps_or_blocks(ratio, block, expected):
    """20 of the 50 steps come after the warm-up."""
    settings = {"updates_per_step": ratio, "collect_steps": block, "warmup_steps": 30}
    settings |= {"epochs": 1, "checks": 1}
    trainer = trainer_for(algo="ddpg", steps=50, settings=settings)
    assert isinstance(trainer, tianshou.trainer.OffPolicyTrainer)
    assert trainer.run().training.updates == trainer.algorithm.updates == expected


def test_warm_up_acts_uniformly_for_exactly_its_steps_and_then_the_policy_does():
    settings = {"warmup_steps": 300, "collect_steps": 200, "exploration_noise": 0, "lr": 1e-9}
    with trainer_for(algo="ddpg", steps=800, settings=settings) as trainer:
        assert advance(trainer, 1).metrics("run")["updates"] == 0
        actions = advance(trainer, 2).collector.buffer.act[: trainer.env_steps, 0]
    assert np.histogram(actions[:300], 3, (-1, 1))[0] == pytest.approx([100] * 3, abs=25)
    assert np.abs(actions[300:]).max() < 0.1


def test_a_run_with_random_warm_up_repeats_exactly(tmp_path):
    assert_same_run(train(tmp_path / "a", "cvpo").path, train(tmp_path / "b", "cvpo").path)


def test_replay_keeps_the_newest_transitions_and_is_dropped_at_the_end(tmp_path):
    settings, task = {"replay_size": 20}, {"lengths": [500]}
    trainer = advance(trainer_for(tmp_path, "td3", settings=settings, task_args=task), 1)
    assert trainer.collector.buffer.sample(0)[0].obs[:, 0].tolist() == [*range(2, 12)] * 2
    trainer.stop()
    (checkpoint,) = RunFolder(tmp_path).checkpoints()
    assert load_tree(checkpoint)["state"]["buffer"] is None


def test_observation_statistics_count_each_step_once_and_are_saved_with_the_policy(tmp_path):
    run = train(tmp_path, "sac", steps=200, settings={"replay_size": 50})
    weights = load_tree(run.policy_file("last"))["weights"]
    assert weights["normalizer.mean"][0] == pytest.approx(4.5)
    assert weights["normalizer.variance"][0] == pytest.approx(np.arange(10).var())
