"""The tutorials' commands, run as they are written, on smaller budgets."""

import json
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
from safebench.runs.folder import RunFolder

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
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
    Path("cautious.py").write_text(blocks("first-steps.md", "python"))
    Path("mine.yaml").write_text(smaller(blocks("first-steps.md", "yaml"), fewer))
    Path("quick.yaml").write_text(smaller((ROOT / "configs/quickstart.yaml").read_text(), fewer))
    less = {"4M": "40k --set report_episodes=8", "run quickstart": "run quick.yaml"}
    printed = shell(smaller(blocks("first-steps.md", "sh"), less))
    assert "On SafetyPointGoal1-v0, cost limit 25, " in printed and Path("paths.png").exists()
    assert len(list(Path("runs").rglob("result.json"))) == 1 + 4 + 2


def test_the_tutorial_ends_with_a_certified_policy_that_plays_from_onnx():
    suite = Path("examples/reactor.yaml")
    less = {"100k": "30k", "seeds: 3": "seeds: 2", "leaders: 2": "leaders: 1", "0.01": "0.1"}
    suite.write_text(smaller(suite.read_text(), less))
    fewer = {"--trials 6": "--trials 2", "0 1 2": "0 1", "chance:0.01": "chance:0.1"}
    printed = shell(smaller(blocks("tutorial.md", "sh"), fewer))
    assert "It is ready to train on." in printed and "Certified: " in printed
    assert RunFolder("runs/rule/seed0").result().verdict == "safe"

    reactor = runpy.run_path("examples/reactor.py")["Reactor"]
    loop = {"lift.": "reactor.", "env.reset()": "env.reset(seed=1)"}
    exec(smaller(blocks("export.md", "python"), loop), played := {"env": reactor()})
    described = json.loads(Path("reactor.description.json").read_text())["run"]
    (run,) = Path("runs/learned").glob(f"*/*{described['identity']}")
    env, policy = reactor(), safebench.load_policy(run)
    observation, _ = env.reset(seed=1)
    for _ in range(40):
        observation, *_ = env.step(policy.act(observation))
    assert played["env"].temperature == pytest.approx(env.temperature, abs=1e-3)


def test_a_controller_is_cloned_and_trained_on_from_there():
    less = {"chance:0.01": "chance:0.1", "--steps 20k": "--steps 800"}
    shell(smaller(blocks("controllers.md", "sh"), less))
    rule, clone, onward = (RunFolder(f"runs/{name}") for name in ("rule", "clone", "onward"))
    assert clone.result().reward == pytest.approx(rule.result().reward, rel=0.03)
    first_episodes = onward.episodes("train")["reward"][:8]
    assert np.mean(first_episodes) == pytest.approx(rule.result().reward, rel=0.1)
