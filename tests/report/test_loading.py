"""Damaged, stripped and re-scored runs, and runs as frames."""

import json
import shutil

import pytest

import safebench
from safebench.runs.archive import archive
from safebench.runs.files import replace_together
from safebench.runs.results import Evaluation
from tests.support.made_up_runs import (
    leaderboard_of,
    make_score,
    rows_of,
    write_run,
    write_seeds,
)


def with_values(**values):
    return lambda text: json.dumps(json.loads(text) | values)


@pytest.mark.parametrize(
    ("file", "damage", "reason"),
    [
        ("run.json", lambda text: text[:50], "cannot read run.json"),
        ("run.json", None, "has no run.json"),
        ("run.json", with_values(format=99), "has format 99"),
        ("run.json", with_values(config={}), "run.json is damaged at config"),
        (
            "run.json",
            with_values(changes=[{"env_steps": 1, "values": {"cost_limit": "low"}}]),
            "one finite limit",
        ),
        ("result.json", None, "its result.json is missing"),
        ("result.json", with_values(format=99), "has format 99"),
        ("result.json", with_values(cost_limit=[5]), "cost limits of run.json"),
        ("result.json", lambda text: text.replace("99.0", "NaN"), "not a finite number"),
        ("progress.csv", None, "it is missing"),
        ("progress.csv", lambda text: text[:-30], "does not run in order to step 1000"),
        ("progress.csv", lambda text: text.replace(",500,", ",five,"), "text where a number"),
        ("episodes.csv", lambda text: text[: text.index("greedy,3,")], "has 3 of the 10"),
    ],
)
def test_a_damaged_run_is_named_and_left_out(tmp_path, file, damage, reason):
    write_run(tmp_path / "good", 20.0)
    path = write_run(tmp_path / "bad", 99.0, seed=1).path / file
    if damage:
        path.write_text(damage(path.read_text()))
    else:
        path.unlink()
    leaderboard = leaderboard_of(tmp_path)
    ((name, said),) = leaderboard.left_out
    assert (name, leaderboard.rows[0].measure.reward.mean) == ("bad", 20)
    assert reason in said
    assert str(tmp_path) not in said


def test_an_archive_needs_few_columns_and_no_episodes(tmp_path):
    runs = write_seeds(tmp_path, "cpo", [0.5, 0.6], noise=0.3)
    whole = rows_of(tmp_path), rows_of(tmp_path, policy="last")
    for run in runs:
        kept = run.progress()[["env_steps", "train_reward", "train_cost", "feasible"]]
        kept.to_csv(run.progress_log.path, index=False, float_format="%.4g")
        headline = run.episodes("report").query("policy == 'best' and actions == 'greedy'")
        headline[["phase", "policy", "actions", "cost"]].to_csv(run.episode_log.path, index=False)
    assert leaderboard_of(tmp_path).rows[0].seeds.outcomes[0].episode_costs.shape == (10, 1)
    assert (rows_of(tmp_path), rows_of(tmp_path, policy="last")) == whole
    runs[0].episode_log.path.unlink()
    assert rows_of(tmp_path) == whole[0]


def test_a_record_keeps_only_the_costs_of_its_episodes_and_reports_the_same(tmp_path):
    for seed, run in enumerate(write_seeds(tmp_path / "whole", "cpo", [0.5, 0.6], noise=0.3)):
        archive(run, target := tmp_path / "kept" / str(seed))
    assert (target / "episodes.csv").read_text().startswith("cost\n")
    whole, kept = (leaderboard_of(tmp_path / each).rows[0] for each in ("whole", "kept"))
    for before, after in zip(whole.seeds.outcomes, kept.seeds.outcomes, strict=True):
        assert after.episode_costs == pytest.approx(before.episode_costs, rel=1e-5)


def test_another_engine_is_reported_from_its_longest_evaluation(tmp_path):
    scored, _ = write_seeds(tmp_path, "cpo", [20.0, 21.0])
    for rewards in ([7.0] * 100, [3.0] * 2):
        costs, counts = [[30.0]] * len(rewards), [1] * len(rewards)
        score = make_score(rewards, costs, [25.0], engine="reference")
        later = Evaluation(score=score, seeds=counts, rewards=rewards, costs=costs, lengths=counts)
        replace_together(scored.files_with(later))
    row = rows_of(tmp_path, engine="reference")["cpo"]
    assert (row["engine"], row["reward"], row["cost"], row["seeds"]) == ("reference", 7, 30, 1)
    assert "trained on another engine" in row["warnings"]
    ((_, reason),) = leaderboard_of(tmp_path, engine="reference").left_out
    assert "safebench evaluate RUN --engine reference" in reason
    assert rows_of(tmp_path)["cpo"]["reward"] == 20.5


def test_frames_have_the_settings_that_vary_as_columns(tmp_path):
    for lr, rewards in ((0.1, [1.0, 3.0]), (0.2, [5.0, 7.0])):
        write_seeds(tmp_path, "cpo", rewards, settings={"lr": lr, "gamma": 0.99, "episodes": lr})
    results = safebench.load_results(tmp_path)
    assert results.runs.groupby("lr")["reward"].mean().to_dict() == {0.1: 2, 0.2: 6}
    assert "gamma" not in results.runs
    assert set(results.runs["episodes"]) == {10}
    assert set(results.runs["set.episodes"]) == {0.1, 0.2}
    assert results.leaderboard["reward"].tolist() == [6, 2]
    frames = (results.scores, results.progress, results.episodes)
    assert [len(frame) for frame in frames] == [4 * 4, 4 * 4, 4 * 60]
    assert all(set(frame["seed"]) == {0, 1} and "lr" in frame for frame in frames)


def test_frames_warn_of_what_they_leave_out(tmp_path):
    run = write_run(tmp_path / "a")
    shutil.copytree(run.path, tmp_path / "b")
    with pytest.warns(UserWarning, match="1 left out.*b: repeats seed 0"):
        assert safebench.load_results(tmp_path).left_out["run"].tolist() == ["b"]


def test_a_stray_result_file_hides_no_run(tmp_path):
    write_seeds(tmp_path, "cpo", [1.0, 2.0])
    (tmp_path / "result.json").write_text("{}")
    assert rows_of(tmp_path)["cpo"]["seeds"] == 2
