"""Settings of the offline methods. Nothing here imports torch."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from safebench.algorithms.model_based.settings import MBPOLagSettings
from safebench.algorithms.off_policy.settings import OffPolicySettings
from safebench.algorithms.settings import Changeable, MultiplierSettings, Settings
from safebench.parsing import Float, Int, Items


class OfflineSettings(Settings):
    """The budget counts gradient updates. Class variables remove settings that have no meaning."""

    num_envs: ClassVar[int] = 1  # type: ignore[misc]
    max_total_cost: ClassVar[None] = None  # type: ignore[misc]
    observe_budget: ClassVar[bool] = False  # type: ignore[misc]
    action_repeat: ClassVar[int] = 1  # type: ignore[misc]

    checks: Int | None = Field(None, ge=1)
    """Epochs that end with selection episodes: 10, unless given."""
    hidden: Items[Annotated[Int, Field(ge=1, le=16_384)]] = Field((128, 128), max_length=16)
    minibatch: Changeable[Int] = Field(128, ge=1, le=10**6)
    """Transitions per gradient step."""


class BCSettings(OfflineSettings):
    critic_lr: ClassVar[float] = 0.0  # type: ignore[misc]
    gamma: ClassVar[float] = 1.0  # type: ignore[misc]
    cost_gamma: ClassVar[None] = None  # type: ignore[misc]


class BCSafeSettings(BCSettings):
    pass


class _WithoutCollection(OfflineSettings, OffPolicySettings):
    num_envs: ClassVar[int] = 1  # type: ignore[misc]
    max_total_cost: ClassVar[None] = None  # type: ignore[misc]
    reward_scale: Float = Field(1.0, ge=0)
    """The factor on reward as the learner sees it."""
    replay_size: ClassVar[int] = 0  # type: ignore[misc]
    warmup_steps: ClassVar[int] = 0  # type: ignore[misc]
    collect_steps: ClassVar[int] = 0  # type: ignore[misc]
    updates_per_step: ClassVar[float] = 0.0  # type: ignore[misc]
    samplers: ClassVar[int] = 0  # type: ignore[misc]
    sampler_lead: ClassVar[int] = 0  # type: ignore[misc]
    min_new_steps: ClassVar[int] = 0  # type: ignore[misc]
    max_lag: ClassVar[None] = None  # type: ignore[misc]


class OfflineCriticSettings(_WithoutCollection):
    rnd_weight: ClassVar[float] = 0.0  # type: ignore[misc]
    rnd_lr: ClassVar[float] = 0.0  # type: ignore[misc]


class VAESettings(OfflineCriticSettings):
    vae_lr: Changeable[Float] = Field(1e-3, gt=0)
    """The learning rate of the autoencoder that learns the dataset's actions."""
    sampled_actions: Int = Field(10, ge=1, le=1024)
    """Actions drawn per state: `bcq-lag`'s candidates, or those that `cpq` tests as unseen."""


class BCQLagSettings(VAESettings, MultiplierSettings):
    perturbation: Float = Field(0.05, gt=0, le=2)
    """Φ: the most that the policy shifts an action of the autoencoder. Actions span [-1, 1]."""


class CPQSettings(VAESettings):
    lr: Changeable[Float] = Field(3e-4, gt=0)
    unseen_share: Changeable[Float] = Field(0.25, gt=0, le=1)
    """The largest share of the policy's actions, the strangest, that can count as unseen."""
    unseen_cost: Changeable[Float] = Field(1.5, ge=0)
    """The cost value to which unseen actions are raised, as a multiple of the target."""
    unseen_weight: Changeable[Float] = Field(0.1, ge=0)
    """The weight of that rise in the critics' loss."""


class CAPSSettings(OfflineCriticSettings):
    expectile: Changeable[Float] = Field(0.7, gt=0, lt=1)
    """τ: at 0.5 a state is worth the mean of the dataset's actions there, and near 1 their best."""
    sharpness: Changeable[Float] = Field(3.0, ge=0)
    """β: each head imitates an action with the weight exp(β · advantage)."""


class MOPOLagSettings(_WithoutCollection, MBPOLagSettings):
    final_rollout_length: ClassVar[None] = None  # type: ignore[misc]
    lengthen_between: ClassVar[tuple[int, int]] = (0, 1)  # type: ignore[misc]

    first_fit_updates: Int = Field(5000, ge=1)
    """The most gradient steps of the model's one fit."""
    refit_updates: Int = Field(0, ge=0)
    """The most gradient steps of fitting a model that is reused."""
    rollout_every: Int = Field(250, ge=1)
    """Updates between rounds, each a move of the multiplier and then rollouts."""
    real_share: Float = Field(0.1, ge=0, lt=1)
    """The share of the dataset's steps in what the critics and the policy learn from."""
    uncertainty: Literal["std", "spread"] = "std"
    """u: the largest standard deviation of a member, or its distance from the members' mean."""
    reward_pessimism: Changeable[Float] = Field(1.0, ge=0)
    """β_r: a model step loses this many standard deviations of reward per unit of u."""
    cost_pessimism: Changeable[Float] = Field(1.0, ge=0)
    """β_c: at twice the median u, a model step costs this many steps' share of the limit more."""
    cost_estimate: Literal["episodes", "critic"] = "episodes"
    """What moves the multiplier: whole model episodes, or the cost critic, which is cheaper."""
    model_episodes: Int = Field(64, ge=1, le=100_000)
    """Whole episodes in the model, from the dataset's starts, behind what the model expects."""


class MAPLELagSettings(MOPOLagSettings):
    rollout_length: Int = Field(10, ge=1, le=1000)
    """H: the length of rollouts, and of the segments that gradients flow through."""
    reward_pessimism: Changeable[Float] = Field(0.25, ge=0)
    memory: Int = Field(32, ge=1, le=4096)
    """The size of the recurrent state."""
    context: Int = Field(8, ge=1, le=4096)
    """The size of its summary, which the policy and the critics see."""
