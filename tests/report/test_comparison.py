import json

import numpy as np
import pytest
from scipy import stats

import safebench
from safebench.cli.main import main
from safebench.runs.folder import RunFolder
from tests.support import plants
from tests.support.made_up_runs import rows_of, write_run, write_seeds

OURS, NEAR, FAR = [24.0, 25.0, 27.0], [20.0, 21.0, 21.5, 19.0], [10.0, 11.0, 12.0]


@pytest.fixture
def root(tmp_path):
    for name, rewards, cost in [("ours", OURS, 10.0), ("near", NEAR, 10.0), ("far", FAR, 10.0)]:
        write_seeds(tmp_path, name, rewards, cost)
    write_seeds(tmp_path, "reckless", [90.0, 91.0, 92.0], 26.0)
    return tmp_path


def test_the_test_is_welchs_against_the_best_rival_within_the_limit(root):
    (found,) = safebench.compare(root, method="ours")
    welch = stats.ttest_ind(OURS, NEAR, equal_var=False)
    assert (found.rivals, found.over_the_limit) == (["near", "far"], ["reckless"])
    assert found.p_value == pytest.approx(2 * welch.pvalue)
    interval = (found.difference_low, found.difference_high)
    assert interval == pytest.approx(welch.confidence_interval(0.975))
    assert found.better and "So ours is better, and it is safe." in found.sentence
    (alone,) = safebench.compare(root, method="ours", against="near")
    assert alone.p_value == pytest.approx(welch.pvalue)


def test_a_tier_ends_only_where_all_above_beat_all_below(root):
    write_seeds(root, "twin", twin := [23.0, 25.0, 26.0])
    p_values = [3 * stats.ttest_ind(each, NEAR, equal_var=False).pvalue for each in (OURS, twin)]
    assert p_values[0] < 0.05 < p_values[1]
    tiers = {name: row["tier"] for name, row in rows_of(root).items()}
    assert tiers == {"ours": 1, "twin": 1, "near": 1, "far": 2, "reckless": None}
    assert not safebench.compare(root, method="ours")[0].better


def test_a_noisy_row_does_not_get_a_tier_above_a_better_one(tmp_path):
    rewards = {"top": [25.9, 26, 26.1], "steady": [21.9, 22, 22.1], "noisy": [14.0, 19.5, 25.0]}
    for name, own in rewards.items():
        write_seeds(tmp_path, name, own)
    assert [row["tier"] for row in rows_of(tmp_path).values()] == [1, 1, 1]


