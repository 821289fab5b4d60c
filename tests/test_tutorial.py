"""The tutorials' commands, run as they are written, on smaller budgets."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import safebench
from safebench.harness.suite import load_suite
from safebench.runs.folder import RunFolder

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
FIRST = "start.md", "Train and compare"
SECOND = "start.md", "From a simulator to a deployed policy"
CONTROLLER = "environments.md", "Your own controller"
EXPORT = "environments.md", "Exporting a policy"


def blocks(section, language):
    page, heading = section
    text = (ROOT / "docs" / page).read_text(encoding="utf-8").split(f"\n## {heading}\n")[1]
    text = text.partition("\n## ")[0]
    return "".join(re.findall(f"```{language}\n(.*?)```", text, re.DOTALL))


def smaller(text, changes):
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


def shell(commands):
    script = f'safebench() {{ "{sys.executable}" -m safebench "$@"; }}\n{commands}'
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.check_output(["bash", "-ec", script], env=variables, text=True)


@pytest.fixture(autouse=True)
def in_a_clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def test_the_first_steps_end_with_a_comparison_of_the_readers_method():
    brief = "40k\nseeds: 2\nset: {report_episodes: 8, select_episodes: 0}"
    fewer = {"seeds: 3\n": "", "4M": brief}
    Path("cautious.py").write_text(blocks(FIRST, "python"))
    Path("mine.yaml").write_text(smaller(blocks(FIRST, "yaml"), fewer))
    Path("quick.yaml").write_text(smaller((ROOT / "configs/quickstart.yaml").read_text(), fewer))
    less = {"4M": "40k --set report_episodes=8", "run quickstart": "run quick.yaml"}
    printed = shell(smaller(blocks(FIRST, "sh"), less))
    assert "On SafetyPointGoal1-v0, cost limit 25, " in printed and Path("paths.png").exists()
    assert len(list(Path("runs").rglob("result.json"))) == 1 + 4 + 2


def test_the_tutorial_ends_with_a_certified_policy_that_plays_from_onnx():
    less = {"500k": "40k", "chance:0.02": "chance:0.3", "chance:0.01": "chance:0.2"}
    printed = shell(smaller(blocks(SECOND, "sh"), less))
    assert "It is ready to train on." in printed and "Certified: " in printed
    assert RunFolder("runs/rule").result().verdict == "safe"
    assert Path("runs/frontier/frontier.png").exists() and Path("trends.png").exists()
    assert load_suite(Path("examples/reactor.yaml")).jobs[0].plan.config.filter

    exported = runpy.run_path("reactor.filter/reactor.py")
    reactor, action = exported["Reactor"], 'outputs["action"][0]'
    loop = {"lift.": "reactor.", "env.reset()": "env.reset(seed=1)"}
    loop |= {action: f"interlock(observation, {action})"}
    exec(smaller(blocks(EXPORT, "python"), loop), played := exported | {"env": reactor()})
    env, policy = reactor(), safebench.load_policy("runs/learned")
    observation, _ = env.reset(seed=1)
    for _ in range(40):
        observation, *_ = env.step(policy.act(observation))
    assert played["env"].temperature == pytest.approx(env.temperature, abs=1e-3)


def test_a_controller_is_cloned_and_trained_on_from_there():
    less = {"chance:0.01": "chance:0.1", "--steps 20k": "--steps 800"}
    shell(smaller(blocks(CONTROLLER, "sh"), less))
    rule, clone, onward = (RunFolder(f"runs/{name}") for name in ("rule", "clone", "onward"))
    assert clone.result().reward == pytest.approx(rule.result().reward, rel=0.03)
    first_episodes = onward.episodes("train")["reward"][:8]
    assert np.mean(first_episodes) == pytest.approx(rule.result().reward, rel=0.1)
