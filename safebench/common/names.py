"""Names that parts must agree on, and what FSRL, OmniSafe and SafePO call things.

Their keys are spelt as `parsing.spelling` spells them.
"""

INTERVENTIONS = "filter_interventions"
"""The `info` key under which the steps are counted where a safety filter changed the action."""
TOTAL_COST = "cost"
"""The name of the one constraint of a run that limits the task's whole cost."""
SAME_METHODS = {
    "ppol": "ppo-lag",
    "trpol": "trpo-lag",
    "sacl": "sac-lag",
    "ddpgl": "ddpg-lag",
    "oncrpo": "crpo",
}
"""An imported run takes our name."""

METHODS = SAME_METHODS | {
    "cppopid": "ppo-lag",
    "trpopid": "trpo-lag",
    "sacpid": "sac-lag",
    "td3pid": "td3-lag",
    "ddpgpid": "ddpg-lag",
    "pdo": "ppo-lag",
    "rcpo": "trpo-lag",
    "ppoearlyterminated": "ppo-saute",
    "pposimmerpid": "ppo-saute",
    "trposaute": "ppo-saute",
    "naturalpg": "trpo",
    "policygradient": "ppo",
}
"""The others are only our nearest, so an imported run keeps its own name."""

# fmt: off
_SETTINGS = {
    "lr": ("actor_lr", "learning_rate"),
    "log_ki": ("ki", "lambda_lr", "lagrangian_multiplier_lr", "pid_ki", "lagrangian_pid", "nu_lr"),
    "log_kp": ("kp", "pid_kp"),
    "log_kd": ("kd", "pid_kd"),
    "first_multiplier": ("lagrangian_multiplier_init", "lambda_init"),
    "max_multiplier": ("lagrangian_upper_bound", "penalty_max", "nu_max"),
    "gae_lambda": ("lam", "lam_c"),
    "passes": ("update_iters", "repeat_per_collect", "learning_iters"),
    "max_kl": ("target_kl",),
    "clip": ("eps_clip",),
    "entropy_weight": ("entropy_coef",),
    "minibatch": ("batch_size",),
    "hidden": ("hidden_sizes",),
    "collect_steps": ("steps_per_epoch", "update_cycle"),
    "collect_episodes": ("episode_per_collect",),
    "num_envs": ("vector_env_nums", "training_num"),
    "select_episodes": ("testing_num", "eval_episodes"),
    "normalize_obs": ("obs_normalize",),
    "replay_size": ("buffer_size", "size"),
    "warmup_steps": ("start_learning_steps",),
    "updates_per_step": ("update_per_step",),
    "tau": ("polyak",),
    "tune_alpha": ("auto_alpha",),
    "policy_period": ("policy_delay",),
    "target_noise": ("policy_noise",),
    "target_noise_clip": ("policy_noise_clip",),
    "damping": ("cg_damping", "damping_coeff"),
    "cg_iterations": ("cg_iters",),
    "backtracks": ("max_backtracks",),
    "target_reward": ("reward_threshold",),
}
_OPTIONS = {
    "--task": ("env_id", "env"),
    "--out": ("logdir", "log_dir"),
    "--steps": ("total_steps", "step_per_epoch"),
    "--threads": ("torch_threads", "thread"),
    "--device": ("device_id",),
    "--cost-limit": ("safety_budget",),
}
# fmt: on
SETTINGS, OPTIONS = (
    {theirs.replace("_", ""): ours for ours, names in table.items() for theirs in names}
    for table in (_SETTINGS, _OPTIONS)
)
