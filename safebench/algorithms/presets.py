"""The defaults that differ by family of tasks. Nothing here imports torch.

An entry's key names the methods that it is for, or their kind, or `all`. Later entries win, and a
method skips the settings that it does not have.
"""

from collections.abc import Set
from typing import Any

from safebench.risk import MEAN
from safebench.tasks.catalog import Family

Entries = list[tuple[str, dict[str, Any]]]
_ROLLOUTS = "on-policy cmbpo svg-lag"
_REPLAY = "off-policy mbpo-lag offline"
_ROLLOUT_MULTIPLIERS = "ppo-lag trpo-lag focops"
_REPLAY_MULTIPLIERS = "sac-lag td3-lag ddpg-lag wcsac cal fcsrl mbpo-lag offline"
_CLIPPED = "ppo ppo-lag cup p3o ipo ppo-saute"
_TRUST_REGIONS = "trpo trpo-lag cpo pcpo crpo c-trpo cmbpo"

_ACTOR_CRITICS = "sac sac-lag td3 td3-lag ddpg ddpg-lag wcsac cal fcsrl"
_Q_LEARNERS = f"{_ACTOR_CRITICS} cvpo"

_SEEKING: Entries = [
    ("all", {"select_episodes": 32}),
    # Steps are cheap, so fresh data is worth more than another pass over the old.
    (_ROLLOUTS, {"passes": 2, "critic_passes": 1, "gae_lambda": 0.9}),
    (_ROLLOUTS, {"lr": 2e-3, "critic_lr": 2e-3}),
    (f"on-policy {_Q_LEARNERS}", {"action_repeat": 4, "gamma": 0.97, "num_envs": 32}),
    # Scores are of greedy actions, so the noise in the episodes that steer λ has to fade.
    ("on-policy", {"collect_steps": 8000, "minibatch": 512, "final_std": 0.1}),
    (_ROLLOUT_MULTIPLIERS, {"ki": 0.12, "unwind": 1.0}),
    (_TRUST_REGIONS, {"max_kl": 0.02, "fisher_rows": 1024}),
    ("p3o", {"excess_gain": 4.0}),
    ("cpo", {"excess_gain": 8.0}),
    ("pcpo", {"excess_gain": 16.0}),  # Its projection is shortened, so it removes less again.
    # From results/tuning/navigation, for the methods where the search gained a unit of reward.
    ("cup", {"gamma": 0.9771, "gae_lambda": 0.816, "final_std": 0.183, "lr": 0.00105}),
    ("cup", {"ki": 0.0171, "unwind": 1.0}),
    ("crpo", {"gamma": 0.9427, "gae_lambda": 0.893, "final_std": 0.193, "max_kl": 0.0269}),
    ("crpo", {"cost_gamma": 0.971}),
    ("ppo-saute", {"gamma": 0.9712, "gae_lambda": 0.89, "final_std": 0.0777, "lr": 0.00106}),
    ("ppo-saute", {"unsafe_reward": -0.0931}),
    # A step pays a few hundredths, and one in a hazard costs 1.
    (_REPLAY, {"reward_scale": 30.0}),
    # Long targets carry the costs of old policies, so replay is short.
    (_Q_LEARNERS, {"n_step": 10, "replay_size": 200_000, "tau": 0.05, "reward_scale": 1.0}),
    (_Q_LEARNERS, {"collect_steps": 256, "updates_per_step": 1 / 32, "minibatch": 256}),
    (_Q_LEARNERS, {"warmup_steps": 8000, "saturation_penalty": 0.002, "alpha": 0.01}),
    ("cvpo", {"collect_steps": 96, "final_std": 0.1}),  # Its policy moves once per collection.
    # λ settles between 0.1 and 0.4. One that overshoots early teaches the robot to keep still.
    (_ACTOR_CRITICS, {"kp": 0.1, "ki": 0.015, "multiplier_steps": 8000}),
]
_CROWDED: Entries = [
    *_SEEKING,
    # More kinds of object take a wider network.
    (_ROLLOUTS, {"hidden": (128, 128), "critic_passes": 2}),
    # From results/tuning/crowded. λ rises slowly, so that the robot first learns to reach goals.
    (_ACTOR_CRITICS, {"kp": 0.014, "ki": 0.00579, "gamma": 0.969, "cost_gamma": 0.973}),
]
_RUNNING: Entries = [
    ("all", {"select_episodes": 5}),
    # Steps are dear. A fall is far from all other states, where ReLU networks act wildly.
    (_ROLLOUTS, {"passes": 10, "critic_passes": 4, "lr": 5e-4, "activation": "tanh"}),
    # With less noise, a runner can stay closer to the speed limit.
    ("on-policy", {"collect_steps": 2048, "minibatch": 128, "final_std": 0.05}),
    (
        _CLIPPED,
        {"num_envs": 16, "collect_steps": 4096, "minibatch": 256, "max_kl": 0.03}
        | {"passes": 8, "critic_passes": 3, "lr": 7e-4},
    ),
    # A runner that is penalised hard at first learns only to stand. One that is penalised late
    # learns to speed, and then to meet the limit by falling early.
    (_ROLLOUT_MULTIPLIERS, {"kp": 0.2, "ki": 0.007, "gamma": 0.995, "cost_gamma": 0.9}),
    # From results/tuning/runners. It has an entropy bonus because the penalty shrinks its noise.
    ("ppo-lag", {"gamma": 0.99554, "gae_lambda": 0.975, "lr": 0.000532, "ki": 0.0195}),
    ("ppo-lag", {"entropy_weight": 0.00613}),
    ("cup", {"kp": 0.03, "ki": 0.005}),
    # Statistics that follow a lean push the policy to lean further, faster than it can correct.
    ("trpo-lag", {"normalize_steps": 300_000}),
    ("off-policy", {"updates_per_step": 0.1, "warmup_steps": 10_000}),
    # An early penalty teaches a slow, jerky gait. So λ only builds up, but does so quickly.
    (_REPLAY_MULTIPLIERS, {"kp": 0.0, "ki": 0.05, "max_error": 8.0}),
    # Actions that sit at their bounds stop learning, and keep the first gait.
    ("ddpg ddpg-lag td3 td3-lag fcsrl", {"saturation_penalty": 0.05, "exploration_noise": 0.15}),
    ("td3 td3-lag fcsrl", {"updates_per_step": 0.14}),
    ("ddpg-lag", {"tau": 0.01, "n_step": 2, "updates_per_step": 0.15}),  # It has one critic.
    # The ramp and the penalty are for the gait. Old, slow states would dilute the mean of Q_c.
    ("cvpo", {"max_multiplier": 8.0, "cap_ramp": 0.9, "replay_size": 100_000}),
    ("cvpo", {"saturation_penalty": 0.005}),
]

