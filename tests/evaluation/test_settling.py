"""A verdict is played for until it is settled, in proportion to the run."""

import json

import numpy as np
import pytest

import safebench
from safebench.cli.main import main
from safebench.common.errors import UsageError
from safebench.data.episodes import Episodes
from safebench.evaluation import evaluator
from safebench.evaluation.certificate import evaluate_run
from safebench.evaluation.settling import Judge
from safebench.harness.status import read_state
from safebench.planning.plan import plan_run
from safebench.runs.folder import RunFolder
from safebench.verdicts.risk import CostRange, Criterion
from tests.support import risky_envs
from tests.support.runs import ENVS, MANY, train

LOTTERY = f"{risky_envs.__file__}:Lottery"


def settled(rate, risk="chance:0.1", limit=0, steps=10**6, length=1):
    random, judge = np.random.default_rng(0), Judge(Criterion(risk, [limit]), CostRange([0], [1]))

    def play(count):
        episodes = Episodes.zeros(count, 1, 0)
        episodes.cost[:, 0], episodes.length[:] = random.random(count) < rate, length
        return episodes

    played = judge.settle(Episodes.zeros(0, 1, 0), play, 20, steps)
    return judge.criterion.verdict(judge.bounds(played.cost)), len(played)


@pytest.mark.parametrize(("rate", "verdict"), [(0.08, "safe"), (0.125, "unsafe")])
def test_it_plays_on_until_a_bound_decides(rate, verdict):
    found, episodes = settled(rate)
    assert found == verdict and 200 < episodes < 10_000


def test_it_stops_at_its_budget_and_where_more_would_not_help():
    assert settled(0.1, steps=1000, length=10) == ("borderline", 100)
    verdict, episodes = settled(0.1)
    assert verdict == "borderline" and episodes < 50_000, "both bounds are near the limit"
    assert settled(0, "chance:0.0001", steps=1000) == ("borderline", 20)
    assert settled(0, "mean") == ("borderline", 20)


def test_a_final_score_is_settled_and_evaluate_takes_the_same_course(tmp_path):
    task = {"task": LOTTERY, "task_args": {"rate": 0.05}, "cost_limit": 0, "risk": "chance:0.1"}
    open_ended = train(tmp_path / "a", settings={"settle_steps": 10_000}, **task).result()
    fixed = train(tmp_path / "b", **task)
    assert [score.episodes for score in fixed.result().scores] == [3] * 4
    assert open_ended.verdict == "safe" and open_ended.score("best", "sampled").episodes == 3
    assert evaluate_run(fixed)[1].score == open_ended.scores[0] == fixed.result().scores[0]


def test_a_stored_verdict_gives_way_to_a_longer_evaluation_beside_it(tmp_path):
    """Release 0.2 left `result.json` as it was."""
    run = train(tmp_path, task=LOTTERY, task_args={"rate": 0.5}, cost_limit=0.3)
    first = run.result_file.read_bytes()
    evaluate_run(run, episodes=500)
    run.result_file.write_bytes(first.replace(b'"format": 2', b'"format": 1'))
    assert (run.result().verdict, run.result().episodes) == ("unsafe", 500)


def test_a_stored_safe_under_a_mean_limit_of_zero_is_not_served(tmp_path, caplog):
    run = train(tmp_path, task_args={"cost": 0}, cost_limit=0)
    assert "--risk chance:P" in caplog.text
    old = run.result_file.read_text().replace('"format": 2', '"format": 1')
    run.result_file.write_text(old.replace("borderline", "safe"))
    assert {run.result().verdict, *(s.verdict for s in run.result().scores)} == {"borderline"}


def test_later_sampled_episodes_get_noise_of_their_own(tmp_path):
    run = train(tmp_path, task=LOTTERY)
    evaluate_run(run, actions="sampled", episodes=6)
    rewards = evaluate_run(run, actions="sampled", episodes=9)[1].rewards
    assert len(set(np.round(rewards, 6)) - {0, 1}) == len([r for r in rewards if 0 < r < 1]) > 3


@pytest.mark.parametrize(("given", "says_so"), [({}, True), ({"max_cost": 10}, False)])
def test_safe_says_what_it_assumes_of_a_users_task(given, says_so, tmp_path, capsys):
    for seed in (0, 1):
        train(tmp_path / str(seed), task_args={"cost": 0}, settings=MANY, seed=seed, **given)
    assert main(["evaluate", f"{tmp_path}/0"]) == 0
    for line in (capsys.readouterr().out, read_state(RunFolder(tmp_path / "0")).scores()):
        assert ("assuming that no episode can cost more" in line) == says_so
    (row,) = safebench.load_results(tmp_path).leaderboard.itertuples()
    assert row.verdict == "safe" and ("assumes" in str(row.warnings)) == says_so


def test_a_users_task_needs_a_limit(tmp_path, capsys):
    with pytest.raises(UsageError, match="needs a cost limit"):
        plan_run(algo="ppo-lag", task=f"{ENVS}:Dial")
    suite = {"algorithms": "ppo-lag", "tasks": [f"{ENVS}:Dial", "SafetyPointGoal1-v0"]}
    (tmp_path / "suite.yaml").write_text(json.dumps(suite))
    assert main(["run", str(tmp_path / "suite.yaml"), "--dry-run"]) == 2
    assert capsys.readouterr().err.count("needs a cost limit") == 1


def test_long_episodes_with_no_declared_limit_are_scored_in_proportion():
    task = {"task": f"{ENVS}:Dial", "task_args": {"lengths": [50_000]}, "cost_limit": 1}
    counts = plan_run(algo="ppo-lag", steps=50_000, **task).config.settings
    checks = counts["checks"] * counts["select_episodes"] + 3 * counts["decision_episodes"]
    assert checks + 2 * (counts["report_episodes"] + counts["sampled_episodes"]) <= 20


def test_long_scoring_shows_its_progress(tmp_path, monkeypatch, capsys):
    run = train(tmp_path)
    monkeypatch.setattr(evaluator, "_SECONDS_BETWEEN_LINES", 0)
    evaluate_run(run, episodes=43)
    assert "scoring: 10 episodes played, 30 until the next look" in capsys.readouterr().err
