"""How release_0_2.tar.xz was made. It runs under that release alone, from the root of its clone."""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np

import safebench
from benchmarks.gpu.methods import brief
from safebench.cli.main import main

ALGORITHMS = "ppo-lag cpo ppo-saute td3-lag sac-lag cvpo fcsrl cmbpo svg-lag bcq-lag caps maple-lag"
SMALL = "{hidden: [4], epochs: 2, collect_steps: 40, select_episodes: 2, report_episodes: 4}"
SUITE = f"""\
algorithms: [ppo-lag, {{name: ppo-lag, label: slow, set: {{lr: 1e-4}}}}]
tasks: reactor.py:Reactor
cost_limits: 5
seeds: 2
steps: 320
set: {SMALL}
search: {{clip: {{low: 0.1, high: 0.3}}}}
tune: {{seeds: 1, leaders: 1, rerun_seeds: 1, only_listed: true}}
"""


def actions_of(run, policy):
    """On a fixed stream of observations and costs."""
    loaded = safebench.load_policy(run, policy)
    stream = np.random.default_rng(0).random((7, 28))
    return [loaded.act(row, cost=row[:1]).tolist() for row in stream]


def make(folder, reactor):
    folder.mkdir()
    shutil.copy(reactor, folder)
    os.chdir(folder)
    safebench.train(**brief("ppo"), out="finished/ppo", save_transitions=True)
    calls = {name: brief(name, {"hidden": [4]}) for name in ALGORITHMS.split()}
    calls["ppo-lag"]["settings"] |= {"history": 2, "observe_budget": True, "action_repeat": 2}
    calls["cmbpo"]["settings"] |= {"rollout_limit": "schedule"}
    calls["fcsrl"]["settings"] |= {"encoding": 4}
    for name, call in calls.items():
        call |= {"dataset": "finished/ppo/transitions.hdf5"} if call["steps"] < 20 else {}
        with safebench.make_trainer(**call, out=f"unfinished/{name}") as trainer:
            next(each for each in trainer if each.updates)
    safebench.train(**calls["td3-lag"], out="finished/td3-lag")
    actions = {name: actions_of(f"unfinished/{name}", "last") for name in calls}
    Path("calls.json").write_text(json.dumps({"calls": calls, "actions": actions}))

    Path("suite.yaml").write_text(SUITE)
    rule = "--controller reactor.py:cut_back --task reactor.py:Reactor --cost-limit 0"
    for command in (
        "run suite.yaml --out suite --shard 0/2",
        "tune suite.yaml --out search --trials 2",
        f"score {rule} --risk chance:0.1 --episodes 8 --out finished/rule",
        "certify finished/rule",
        "evaluate finished/td3-lag --episodes 6",
    ):
        assert main(command.split()) == 0
    for bulky in [*Path().rglob("tensorboard"), *Path().rglob("log.txt"), *Path().rglob("__*__")]:
        shutil.rmtree(bulky) if bulky.is_dir() else bulky.unlink()


if __name__ == "__main__":
    make(Path(sys.argv[1]).absolute(), Path("examples/reactor.py").absolute())
