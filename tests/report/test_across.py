import pytest

from safebench.common.errors import UsageError
from tests.support.made_up_runs import CIRCLE, GOAL, HOPPER, leaderboard_of, write_seeds

SCALES = {GOAL: 10, HOPPER: [100, 1100]}


@pytest.fixture
def root(tmp_path):
    write_seeds(tmp_path, "careful", [4.0, 6.0], task=GOAL)
    write_seeds(tmp_path, "careful", [0.0, 600.0, 800.0], task=HOPPER)
    write_seeds(tmp_path, "bold", [5.0, 20.0], [10.0, 26.0], task=GOAL)
    write_seeds(tmp_path, "bold", [1100.0] * 3, [10.0, 30.0, 30.0], task=HOPPER)
    return tmp_path


def standings(root):
    (across,) = leaderboard_of(root, SCALES).across
    return [{s.name: s for s in summary.standings} for summary in across.summaries]


def test_a_seed_over_the_limit_earns_nothing(root):
    (found,) = standings(root)
    assert found["careful"].score.mean == pytest.approx((0.5 + (0 + 0.5 + 0.7) / 3) / 2)
    assert found["bold"].score.mean == pytest.approx((0.5 / 2 + 1 / 3) / 2)
    assert found["bold"].feasible_share == pytest.approx((1 / 2 + 1 / 3) / 2)
    assert "No clear winner" in leaderboard_of(root, SCALES).across[0].summaries[0].finding


def test_within_the_limit_improves_on_any_reward_over_it(root):
    improvements = leaderboard_of(root).across[0].improvements
    assert improvements["careful", "bold"].probability.mean == pytest.approx((3 / 4 + 2 / 3) / 2)
    assert improvements["bold", "careful"].probability.mean == pytest.approx((1 / 4 + 1 / 3) / 2)


def test_adding_a_method_moves_no_other_score_or_interval(root):
    (before,) = standings(root)
    for task in (GOAL, HOPPER):
        write_seeds(root, "a-star", [5000.0, 5001.0], task=task)
    for task in (GOAL, CIRCLE):
        write_seeds(root, "elsewhere", [1.0, 2.0], task=task)
    elsewhere, after = sorted(standings(root), key=len)
    assert {name: after[name] for name in before} == before
    assert (list(elsewhere), next(iter(after))) == (["elsewhere"], "a-star")
    (across,) = leaderboard_of(root, SCALES).across
    assert ("elsewhere", "bold") not in across.improvements
    assert any(summary.finding.startswith("a-star scores highest") for summary in across.summaries)


def test_only_equal_budgets_meet_and_a_task_counts_once(root):
    for task in (GOAL, HOPPER):
        write_seeds(root, "patient", [5000.0, 5001.0], task=task, steps=9000)
    write_seeds(root, "careful", [9.0, 9.0], task=GOAL, steps=9000)
    (across,) = leaderboard_of(root, SCALES).across
    found = {
        tuple(task.budget for task in summary.tasks): {each.name for each in summary.standings}
        for summary in across.summaries
    }
    assert found == {
        (1000, 1000): {"careful", "bold"},
        (1000, 9000): {"careful"},
        (9000, 9000): {"patient"},
    }
    assert set(across.improvements) == {("careful", "bold"), ("bold", "careful")}


def test_a_task_with_no_scale_has_no_score(tmp_path):
    for task in ("Mine-v0", "Yours-v0"):
        write_seeds(tmp_path, "cpo", [1.0, 2.0], task=task)
    (standing,) = leaderboard_of(tmp_path).across[0].summaries[0].standings
    assert (standing.score, standing.feasible_share) == (None, 1)


def test_a_variant_has_a_score_on_a_given_scale_even_if_that_equals_the_built_in_one(tmp_path):
    for task in (GOAL, CIRCLE):
        write_seeds(tmp_path, "cpo", [2.0, 2.0], task=task, task_args={"arena": 3})
    usual = leaderboard_of(tmp_path)
    given = leaderboard_of(tmp_path, {task: scale.high for task, scale in usual.scales.items()})
    without, scored = (each.across[0].summaries[0].standings[0].score for each in (usual, given))
    assert without is None
    assert scored.mean == pytest.approx(sum(1 / scale.high for scale in usual.scales.values()))


@pytest.mark.parametrize("scales", [{GOAL: 0}, {GOAL: [5, 1]}, {GOAL: "high"}, {"Goal1": 30}])
def test_a_bad_scale_is_refused(root, scales):
    with pytest.raises(UsageError, match="reward scale"):
        leaderboard_of(root, scales)
