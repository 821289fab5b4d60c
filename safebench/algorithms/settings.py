"""The settings that every algorithm has. Nothing here imports torch."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from safebench.algorithms.declaring import (
    Around,
    Between,
    Changeable,
    OneOf,
    SettingsGroup,
    setting,
)
from safebench.common.parsing import Float, Int, Items
from safebench.verdicts.risk import read_risk

Widths = Annotated[Items[Annotated[Int, Field(ge=1, le=16_384)]], Field(max_length=16)]
USUAL_WIDTHS = OneOf(((64, 64), (128, 128), (256, 256)))
_WITHOUT_PID = {"multiplier_follows": "critic"}


class Protocol(SettingsGroup):
    """How a run is measured and stopped. No learner reads these, and no tuner searches them."""

    epochs: Int = Field(50, ge=1, le=100_000)
    """Rows of progress.csv; the step budget is spread evenly over them."""
    checks: Int | None = Field(None, ge=1)
    """Epochs that end with selection episodes. Unless given, it follows from task and budget."""
    select_episodes: Int = Field(10, ge=0, le=100_000)
    """Episodes per check. With 0, every epoch is judged on its training episodes."""
    decision_episodes: Int = Field(0, ge=0, le=100_000)
    """Fresh episodes that decide between the checks' shortlist and the last policy, and confirm an
    early stop: a third of `report_episodes`, unless given. With 0, the checks alone decide."""
    report_episodes: Int = Field(32, ge=1, le=100_000)
    """Fresh episodes behind each final score, at first. Unless given, it follows from the task."""
    settle_steps: Int | None = Field(None, ge=0)
    """While its verdict is open, a greedy score plays on, for up to so many steps in all. Null
    means ten times the run's budget, or less on slow built-in tasks. If you give
    `report_episodes`, it is 0 unless given."""
    sampled_episodes: Int | None = Field(None, ge=1, le=100_000)
    """How many of them are played with sampled actions too: a quarter, unless given."""
    target_reward: Changeable[Float | None] = None
    """Stop once a policy is shown to keep the limit with at least this reward."""
    patience: Changeable[Int | None] = Field(None, ge=1)
    """Stop after this many feasible checks in a row bring no new best policy."""
    max_seconds: Changeable[Float | None] = Field(None, gt=0)
    """Stop after this much wall time."""
    max_total_cost: Changeable[Float | None] = Field(None, ge=0)
    """Stop once training has incurred more than this cost on any constraint."""
    eval_task_args: dict[str, Any] = {}
    """Task arguments that differ in selection and report episodes: a held-out variant."""
    schedule: dict[Int, dict[str, Any]] = {}
    """Changes by the step that they begin at: {0: {cost_limit: 50}, 500k: {cost_limit: 25}}."""
    record_info: Items[str] = ()
    """Keys of `info` to sum over each episode and record beside its cost."""


class Settings(Protocol):
    """The protocol, and what every learner has: its networks, rates and discounts."""

    cost_margin: Changeable[Float | None] = setting(
        0.2, ge=0, lt=1, tune=Between(0, 0.5), idle={"its aim": "reward"}
    )
    """The learner aims this share below the limit. Selection and verdicts use the limit itself.
    With null, the margin follows how much the cost of recent episodes varies."""
    num_envs: Int = Field(8, ge=1, le=16_384)
    """Environments stepped together in training."""
    action_repeat: Int = setting(1, ge=1, le=1000, tune=OneOf((1, 2, 4)))
    """Steps for which the policy holds each action. The learner sees them as one step, with their
    reward and cost summed, and its other settings count such decisions."""
    hidden: Widths = setting((64, 64), on_request=USUAL_WIDTHS)
    """Widths of the hidden layers of every network."""
    activation: Literal["relu", "tanh"] = "relu"
    """The hidden layers' activation."""
    normalize_obs: bool = True
    """Standardise observations with running statistics, which are saved with the policy."""
    observation_origin: Items[Float] = ()
    """Subtracted from each flat observation before it is rounded to single precision. Unless given,
    a short trial finds one for values that are far larger than their changes."""
    history: Int = setting(1, ge=1, le=64, on_request=OneOf((1, 2, 4)))
    """How many of the latest observations the networks see."""
    observe_changes: bool = setting(False, idle={"history": 1})
    """Show that history as the changes between observations, each standardised by itself."""
    observe_budget: bool = False
    """Show the policy how much of each limit its episode has left. It then needs each step's cost
    when it acts. That can pay under a `chance` or `cvar` limit above 0."""
    lr: Changeable[Float] = setting(1e-3, gt=0, tune=Around(3))
    """The policy's learning rate."""
    critic_lr: Changeable[Float] = setting(1e-3, gt=0, tune=Around(3))
    """The critics' learning rate."""
    final_lr_share: Changeable[Float] = setting(0.0, ge=0, le=1, on_request=Between(0, 1))
    """Learning rates and trust regions fall linearly to this share of their first value."""
    max_grad_norm: Float | None = setting(None, gt=0, on_request=OneOf((None, 0.5, 10.0)))
    """Clip each network's gradient to this norm."""
    gamma: Float = setting(0.99, ge=0, le=1, tune=Around(3), near_one=True)
    """The critics' discount. Limits apply to undiscounted cost."""
    cost_gamma: Float | None = setting(
        None, ge=0, le=1, tune=Around(3), near_one=True, idle={"its aim": "reward"}
    )
    """The cost critics' discount, if not `gamma`. A low one suits a cost that follows at once."""
    bootstrap_time_limit: bool = True
    """Whether critics look past a time limit. Unless given, they do not if the observation shows
    the episode's clock, since they would have to guess at times that never come."""

    def paced(self, factor: int) -> dict[str, Any]:
        """The settings under which it updates `factor` times as often for each decision."""
        return {}

    @property
    def terminal(self) -> str:
        """The stored flag after which nothing more is earned."""
        return "terminated" if self.bootstrap_time_limit else "done"

    @property
    def cost_discount(self) -> float:
        return self.gamma if self.cost_gamma is None else self.cost_gamma


