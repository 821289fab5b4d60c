"""Run folders of format 1 open and resume for ever."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import safebench
from safebench.evaluation.certificate import evaluate_run
from safebench.evaluation.evaluator import Evaluator, unpack_policy
from safebench.planning.options import RunOptions
from safebench.planning.plan import plan_continuation, stored_plan, task_of
from safebench.policy.files import read_policy
from safebench.runs.folder import RunFolder
from safebench.training.api import train_folder, train_plan
from safebench.training.goals import GoalsResult
from tests.support.runs import train

EXAMPLES = Path(__file__).parents[2] / "examples"
SAMPLES = Path(__file__).with_name("format_1")


@pytest.fixture
def samples(tmp_path):
    return shutil.copytree(SAMPLES, tmp_path / "samples")


def test_a_finished_run_opens_and_its_policy_scores_as_it_did(samples):
    run = RunFolder(samples / "goals/finished")
    result, (saved,) = run.result(), run.evaluations()
    assert (result.env_steps, result.cost_limit) == (192, [2])
    assert run.record().changes[0].env_steps == 48
    assert run.progress().cost_limit.tolist() == [3, 2, 2, 2]
    with closing(Evaluator(task_of(stored_plan(run)), 0, "report", 2)) as evaluator:
        played = evaluator.play(unpack_policy(read_policy(run.path)), np.array(saved.seeds))
    assert played.reward == pytest.approx(saved.rewards, rel=1e-3)
    assert evaluate_run(run, episodes=5)[1].rewards[:2] == pytest.approx(saved.rewards)
    assert safebench.load_policy(run.path, "last").act([0] * 28).shape == (2,)
    joint = GoalsResult.model_validate_json((samples / "goals/goals.json").read_bytes())
    assert joint.goals["finished"].reward == result.reward


def test_a_finished_run_can_be_continued(samples):
    plan = plan_continuation(samples / "goals/finished", 240)
    assert train_plan(plan, RunFolder(samples / "longer"), RunOptions()).training.updates == 10


@pytest.mark.parametrize("algo", ["ppo-lag", "sac-lag"])
def test_an_unfinished_run_resumes_from_its_checkpoint(samples, algo):
    run = RunFolder(samples / algo)
    rows = run.progress_log.rows()
    result = train_folder(run.path)
    assert (result.env_steps, result.training.episodes, result.cost_limit) == (192, 18, [2])
    assert [stretch.from_env_steps for stretch in run.record().stretches] == [0, 72]
    assert run.progress_log.rows()[0].items() >= rows[0].items()
    (note,) = run.record().notes
    assert "resumed under the corrected revision" in note


@pytest.mark.parametrize("algo", ["td3-lag", f"{EXAMPLES}/one_change.py:CautiousPPO"])
def test_a_run_from_before_a_setting_was_declared_is_the_same_run(algo, tmp_path):
    run = train(tmp_path, algo)
    before, record = run.record().config, json.loads(run.record_file.read_text())
    del record["config"]["settings"]["log_kd"], record["config"]["settings"]["record_info"]
    run.record_file.write_text(json.dumps(record))
    assert run.record().config.identity() == before.identity()
