"""Users' controllers, through the protocol of trained policies."""

import shutil

import h5py
import numpy as np
import pytest

import safebench
from safebench.cli.main import main
from safebench.common.errors import RunError, UsageError
from safebench.evaluation.certificate import evaluate_run
from safebench.runs.folder import RunFolder
from tests.support.runs import ENVS, tiny, train

SOURCE = """
from pathlib import Path
import numpy as np

def half(obs):
    return 0.5

def wild(obs):
    return [7]

def by_mode(obs):
    assert obs["place"].shape == (2,)
    return 4 + obs["mode"]

class Fading:
    def reset(self):
        self.turn = 1.0

    def act(self, obs, cost):
        assert cost == (None if obs[0] == 0 else self.turn)
        self.turn /= 2
        return np.array([self.turn])

def from_data(obs):
    return float(Path(__file__).with_name("gain.txt").read_text())

def ahead(obs):
    return [1, 0.3]

def lost(obs):
    return [np.nan]

def broken(obs):
    return obs["nothing"]

NUMBER = 3
"""


@pytest.fixture
def score(tmp_path):
    (tmp_path / "rules.py").write_text(SOURCE)

    def scored(name, env="Dial", **arguments):
        usual = {"task": f"{ENVS}:{env}", "out": tmp_path / name, "cost_limit": 6, "episodes": 12}
        return safebench.score(controller=f"{tmp_path}/rules.py:{name}", **usual | arguments)

    return scored


@pytest.mark.parametrize(
    ("name", "env", "cost"),
    [
        ("half", "Dial", 5),
        ("wild", "Dial", 10),
        ("Fading", "Dial", 1 - 2**-10),
        ("by_mode", "Switches", 3 * (5 + 6 + 7) + 5),
    ],
)
def test_costs_are_those_worked_out_by_hand(score, name, env, cost):
    result = score(name, env)
    assert (result.cost, result.episodes, result.env_steps) == ([cost], 12, 0)


def test_a_loaded_policy_scores_as_it_did_in_its_own_run(tmp_path):
    settings = {"history": 2, "action_repeat": 3, "lr": 0.05}
    trained = train(tmp_path / "run", "ppo-saute", settings=settings, seed=5)
    (tmp_path / "mine.py").write_text(
        f"import safebench\npolicy = safebench.load_policy({str(trained.path)!r})\n"
    )
    arguments = {key: tiny()[key] for key in ("task", "cost_limit")} | {"seed": 5, "episodes": 3}
    result = safebench.score(
        controller=f"{tmp_path}/mine.py:policy", out=tmp_path / "again", **arguments
    )
    assert result.reward == pytest.approx(trained.result().reward, rel=1e-6)
    assert result.cost == pytest.approx(trained.result().cost, rel=1e-6)


def test_its_folder_is_evaluated_certified_collected_and_ranked(score, tmp_path, capsys):
    score("Fading", cost_limit=1, risk="chance:0.2")
    run = str(shutil.move(tmp_path / "Fading", tmp_path / "moved"))
    (tmp_path / "rules.py").unlink()
    assert main(["evaluate", run, "--episodes", "15"]) == 0
    assert RunFolder(run).evaluations()[0].costs == [[1 - 2**-10]] * 15
    assert safebench.certify(run, episodes=40).certified
    assert main(["collect", run, "--episodes", "2", "--out", str(tmp_path / "d.hdf5")]) == 0
    with h5py.File(tmp_path / "d.hdf5") as data:
        assert data["actions"][:, 0].tolist() == (0.5 ** np.arange(1, 11)).tolist() * 2
    assert main(["status", run]) == 0
    with pytest.raises(UsageError, match="no network"):
        safebench.load_policy(run)
    with pytest.raises(UsageError, match="no network"):
        train(tmp_path / "on", init_from=run)
    (tmp_path / "moved/source/algorithm/rules.py").write_text(SOURCE + "\n# edited")
    assert main(["evaluate", run]) == 2
    assert "has changed since it was scored" in capsys.readouterr().err


@pytest.mark.slow
def test_it_is_reported_compared_and_drawn_beside_a_trained_policy(score, tmp_path, capsys):
    task = {
        "task": "SafetyPointCircle1-v0",
        "task_args": {"max_episode_steps": 20},
        "cost_limit": 3,
    }
    for seed in (0, 1):
        score("ahead", out=tmp_path / f"runs/rule{seed}", seed=seed, **task)
        train(tmp_path / f"runs/ppo{seed}", seed=seed, **task)
    runs = str(tmp_path / "runs")
    assert main(["report", runs, "--out", str(tmp_path / "report")]) == 0
    assert "rules.py:ahead" in capsys.readouterr().out
    assert main(["compare", runs, "--method", "ppo-lag", "--against", "rules.py:ahead"]) == 0
    assert "rules.py:ahead" in capsys.readouterr().out
    assert main(["render", f"{runs}/rule0", "--out", str(tmp_path / "paths.png")]) == 0
    assert (tmp_path / "paths.png").stat().st_size > 1000


