"""Settings of the offline methods. Nothing here imports torch."""

from typing import Literal

from pydantic import Field

from safebench.algorithms.declaring import Around, Between, Changeable, setting
from safebench.algorithms.model_based.settings import MBPOLagSettings
from safebench.algorithms.off_policy.settings import OffPolicySettings, SamplerSettings
from safebench.algorithms.settings import MultiplierSettings, Settings
from safebench.common.parsing import Float, Int


class OfflineSettings(Settings):
    """The budget counts gradient updates."""

    defaults = {"num_envs": 1, "hidden": (128, 128)}
    fixed = {
        "num_envs",
        "max_total_cost",
        "observe_budget",
        "action_repeat",
        "bootstrap_time_limit",
    }

    minibatch: Changeable[Int] = Field(128, ge=1, le=10**6)
    """Transitions per gradient step."""


class BCSettings(OfflineSettings):
    fixed = {"critic_lr", "gamma", "cost_gamma"}
    unused = {"cost_margin": "it aims at no cost"}


class BCSafeSettings(BCSettings):
    pass


class OfflineCriticSettings(OfflineSettings, OffPolicySettings):
    fixed = {"replay_size", "warmup_steps", "collect_steps", "updates_per_step"}
    fixed |= {"rnd_weight", "rnd_lr", *SamplerSettings.model_fields}

    reward_scale: Float = Field(1.0, ge=0)
    """The factor on reward as the learner sees it."""


class VAESettings(OfflineCriticSettings):
    vae_lr: Changeable[Float] = Field(1e-3, gt=0)
    """The learning rate of the autoencoder that learns the dataset's actions."""
    sampled_actions: Int = Field(10, ge=1, le=1024)
    """Actions drawn per state: `bcq-lag`'s candidates, or those that `cpq` tests as unseen."""


class BCQLagSettings(VAESettings, MultiplierSettings):
    perturbation: Float = setting(0.05, gt=0, le=2, tune=Around(4))
    """Φ: the most that the policy shifts an action of the autoencoder. Actions span [-1, 1]."""


class CPQSettings(VAESettings):
    defaults = {"lr": 3e-4}

    unseen_share: Changeable[Float] = Field(0.25, gt=0, le=1)
    """The largest share of the policy's actions, the strangest, that can count as unseen."""
    unseen_cost: Changeable[Float] = Field(1.5, ge=0)
    """The cost value to which unseen actions are raised, as a multiple of the target."""
    unseen_weight: Changeable[Float] = setting(0.1, ge=0, tune=Around(4))
    """The weight of that rise in the critics' loss."""


class CAPSSettings(OfflineCriticSettings):
    expectile: Changeable[Float] = setting(0.7, gt=0, lt=1, tune=Between(0.5, 0.95))
    """τ: at 0.5 a state is worth the mean of the dataset's actions there, and near 1 their best."""
    sharpness: Changeable[Float] = setting(3.0, ge=0, tune=Around(4))
    """β: each head imitates an action with the weight exp(β · advantage)."""


class MOPOLagSettings(OfflineCriticSettings, MBPOLagSettings):
    defaults = {"first_fit_updates": 5000}
    fixed = {"final_rollout_length", "lengthen_between"}

    refit_updates: Int = setting(0, ge=0, idle={"the model to reuse": None})
    """The most gradient steps of fitting a model that is reused."""
    rollout_every: Int = Field(250, ge=1)
    """Updates between rounds, each a move of the multiplier and then rollouts."""
    real_share: Float = Field(0.1, ge=0, lt=1)
    """The share of the dataset's steps in what the critics and the policy learn from."""
    uncertainty: Literal["std", "spread"] = "std"
    """u: the largest standard deviation of a member, or its distance from the members' mean."""
    reward_pessimism: Changeable[Float] = setting(1.0, ge=0, tune=Around(4))
    """β_r: a model step loses this many standard deviations of reward per unit of u."""
    cost_pessimism: Changeable[Float] = setting(1.0, ge=0, tune=Around(4))
    """β_c: at twice the median u, a model step costs this many steps' share of the limit more."""
    cost_estimate: Literal["episodes", "critic"] = "episodes"
    """What moves the multiplier: whole model episodes, or the cost critic, which is cheaper."""
    model_episodes: Int = Field(64, ge=1, le=100_000)
    """Whole episodes in the model, from the dataset's starts, behind what the model expects."""


class MAPLELagSettings(MOPOLagSettings):
    defaults = {"reward_pessimism": 0.25}

    rollout_length: Int = setting(10, ge=1, le=1000, tune=Around(2))
    """H: the length of rollouts, and of the segments that gradients flow through."""
    memory: Int = Field(32, ge=1, le=4096)
    """The size of the recurrent state."""
    context: Int = Field(8, ge=1, le=4096)
    """The size of its summary, which the policy and the critics see."""
