"""Settings of the off-policy methods. Nothing here imports torch."""

from typing import Annotated, Literal

from pydantic import Field

from safebench.algorithms.settings import Changeable, MultiplierSettings, Settings
from safebench.parsing import Float, Int, Items


class OffPolicySettings(Settings):
    num_envs: Int = Field(4, ge=1, le=16_384)
    hidden: Items[Annotated[Int, Field(ge=1, le=16_384)]] = Field((128, 128), max_length=16)
    replay_size: Int = Field(1_000_000, ge=1, le=10**9)
    """Transitions kept; the oldest are dropped."""
    warmup_steps: Int = Field(4000, ge=0)
    """Steps with uniformly random actions before the first update."""
    collect_steps: Int = Field(128, ge=1, le=10**8)
    """Steps, over all environments, between blocks of updates."""
    updates_per_step: Changeable[Float] = Field(0.125, gt=0, le=10_000)
    """Gradient steps per environment step; fractions carry over between blocks."""
    minibatch: Changeable[Int] = Field(128, ge=1, le=10**6)
    """Transitions per gradient step."""
    n_step: Int = Field(3, ge=1, le=1000)
    """Real steps of reward and cost in each critic target."""
    reward_scale: Float | None = Field(1.0, ge=0)
    """The factor on reward as the learner sees it; 0 makes a pure explorer. With null, reward and
    each cost are divided by their largest size so far, so that their units do not matter."""
    tau: Changeable[Float] = Field(0.02, gt=0, le=1)
    """How far a target network moves towards its source each time."""
    critic_target_period: Int = Field(1, ge=1)
    """Updates between moves of the target critics."""
    rnd_weight: Float = Field(0.0, ge=0)
    """The weight of the exploration bonus from random network distillation; 0 is off."""
    rnd_lr: Changeable[Float] = Field(1e-4, gt=0)
    """The learning rate of its predictor."""
    samplers: Int = Field(0, ge=0, le=1024, exclude_if=lambda n: n == 0)
    """Processes that play episodes while the learner trains; with 0, the two take turns."""
    sampler_lead: Int = Field(1000, ge=1, exclude_if=lambda n: n == 1000)
    """Samplers pause while this many steps for each of them wait in the queue."""
    min_new_steps: Changeable[Int] = Field(0, ge=0, exclude_if=lambda n: n == 0)
    """With samplers: steps that must arrive between two blocks of updates."""
    max_lag: Changeable[Int | None] = Field(None, ge=0, exclude_if=lambda n: n is None)
    """With samplers: the multiplier ignores episodes whose policy is more updates old than this."""


class SACSettings(OffPolicySettings):
    alpha: Float = Field(0.1, gt=0)
    """The entropy weight, or its first value where it is tuned."""
    tune_alpha: bool = True
    """Tune it so that the entropy reaches `target_entropy`."""
    alpha_lr: Changeable[Float] = Field(1e-3, gt=0)
    """The largest change of log α in one update."""
    target_entropy: Changeable[Float] = -1.0
    """Per action dimension."""


class DDPGSettings(OffPolicySettings):
    exploration_noise: Float = Field(0.1, ge=0)
    """The standard deviation of the noise on training actions, which span [-1, 1]."""
    saturation_penalty: Changeable[Float] = Field(0.0, ge=0)
    """The weight on squared actions before their tanh, far out on which they stop learning."""
    policy_period: Int = Field(1, ge=1)
    """Updates between the policy's gradient steps."""
    actor_target_period: Int = Field(1, ge=1)
    """Updates between moves of the target policy."""


class TD3Settings(DDPGSettings):
    policy_period: Int = Field(2, ge=1)
    actor_target_period: Int = Field(2, ge=1)
    critic_target_period: Int = Field(2, ge=1)
    target_noise: Float = Field(0.2, ge=0)
    """The standard deviation of the noise on actions in critic targets."""
    target_noise_clip: Float = Field(0.5, ge=0)
    """The bound on that noise."""


