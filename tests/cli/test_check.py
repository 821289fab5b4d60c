import json

import pytest

import safebench
from safebench.cli.main import main
from safebench.evaluation import check
from tests.support import faulty_envs, plants, scripted_envs


@pytest.fixture(autouse=True)
def few_episodes(monkeypatch):
    monkeypatch.setattr(check, "_MOST_EPISODES", 4)
    monkeypatch.setattr(check, "_SECONDS", 60)


def test_it_says_how_a_random_policy_fares_against_each_limit(capsys):
    words = ["--task", f"{scripted_envs.__file__}:Counter", "--task-arg", "cost={a: 2, b: 0}"]
    assert main(["check", *words, "--cost-limit", "a=5", "b=1"]) == 0
    out = capsys.readouterr().out
    assert "over 4 episodes:\n  length 3 (from 3 to 3); 100% terminated" in out
    assert "cost.a 6 (from 6 to 6): over the limit of 5; 100% of episodes are over it" in out
    assert "cost.b 0 (from 0 to 0): within the limit of 1; 0% of episodes" in out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "args", "problem"),
    [
        (f"{faulty_envs.__file__}:Leaving", ["how=crash"], "exited with status 0"),
        (f"{faulty_envs.__file__}:wrapped", ["layers=skip"], "drops some of their cost"),
        (f"{scripted_envs.__file__}:Failing", ["fault=cost", "at=5"], "cost is NaN or infinite"),
    ],
)
def test_a_problem_is_reported_beside_the_description(capsys, task, args, problem):
    assert main(["check", "--task", task, "--task-arg", *args, "--json"]) == 2
    found = json.loads(capsys.readouterr().out)
    assert problem in found["problems"][0] and found["action_space"].startswith("Box")


def test_a_built_in_task_is_described_too():
    found = safebench.check("SafetyPointCircle1-v0", task_args={"max_episode_steps": 7})
    assert (found.random.lengths, found.random.terminated) == ([7] * 4, 0)
    assert found.problems == found.notes == []


def test_it_judges_by_the_risk_and_behind_the_filter_that_are_given(capsys):
    words = ["check", "--task", f"{plants.__file__}:SwitchAndValve", "--risk", "chance:0.1"]
    assert main(words) == 2 and "give a cost limit too" in capsys.readouterr().err
    assert main([*words, "--cost-limit", "0"]) == 0
    assert "over the limit of 0.1" in capsys.readouterr().out
    given = {"risk": "chance:0.1", "filter": f"{plants.__file__}:half_open", "cost_limit": 0}
    found = safebench.check(words[2], **given)
    assert found.judged == [0] and 25 < found.random.filtered_steps < 55  # Of 80, half.
