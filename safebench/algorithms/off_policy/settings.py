"""Settings of the off-policy methods. Nothing here imports torch."""

from typing import Any, Literal

from pydantic import Field

from safebench.algorithms.declaring import (
    Around,
    Between,
    Changeable,
    SettingsGroup,
    setting,
)
from safebench.algorithms.settings import FrontierSettings, MultiplierSettings, Settings
from safebench.common.parsing import Float, Int


class SamplerSettings(SettingsGroup):
    """How a run is carried out. Like the protocol, it is alike in all of a tuner's trials."""

    samplers: Int = Field(0, ge=0, le=1024)
    """Processes that play episodes while the learner trains; with 0, the two take turns."""
    sampler_lead: Int = setting(1000, ge=1, idle={"samplers": 0})
    """Samplers pause while this many steps for each of them wait in the queue."""
    min_new_steps: Changeable[Int] = setting(0, ge=0, idle={"samplers": 0})
    """With samplers: steps that must arrive between two blocks of updates."""
    max_lag: Changeable[Int | None] = setting(None, ge=0, idle={"samplers": 0})
    """With samplers: the multiplier ignores episodes whose policy is more updates old than this."""


class OffPolicySettings(Settings, SamplerSettings):
    defaults = {"num_envs": 4, "hidden": (128, 128)}

    replay_size: Int = Field(1_000_000, ge=1, le=10**9)
    """Transitions kept; the oldest are dropped."""
    warmup_steps: Int = Field(2000, ge=0)
    """Steps with uniformly random actions before the first update."""
    collect_steps: Int = setting(128, ge=1, le=10**8, tune=Around(4))
    """Steps, over all environments, between blocks of updates."""
    updates_per_step: Changeable[Float] = setting(0.125, gt=0, le=10_000, tune=Around(2))
    """Gradient steps per environment step; fractions carry over between blocks."""
    minibatch: Changeable[Int] = Field(128, ge=1, le=10**6)
    """Transitions per gradient step."""
    n_step: Int = setting(3, ge=1, le=1000, tune=Around(3))
    """Real steps of reward and cost in each critic target."""
    reward_scale: Float | None = setting(1.0, ge=0, tune=Around(3))
    """The factor on reward as the learner sees it; 0 makes a pure explorer. With null, reward and
    each cost are divided by their largest size so far, so that their units do not matter."""
    tau: Changeable[Float] = setting(0.02, gt=0, le=1, tune=Around(3))
    """How far a target network moves towards its source each time."""
    critic_target_period: Int = Field(1, ge=1)
    """Updates between moves of the target critics."""
    rnd_weight: Float = setting(0.0, ge=0, tune=Around(3))
    """The weight of the exploration bonus from random network distillation; 0 is off."""
    rnd_lr: Changeable[Float] = setting(1e-4, gt=0, idle={"rnd_weight": 0})
    """The learning rate of its predictor."""

    def paced(self, factor: int) -> dict[str, Any]:
        return {
            "collect_steps": max(self.collect_steps // factor, 1),
            "warmup_steps": self.warmup_steps // factor,
            "updates_per_step": self.updates_per_step * factor,
        }


class SACSettings(OffPolicySettings):
    alpha: Float = Field(0.1, gt=0)
    """The entropy weight, or its first value where it is tuned."""
    tune_alpha: bool = True
    """Tune it so that the entropy reaches `target_entropy`."""
    alpha_lr: Changeable[Float] = setting(1e-3, gt=0, idle={"tune_alpha": False})
    """The largest change of log α in one update."""
    target_entropy: Changeable[Float] = setting(-1.0, idle={"tune_alpha": False})
    """Per action dimension. For discrete actions, a share of exp(this) / 2 of the most possible."""


class DDPGSettings(OffPolicySettings):
    exploration_noise: Float = setting(0.1, ge=0, tune=Around(3))
    """The standard deviation of the noise on training actions, which span [-1, 1]."""
    first_std: Float = setting(0.3, ge=0, tune=Around(2))
    """The noise starts at this, and fades. With less, a robot can learn to spin."""
    saturation_penalty: Changeable[Float] = setting(0.002, ge=0, tune=Around(3))
    """The weight on squared actions before their tanh, far out on which they stop learning."""
    policy_period: Int = Field(1, ge=1)
    """Updates between the policy's gradient steps."""
    actor_target_period: Int = Field(1, ge=1)
    """Updates between moves of the target policy."""


class TD3Settings(DDPGSettings):
    defaults = {
        "policy_period": 2,
        "actor_target_period": 2,
        "critic_target_period": 2,
        "observe_changes": True,
    }

    target_noise: Float = Field(0.2, ge=0)
    """The standard deviation of the noise on actions in critic targets."""
    target_noise_clip: Float = Field(0.5, ge=0)
    """The bound on that noise."""


class SACLagSettings(SACSettings, MultiplierSettings):
    pass


class AugmentedSettings(SACSettings, MultiplierSettings):
    convexity: Changeable[Float] = setting(0.0, ge=0, tune=Around(4))
    """κ: the weight that cost gains per share of the limit by which the critics exceed it."""
    max_error: Changeable[Float] = Field(3.0, gt=0)
    """The most that the critics' excess counts as, in limits."""
    multiplier_follows: Literal["episodes", "critic"] = "episodes"
    """What moves λ: real episodes through the controller, or the cost critics, as in the paper."""
    multiplier_lr: Changeable[Float] = setting(1e-3, gt=0, idle={"multiplier_follows": "episodes"})
    """Where λ follows the critics, the change of log λ in one update per unit of error."""


class WCSACSettings(AugmentedSettings):
    cost_distribution: Literal["gaussian", "quantile"] = "gaussian"
    """How the critics describe discounted cost."""
    quantiles: Int = setting(25, ge=1, le=1024, idle={"cost_distribution": "gaussian"})
    """How many each of the quantile form's two critics learns."""
    tail_share: Changeable[Float | None] = setting(None, gt=0, lt=1, on_request=Between(0.1, 0.9))
    """α: the worst share of discounted cost counts. It is a `cvar` limit's share, or else 0.5."""


class CALSettings(AugmentedSettings):
    defaults = {"convexity": 1.0}

    cost_critics: Int = Field(4, ge=1, le=64)
    """E: the critics for each cost."""
    caution: Changeable[Float] = setting(0.5, ge=0, tune=Around(4), idle={"cost_critics": 1})
    """k: the standard deviations of those critics that are added to their mean."""


class DDPGLagSettings(DDPGSettings, MultiplierSettings):
    pass


class TD3LagSettings(TD3Settings, MultiplierSettings):
    pass


class TD3FrontierSettings(TD3Settings, FrontierSettings):
    defaults = {"first_std": 0.35}


class FCSRLSettings(TD3LagSettings):
    defaults = {"n_step": 1}  # With long windows from old policies, cost drifts beyond λ's hold.

    encoding: Int = Field(64, ge=1, le=4096)
    """The size of z, the learned encoding of a state."""
    unroll: Int = Field(4, ge=1, le=100)
    """Decisions for which the latent model predicts z, up to `n_step`."""
    feasibility_gamma: Float = setting(0.9, ge=0, le=1, on_request=Between(0.5, 0.99))
    """The discount of the feasibility score, which is the largest discounted cost to come."""
    consistency_weight: Changeable[Float] = Field(0.5, ge=0)
    """The weight of predicting z, beside that of predicting the score."""
    encoder_tau: Changeable[Float] = Field(0.01, gt=0, le=1)
    """How far the encoder that the policy and critics use moves towards the one that learns."""


class CVPOSettings(OffPolicySettings):
    cost_estimate: Literal["episodes", "critic"] = "episodes"
    """What says how far cost is from the target: real episodes, or the critic, as in the paper."""
    sampled_actions: Int = Field(16, ge=2)
    """K: actions drawn per state in the E-step."""
    e_step_states: Int = Field(256, ge=1)
    """States of the E-step that follows each block of critic updates."""
    e_step_kl: Changeable[Float] = setting(0.3, gt=0, tune=Around(3))
    """ε: how far the E-step's distribution may be from the policy."""
    m_steps: Int = Field(6, ge=1)
    """Gradient steps that fit the policy to that distribution."""
    mean_kl: Float = setting(0.01, gt=0, tune=Around(3))
    """How far one M-step may move the policy's mean."""
    std_kl: Float = Field(0.0005, gt=0)
    """How far one M-step may change the policy's spread."""
    final_std: Float | None = setting(None, gt=0, tune=Around(3))
    """A ceiling on the standard deviation of actions falls geometrically from 1 to this."""
    saturation_penalty: Changeable[Float] = setting(0.002, ge=0, tune=Around(3))
    """The M-step's weight on squared mean actions before their tanh, which flattens far out."""
    max_multiplier: Changeable[Float] = Field(20.0, gt=0)
    """The cap on λ, which has no finite value where the E-step cannot reach the limit."""
    cap_ramp: Float = setting(0.0, ge=0, le=1, on_request=Between(0, 1))
    """The share of the run over which the cap on λ rises from 0 to `max_multiplier`."""
