"""Brief runs of every method, on the CPU and on a GPU, and what must be equal between them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import safebench
from safebench.algorithms.offline.settings import OfflineSettings
from safebench.algorithms.registry import METHODS, find_method
from safebench.harness.reproduce import compare
from safebench.runs.folder import RunFolder

HERE = Path(__file__).parent
TASK = {"task": "SafetyPointCircle1-v0", "cost_limit": 1}
TASK["task_args"] = {"max_episode_steps": 4, "wall_distance": 0.3}  # So that episodes cost.
TOLERANCE = 0.05
"""Of the distance that the weights moved: Adam magnifies rounding in tiny gradients."""
BRIEF = (
    {"epochs": 3, "select_episodes": 2, "report_episodes": 2, "hidden": [16], "num_envs": 8}
    | {"collect_steps": 32, "warmup_steps": 64, "updates_per_step": 0.125, "minibatch": 32}
    | {"passes": 1, "critic_passes": 1, "cg_iterations": 2, "m_steps": 1, "sampled_actions": 2}
    | {"members": 2, "elites": 2, "model_hidden": [16], "first_fit_updates": 8, "refit_updates": 1}
    | {"rollouts": 8, "rollout_length": 2, "max_rollout_length": 2, "rollout_every": 64}
    | {"batch_steps": 40, "min_collect_steps": 32, "window": 2, "model_episodes": 2}
    | {"action_repeat": 1}
    | {"first_multiplier": 0.5, "replay_size": 80, "holdout_share": 0.1, "model_lr": 0.05}
)
"""Each method takes those of these settings that it has."""
_CHANGES = {"tau": 0.3, "clip": 0.01, "critic_lr": 0.01}
CASES: dict[str, dict[str, Any]] = {name: {"algo": name} for name in METHODS} | {
    "exploration": {"algo": "td3-lag", "settings": {"rnd_weight": 1, "max_grad_norm": 0.1}},
    "quantile": {
        "algo": "wcsac",
        "settings": {"cost_distribution": "quantile", "multiplier_follows": "critic"},
    },
    "own-units": {"algo": "cal", "settings": {"reward_scale": None, "cost_margin": None}},
    "discrete": {
        "algo": "cpo",
        "task": f"{HERE}/own.py:Ladder",
        "task_args": {"max_episode_steps": 4},
    },
    "own-module": {"algo": f"{HERE}/own.py:OddModule"},
    "tianshou": {"algo": f"{HERE.parents[1]}/examples/tianshou_baseline.py:StockPPO"},
}


def brief(algo: str, settings: dict[str, Any] | None = None, **arguments: Any) -> dict[str, Any]:
    """The arguments of a run of three blocks of updates. An offline one still needs its dataset."""
    declared = find_method(algo).settings
    own = {name: value for name, value in BRIEF.items() if name in declared.offered()}
    steps = own.get("warmup_steps", 0) + 96
    if issubclass(declared, OfflineSettings):
        steps, own = 9, own | ({"rollout_every": 6} if "rollout_every" in own else {})
    return TASK | {"algo": algo, "steps": steps, "settings": own | (settings or {})} | arguments


def arguments_of(case: str, folder: Path, **task: Any) -> dict[str, Any]:
    arguments = brief(**task | CASES[case])
    if issubclass(find_method(arguments["algo"]).settings, OfflineSettings):
        source = brief("ppo", **task)
        safebench.train(**source, out=folder / "data", device="cpu", save_transitions=True)
        arguments["dataset"] = RunFolder(folder / "data").transitions_file
    return arguments


def weight_change(arguments: dict[str, Any], out: Path, devices: Sequence[str]) -> np.ndarray:
    """Train with one block of updates on each device in turn, and on the last to the end."""
    weights = []
    for turn, device in enumerate(devices, start=1):
        with safebench.make_trainer(**arguments, out=out, device=device) as trainer:
            weights.append(_weights(trainer))
            updates = trainer.metrics("run")["updates"]
            while trainer.metrics("run")["updates"] == updates:
                trainer.step()
            if turn == len(devices):
                trainer.run()
    return _weights(trainer) - weights[0]


def _weights(trainer: Any) -> np.ndarray:
    parameters = (p.detach().flatten().float() for p in trainer.algorithm.parameters())
    return torch.cat(list(parameters)).numpy(force=True)


def check_method(case: str, folder: Path) -> dict[str, float]:
    """The gaps to the CPU's run: of one on the GPU, and of one that moves there and back."""
    arguments, gaps = arguments_of(case, folder) | {"updates": "plain"}, {}
    expected = weight_change(arguments, folder / "cpu", ["cpu"])
    for name, devices in {"gpu": ["cuda"], "moved": ["cpu", "cuda", "cpu"]}.items():
        change = weight_change(arguments, folder / name, devices)
        gaps[name] = float(np.linalg.norm(change - expected) / np.linalg.norm(expected))
        assert gaps[name] <= TOLERANCE, f"the {name} run is {gaps[name]:.3g} from the CPU's"
    weight_change(arguments, folder / "resumed", ["cuda", "cuda"])
    require_identical(folder / "gpu", folder / "resumed")
    if torch.cuda.is_available():
        check_replay(arguments, folder, "cuda")
    return gaps


def check_replay(arguments: dict[str, Any], folder: Path, device: str) -> None:
    """Traced steps equal eager ones across a resume, while rates fall and λ, τ and more change."""
    changeable = find_method(arguments["algo"]).settings.changeable()
    changes = {name: value for name, value in _CHANGES.items() if name in changeable}
    schedule = {0: {"cost_limit": 2}, arguments["steps"] * 2 // 3: changes | {"cost_limit": 1}}
    arguments = arguments | {"settings": arguments["settings"] | {"schedule": schedule}}
    weight_change(arguments | {"updates": "plain"}, folder / "eager", [device])
    weight_change(arguments | {"updates": "compiled"}, folder / "replayed", [device, device])
    require_identical(folder / "eager", folder / "replayed")


def require_identical(first: Path, second: Path) -> None:
    """In results, logs and policies, to the last bit."""
    differences = compare(RunFolder(first), RunFolder(second)).numbers
    assert not differences, f"the {second.name} run differs: {differences[-1]}"
