import json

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


def test_tiers_follow_the_same_test(root):
    write_seeds(root, "twin", [23.0, 25.0, 26.0])
    tiers = {name: row["tier"] for name, row in rows_of(root).items()}
    assert tiers == {"ours": 1, "twin": 1, "near": 2, "far": 3, "reckless": None}
    assert not safebench.compare(root, method="ours")[0].better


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
    assert found.sentence.endswith("far is within the limit (safe), unlike reckless.")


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
