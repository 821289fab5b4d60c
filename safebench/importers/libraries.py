"""Where each library keeps each fact, as of FSRL 0.1.0, OmniSafe 0.5.0 and SafePO at 8d0fa76."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Library:
    name: str
    config_file: str
    columns: dict[str, tuple[str, ...]]
    """For each column of our `progress.csv`, theirs: the first that is present counts."""
    keys: dict[str, tuple[str, ...]]
    """Likewise for the facts of a run in their config."""
    limit_readers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For configs with several cost limits: by key, patterns of the algorithms that keep it."""
    incidental: tuple[str, ...]
    """Patterns of config keys that do not decide a result, and must not keep seeds apart."""
    protocol: str


FSRL = Library(
    name="fsrl",
    config_file="config.yaml",
    columns={
        "env_steps": ("Steps",),
        "train_reward": ("train/reward",),
        "train_cost": ("train/cost",),
        "train_length": ("train/length",),
        "select_reward": ("test/reward",),
        "select_cost": ("test/cost",),
        "select_length": ("test/length",),
        "multiplier": ("loss/lagrangian", "loss/nu_value", "estep/dual1"),
        "seconds_total": ("update/duration",),
        "epochs_left": ("update/remaining_epoch",),
    },
    keys={
        "algorithm": ("prefix",),
        "task": ("task",),
        "seed": ("seed",),
        "cost_limit": ("cost_limit",),
    },
    incidental=(
        *("name", "group", "project", "suffix", "logdir", "device", "thread", "worker"),
        *("verbose", "render", "resume", "save_*"),
    ),
    protocol="FSRL's figures are its last epoch's means, by default over only two test episodes.",
)

OMNISAFE = Library(
    name="omnisafe",
    config_file="config.json",
    columns={
        "env_steps": ("TotalEnvSteps",),
        "train_reward": ("Metrics/EpRet",),
        "train_cost": ("Metrics/EpCost",),
        "train_length": ("Metrics/EpLen",),
        "select_reward": ("Metrics/TestEpRet", "EvalMetrics/EpRet"),
        "select_cost": ("Metrics/TestEpCost", "EvalMetrics/EpCost"),
        "select_length": ("Metrics/TestEpLen", "EvalMetrics/EpLen"),
        "multiplier": ("Metrics/LagrangeMultiplier", "Misc/Penalty"),
        "seconds_total": ("Time/Total",),
    },
    keys={
        "algorithm": ("algo",),
        "task": ("env_id",),
        "seed": ("seed",),
        "cost_limit": (
            "lagrange_cfgs.cost_limit",
            "algo_cfgs.cost_limit",
            "algo_cfgs.safety_budget",
        ),
        "steps": ("train_cfgs.total_steps",),
        "epoch_steps": ("algo_cfgs.steps_per_epoch",),
    },
    limit_readers={
        "lagrange_cfgs.cost_limit": ("*Lag", "CPPOPID", "FOCOPS", "CUP", "PDO", "RCPO"),
        "algo_cfgs.cost_limit": ("IPO", "P3O", "CPO", "PCPO", "OnCRPO", "*EarlyTerminated"),
        "algo_cfgs.safety_budget": ("*Saute", "*SimmerPID"),
    },
    incidental=(
        *("exp_name", "exp_increment_cfgs.*", "train_cfgs.device", "train_cfgs.torch_threads"),
        *("logger_cfgs.use_*", "logger_cfgs.wandb_*", "logger_cfgs.log_*", "logger_cfgs.save_*"),
    ),
    protocol="OmniSafe's figures are means over its last logger_cfgs.window_lens episodes, which "
    "earlier policies may have run.",
)

# Its evaluation columns are not read: --use-eval steps the training environment.
SAFEPO = Library(
    name="safepo",
    config_file="config.json",
    columns={
        "env_steps": ("Train/TotalSteps",),
        "train_reward": ("Metrics/EpRet",),
        "train_cost": ("Metrics/EpCost",),
        "train_length": ("Metrics/EpLen",),
        "multiplier": ("Train/LagragianMultiplier",),
        "seconds_epoch": ("Time/Total",),
        "epochs_done": ("Train/Epoch",),
    },
    keys={
        "task": ("task", "env_id"),
        "seed": ("seed",),
        "cost_limit": ("cost_limit",),
        "steps": ("total_steps",),
        "epoch_steps": ("steps_per_epoch",),
    },
    incidental=(
        *("exp_name", "experiment", "log_dir", "device*"),
        *("write_terminal", "use_tensorboard", "headless"),
    ),
    protocol="SafePO's figures are its last epoch's mean of a running mean over 50 episodes.",
)

BY_STEP_COLUMN = {library.columns["env_steps"][0]: library for library in (FSRL, OMNISAFE, SAFEPO)}
