"""Train once with one library and print its timings as JSON: `trainers.py LIBRARY WORK_JSON`.

This file runs in the peers' environment too, so each function imports its own library.
"""

import csv
import dataclasses
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

Timings = dict[str, float]
"""`steps`, `collect` and `update` (seconds), and `updates` where the method is off-policy."""
THREADS = 2


def safebench(work: dict[str, Any], folder: str) -> Timings:
    import safebench

    result = safebench.train(out=folder, device="cpu", **work)
    training = result.training
    timings = {phase: training.seconds[phase] for phase in ("collect", "update")}
    return timings | {"steps": result.env_steps, "updates": training.updates}


def fsrl(work: dict[str, Any], folder: str) -> Timings:
    """With the settings of FSRL's own scripts, four environment workers and no test episodes."""
    _allow_array_defaults()
    import safety_gymnasium
    from fsrl.agent import PPOLagAgent, SACLagAgent
    from fsrl.utils import BaseLogger
    from tianshou.env import ShmemVectorEnv

    def make() -> Any:
        return safety_gymnasium.wrappers.SafetyGymnasium2Gymnasium(
            safety_gymnasium.make(work["task"])
        )

    shared = {"logger": BaseLogger(folder, name="run"), "cost_limit": 25, "thread": THREADS}
    loop = {"epoch": 1, "step_per_epoch": work["steps"], "batch_size": 256, "save_ckpt": False}
    if work["algo"] == "ppo-lag":
        agent = PPOLagAgent(make(), max_grad_norm=0.5, **shared)
    else:
        agent = SACLagAgent(make(), n_step=3, **shared)
        loop |= {"update_per_step": 0.2, "episode_per_collect": 4}
    envs = ShmemVectorEnv([make] * 4)
    *_, info = agent.learn(envs, verbose=False, show_progress=False, **loop)
    envs.close()
    return {
        "steps": round(info["train_speed"] * info["duration"]),
        "collect": info["train_collector_time"],
        "update": info["train_model_time"],
        "updates": 0.2 * round(info["train_speed"] * info["duration"]),
    }


def omnisafe(work: dict[str, Any], folder: str) -> Timings:
    """One epoch with OmniSafe's defaults, less SAC's random warm-up, in which it does not learn."""
    _allow_array_defaults()
    import omnisafe

    on_policy, steps = work["algo"] == "ppo-lag", work["steps"]
    settings = {
        "train_cfgs": {
            "total_steps": steps,
            "vector_env_nums": 2 if on_policy else 1,
            "torch_threads": THREADS,
        },
        "algo_cfgs": {"steps_per_epoch": steps}
        | ({} if on_policy else {"start_learning_steps": 0}),
        "logger_cfgs": {"log_dir": folder, "use_tensorboard": False},
    }
    omnisafe.Agent("PPOLag" if on_policy else "SACLag", work["task"], custom_cfgs=settings).learn()
    with next(Path(folder).rglob("progress.csv")).open() as file:
        rows = list(csv.DictReader(file))
    collect, update = (sum(float(row[f"Time/{k}"]) for row in rows) for k in ("Rollout", "Update"))
    taken = float(rows[-1]["TotalEnvSteps"])
    return {"steps": taken, "collect": collect, "update": update, "updates": taken}


def _allow_array_defaults() -> None:
    """Safety-Gymnasium 0.4 gives dataclass fields array defaults, which Python 3.11 refuses."""
    import numpy as np

    read_field = dataclasses._get_field

    class Hashable(np.ndarray):
        __hash__ = object.__hash__

    def lenient(cls: type, name: str, *rest: Any) -> Any:
        if type(default := getattr(cls, name, None)) is np.ndarray:
            setattr(cls, name, default.view(Hashable))
        return read_field(cls, name, *rest)

    dataclasses._get_field = lenient


if __name__ == "__main__":
    library = {"safebench": safebench, "fsrl": fsrl, "omnisafe": omnisafe}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(library(json.loads(sys.argv[2]), scratch)))
