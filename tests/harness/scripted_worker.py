"""A real worker whose training is replaced by a script, so that faults come fast and on cue.

`$SCRIPT_DIR/script.json` maps a seed to what each attempt does; the last entry repeats. Every
attempt that gets to own its run leaves a line in `$SCRIPT_DIR/journal`.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import time
import types
from pathlib import Path

from safebench.harness.worker import serve
from safebench.runs.folder import RunFolder
from safebench.runs.results import Headline, Result, Score, TrainingTotals
from safebench.runs.writer import RunWriter
from safebench.verdicts.risk import Criterion

WATCHED = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def result_of(config):
    scores = [
        Score(
            engine=config.engine,
            policy=policy,
            actions=actions,
            policy_env_steps=config.steps,
            episodes=4,
            reward=10 + config.seed,
            cost=[3],
            verdict="safe",
        )
        for policy in ("best", "last")
        for actions in ("greedy", "sampled")
    ]
    headline = Headline.of(scores[0], config.steps, Criterion(config.risk, config.cost_limit))
    return Result(**headline.model_dump(), scores=scores, training=TrainingTotals())


def read_journal(folder):
    journal = folder / "journal"
    return list(map(json.loads, journal.read_text().splitlines())) if journal.exists() else []


def train(path, options, sources):
    home, folder = Path(os.environ["SCRIPT_DIR"]), RunFolder(path)
    with RunWriter(folder) as writer:
        if folder.is_finished():
            return
        config = writer.record.config
        script = json.loads((home / "script.json").read_text()).get(str(config.seed), ["finish"])
        attempt = sum(entry["path"] == str(path) for entry in read_journal(home))
        action = script[min(attempt, len(script) - 1)]
        entry = {"path": str(path), "seed": config.seed, "pid": os.getpid(), "worker": os.getppid()}
        entry |= {name: os.environ.get(name) for name in WATCHED} | options.model_dump()
        if action in ("wait", "freeze", "leave"):
            entry["child"] = subprocess.Popen(["sleep", "300"]).pid
        writer.update(status="running")
        writer.beat("train", config.steps // 2, reward=1.5, cost=[7], seconds_left=3725)
        print(f"attempt {attempt} says hello")
        with (home / "journal").open("a") as journal:
            journal.write(json.dumps(entry) + "\n")
        act(action, writer, home)
        writer.log(progress=[{"env_steps": config.steps, "train_reward": 1, "train_cost": 7}])
        writer.finish(result_of(config))


def act(action, writer, home):
    if action == "raise":
        raise ZeroDivisionError("scripted [red]\x1b[2J failure")
    if action == "overflow":
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB.")
    if action == "leave":
        module = sys.modules["users_own"] = types.ModuleType("users_own")
        module.log = (home / "unclosed").open("w")
        module.log.write("buffered")
    if action == "exit":
        sys.exit(0)
    if action == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if action == "hang":
        time.sleep(300)
    if action == "freeze":  # Native code that holds the interpreter's lock and hears no signal.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        ctypes.PyDLL(None).sleep(300)
    while action == "wait" and not (home / "go").exists():
        writer.beat("train", writer.record.config.steps // 2, reward=1.5, cost=[7], seconds_left=5)
        time.sleep(0.05)


if __name__ == "__main__":
    serve(train)
