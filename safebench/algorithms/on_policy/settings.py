"""Settings of the on-policy methods. Nothing here imports torch."""

from typing import Any, Literal

from pydantic import Field

from safebench.algorithms.declaring import (
    SET,
    Around,
    Between,
    Changeable,
    SettingsGroup,
    setting,
)
from safebench.algorithms.settings import FrontierSettings, MultiplierSettings, Settings
from safebench.common.parsing import Float, Int


class OnPolicySettings(Settings):
    defaults = {"lr": 2e-3, "critic_lr": 3e-3}

    collect_steps: Int = setting(
        1024, ge=1, le=10**8, tune=Around(4), idle={"collect_episodes": SET}
    )
    """Steps per update, over all environments."""
    collect_episodes: Int | None = Field(None, ge=1, le=10**7)
    """Collect this many whole episodes per update instead."""
    minibatch: Changeable[Int] = Field(256, ge=1)
    """Rows per gradient step."""
    passes: Changeable[Int] = setting(4, ge=1, tune=Around(2))
    """Passes over a rollout for the policy's gradient steps."""
    critic_passes: Changeable[Int] = Field(4, ge=1)
    """Passes over a rollout for the critics."""
    critic_warmup: Int = Field(0, ge=0)
    """The policy sits out so many updates, or the first 2% of the run if that is sooner. Until the
    critics have learned, it would go for whatever pays at once."""
    gae_lambda: Float = setting(0.95, ge=0, le=1, tune=Around(3), near_one=True)
    """The decay of generalised advantage estimation."""
    first_std: Float = setting(0.6, gt=0, tune=Around(2))
    """The initial standard deviation of continuous actions, which span [-1, 1]."""
    final_std: Float | None = setting(None, gt=0, tune=Around(3))
    """The standard deviation of actions falls to this, so that greedy actions end up like sampled
    ones. With null, it is learned freely."""

    def paced(self, factor: int) -> dict[str, Any]:
        # With fewer environments, a smaller rollout still spans as much of an episode.
        names = "num_envs", "collect_steps", "minibatch"
        return {name: max(getattr(self, name) // factor, 1) for name in names}


class PPOSettings(OnPolicySettings):
    clip: Changeable[Float] = Field(0.2, gt=0)
    """How far the probability ratio may move from 1 before it stops paying."""
    max_kl: Changeable[Float | None] = setting(None, gt=0, tune=Around(3))
    """Make no further pass once the mean KL from the collecting policy is above this."""
    entropy_weight: Changeable[Float] = setting(0.0, ge=0, tune=Around(3))
    """The weight of the entropy bonus."""


class PPOLagSettings(MultiplierSettings, PPOSettings):
    pass


class PPOFrontierSettings(FrontierSettings, PPOSettings):
    defaults = {"log_ki": 6.0}  # Its cap opens late, so the range has less time to find itself.


class TRPOSettings(OnPolicySettings):
    unused = dict.fromkeys(("lr", "passes"), "it takes trust-region steps")

    max_kl: Changeable[Float] = setting(0.01, gt=0, tune=Around(3))
    """The trust region δ, as mean KL."""
    damping: Float = Field(0.1, ge=0)
    """Added to the diagonal of the Fisher matrix."""
    cg_iterations: Int = Field(10, ge=1)
    """Conjugate-gradient iterations."""
    fisher_rows: Int = Field(1024, ge=1)
    """States, drawn from the rollout, on which the Fisher matrix is estimated."""
    backtracks: Int = Field(20, ge=1)
    """Candidates of the line search, each 0.8 times the one before."""


class TRPOLagSettings(MultiplierSettings, TRPOSettings):
    pass


class ExcessSettings(SettingsGroup):
    """For methods that ask each step to remove the excess cost c, as predicted on the rollout."""

    excess_gain: Changeable[Float] = setting(1.0, gt=0, tune=Around(4))
    """The factor on c. Where cost is noisy, a step removes only a part of what it predicts."""


class CPOSettings(ExcessSettings, TRPOSettings):
    pass


class PCPOSettings(ExcessSettings, TRPOSettings):
    projection: Literal["kl", "l2"] = "kl"
    """The metric in which the step is projected onto the constraint."""


class CRPOSettings(TRPOSettings):
    tolerance: Float = setting(0.0, ge=0, on_request=Between(0, 5))
    """η: how far episode cost may be above the target before steps go to cost."""


class CTRPOSettings(TRPOSettings):
    barrier: Changeable[Float] = setting(0.25, gt=0, tune=Around(4))
    """β: how sharply the trust region narrows towards the limit."""
    hysteresis: Changeable[Float] = setting(1.0, gt=0, le=1, on_request=Between(0.6, 1))
    """h: once it has begun, recovery goes on until cost is below this share of the target."""


class FOCOPSSettings(MultiplierSettings, OnPolicySettings):
    max_kl: Changeable[Float] = setting(0.02, gt=0, tune=Around(3))
    """States beyond this KL are only pulled back, and passes end when the mean is beyond it."""
    temperature: Float = setting(1.5, gt=0, tune=Around(2))
    """ξ: the lower, the further the target policy leans towards high advantages."""


class CUPSettings(MultiplierSettings, PPOSettings):
    gamma: Float = Field(0.99, ge=0, lt=1)
    """The discount. Below 1, because the projection's weight divides by 1 - γ."""
    cost_gamma: Float | None = Field(None, ge=0, lt=1)
    """The cost critics' discount, if not `gamma`. Likewise below 1."""


class P3OSettings(ExcessSettings, PPOSettings):
    penalty: Float = setting(10.0, gt=0, tune=Around(4))
    """κ: the weight of the predicted excess cost."""


class IPOSettings(PPOSettings):
    barrier: Float = setting(0.05, gt=0, tune=Around(4))
    """κ: the weight of the logarithmic barrier, whose slack is a share of the limit."""
    max_multiplier: Changeable[Float] = Field(3.0, gt=0)
    """The weight of cost at and beyond the barrier, where its slope is not defined."""


class SauteSettings(PPOSettings):
    unused = {"cost_gamma": "it has no cost critic", "observe_budget": "it always does"}

    unsafe_reward: Float | None = setting(None, tune=Around(4))
    """What the learner gets in place of reward once the episode's budget is spent. With null, it
    is 0.3 root mean squares of a rollout's rewards below their mean, or below 0 if that is less."""
