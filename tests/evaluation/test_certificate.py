import hashlib
import json

import pytest

import safebench
from safebench.cli.main import main
from safebench.common.errors import UsageError
from safebench.runs.writer import RunWriter
from tests.support import risky_envs
from tests.support.runs import advance, train, trainer_for


def lottery(out, rate, size=1, **arguments):
    task, args = f"{risky_envs.__file__}:Lottery", {"rate": rate, "size": size}
    return train(out, task=task, task_args=args, **arguments)


@pytest.mark.parametrize(("rate", "status"), [(0.02, 0), (0.2, 1)])
def test_the_command_certifies_only_what_keeps_the_limit(tmp_path, capsys, rate, status):
    run = lottery(tmp_path, rate, cost_limit=0, risk="chance:0.1")
    with RunWriter(run) as writer:
        writer.note("A <note>.")
    assert main(["certify", str(tmp_path), "--json"]) == status
    found = json.loads(capsys.readouterr().out)
    assert found["certified"] == (found["bound"][0] <= 0.1) == (status == 0)
    assert found["bound"][0] > rate and found["notes"] == ["A <note>."]
    assert run.result().verdict == ("safe", "unsafe")[status], "both rest on the same episodes"
    page = (tmp_path / "certificate.html").read_text()
    assert hashlib.sha256(run.policy_file("best").read_bytes()).hexdigest() in page
    for part in ("at most 10% of episodes", "simulator", "95%", "A &lt;note&gt;."):
        assert part in page
    assert found["environment_sha256"] in page and f"with rate={rate}, size=1" in found["claim"]


def test_asking_for_fewer_episodes_does_not_take_back_the_others(tmp_path):
    lottery(tmp_path, 0.3, cost_limit=1, max_cost=1)
    longer = safebench.certify(tmp_path, episodes=900)
    assert safebench.certify(tmp_path, episodes=300) == longer and longer.episodes == 900
    for file in [*tmp_path.glob("evaluations/*"), tmp_path / "episodes.csv"]:
        file.unlink()
    assert safebench.certify(tmp_path, episodes=300) == longer


def test_no_certificate_rests_on_a_guessed_largest_cost(tmp_path):
    lottery(tmp_path, 0, cost_limit=1)
    with pytest.raises(UsageError, match="--max-cost"):
        safebench.certify(tmp_path)
    with pytest.raises(UsageError, match="too far above the limit"):
        safebench.certify(tmp_path, max_cost=1e308)
    assert not (tmp_path / "certificate.json").exists()
    assert safebench.certify(tmp_path, max_cost=50).max_cost == [50]


def test_a_built_in_task_has_a_known_largest_cost(tmp_path):
    run = train(tmp_path, task="SafetyPointCircle1-v0", task_args={"max_episode_steps": 7})
    score, found = run.result().scores[0], safebench.certify(tmp_path)
    assert (score.largest_cost, score.largest_cost_is) == ([7], "known")
    assert found.certified and found.max_cost == [7]


def test_episodes_that_end_early_show_in_the_score_and_the_certificate(tmp_path, capsys):
    train(tmp_path, task_args={"lengths": [3], "cost": 0}, max_cost=5)
    assert safebench.certify(tmp_path).length == 3
    assert "in a mean of 3 steps" in " ".join((tmp_path / "certificate.html").read_text().split())
    assert main(["evaluate", str(tmp_path)]) == 0
    assert "episodes of 3 steps: reward" in capsys.readouterr().out


def test_a_cost_above_what_was_given_refutes_it(tmp_path):
    lottery(tmp_path, 0.01, size=5, cost_limit=1)
    assert safebench.certify(tmp_path, max_cost=5, episodes=1000).certified
    found = safebench.certify(tmp_path, max_cost=2, episodes=20)
    assert not found.certified
    assert "cost more than the 2 given" in found.finding


def test_later_episodes_withdraw_a_verdict_and_a_certificate(tmp_path, capsys):
    run = lottery(tmp_path, 0.002, size=1000, cost_limit=1, seed=1)
    assert safebench.certify(tmp_path, max_cost=2).certified, "the user is wrong about the largest"
    assert run.result().verdict == "safe"
    assert main(["evaluate", str(tmp_path), "--episodes", "20000"]) == 0
    assert "is withdrawn" in capsys.readouterr().err
    assert json.loads(run.result_file.read_text())["verdict"] == "unsafe"
    assert not json.loads((tmp_path / "certificate.json").read_text())["certified"]
    assert "Not certified" in (tmp_path / "certificate.html").read_text()
    (row,) = safebench.load_results(tmp_path).leaderboard.itertuples()
    assert row.cost > 1
    assert main(["reproduce", str(tmp_path)]) == 0


def test_a_lost_result_is_restored_with_the_verdict_of_later_episodes(tmp_path):
    given = {"size": 1000, "cost_limit": 1, "seed": 1}
    run = lottery(tmp_path, 0.002, **given)
    assert run.result().verdict != "unsafe"
    assert main(["evaluate", str(tmp_path), "--episodes", "20000"]) == 0
    run.result_file.unlink()
    restored = lottery(tmp_path, 0.002, **given).result()
    assert (restored.verdict, restored.scores[0].episodes) == ("unsafe", 20000)


def test_a_mean_of_exactly_zero_is_never_certified(tmp_path):
    lottery(tmp_path, 0, cost_limit=0)
    found = safebench.certify(tmp_path)
    assert not found.certified
    assert "--risk chance:P" in found.finding


def test_an_unfinished_run_is_refused(tmp_path):
    advance(trainer_for(tmp_path), 2).close()
    with pytest.raises(UsageError, match="has not finished"):
        safebench.certify(tmp_path)


def test_the_last_policy_gets_a_certificate_of_its_own(tmp_path):
    run = lottery(tmp_path, 0, cost_limit=1, max_cost=2)
    safebench.certify(tmp_path)
    assert main(["certify", str(tmp_path), "--policy", "last"]) == 0
    assert main(["evaluate", str(tmp_path), "--policy", "last", "--episodes", "300"]) == 0
    for name, policy in [("certificate", "best"), ("certificate-last", "last")]:
        found = json.loads((tmp_path / f"{name}.json").read_text())
        digest = hashlib.sha256(run.policy_file(policy).read_bytes()).hexdigest()
        assert (found["policy"], found["policy_sha256"]) == (policy, digest)
    assert found["episodes"] == 300
