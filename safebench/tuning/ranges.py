"""The range that each setting is searched over, unless a suite gives another.

Every built-in setting stands in exactly one of the three tables, and a test holds them to that.
"""

from dataclasses import dataclass
from typing import Any

from safebench.parsing import Declared, Float


class Around(Declared):
    """From the default over `factor` to the default times `factor`, on a log scale.

    A default of 0 or None means that the mechanism is off, and then it is not searched.
    """

    factor: Float


class Between(Declared):
    low: Float
    high: Float
    log: bool = False


@dataclass(frozen=True)
class OneOf:
    choices: tuple[Any, ...]

    def __contains__(self, value: Any) -> bool:
        return value in self.choices


Range = Around | Between | OneOf

NEAR_ONE = ("gamma", "cost_gamma", "gae_lambda", "budget_decay")
"""What matters is the horizon 1 / (1 - x), so their log scale is that of 1 - x."""


def _each(names: str, span: Range) -> dict[str, Range]:
    return dict.fromkeys(names.split(), span)


# A few dozen trials can explore about a dozen settings, so these are the ones that matter most.
# Settings that buy reward with computation get narrow ranges.
USUAL: dict[str, Range] = {
    **_each("lr critic_lr gamma cost_gamma gae_lambda max_kl target_kl", Around(factor=3)),
    **_each("collect_steps kp ki excess_gain penalty barrier unsafe_reward", Around(factor=4)),
    **_each("passes updates_per_step first_std temperature rollout_length", Around(factor=2)),
    **_each("n_step tau reward_scale exploration_noise e_step_kl mean_kl", Around(factor=3)),
    **_each("final_std entropy_weight saturation_penalty rnd_weight", Around(factor=3)),
    **_each("reward_pessimism cost_pessimism convexity caution", Around(factor=4)),
    **_each("perturbation sharpness unseen_weight", Around(factor=4)),
    "expectile": Between(low=0.5, high=0.95),
    "cost_margin": Between(low=0, high=0.5),
    "action_repeat": OneOf((1, 2, 4)),
}

ON_REQUEST: dict[str, Range] = {
    **_each(
        """num_envs minibatch collect_episodes critic_passes clip cg_iterations fisher_rows
        backtracks critic_target_period actor_target_period policy_period target_noise
        target_noise_clip target_entropy sampled_actions e_step_states m_steps model_minibatch
        model_patience holdout_share rollouts rollout_every rounds_kept final_rollout_length
        max_rollout_length min_collect_steps batch_steps refit_every window model_episodes memory
        context quantiles cost_critics unseen_share unseen_cost encoding unroll""",
        Around(factor=2),
    ),
    **_each(
        """max_error max_multiplier damping replay_size warmup_steps rnd_lr alpha alpha_lr std_kl
        model_lr first_fit_updates refit_updates real_share archive_size start_decay
        correction_gain first_kl_weight multiplier_steps multiplier_lr vae_lr encoder_tau
        consistency_weight normalize_steps""",
        Around(factor=4),
    ),
    **_each("final_lr_share cap_ramp kd first_multiplier unwind", Between(low=0, high=1)),
    **_each(
        """normalize_obs observe_budget tune_alpha sample_model known_functions settle
        standardise_cost""",
        OneOf((False, True)),
    ),
    **_each("hidden model_hidden", OneOf(((64, 64), (128, 128), (256, 256)))),
    "activation": OneOf(("relu", "tanh")),
    "history": OneOf((1, 2, 4)),
    "max_grad_norm": OneOf((None, 0.5, 10.0)),
    "controller": OneOf(("pid", "dual-ascent")),
    "projection": OneOf(("kl", "l2")),
    "multiplier_follows": OneOf(("episodes", "critic")),
    "cost_distribution": OneOf(("gaussian", "quantile")),
    "tail_share": Between(low=0.1, high=0.9),
    "feasibility_gamma": Between(low=0.5, high=0.99),
    "fade_share": Between(low=0.5, high=1),
    "hysteresis": Between(low=0.6, high=1),
    "tolerance": Between(low=0, high=5),
    "members": OneOf((5, 7)),
    "elites": OneOf((3, 4, 5)),
    "lengthen_between": OneOf(((0, 20_000), (0, 100_000))),
    "rollout_limit": OneOf(("disagreement", "schedule", "inverse-variance")),
    "budget_decay": Between(low=0.98, high=1),
    "uncertainty": OneOf(("std", "spread")),
    "cost_estimate": OneOf(("episodes", "critic")),
}
"""Searched only where a suite's `search` names them."""

NEVER = {
    *("epochs", "checks", "select_episodes", "decision_episodes", "report_episodes"),
    *("sampled_episodes", "target_reward", "patience", "max_seconds", "max_total_cost"),
    *("settle_steps", "eval_task_args", "schedule", "record_info", "rollout_chunk"),
    "observation_origin",
    *("samplers", "sampler_lead", "min_new_steps", "max_lag"),
}
"""They say how a run is measured, stopped or carried out, which must be alike in all trials."""
