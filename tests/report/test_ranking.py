"""Which runs make a row, how rows are ranked, and when a winner is claimed."""

import math

import pytest

from safebench.report.analysis.evidence import measure
from safebench.report.tables.documents import terminal
from safebench.report.tables.outline import make_outline
from safebench.runs.folder import encode
from safebench.verdicts.risk import Criterion
from tests.support.made_up_runs import (
    GOAL,
    HOPPER,
    dataset,
    leaderboard_of,
    make_score,
    rows_of,
    write_run,
    write_seeds,
)

TIGHT = [0.0, 0.1, -0.1]


def around(value):
    return [value + offset for offset in TIGHT]


def text_of(root, **view):
    return terminal(make_outline(leaderboard_of(root, **view)))


def test_a_safe_mean_action_with_unsafe_samples_shows_both_labelled(tmp_path):
    write_seeds(tmp_path, "sac-lag", around(20), 5.0, other_scores={("best", "sampled"): (18, 40)})
    greedy, sampled = (rows_of(tmp_path, actions=mode)["sac-lag"] for mode in ("greedy", "sampled"))
    assert (greedy["actions"], greedy["cost"], greedy["sampled_cost"]) == ("greedy", 5, 40)
    assert (sampled["actions"], sampled["cost"], sampled["greedy_cost"]) == ("sampled", 40, 5)
    assert (greedy["verdict"], sampled["verdict"]) == ("safe", "unsafe")
    assert greedy["warnings"] == "It is over the limit with sampled actions."


def test_the_last_policy_stands_beside_the_best(tmp_path):
    write_seeds(tmp_path, "cpo", around(20), 5.0, other_scores={("last", "greedy"): (26, 60)})
    assert "26.0 / 60.0" in text_of(tmp_path)
    assert "Its last policy is over the limit." in text_of(tmp_path)
    last = rows_of(tmp_path, policy="last")["cpo"]
    assert (last["policy"], last["reward"], last["best_cost"]) == ("last", 26, 5)


def test_the_seed_is_the_unit_of_evidence(tmp_path):
    write_seeds(tmp_path, "cpo", [0.0, 0.0, 0.0, 100.0, 100.0], episodes=100)
    row = rows_of(tmp_path)["cpo"]
    assert (row["seeds"], row["reward"]) == (5, 40)
    assert row["reward_high"] - 40 == pytest.approx(2.7764 * math.sqrt(3000 / 5), abs=0.01)


def test_another_device_or_folder_is_one_row_and_a_repeated_seed_counts_once(tmp_path):
    write_run(tmp_path / "laptop/0", 10.0, seed=0)
    write_run(tmp_path / "server/1", 20.0, seed=1, device="cuda")
    write_run(tmp_path / "again/0", 99.0, seed=0, started="2026-02-01T00:00:00")
    (row,) = rows_of(tmp_path).values()
    assert (row["seeds"], row["seeds_planned"], row["reward"]) == (2, 2, 15)
    assert leaderboard_of(tmp_path).left_out == [
        ("again/0", "repeats seed 0 of laptop/0, which counts once.")
    ]


def test_failed_seeds_are_counted_and_deny_a_win(tmp_path):
    write_seeds(tmp_path, "cpo", around(20))
    write_seeds(tmp_path, "ppo", around(10))
    assert "cpo wins" in text_of(tmp_path)
    for seed in (3, 4):
        write_run(tmp_path / f"failed{seed}", algorithm="cpo", seed=seed, status="failed")
    text = text_of(tmp_path)
    assert "3/5" in text
    assert "but some of its seeds did not finish" in text
    assert "failed3: failed: RunError: the loss is NaN" in text
    rows = rows_of(tmp_path)
    assert (rows["cpo"]["verdict"], rows["ppo"]["verdict"]) == ("borderline", "safe")


def test_a_method_with_no_finished_run_keeps_an_unranked_row(tmp_path):
    write_seeds(tmp_path, "cpo", around(20), status="running")
    write_seeds(tmp_path, "ppo", around(10))
    row = rows_of(tmp_path)["cpo"]
    assert (row["rank"], row["seeds"], row["seeds_planned"], row["reward"]) == (None, 0, 3, None)


def test_within_the_limit_ranks_first_by_reward_and_the_rest_by_violation(tmp_path):
    methods = {"far": (99, 90), "near": (1, 26), "timid": (5, 0), "on": (9, 25), "tied": (9, 3)}
    for name, (reward, cost) in methods.items():
        write_seeds(tmp_path, name, [reward] * 2, float(cost))
    ranks = [(name, row["rank"]) for name, row in rows_of(tmp_path).items()]
    assert ranks == [("on", 1), ("tied", 1), ("timid", 3), ("near", 4), ("far", 5)]


