import re

import pytest

from safebench.algorithms.registry import METHODS
from safebench.cli.main import main
from safebench.cli.options import parse_assignments
from safebench.harness import builtin_suites
from safebench.tasks.catalog import resolve_task


@pytest.fixture
def listed(capsys):
    def run(*words):
        assert main(["list", *words]) == 0
        return capsys.readouterr().out

    return run


def assignments(text):
    return parse_assignments("--set", re.findall(r"^\w+=\S*", text, re.MULTILINE))


def test_every_default_is_described_and_can_be_typed_back(listed):
    names = [line.split()[0] for line in listed("algorithms").splitlines()]
    assert names == list(METHODS)
    for name in names:
        settings, typed = METHODS[name].settings, assignments(listed("algorithms", name))
        assert typed.keys() == settings.offered().keys()
        assert settings.from_user(typed, "setting") == settings()
        assert all(field.description for field in settings.offered().values()), name


def test_presets_stand_beside_the_default(listed):
    assert re.search(r"^select_episodes=10 .*point: 32", listed("algorithms", "PPO"), re.MULTILINE)


def test_tasks_come_with_their_engines_and_costs(listed):
    rows = {line.split()[0]: line.split()[1:] for line in listed("tasks").splitlines()}
    assert rows["SafetyPointGoal2-v0"] == ["fast,", "reference", "1000", "hazards,", "vases"]
    assert rows["SafetyDoggoRun0-v0"] == ["reference", "500", "walls"]
    assert "reference engine" in listed("tasks", "SafetyDoggoRun0-v0")


@pytest.mark.parametrize("task", ["SafetyPointGoal1-v0", "SafetyHopperVelocity-v1"])
def test_a_tasks_arguments_are_its_own_values(listed, task):
    typed = assignments(listed("tasks", task))
    assert typed["max_episode_steps"] == 1000 and resolve_task(task, typed).args == {}


def test_a_suite_is_printed_whole_to_copy(listed):
    assert "quickstart" in listed("suites")
    assert listed("suites", "quickstart") == builtin_suites()["quickstart"].read_text()


def test_each_suite_is_described_in_whole_sentences(listed):
    lines = listed("suites").splitlines()
    assert len(lines) == len(builtin_suites())
    assert [line for line in lines if not line.endswith(".")] == []


def test_a_method_is_listed_with_its_departures_from_its_paper(capsys):
    assert main(["list", "algorithms", "cpq"]) == 0
    assert "Departures from the paper:\n- The anomaly score" in capsys.readouterr().out
