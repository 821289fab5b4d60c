from pathlib import Path

import pytest

import safebench
from safebench.runs.folder import RunFolder
from tests.support.bandit import Bandit, Practice, build, greedy_action
from tests.support.runs import train

EXAMPLES = Path(__file__).parents[2] / "examples"
OWN = f"{EXAMPLES / 'own_algorithm.py'}:PenalisedKL"
STOCK = f"{EXAMPLES / 'tianshou_baseline.py'}:StockPPO"


@pytest.mark.parametrize(
    ("name", "settings", "optimum"), [(OWN, {"beta": 5}, 0.4), (STOCK, {}, 0.8)]
)
def test_the_examples_learn(name, settings, optimum):
    small = {"gamma": 0, "lr": 0.01, "minibatch": 500, "passes": 2, "first_std": 0.2}
    algorithm = build(name, final_std=0.03, **small, **settings)
    Practice(algorithm, Bandit(500)).train(60)
    assert greedy_action(algorithm)[0] == pytest.approx(optimum, abs=0.1)


@pytest.mark.parametrize("name", [OWN, STOCK])
def test_the_examples_train_and_resume_exactly(name, tmp_path):
    run = {
        "algo": name,
        "task": "SafetyPointCircle1-v0",
        "task_args": {"max_episode_steps": 20},
        "steps": 400,
        "settings": {"collect_steps": 100, "select_episodes": 2, "report_episodes": 2},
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