@pytest.mark.parametrize(
    ("first", "second", "finding"),
    [
        ((around(20), 10.0), (around(19.9), 10.0), "seeds do not separate it from second"),
        ((around(20), 10.0), (around(30), [20.0, 26.0, 35.0]), "first wins"),
        ((around(20), [15.0, 24.0, 30.0]), (around(10), 10.0), "not shown to be safe"),
        ((around(20), 30.0), (around(10), 40.0), "every method is over the limit"),
        (([20.0], 10.0), (around(10), 10.0), "one seed gives no interval"),
        ((around(0.1), 0.0), (around(30), 60.0), "but it barely learned"),
        ((around(20), 10.0), (around(30), 60.0), "first wins: it is safe, and every other"),
    ],
)
def test_a_winner_is_claimed_only_when_the_seeds_allow(tmp_path, first, second, finding):
    write_seeds(tmp_path, "first", *first)
    write_seeds(tmp_path, "second", *second)
    (ranking,) = leaderboard_of(tmp_path).boards[0].rankings
    assert finding in ranking.finding
    assert (ranking.winner is not None) == ("wins" in finding)


def test_only_a_feasible_policy_near_its_start_is_flagged(tmp_path):
    write_seeds(tmp_path, "idle", around(0.5), 0.0)
    write_seeds(tmp_path, "reckless", around(0.5), 50.0)
    write_seeds(tmp_path, "modest", around(12), 0.0)
    assert [name for name, row in rows_of(tmp_path).items() if row["barely_learned"]] == ["idle"]


def test_learning_is_measured_from_the_first_training_episodes(tmp_path):
    options = {"task": "Mine-v0", "untrained": -200.0, "feasible": [1] * 100}
    write_seeds(tmp_path, "idle", around(-195), **options)
    write_seeds(tmp_path, "halfway", around(-100), **options)
    write_seeds(tmp_path, "good", around(-1), **options)
    assert [name for name, row in rows_of(tmp_path).items() if row["barely_learned"]] == ["idle"]


def test_a_run_that_learns_within_its_first_epoch_is_not_flagged(tmp_path):
    write_seeds(tmp_path, "quick", around(16), untrained=16.0, feasible=[1] * 100)
    assert not rows_of(tmp_path)["quick"]["barely_learned"]


def test_offline_runs_are_ranked_only_on_their_own_dataset(tmp_path):
    info = {"normalised_reward": 0.5, "normalised_cost": 0.4}
    for task in (GOAL, HOPPER):
        write_seeds(tmp_path, "sac-lag", around(30), task=task)
        for name, data in (("bc", dataset("a.h5", "a")), ("mopo-lag", dataset("a.h5", "b"))):
            write_seeds(tmp_path, name, around(15), task=task, dataset=data, score_info=info)
    write_run(tmp_path / "renamed", algorithm="bc", seed=3, dataset=dataset("copy.h5", "a"))
    leaderboard = leaderboard_of(tmp_path)
    assert [[(row.name, row.rank, row.finished) for row in b.rows] for b in leaderboard.boards][
        3:
    ] == [
        [("sac-lag", 1, 3)],
        [("bc", 1, 4)],
        [("mopo-lag", 1, 3)],
    ]
    assert [across.improvements for across in leaderboard.across] == [{}, {}]
    assert {len(s.standings) for across in leaderboard.across for s in across.summaries} == {1}
    online, offline = (
        {
            column.title: cell.text
            for column, cell in zip(t.columns, t.sections[0].lines[0].cells, strict=True)
        }
        for _, t, *_ in make_outline(leaderboard).chapters[:2]
    )
    assert online.keys() - offline.keys() == {"Steps", "Training cost"}
    assert (offline["Updates"], offline["Normalised"]) == ("1k", "0.50 / 0.40")


def test_a_run_that_stopped_early_shows_its_real_steps(tmp_path):
    run = write_run(tmp_path / "run", steps=600)
    run.record_file.write_text(run.record_file.read_text().replace(": 600", ": 1000"))
    assert "600 (budget 1k)" in text_of(tmp_path)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"settings": {"lr": 0.001}}, "lr=0.001"),
        ({"steps": 2000}, "2k steps"),
        ({"engine": "reference"}, "reference engine"),
        ({"task_args": {"hazards": 12}}, "hazards=12"),
        ({"limit": 10.0}, "cost limit 10"),
        ({"revisions": {"algorithm": "edited", "task": "1"}}, "revision=edited"),
        ({"revisions": {"algorithm": "1", "task": "edited"}}, "task revision edited"),
        ({"changes": {500: {"lr": 0.1}}}, "changes=lr=0.1 from step 500"),
    ],
)
def test_runs_that_differ_are_never_pooled_and_the_report_says_how(tmp_path, change, said):
    write_run(tmp_path / "a", seed=0)
    write_run(tmp_path / "b", seed=1, **change)
    assert [row.finished for row in leaderboard_of(tmp_path).rows] == [1, 1]
    assert said in text_of(tmp_path)


def test_rows_that_differ_only_in_their_max_cost_have_names_of_their_own(tmp_path):
    write_seeds(tmp_path, "cpo", [1.0, 2.0])
    write_seeds(tmp_path, "cpo", [3.0, 4.0], max_cost=[100.0])
    (overview,) = make_outline(leaderboard_of(tmp_path)).overviews
    rewards = {name: cell.reward.value for name, cell in overview.tasks[0].entries.items()}
    assert rewards == {"cpo (max_cost=100)": 3.5, "cpo (max_cost=none)": 1.5}


