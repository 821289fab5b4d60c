"""Settings of the model-based methods. Nothing here imports torch."""

import math
from typing import Self

from pydantic import Field, model_validator

from safebench.algorithms.declaring import Around, Changeable, OneOf, setting
from safebench.algorithms.off_policy.settings import SACLagSettings
from safebench.algorithms.on_policy.settings import CPOSettings, OnPolicySettings
from safebench.algorithms.settings import USUAL_WIDTHS, MultiplierSettings, Settings, Widths
from safebench.common.parsing import Float, Int, Items


class ModelSettings(Settings):
    fixed = {"observe_budget", "action_repeat"}

    members: Int = setting(5, ge=2, le=100, on_request=OneOf((5, 7)))
    """Networks in the ensemble."""
    elites: Int = setting(4, ge=1, le=100, on_request=OneOf((3, 4, 5)))
    """How many of them, the best on held-out rows, make predictions."""
    model_hidden: Widths = setting((128, 128), on_request=USUAL_WIDTHS)
    """Widths of each member's hidden layers."""
    model_lr: Changeable[Float] = Field(3e-3, gt=0)
    """The model's learning rate, which falls to 0 within each fit."""
    model_minibatch: Int = Field(128, ge=1, le=10**5)
    """Rows per member and gradient step."""
    first_fit_updates: Int = Field(1000, ge=1)
    """The most gradient steps of the first fit."""
    refit_updates: Changeable[Int] = setting(200, ge=0, idle={"the model to reuse": None})
    """The most gradient steps of each later fit, and of fitting a model that is reused."""
    model_patience: Int = Field(5, ge=0)
    """A fit stops after more passes than this in which no member gained 1%."""
    holdout_share: Float = Field(0.2, gt=0, lt=1)
    """The share of real steps, up to 5,000 of them, that judge the members."""
    sample_model: bool = True
    """Sample each prediction's Gaussian; otherwise take its mean."""
    known_functions: bool = setting(True, idle={"the number of the task's known functions": 0})
    """Use the task's own reward, cost and termination functions, where it has them."""

    @model_validator(mode="after")
    def _elites_are_members(self) -> Self:
        if self.elites > self.members:
            raise ValueError(f"elites={self.elites} is more than members={self.members}")
        return self


class RolloutSettings(ModelSettings):
    rollouts: Changeable[Int] = Field(2000, ge=1, le=10**7)
    """Model rollouts per round, each from a real state."""
    rollout_length: Int = setting(5, ge=1, le=1000, tune=Around(2))
    """The length of model rollouts in steps, at first."""
    final_rollout_length: Int | None = Field(None, ge=1, le=1000)
    """The length that rollouts reach, linearly, between the two steps of `lengthen_between`."""
    lengthen_between: Items[Int] = setting(
        (0, 100_000),
        min_length=2,
        max_length=2,
        on_request=OneOf(((0, 20000), (0, 100000))),
        idle={"final_rollout_length": None},
    )
    """Where the length starts to change, and where it stops."""

    @model_validator(mode="after")
    def _schedule_runs_forward(self) -> Self:
        if not 0 <= self.lengthen_between[0] < self.lengthen_between[1]:
            raise ValueError("lengthen_between needs a first step and then a later one")
        return self

    def length_at(self, step: int) -> int:
        (start, end), first = self.lengthen_between, self.rollout_length
        passed = min(max(step, start), end) - start
        return first + ((self.final_rollout_length or first) - first) * passed // (end - start)


class MBPOLagSettings(RolloutSettings, SACLagSettings):
    defaults = {"num_envs": 1, "warmup_steps": 1000, "collect_steps": 50, "updates_per_step": 1.0}
    fixed = {"rnd_weight", "rnd_lr"}

    rollout_every: Int = Field(250, ge=1)
    """Real steps between rounds, each a fit and then rollouts."""
    rollout_chunk: Int = Field(1000, ge=1)
    """Rollouts that are computed together."""
    rounds_kept: Int = Field(4, ge=1, le=10_000)
    """The pool of model steps holds this many rounds of the present length."""
    real_share: Float = Field(0.1, ge=0, le=1)
    """The share of real steps in each minibatch. At 1 the model is never used."""

    def pool_size(self, length: int) -> int:
        return self.rounds_kept * self.rollouts * length

    def split(self, rows: int) -> tuple[int, int]:
        """How many of a minibatch's rows are real, and how many the model's."""
        real = math.floor(round(rows * self.real_share, 6))
        return real, rows - real


class ArchiveSettings(ModelSettings, OnPolicySettings):
    defaults = {"num_envs": 2, "collect_steps": 1000}

    warmup_steps: Int = Field(2000, ge=1, le=10**8)
    """Real steps of the first collection, to which the model is first fitted."""
    archive_size: Int = Field(300_000, ge=1, le=10**7)
    """Real steps kept for the model; the oldest are dropped."""
    refit_every: Int = Field(2000, ge=1)
    """Real steps between fits."""


class CMBPOSettings(RolloutSettings, ArchiveSettings, CPOSettings):
    defaults = {"sample_model": False}
    fixed = {"collect_episodes", "final_rollout_length", "lengthen_between"}

    collect_steps: Int = setting(1000, ge=1, le=10**8, tune=Around(4))
    """n₀: real steps per update while the members disagree as much as they did at first."""
    min_collect_steps: Int = Field(200, ge=1, le=10**8)
    """The fewest real steps per update."""
    batch_steps: Int = Field(5000, ge=1, le=10**8)
    """N: real and model steps per update. It also caps the real ones."""
    rollouts: Changeable[Int] = Field(500, ge=1, le=10**7)
    """Model rollouts that are computed together, until the batch is full."""
    max_rollout_length: Int = Field(35, ge=1, le=1000)
    """The cap on rollouts. They end sooner at the disagreement of `rollout_length` first steps."""
    start_decay: Float = Field(2.0, ge=0)
    """α: an update's states start rollouts in proportion to exp(-α KL) from its policy."""
    correction_gain: Changeable[Float] = Field(0.05, ge=0)
    """How fast real episodes above the target raise the batch's estimate of episode cost."""


class SVGLagSettings(MultiplierSettings, ArchiveSettings):
    defaults = {"max_grad_norm": 10.0}
    fixed = {"cost_gamma"}  # Reward and cost are combined before they are discounted.

    window: Int = Field(20, ge=1, le=10_000)
    """Steps that a gradient flows through before the critics take over."""
    target_kl: Changeable[Float] = setting(0.01, gt=0, tune=Around(3))
    """The KL penalty doubles after an update well beyond this, and halves after one well short."""
    first_kl_weight: Float = Field(3.0, gt=0)
    """β: that penalty's first weight."""
