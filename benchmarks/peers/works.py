"""What is timed: an algorithm on a task, for long enough that each library's speed has settled."""

from typing import Any, NamedTuple


class Work(NamedTuple):
    algo: str
    task: str
    peer_steps: dict[str, int]
    ours: dict[str, dict[str, Any]]
    """By label, arguments of `safebench.train`."""

    def __str__(self) -> str:
        return f"`{self.algo}`, {self.task.removeprefix('Safety').partition('-')[0]}"


_LIKE_FSRL = {"hidden": [128, 128], "minibatch": 256}
_PPO_LIKE_FSRL = _LIKE_FSRL | {"passes": 4, "critic_passes": 4, "action_repeat": 1}
_SAC_LIKE_FSRL = _LIKE_FSRL | {"updates_per_step": 0.2, "warmup_steps": 0, "n_step": 3}
# FSRL's is one of its collections: with fewer episodes, its resets would weigh more than they do.
_ON_POLICY_STEPS = {"fsrl": 20_000, "omnisafe": 4000}

WORKS = {
    "goal": Work(
        "ppo-lag",
        "SafetyPointGoal1-v0",
        _ON_POLICY_STEPS,
        {
            "defaults": {"steps": 1_600_000},
            "FSRL's sizes, no repeat": {"steps": 256_000, "settings": _PPO_LIKE_FSRL, "threads": 2},
        },
    ),
    "car": Work("ppo-lag", "SafetyCarGoal1-v0", _ON_POLICY_STEPS, {"defaults": {"steps": 640_000}}),
    "hopper": Work(
        "ppo-lag",
        "SafetyHopperVelocity-v1",
        _ON_POLICY_STEPS,
        {"defaults": {"steps": 100_000, "workers": 2}},
    ),
    "sac": Work(
        "sac-lag",
        "SafetyHalfCheetahVelocity-v1",
        {"fsrl": 8000, "omnisafe": 2000},
        {"FSRL's sizes": {"steps": 8000, "settings": _SAC_LIKE_FSRL, "threads": 2}},
    ),
}