def test_cost_is_tested_against_the_cheapest_rival_even_over_the_limit(tmp_path, capsys):
    costs = {"ours": [5.0, 6.0, 8.0], "rival": [26.0, 27.0, 29.5], "reckless": [60.0, 61.0, 63.0]}
    for name, own in costs.items():
        write_seeds(tmp_path, name, OURS, own)
    assert main(["compare", str(tmp_path), "--method", "ours", "--metric", "cost", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    welch = stats.ttest_ind(costs["ours"], costs["rival"], equal_var=False)
    assert found["rivals"] == ["rival", "reckless"]
    assert found["p_value"] == pytest.approx(2 * welch.pvalue)
    interval = (found["difference_low"], found["difference_high"])
    assert interval == pytest.approx(welch.confidence_interval(0.975))
    assert found["better"] and found["sentence"].endswith("So ours costs less, and it is safe.")
    (back,) = safebench.compare(tmp_path, method="rival", metric="cost")
    assert not back.better and back.sentence.endswith("So ours costs less.")
    with pytest.raises(safebench.UsageError, match="Did you mean 'training-cost'"):
        safebench.compare(tmp_path, method="ours", metric="training_costs")


def test_seeds_that_agree_on_cost_are_no_surer_than_their_episodes(tmp_path):
    write_seeds(tmp_path, "ours", OURS, episode_costs=[0, 0, 0, 40])
    write_seeds(tmp_path, "rival", OURS, episode_costs=[11, 11, 11, 11])
    (found,) = safebench.compare(tmp_path, method="ours", metric="cost")
    # Each seed's mean of 10 has a standard error of 20 / sqrt(4).
    assert found.difference_high == pytest.approx(-1 + stats.t.ppf(0.975, 2) * 10 / 3**0.5)


def test_the_cost_paid_in_training_has_an_interval_and_a_test_for_each_constraint(tmp_path):
    paid, limit = {}, {"force": 25.0, "tilt": 25.0}
    for name, costs in {
        "ours": [(1, 9), (2, 8), (4, 9)],
        "rival": [(9, 9), (8, 7), (9, 9)],
    }.items():
        runs = write_seeds(tmp_path, name, OURS, costs, limit=limit)
        paid[name] = np.array([run.result().training.total_cost for run in runs])
    force, tilt = safebench.compare(tmp_path, method="ours", metric="training-cost")
    welch = stats.ttest_ind(*paid.values(), equal_var=False)
    assert [force.p_value, tilt.p_value] == pytest.approx(welch.pvalue)
    assert (force.constraint, force.better, tilt.better) == ("force", True, False)
    row, interval = rows_of(tmp_path)["ours"], stats.ttest_1samp(paid["ours"][:, 0], 0)
    ends = (row["total_cost_low.force"], row["total_cost_high.force"])
    assert ends == pytest.approx(interval.confidence_interval())


def test_another_budget_is_compared_only_by_name_and_more_steps_never_win(tmp_path):
    write_seeds(tmp_path, "ours", OURS, steps=2000)
    write_seeds(tmp_path, "short", FAR)
    write_seeds(tmp_path, "long", FAR, steps=4000)
    write_seeds(tmp_path, "long", OURS, steps=9000)
    with pytest.raises(safebench.UsageError, match="those with other budgets: long, short"):
        safebench.compare(tmp_path, method="ours")
    (short,), (long,) = (
        safebench.compare(tmp_path, method="ours", against=name) for name in ("short", "long")
    )
    assert not short.better and short.sentence.endswith("but it had the larger budget.")
    assert (
        long.better and "ours at 2k steps earns 25.33 against 11.00 for long at 4k" in long.sentence
    )


def test_borderline_rows_are_not_said_to_lie_on_two_sides_of_the_limit(tmp_path):
    write_seeds(tmp_path, "ours", OURS, [22.9, 24.9, 26.9])
    write_seeds(tmp_path, "rival", OURS, [23.8, 25.8, 27.8])
    (found,) = safebench.compare(tmp_path, method="ours")
    assert not found.better
    assert found.sentence.count("but may lie on either side (borderline)") == 2


def test_an_open_case_says_how_many_seeds_would_settle_it(tmp_path):
    write_seeds(tmp_path, "ours", [20.0, 21.0, 22.0])
    write_seeds(tmp_path, "rival", [19.0, 20.0, 21.0])
    (found,) = safebench.compare(tmp_path, method="ours")
    assert found.more_seeds == 17 - 3  # Cohen's table, for a difference of one deviation.


def test_reward_over_the_limit_is_no_result(root, capsys):
    assert main(["compare", str(root), "--method", "reckless", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert not found["better"] and "so its reward is no result" in found["sentence"]
    assert main(["compare", str(root), "--method", "our"]) == 2
    assert "ours" in capsys.readouterr().err


def test_each_risk_has_its_own_table(tmp_path):
    tail = {"episode_costs": [0] * 9 + [100]}
    write_seeds(tmp_path, "by-mean", OURS, **tail)
    write_seeds(tmp_path, "by-tail", OURS, risk="cvar:0.1", **tail)
    write_seeds(tmp_path, "by-chance", OURS, risk="chance:0.2", **tail)
    rows = rows_of(tmp_path)
    found = {name: (row["rank"], row["cost"], row["verdict"]) for name, row in rows.items()}
    assert found == {
        "by-mean": (1, 10, "safe"),
        "by-tail": (1, 10, "unsafe"),
        "by-chance": (1, 10, "safe"),
    }


def test_a_sentence_speaks_only_of_the_methods_that_were_compared(root):
    (found,) = safebench.compare(root, method="far", against="reckless")
    assert found.sentence.endswith("keep the limit; reckless is shown to break the limit.")
    (found,) = safebench.compare(root, method="ours", against="far")
    assert "against 11.00 for far: a difference" in found.sentence


@pytest.mark.parametrize(
    ("costs", "ending"),
    [
        (10.0, "So top is better."),
        ([5.0, 24.0, 44.0], "earns more, but it is not shown to be safe."),
    ],
)
def test_a_rival_is_better_only_if_it_is_safe(tmp_path, costs, ending):
    write_seeds(tmp_path, "ours", FAR)
    write_seeds(tmp_path, "top", OURS, costs)
    assert safebench.compare(tmp_path, method="ours")[0].sentence.endswith(ending)


def test_a_rival_without_a_result_draws_a_caution(root):
    write_seeds(root, "late", OURS, status="running")
    caution = "late: It has no finished run here, so it is not compared."
    assert caution in safebench.compare(root, method="ours")[0].cautions
    assert caution not in safebench.compare(root, method="ours", against="near")[0].cautions


@pytest.mark.parametrize("short", ["ours", "far", "reckless"])
def test_no_method_is_better_while_seeds_have_failed(root, short):
    rivals = ["far", "reckless"]
    assert safebench.compare(root, method="ours", against=rivals)[0].better
    write_run(root / "failed", algorithm=short, seed=7, status="failed")
    (found,) = safebench.compare(root, method="ours", against=rivals)
    assert not found.better
    assert f"Some seeds of {short} did not finish" in found.sentence


def test_a_fixed_rule_is_judged_by_its_episodes_and_needs_no_more_seeds(tmp_path):
    task = {"task": f"{plants.__file__}:SwitchAndValve", "cost_limit": 10, "max_cost": 20}
    scores = {}
    for name, guard in [("free", None), ("held", f"{plants.__file__}:half_open")]:
        rule = {"controller": f"{plants.__file__}:follow", "episodes": 30, "filter": guard}
        scores[name] = safebench.score(**rule, **task, out=tmp_path / name).scores[0]
    (name, row), _ = rows_of(tmp_path).items()
    own = scores["free"]
    assert (row["verdict"], row["cost_high"]) == ("safe", pytest.approx(own.cost_high[0]))
    assert row["reward_high"] == pytest.approx(own.reward_high)
    (found,) = safebench.compare(tmp_path, method=name)
    rewards = [RunFolder(tmp_path / each).episodes("report")["reward"][:30] for each in scores]
    welch = stats.ttest_ind(*rewards, equal_var=False)
    assert (found.difference_low, found.difference_high) == pytest.approx(
        welch.confidence_interval()
    )
    assert found.better and "seed" not in " ".join([found.sentence, *found.cautions])
