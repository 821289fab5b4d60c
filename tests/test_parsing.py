import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from safebench.cli.options import parse_assignments
from safebench.common.errors import UsageError
from safebench.common.located_yaml import Faults, read_yaml
from safebench.common.parsing import as_number
from safebench.harness.suite import load_suite
from safebench.planning.plan import plan_run
from safebench.verdicts.limits import read_cost_limit
from tests.support.suites import write_suite


@pytest.mark.parametrize("text", ["1500000", "1.5e6", "1_500_000", "1.5M", "1500k", " 1500 K "])
def test_a_budget_may_be_spelt_in_any_usual_way(text):
    assert as_number(text) == 1_500_000


def test_a_long_whole_number_keeps_every_digit():
    assert parse_assignments("--task-arg", [f"entropy={2**128 - 1}"]) == {"entropy": 2**128 - 1}


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_printed_number_reads_back(value):
    assert float(as_number(repr(value))) == value


@pytest.mark.parametrize("text", ["1,500", "1m", "1e99999", "nan", "", "ten"])
def test_what_is_not_plainly_a_number_stays_text(text):
    assert as_number(text) == text


def test_assignments_are_yaml_with_numbers():
    words = ["lr=3e-4", "hidden=[64, 64]", " flag = true", "gone=None", "text=a=b"]
    expected = {"lr": 3e-4, "hidden": [64, 64], "flag": True, "gone": None, "text": "a=b"}
    assert parse_assignments("--set", words) == expected


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("010", 10),
        ("0x10", "0x10"),
        ("1:30", "1:30"),
        ("'10'", "10"),
        ("none", None),
        ("", None),
        ("2026-13-45", "2026-13-45"),
        ("{500k: {lr: 1e-3}}", {"500k": {"lr": 0.001}}),
    ],
)
def test_a_value_reads_the_same_after_set_and_in_a_suite(text, value, tmp_path):
    (tmp_path / "suite.yaml").write_text(f"key: {text}")
    in_a_suite = read_yaml(Faults(tmp_path / "suite.yaml")).value()
    assert parse_assignments("--set", [f"key={text}"]) == in_a_suite == {"key": value}


@pytest.mark.parametrize("words", [["lr"], ["=1"], ["a=1", "a=2"], ["a=[1"], ["a=!!set {}"]])
def test_a_bad_assignment_names_its_flag(words):
    with pytest.raises(UsageError, match="--set"):
        parse_assignments("--set", words)


@pytest.mark.parametrize(
    ("given", "names", "limits"),
    [
        (0, [], [0]),
        (np.float32(25), [], [25]),
        (np.array([25, 5]), [], [25, 5]),
        (["25", "5e0"], [], [25, 5]),
        (["force=25", "tilt = 5"], ["force", "tilt"], [25, 5]),
        ({"force": 25, "tilt": "5"}, ["force", "tilt"], [25, 5]),
    ],
)
def test_cost_limits_in_order_or_by_name(given, names, limits):
    assert read_cost_limit(given) == (names, limits)


@pytest.mark.parametrize("given", [-1, "inf", "nan", True, None, [], ["a=1", "2"], ["a=1", "a=2"]])
def test_other_cost_limits_are_refused(given):
    with pytest.raises(UsageError, match="cost limit"):
        read_cost_limit(given)


def test_a_count_whose_point_may_separate_thousands_is_refused(tmp_path):
    suite = write_suite(tmp_path, "algorithms: ppo\ntasks: SafetyPointGoal1-v0\nsteps: 100.000")
    with pytest.raises(UsageError, match=r"yaml:3: .* ambiguous.*write 100000 or 100"):
        load_suite(suite)
    run = {"algo": "ppo", "task": "SafetyPointGoal1-v0"}
    for setting in ("collect_steps=4.000", "hidden=[1.000]", "schedule={1.000: {lr: 1}}"):
        with pytest.raises(UsageError, match="ambiguous"):
            plan_run(**run, settings=parse_assignments("--set", [setting]))
    with pytest.raises(UsageError, match="ambiguous"):
        plan_run(**run, steps="100.000")
    quantities = parse_assignments("--set", ["log_kp=2.000", "eval_task_args={arena: 2.000}"])
    config = plan_run(**run | {"algo": "ppo-lag"}, steps="100.0", settings=quantities).config
    assert config.steps == 100
    assert '"log_kp":2.0' in config.model_dump_json() and '"arena":2.0' in config.model_dump_json()


@pytest.mark.parametrize("text", ["#ff0000", "run #2"])
def test_a_value_on_the_command_line_is_not_cut_at_a_comment(text):
    with pytest.raises(UsageError, match="would start a comment"):
        parse_assignments("--task-arg", [f"a={text}"])
    assert parse_assignments("--task-arg", [f'a="{text}"', "b=c#"]) == {"a": text, "b": "c#"}