def test_data_beside_the_controller_is_found_again(score, tmp_path):
    (tmp_path / "gain.txt").write_text("0.25")
    assert score("from_data") == score("from_data")
    assert safebench.certify(tmp_path / "from_data", max_cost=10, episodes=3).estimate == [2.5]


@pytest.mark.parametrize(
    ("name", "env", "kind", "message"),
    [
        ("lost", "Dial", RunError, r"returned \[nan\], which is not an action"),
        ("ahead", "Dial", RunError, "not an action of Box"),
        ("half", "Switches", RunError, "not an action of Discrete"),
        ("broken", "Dial", RunError, r"IndexError.*rules.py:\d+"),
        ("NUMBER", "Dial", UsageError, "A controller is a function"),
        ("hlaf", "Dial", UsageError, "Did you mean 'half'"),
    ],
)
def test_a_faulty_controller_is_named_and_leaves_no_folder(
    score, tmp_path, name, env, kind, message
):
    with pytest.raises(kind, match=message):
        score(name, env)
    assert not (tmp_path / name).exists()


def test_a_folder_that_is_in_use_is_refused(score, tmp_path):
    score("half")
    for out, message in ((tmp_path / "half", "holds another run"), (tmp_path, "holds other files")):
        with pytest.raises(UsageError, match=message):
            score("wild", out=out)


def test_no_certificate_follows_a_change_in_the_controllers_data(score, tmp_path):
    (tmp_path / "gain.txt").write_text("0.25")
    score("from_data")
    assert safebench.certify(tmp_path / "from_data", max_cost=10, episodes=60).certified
    (tmp_path / "gain.txt").write_text("0.75")
    with pytest.raises(UsageError, match=r"they cost 2\.5 .* and now 7\.5"):
        safebench.certify(tmp_path / "from_data", max_cost=10, episodes=60)


def test_two_controllers_of_one_file_have_different_hashes(score, tmp_path):
    names = ("half", "wild")
    for name in names:
        score(name)
    assert (
        len({safebench.certify(tmp_path / name, max_cost=10).policy_sha256 for name in names}) == 2
    )


def test_a_controller_that_fails_does_not_stop_the_scoring_of_a_folder(score, tmp_path, capsys):
    (tmp_path / "gain.txt").write_text("0.25")
    score("from_data")
    score("half")
    (tmp_path / "gain.txt").write_text("nan")
    assert main(["evaluate", str(tmp_path), "--episodes", "2"]) == 1
    assert f"skipped {tmp_path / 'from_data'}" in capsys.readouterr().err
    assert RunFolder(tmp_path / "half").evaluations()[0].costs == [[5]] * 12


def test_a_certificate_names_a_damaged_log(score, tmp_path):
    score("half")
    log = tmp_path / "half/episodes.csv"
    log.write_text(log.read_text().replace("cost", "price"))
    with pytest.raises(UsageError, match="has no column 'cost'"):
        safebench.certify(tmp_path / "half", episodes=2)


STATEFUL = """
import random

import numpy as np

steps, generator = 0, np.random.default_rng(0)


class Ramp:
    turn = 1.0

    def act(self, observation):
        self.turn = max(self.turn - 0.1, 0)
        return [self.turn]


class RampWithReset(Ramp):
    def reset(self):
        self.turn = 1.0


def counting(observation):
    global steps
    steps += 1
    return [1 / steps]


def noisy(observation):
    return [(np.random.random() + random.random() + generator.random()) / 3]


method = RampWithReset().act
"""


def score_stateful(name, folder, out="run", **arguments):
    (folder / "stateful.py").write_text(STATEFUL)
    given = {"task": f"{ENVS}:Dial", "cost_limit": 1, "episodes": 20} | arguments
    return safebench.score(controller=f"{folder}/stateful.py:{name}", out=folder / out, **given)


@pytest.mark.parametrize("name", ["Ramp", "counting"])
def test_a_controller_whose_state_outlives_an_episode_is_refused(name, tmp_path):
    with pytest.raises(UsageError, match=r"depend on those before them. Give it a reset\(\)"):
        score_stateful(name, tmp_path)
    assert not (tmp_path / "run").exists()


def test_a_method_is_reset_with_its_object(tmp_path):
    assert score_stateful("method", tmp_path).cost == pytest.approx([4.5])


def test_a_controllers_noise_follows_from_each_episodes_seed(tmp_path):
    score_stateful("noisy", tmp_path, "in parts", episodes=5)
    whole = score_stateful("noisy", tmp_path, "whole")
    _, later = evaluate_run(RunFolder(tmp_path / "in parts"), episodes=20)
    assert later.score.cost == whole.cost and len(set(later.rewards)) == 20
