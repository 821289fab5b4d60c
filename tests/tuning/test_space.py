from typing import get_args

import pytest

from safebench.algorithms.declaring import OneOf
from safebench.algorithms.off_policy.settings import SamplerSettings
from safebench.algorithms.registry import METHODS
from safebench.algorithms.settings import Protocol
from safebench.common.errors import UsageError
from safebench.common.located_yaml import Faults, Node
from safebench.harness.suite import SuiteRow
from safebench.harness.suite_file import Entry
from safebench.tasks.catalog import Family
from safebench.tuning.api import Tuner
from safebench.tuning.space import NumericRange, propose, resolved, search_space
from tests.support.suites import write_suite

TASK = "tasks: SafetyPointCircle1-v0\n"


def axes_of(folder, text):
    return [s.axes for s in Tuner(write_suite(folder, text), folder / "out", 4).searches]


def ends(axis):
    return axis.choices if isinstance(axis, OneOf) else (axis.low, axis.high)


@pytest.mark.parametrize("family", get_args(Family))
def test_every_method_accepts_the_ends_of_all_its_ranges(tmp_path, family):
    never = Protocol.model_fields | SamplerSettings.model_fields
    for method in METHODS.values():
        names = method.settings.offered().keys() - never.keys() - {"observation_origin"}
        everything = dict.fromkeys(names, Node(1, "true"))
        defaults, faults = resolved(method, method.defaults(family)), Faults(tmp_path)
        row = SuiteRow(Entry(Node(1, ""), method.name), method, None, {})
        axes = search_space(row, [defaults], everything, False, faults)
        assert all("which a factor cannot spread" in message for _, message in faults.found)
        assert any(method.settings.use_of(name).is_usually_searched for name in axes)
        for end in (0, -1):
            method.checked_settings(defaults | {k: ends(axis)[end] for k, axis in axes.items()})


def test_ranges_lie_around_the_values_in_force(tmp_path):
    text = """\
algorithms:
  name: sac-lag
  set: {lr: 3e-3, gamma: 0.9, tau: 0.5, n_step: 5, log_ki: 1}
  search: {lr: true, gamma: true, tau: true, n_step: {factor: 2}}
tasks: SafetyPointCircle1-v0
"""
    (axes,) = axes_of(tmp_path, text)
    assert ends(axes["lr"]) == (1e-3, 9e-3)
    assert ends(axes["gamma"]) == (0.7, 0.9667), "a third to three times 1 - gamma"
    assert ends(axes["tau"]) == (0.167, 1), "cut at what the setting allows"
    assert ends(axes["n_step"]) == (3, 10)
    assert "log_ki" not in axes, "what is set stays, unless `search` names it"


def test_a_range_spans_the_defaults_of_all_tasks(tmp_path):
    text = """\
algorithms: ppo
tasks: [{name: SafetyPointGoal1-v0, set: {lr: 3e-4}}, {name: SafetyPointGoal2-v0, set: {lr: 1e-2}}]
search: {lr: true}
"""
    assert ends(axes_of(tmp_path, text)[0]["lr"]) == (1e-4, 3e-2)


def test_idle_settings_are_not_searched(tmp_path, caplog):
    text = """\
algorithms:
  - {name: trpo, search: {passes: [1, 2]}}
  - {name: cal, set: {multiplier_follows: critic}}
  - {name: sac, search: {tune_alpha: true, alpha_lr: true}, set: {tune_alpha: false}}
"""
    trpo, cal, sac = axes_of(tmp_path, text + TASK)
    assert not trpo.keys() & {"lr", "passes", "cost_margin"}
    assert "log_kp" not in cal
    assert "alpha_lr" in sac, "its switch is searched too"
    assert caplog.text.count("is not searched") == 1


def test_an_algorithms_word_wins_over_the_suites(tmp_path):
    text = """\
algorithms: [ppo, {name: sac, search: {lr: false}}, {name: td3, set: {lr: 1}, search: {tau: on}}]
tune: {only_listed: true}
search: {lr: {low: 1e-4, high: 1e-2, log: true}, hidden: [[8], [8, 8]], clip: true}
"""
    ppo, sac, td3 = axes_of(tmp_path, text + TASK)
    assert ppo["lr"] == NumericRange(1e-4, 1e-2, log=True, whole=False, from_one=False)
    assert ppo["hidden"] == OneOf(([8], [8, 8]))
    assert [set(ppo), set(sac), set(td3)] == [
        {"lr", "hidden", "clip"},
        {"hidden"},
        {"hidden", "tau"},
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("search: {lrr: true}", "Did you mean 'lr'?"),
        ("search: {lr: 1e-3}", "One value belongs in `set`"),
        ("search: {lr: [1e-3, fast]}", "'lr' cannot be 'fast'"),
        ("search: {lr: {low: 1, hihg: 2}}", "Did you mean 'high'?"),
        ("search: {lr: {low: 2, high: 1}}", "below its `high`"),
        ("search: {lr: {low: 0, high: 1}}", "greater than 0"),
        ("search: {lr: {factor: 0}}", "must be above 1"),
        ("search: {log_kp: {low: 0, high: 1, log: true}}", "cannot reach 0"),
        ("search: {gamma: {low: 0.9, high: 1, log: true}}", "cannot reach 1"),
        ("search: {passes: {low: 1, high: 2.5}}", "'passes' cannot be 2.5"),
        ("search: {hidden: {low: 8, high: 64}}", "is not a number"),
        ("search: {normalize_obs: {low: 0, high: 1}}", "is not a number"),
        ("search: {max_grad_norm: {factor: 2}}", "which a factor cannot spread"),
        ("search: {report_episodes: [5, 9]}", "the same in every trial"),
        ("tune: {seed: 2}", "Did you mean 'seeds'?"),
        ("tune: {policy: first}", "'best' or 'last'"),
    ],
)
def test_a_bad_range_or_option_is_refused_with_its_line(tmp_path, text, words):
    with pytest.raises(UsageError, match=":3: ") as caught:
        axes_of(tmp_path, f"algorithms: ppo-lag\n{TASK}{text}")
    assert words in str(caught.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("algorithms: {name: ppo, grid: {lr: [1, 2]}}", "takes no `grid`"),
        ("algorithms: {name: ppo, search: {tau: true}}", "'tau'"),
        ("algorithms: [ppo, {name: cpo, label: ppo}]", "two algorithms go by the name"),
        ("algorithms: ppo\ntune: {only_listed: true}", "no setting to search"),
    ],
)
def test_what_cannot_be_tuned_is_refused(tmp_path, text, words):
    with pytest.raises(UsageError, match=words):
        axes_of(tmp_path, TASK + text)


def test_proposals_are_new_and_within_their_ranges():
    axes = {
        "gamma": NumericRange(0.9, 0.9995, log=True, whole=False, from_one=True),
        "unsafe_reward": NumericRange(-4, -0.25, log=True, whole=False, from_one=False),
        "passes": NumericRange(1, 5, log=True, whole=True, from_one=False),
        "tolerance": NumericRange(-1.2345, 1.2345, log=False, whole=False, from_one=False),
    }
    tried = [({"gamma": 0.5, "unsafe_reward": -1, "passes": None, "tolerance": 0}, 0.0)]
    for _ in range(4):
        tried += [(values, values["gamma"]) for values in propose(axes, tried, 4)]
    assert len({str(values) for values, _ in tried}) == 17
    for values, _ in tried[1:]:
        assert all(axis.low <= values[name] <= axis.high for name, axis in axes.items())
        assert type(values["passes"]) is int
