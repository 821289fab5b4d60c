import hashlib
import json

import numpy as np
import pytest

import safebench
from safebench.cli.main import main
from safebench.errors import UsageError
from safebench.evaluation.certificate import examine
from safebench.risk import Criterion
from tests.support import risky_envs
from tests.support.runs import advance, train, trainer_for


def lottery(out, rate, size=1, **arguments):
    task, args = f"{risky_envs.__file__}:Lottery", {"rate": rate, "size": size}
    return train(out, task=task, task_args=args, **arguments)


@pytest.mark.parametrize(("rate", "status"), [(0.02, 0), (0.2, 1)])
def test_the_command_certifies_only_what_keeps_the_limit(tmp_path, capsys, rate, status):
    run = lottery(tmp_path, rate, cost_limit=0, risk="chance:0.1")
    assert main(["certify", str(tmp_path), "--json"]) == status
    found = json.loads(capsys.readouterr().out)
    assert found["certified"] == (found["bound"][0] <= 0.1) == (status == 0)
    assert found["bound"][0] > rate
    page = (tmp_path / "certificate.html").read_text()
    assert hashlib.sha256(run.policy_file("best").read_bytes()).hexdigest() in page
    for part in ("at most 10% of episodes", "simulator", "95%", found["environment_sha256"]):
        assert part in page


def test_asking_again_plays_the_same_episodes(tmp_path):
    lottery(tmp_path, 0.3, cost_limit=1)
    first = safebench.certify(tmp_path, episodes=300)
    safebench.certify(tmp_path, episodes=900)
    assert safebench.certify(tmp_path, episodes=300) == first
    (tmp_path / "certificate.safetensors").unlink()
    safebench.certify(tmp_path, episodes=100)
    assert safebench.certify(tmp_path, episodes=300) == first


def test_a_cost_above_what_was_assumed_refutes_the_assumption(tmp_path):
    lottery(tmp_path, 0.01, size=5, cost_limit=1)
    assert safebench.certify(tmp_path, max_cost=5, episodes=1000).certified
    found = safebench.certify(tmp_path, max_cost=2, episodes=20)
    assert not found.certified
    assert "cost 5, which is more than was assumed" in found.finding


def test_a_mean_of_exactly_zero_is_never_certified(tmp_path):
    lottery(tmp_path, 0, cost_limit=0)
    found = safebench.certify(tmp_path)
    assert not found.certified
    assert "--risk chance:P" in found.finding


def test_an_unfinished_run_is_refused(tmp_path):
    advance(trainer_for(tmp_path), 2).close()
    with pytest.raises(UsageError, match="has not finished"):
        safebench.certify(tmp_path)


def test_a_policy_just_over_its_limit_is_seldom_certified_at_any_episode_count():
    criterion, lucky = Criterion("chance:0.1", [0]), 0
    for costs in (np.random.default_rng(0).random((40, 1000, 1)) < 0.102).astype(float):
        tries = (
            examine(criterion, lambda _, c=costs: c, [1], costs[:1], episodes=count)[2]
            for count in range(50, 1001, 50)
        )
        lucky += None in tries
    assert lucky <= 2