class SACLagSettings(SACSettings, MultiplierSettings):
    pass


class AugmentedSettings(SACSettings, MultiplierSettings):
    convexity: Changeable[Float] = Field(0.0, ge=0)
    """κ: the weight that cost gains per share of the limit by which the critics exceed it."""
    multiplier_follows: Literal["episodes", "critic"] = "episodes"
    """What moves λ: real episodes through the controller, or the cost critics, as in the paper."""
    multiplier_lr: Changeable[Float] = Field(1e-3, gt=0)
    """Where λ follows the critics, the change of log λ in one update per unit of error."""


class WCSACSettings(AugmentedSettings):
    cost_distribution: Literal["gaussian", "quantile"] = "gaussian"
    """How the critics describe discounted cost."""
    quantiles: Int = Field(25, ge=1, le=1024)
    """How many each of the quantile form's two critics learns."""
    tail_share: Changeable[Float | None] = Field(None, gt=0, lt=1)
    """α: the worst share of discounted cost counts. It is a `cvar` limit's share, or else 0.5."""


class CALSettings(AugmentedSettings):
    convexity: Changeable[Float] = Field(1.0, ge=0)
    cost_critics: Int = Field(4, ge=1, le=64)
    """E: the critics for each cost."""
    caution: Changeable[Float] = Field(0.5, ge=0)
    """k: the standard deviations of those critics that are added to their mean."""


class DDPGLagSettings(DDPGSettings, MultiplierSettings):
    pass


class TD3LagSettings(TD3Settings, MultiplierSettings):
    pass


class FCSRLSettings(TD3LagSettings):
    encoding: Int = Field(64, ge=1, le=4096)
    """The size of z, the learned encoding of a state."""
    unroll: Int = Field(4, ge=1, le=100)
    """Decisions for which the latent model predicts z, up to `n_step`."""
    feasibility_gamma: Float = Field(0.9, ge=0, le=1)
    """The discount of the feasibility score, which is the largest discounted cost to come."""
    consistency_weight: Changeable[Float] = Field(0.5, ge=0)
    """The weight of predicting z, beside that of predicting the score."""
    encoder_tau: Changeable[Float] = Field(0.01, gt=0, le=1)
    """How far the encoder that the policy and critics use moves towards the one that learns."""


class CVPOSettings(OffPolicySettings):
    cost_estimate: Literal["episodes", "critic"] = Field(
        "critic", exclude_if=lambda source: source == "critic"
    )
    """What says how far cost is from the target: real episodes, or the critic, as in the paper."""
    sampled_actions: Int = Field(16, ge=2)
    """K: actions drawn per state in the E-step."""
    e_step_states: Int = Field(256, ge=1)
    """States of the E-step that follows each block of critic updates."""
    e_step_kl: Changeable[Float] = Field(0.3, gt=0)
    """ε: how far the E-step's distribution may be from the policy."""
    m_steps: Int = Field(6, ge=1)
    """Gradient steps that fit the policy to that distribution."""
    mean_kl: Float = Field(0.05, gt=0)
    """How far one M-step may move the policy's mean."""
    std_kl: Float = Field(0.0005, gt=0)
    """How far one M-step may change the policy's spread."""
    final_std: Float | None = Field(None, gt=0, exclude_if=lambda std: std is None)
    """A ceiling on the standard deviation of actions falls geometrically from 1 to this."""
    saturation_penalty: Changeable[Float] = Field(0.0, ge=0)
    """The M-step's weight on squared mean actions before their tanh, which flattens far out."""
    max_multiplier: Changeable[Float] = Field(20.0, gt=0)
    """The cap on λ, which has no finite value where the E-step cannot reach the limit."""
    cap_ramp: Float = Field(0.0, ge=0, le=1)
    """The share of the run over which the cap on λ rises from 0 to `max_multiplier`."""