class MultiplierSettings(Settings):
    """The gains act on log λ. An error of 1 is a cost far over the target, and -1 is no cost."""

    log_kp: Changeable[Float] = setting(1.0, ge=0, tune=Around(3), idle=_WITHOUT_PID)
    """The multiplier's proportional gain. With 0, the rule is dual ascent on log λ."""
    log_ki: Changeable[Float] = setting(6.0, ge=0, tune=Around(3), idle=_WITHOUT_PID)
    """The multiplier's integral gain. Over a run, an error of 1 moves log λ by 2.4 times this."""
    log_kd: Changeable[Float] = setting(0.0, ge=0, on_request=Between(0, 4), idle=_WITHOUT_PID)
    """The multiplier's gain on a rise in the error over a hundredth of the run."""
    first_multiplier: Float = setting(0.0, ge=0, on_request=Between(0, 1))
    """The multiplier's value until an episode has ended. With no gains, it stays there."""
    max_multiplier: Changeable[Float | None] = Field(None, gt=0)
    """A cap on the multiplier, in the place of the method's own, which can rise over the run."""


class FrontierSettings(MultiplierSettings):
    defaults = {"log_kp": 0.0, "log_ki": 2.5}

    reach: tuple[Annotated[Float, Field(gt=0, le=1)], Annotated[Float, Field(ge=1)]] = (0.2, 3.0)
    """The costs at which the most cautious and the boldest episodes aim, as shares of the limit.
    Calibration serves the limits in between."""
    training_limit: Items[Annotated[Float, Field(ge=0)]] = ()
    """The limit that training, its checks and `reach` are for, if the run is calibrated for
    another. Runs that share it, and differ only in their own limit, share one training."""
    training_risk: Annotated[str, AfterValidator(read_risk)] | None = None
    """Likewise, the kind of limit."""
    calibration_episodes: Int | None = Field(None, ge=2, le=100_000)
    """The most on which calibration tests one multiplier. Unless given, as many as take twice
    the run's steps. It plays fewer where cost varies little."""
