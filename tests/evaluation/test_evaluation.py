import json
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

import safebench
from safebench.common.errors import UsageError
from safebench.evaluation.certificate import evaluate_run
from safebench.evaluation.evaluator import Evaluator, unpack_policy
from safebench.evaluation.settling import Judge
from safebench.policy.files import read_policy
from safebench.tasks.catalog import resolve_task
from safebench.verdicts.risk import CostRange, Criterion
from tests.support import envs
from tests.support.runs import ENVS, train, trainer_for

IN_A_NEW_PROCESS = """
import sys, safebench
print(safebench.load_policy(sys.argv[1]).act([3, 0.25]).tolist())
assert "torch" not in sys.modules
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train(tmp_path_factory.mktemp("run"), task_args={"span": [2, 5], "peak": 4})


def test_scores_do_not_depend_on_how_wide_training_is():
    """With the learning rate at nothing, both runs score the same policy."""
    frozen = {"lr": 1e-30, "normalize_obs": False, "final_std": None, "report_episodes": 13}
    narrow, wide = (trainer_for(settings=frozen | {"num_envs": n}).run() for n in (1, 12))
    assert narrow.scores == wide.scores


def test_checks_leave_training_as_it_would_be_without_them(tmp_path):
    checked = train(tmp_path / "a").policy_file("last")
    unchecked = train(tmp_path / "b", settings={"select_episodes": 0}).policy_file("last")
    assert checked.read_bytes() == unchecked.read_bytes()


@pytest.mark.parametrize("count", [10, 14])
def test_short_episodes_are_not_over_represented(run, count):
    task = resolve_task(f"{ENVS}:Dial", {"lengths": [2, 20], "span": [2, 5], "cost": 1})
    with closing(Evaluator(task, 0, "report", count)) as evaluator:
        episodes = evaluator.run(unpack_policy(read_policy(run.path)), "greedy")
    about = {"engine": "custom", "policy": "best", "actions": "greedy", "policy_env_steps": 0}
    score = Judge(Criterion("mean", [10]), CostRange([0], [20])).score(episodes, (), **about)
    assert (score.episodes, score.length, score.cost) == (count, 11, [11])
    assert (score.share_over_limit, score.cost_worst_tenth) == (0.5, [20])


def test_a_safe_mean_with_unsafe_samples_gets_both_figures():
    scores = trainer_for(cost_limit=1, steps=24, settings={"report_episodes": 60}).run().scores
    assert {(score.policy, score.actions): score.verdict for score in scores} == {
        ("best", "greedy"): "safe",
        ("best", "sampled"): "unsafe",
        ("last", "greedy"): "safe",
        ("last", "sampled"): "unsafe",
    }


def test_a_held_out_variant_is_used_for_checks_and_scores_alone(tmp_path):
    episodes = train(tmp_path, settings={"eval_task_args": {"lengths": [4]}}).episodes()
    lengths = episodes.groupby("phase").length.mean().to_dict()
    assert lengths == {"train": 10, "select": 4, "report": 4}


def test_evaluating_again_gives_the_recorded_scores_and_saves_them(run):
    for score in run.result().scores:
        _, evaluation = evaluate_run(run, policy=score.policy, actions=score.actions)
        assert evaluation.score == score and evaluation in run.evaluations()


@pytest.mark.parametrize(
    ("algo", "env", "task_args", "settings"),
    [
        ("ppo", "Dial", {"span": [2, 5]}, {"history": 3}),
        ("ppo-saute", "Dial", {"cost": 0.2}, {}),
        ("ppo-lag", "Switches", {}, {}),
        ("sac-lag", "Dial", {"span": [2, 5]}, {"history": 2}),
    ],
)
def test_the_loaded_policy_replays_the_report_episodes(tmp_path, algo, env, task_args, settings):
    limited = task_args | {"max_episode_steps": 7}
    rows = train(tmp_path, algo, env, settings, task_args=limited).episodes()
    reported = rows[(rows.policy == "best") & (rows.actions == "greedy")]
    policy, environment = safebench.load_policy(tmp_path), getattr(envs, env)(**task_args)
    rewards = []
    for seed in reported.seed:
        policy.reset()
        obs, info = environment.reset(seed=seed)
        for _ in range(7):
            obs, reward, _, _, info = environment.step(policy.act(obs, info.get("cost")))
            rewards.append(reward)
    assert np.reshape(rewards, (3, 7)).sum(axis=1) == pytest.approx(reported.reward, rel=1e-6)


def test_the_policy_file_alone_acts_alike_in_a_new_process(run, tmp_path):
    (file := tmp_path / "policy").write_bytes(run.policy_file("best").read_bytes())
    printed = subprocess.check_output([sys.executable, "-c", IN_A_NEW_PROCESS, file])
    assert json.loads(printed) == safebench.load_policy(run.path).act([3, 0.25]).tolist()


def test_sampled_actions_follow_their_seed(run):
    policy, actions = safebench.load_policy(run.path), []
    for seed in (1, 1, 2):
        policy.reset(seed)
        actions.append([policy.act([0, 0], sample=True).item() for _ in range(5)])
    assert actions[0] == actions[1] != actions[2]


@pytest.mark.parametrize(("obs", "message"), [([1, 2, 3], "of 2 values"), ([0, np.nan], "NaN")])
def test_a_wrong_observation_is_refused(run, obs, message):
    with pytest.raises(UsageError, match=message):
        safebench.load_policy(run.path).act(obs)


def test_other_files_are_no_policies(run):
    for path in (run.checkpoints()[0], run.record_file, run.path / "absent"):
        with pytest.raises(UsageError, match=path.name):
            safebench.load_policy(path)