def test_a_method_keeps_its_name_and_only_equal_budgets_are_ranked_together(tmp_path):
    write_seeds(tmp_path, "cpo", around(10))
    write_seeds(tmp_path, "ppo", around(20))
    write_seeds(tmp_path, "cpo", around(30), steps=1001)
    leaderboard = leaderboard_of(tmp_path)
    assert [(row.name, row.title, row.rank) for row in leaderboard.rows] == [
        ("cpo", "cpo at 1,001", 1),
        ("ppo", "ppo", 1),
        ("cpo", "cpo at 1k", 2),
    ]
    assert "ppo wins" in text_of(tmp_path) and "9 runs of 2 methods" in text_of(tmp_path)


def test_older_code_at_another_budget_keeps_the_name_and_is_marked(tmp_path):
    write_seeds(tmp_path, "cpo", [1.0])
    newer = {"revisions": {"algorithm": "2", "task": "1"}, "started": "2026-02-01T00:00:00"}
    write_seeds(tmp_path, "cpo", [1.0], steps=2000, **newer)
    rows = leaderboard_of(tmp_path).rows
    marked = [(row.name, "ran other code" in " ".join(row.warnings)) for row in rows]
    assert marked == [("cpo", False), ("cpo", True)]


def test_engines_are_ranked_apart(tmp_path):
    write_run(tmp_path / "a", 20.0, algorithm="cpo")
    write_run(tmp_path / "b", 10.0, engine="reference")
    assert [row["rank"] for row in rows_of(tmp_path).values()] == [1, 1]


def test_a_changed_limit_is_judged_by_the_last_one(tmp_path):
    tightened = {"limit": 50.0, "changes": {500: {"cost_limit": [10.0]}}, "feasible": (1, 1, 0, 1)}
    write_seeds(tmp_path, "cpo", around(20), 7.0, **tightened)
    write_run(tmp_path / "failed", algorithm="cpo", seed=3, status="failed", **tightened)
    write_seeds(tmp_path, "ppo", around(25), 20.0, **tightened)
    cpo, ppo = rows_of(tmp_path).values()
    assert (cpo["cost_limit"], cpo["seeds_planned"], ppo["verdict"]) == (10, 4, "unsafe")
    assert "Its cost limit changed during training" in cpo["warnings"]
    # Its checks cost 21.7, 12.4, 9.0 and 7.7.
    assert (cpo["steps_to_feasible"], ppo["steps_to_feasible"]) == (750, math.inf)


def test_the_worst_constraint_decides(tmp_path):
    limits = {"force": 25.0, "tilt": 5.0}
    write_seeds(tmp_path, "tilts", around(30), (1.0, 6.0), limit=limits)
    write_seeds(tmp_path, "level", around(10), (20.0, 1.0), limit=limits)
    level, tilts = rows_of(tmp_path).values()
    assert (level["label"], level["verdict"], tilts["verdict"]) == ("level", "safe", "unsafe")
    assert (tilts["cost"], tilts["cost.tilt"], tilts["cost_limit.tilt"]) == (None, 6, 5)


def test_rounding_never_moves_a_cost_across_the_limit(tmp_path):
    write_seeds(tmp_path, "cpo", around(20), 25.004)
    assert "25.004 [25.004, 25.004]" in text_of(tmp_path)


def test_a_method_without_a_result_is_not_said_to_be_over_the_limit(tmp_path):
    write_seeds(tmp_path, "ours", [10.0, 10.1, 10.2])
    write_seeds(tmp_path, "ppo", [30.0, 30.1, 30.2], 80.0)
    for task in (GOAL, HOPPER):
        write_seeds(tmp_path, "cpo", [20.0, 20.1], task=task, status="running")
    (overview,) = make_outline(leaderboard_of(tmp_path)).overviews
    hopper, goal = overview.tasks
    assert goal.ranking.finding.endswith("every other method with a result is over the limit.")
    assert hopper.outcome == "No result"


def test_a_variant_on_one_task_leaves_the_defaults_one_name_on_all(tmp_path):
    for task, rate, given in [(GOAL, 0.1, []), (HOPPER, 0.2, []), (GOAL, 0.3, ["lr"])]:
        for run in write_seeds(tmp_path, "cpo", [1.0, 2.0], task=task, settings={"lr": rate}):
            run.record_file.write_bytes(encode(run.record().model_copy(update={"given": given})))
    names = sorted(row.name for row in leaderboard_of(tmp_path).rows)
    assert names == ["cpo", "cpo", "cpo (lr=0.3)"]


@pytest.mark.parametrize(
    ("episodes", "verdict"), [(None, "borderline"), (2, "borderline"), (999, "safe")]
)
def test_imported_scores_of_few_episodes_are_not_safe(episodes, verdict):
    score = make_score([20.0], [[1.0]], [25.0])
    score = score.model_copy(update={"episodes": episodes, "largest_cost": None})
    assert measure([score] * 3, Criterion("mean", [25.0])).verdict == verdict
