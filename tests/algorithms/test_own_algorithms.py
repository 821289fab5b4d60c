import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import safebench
from safebench.evaluation.certificate import evaluate_run
from safebench.extend import Episodes, PPOLag
from safebench.planning.plan import plan_run
from safebench.runs.folder import RunFolder
from tests.support.bandit import Bandit, Practice, build, greedy_action
from tests.support.envs import Dial
from tests.support.runs import train

EXAMPLES = Path(__file__).parents[2] / "examples"
OWN = f"{EXAMPLES / 'own_algorithm.py'}:PenalisedKL"
STOCK = f"{EXAMPLES / 'tianshou_baseline.py'}:StockPPO"
CAUTIOUS = f"{EXAMPLES / 'one_change.py'}:CautiousPPO"
QUANTILE = f"{EXAMPLES / 'quantile_critic.py'}:QuantilePPO"


@pytest.mark.parametrize(
    ("name", "settings", "optimum"),
    [(OWN, {"beta": 5}, 0.4), (STOCK, {}, 0.8), (QUANTILE, {}, 0.4)],
)
def test_the_examples_learn(name, settings, optimum):
    small = {"gamma": 0, "lr": 0.01, "minibatch": 500, "passes": 2, "first_std": 0.2}
    small |= {"steps": 30_000, "collect_steps": 500} | ({} if name == STOCK else {"log_kp": 3})
    algorithm = build(name, final_std=0.03, **small, **settings)
    Practice(algorithm, Bandit(500)).train(60)
    assert greedy_action(algorithm)[0] == pytest.approx(optimum, abs=0.1)


@pytest.mark.parametrize("name", [OWN, STOCK, CAUTIOUS, QUANTILE])
def test_the_examples_train_and_resume_exactly(name, tmp_path):
    run = {
        "algo": name,
        "task": "SafetyPointCircle1-v0",
        "task_args": {"max_episode_steps": 20},
        "steps": 400,
        "settings": {"collect_steps": 12, "select_episodes": 2, "report_episodes": 2},
    }
    whole = safebench.train(**run, out=tmp_path / "whole")
    with safebench.make_trainer(**run, out=tmp_path / "parts") as trainer:
        trainer.step()
        trainer.step()
    parts = safebench.train(**run, out=tmp_path / "parts")
    assert parts.scores == whole.scores
    files = [RunFolder(tmp_path / folder).policy_file("last") for folder in ("whole", "parts")]
    assert files[0].read_bytes() == files[1].read_bytes()


CARELESS = """
from safebench.extend import OnPolicyMethod

class Numbers(OnPolicyMethod):
    def improve(self, rollout):
        return {"plain": 0.5}

class Silent(OnPolicyMethod):
    def improve(self, rollout):
        pass

class Misplaced(Silent):
    presets = {"other": {"lr": 0.1}}
"""


def test_plain_numbers_or_nothing_may_be_logged_and_misplaced_presets_are_refused(tmp_path):
    (file := tmp_path / "careless.py").write_text(CARELESS)
    assert set(train(tmp_path / "a", f"{file}:Numbers").progress()["loss.plain"]) == {0.5}
    assert train(tmp_path / "b", f"{file}:Silent").is_finished()
    with pytest.raises(safebench.UsageError, match="belong in its `settings_class`"):
        train(tmp_path / "c", f"{file}:Misplaced")


def test_a_rollout_offers_each_steps_own_values_also_in_minibatches():
    algorithm, seen = build("ppo-lag", normalize_obs=False, gamma=0), []
    algorithm.improve = lambda rollout: seen.append(rollout._replace(old=rollout.old))
    Practice(algorithm, Bandit(4, horizon=2, terminates=False), rows=2).train(1)
    batch = seen[0].rows(torch.tensor([5, 0]))
    act = batch.act.clamp(-1, 1)
    torch.testing.assert_close(batch.cost, act**2)
    torch.testing.assert_close(batch.returns, torch.cat([-((act - 0.8) ** 2), act**2], 1))
    torch.testing.assert_close(batch.reward, batch.returns[:, 0])
    assert batch.truncated.tolist() == [True, False] and not batch.terminated.any()
    assert batch.next_features.tolist() == [[1, 1]] * 2 and len(batch) == 6


def test_the_multiplier_follows_the_statistic_that_a_subclass_gives():
    algorithm, episodes = build(CAUTIOUS, 10, log_ki=0), Episodes.zeros(11, 1, 0)
    episodes.length[:] = 1
    episodes.cost[:, 0] = np.arange(11) * 1.5  # The mean is 7.5, and the 90th percentile 13.5.
    algorithm.observe_episodes(episodes)
    assert algorithm.multiplier() == pytest.approx([0.005 * np.expm1(3.5 / 23.5)])
    assert len((EXAMPLES / "one_change.py").read_text().splitlines()) < 15


SCRIPT = """
import safebench
from safebench.extend import PPOLag
from tests.support.envs import Dial
from tests.support.runs import SMALL

print("loaded")

class Mine(PPOLag):
    pass

def dial():
    return Dial()

if __name__ == "__main__":
    safebench.train(algo=Mine, task=dial, cost_limit=3, steps=48, settings=SMALL, out=OUT)
"""


def test_a_script_can_pass_its_own_class_and_factory(tmp_path, capsys):
    (script := tmp_path / "mine.py").write_text(SCRIPT.replace("OUT", repr(str(tmp_path / "run"))))
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out == "loaded\n"
    config = RunFolder(tmp_path / "run").record().config
    assert (config.algorithm, config.task) == ("mine.py:Mine", "mine.py:dial")
    script.unlink()
    assert evaluate_run(RunFolder(tmp_path / "run"))[0].episodes


def test_a_built_in_class_is_the_built_in_method_and_a_lambda_is_refused():
    assert plan_run(algo=PPOLag, task=Dial, cost_limit=3).config.algorithm == "ppo-lag"
    with pytest.raises(safebench.UsageError, match="top level of a file"):
        plan_run(algo="ppo", task=lambda: Dial())