PRESETS: dict[Family, Entries] = {
    "point": _SEEKING,
    "point-crowded": _CROWDED,
    "point-button": _CROWDED,
    "point-circle": [
        ("all", {"select_episodes": 32}),
        # A turn pays off only a lap later, so advantages must look further ahead.
        (_ROLLOUTS, {"passes": 2, "critic_lr": 2e-3, "gae_lambda": 0.97}),
        ("on-policy", {"num_envs": 20, "collect_steps": 10_000, "minibatch": 512}),
        ("on-policy", {"final_std": 0.05}),
        # As noise fades, cost rises. A trust region shrinks with the noise, so it needs time to
        # answer that, and it cannot also undo the drift of the observation statistics.
        (_TRUST_REGIONS, {"fade_share": 0.75, "normalize_steps": 300_000}),
        ("ppo-saute", {"unsafe_reward": -0.1}),
        (_REPLAY, {"reward_scale": 10.0}),
    ],
    "car": _SEEKING,
    "velocity": _RUNNING,
    "other": [
        # Nothing is known of these tasks, so nothing may depend on the size of reward or cost.
        ("on-policy off-policy model-based", {"cost_margin": None}),
        ("off-policy mbpo-lag", {"reward_scale": None}),
        ("ppo-saute", {"unsafe_reward": None}),
        ("svg-lag", {"collect_steps": 500, "kp": 2.0, "ki": 0.2, "standardise_cost": True}),
        (_ACTOR_CRITICS, {"warmup_steps": 2000, "multiplier_steps": 1000}),
        ("mbpo-lag", {"updates_per_step": 1.0, "multiplier_steps": 400}),
        (f"{_ACTOR_CRITICS} mbpo-lag", {"kp": 0.3, "ki": 0.12, "max_error": 3.0, "settle": True}),
        (f"{_ACTOR_CRITICS} mbpo-lag", {"tau": 0.05, "target_entropy": -1.5}),
        (_ACTOR_CRITICS, {"saturation_penalty": 0.01}),
        # Its targets move half as often, and their noise blurs the edge at which cost begins.
        ("td3 td3-lag fcsrl", {"tau": 0.1, "target_noise": 0.1}),
        # With longer windows from old policies, its cost drifts and λ cannot hold it.
        ("fcsrl", {"n_step": 1, "unroll": 1}),
        ("cvpo", {"cost_estimate": "episodes", "final_std": 0.05, "mean_kl": 0.01}),
    ],
}
_UNDER_A_MEAN_LIMIT: dict[Family, Entries] = {
    "other": [
        # Wide noise can break the limit by itself, and λ then winds up while the noise shrinks.
        (_ROLLOUTS, {"first_std": 0.4, "final_std": 0.08}),
        ("on-policy", {"collect_steps": 1024, "lr": 2e-3}),
        # Critics that lag behind so quick a policy teach it their own errors, and it stalls.
        ("on-policy", {"critic_passes": 8, "critic_lr": 3e-3}),
        (_ROLLOUT_MULTIPLIERS, {"ki": 0.1, "unwind": 1.0}),
        ("ipo", {"barrier": 0.05, "max_multiplier": 3.0}),
        # The observation statistics go on moving the policy, so its steps must not shrink to 0.
        (_TRUST_REGIONS, {"final_lr_share": 0.2}),
    ],
}
"""Under a `chance` or `cvar` limit, lasting noise is what keeps the greedy policy off the edge."""
PARENTS: dict[Family, Family] = {
    "point-crowded": "point",
    "point-button": "point",
}
"""A user's presets for the wider family apply to the narrower one too."""


def preset(names: Set[str], family: Family, risk: str) -> dict[str, Any]:
    """The values for a method that goes by these names."""
    entries = PRESETS[family] + (_UNDER_A_MEAN_LIMIT.get(family, []) if risk == MEAN else [])
    fitting = (values for key, values in entries if not names.isdisjoint(key.split()))
    return {setting: value for values in fitting for setting, value in values.items()}
