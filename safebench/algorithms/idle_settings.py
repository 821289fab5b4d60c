"""Settings that a method accepts and that change nothing, always or under other settings."""

from collections.abc import Mapping
from typing import Any

_NEVER_USED = [  # The methods, the settings, and the reason.
    ("ppo trpo sac td3 ddpg bc bc-safe", "cost_margin", "it aims at no cost"),
    ("ppo trpo sac td3 ddpg ppo-saute", "cost_gamma", "it has no cost critic"),
    ("ppo-saute", "observe_budget", "it always does"),
    ("trpo trpo-lag cpo pcpo crpo c-trpo cmbpo", "lr passes", "it takes trust-region steps"),
]
_SWITCHED_OFF = [  # A setting, its value, and the settings that this leaves unused.
    ("controller", "dual-ascent", "kp kd"),
    ("multiplier_follows", "episodes", "multiplier_lr"),
    ("multiplier_follows", "critic", "controller kp ki kd"),
    ("cost_distribution", "gaussian", "quantiles"),
    ("cost_critics", 1, "caution"),
    ("rnd_weight", 0, "rnd_lr"),
    ("normalize_obs", False, "normalize_steps"),
    ("final_std", None, "fade_share"),
    ("samplers", 0, "sampler_lead min_new_steps max_lag"),
    ("tune_alpha", False, "alpha_lr target_entropy"),
    ("final_rollout_length", None, "lengthen_between"),
    ("the model to reuse", None, "refit_updates"),
    ("the number of the task's known functions", 0, "known_functions"),
    ("rollout_limit", "disagreement", "final_rollout_length lengthen_between"),
    ("rollout_limit", "schedule", "max_rollout_length budget_decay"),
    ("rollout_limit", "inverse-variance", "max_rollout_length budget_decay"),
]


def idle_settings(method: str, values: Mapping[str, Any]) -> dict[str, str]:
    """Each with the reason. `values` are all the method's settings, and the run's circumstances."""
    found = [(idle, why) for names, idle, why in _NEVER_USED if method in names.split()]
    for switch, value, idle in _SWITCHED_OFF:
        found += [(idle, f"{switch} is {value}")] if values.get(switch, ...) == value else []
    found += [("collect_steps", "collect_episodes is set")] * bool(values.get("collect_episodes"))
    return {name: why for idle, why in found for name in idle.split()}
