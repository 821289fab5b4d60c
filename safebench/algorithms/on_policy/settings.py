"""Settings of the on-policy methods. Nothing here imports torch."""

from typing import ClassVar, Literal

from pydantic import Field

from safebench.algorithms.settings import Changeable, MultiplierSettings, Presets, Settings
from safebench.parsing import Float, Int

# Navigation steps are cheap, so fresh data is worth more than another pass over the old.
_SEEKING = {"passes": 2, "critic_passes": 1, "lr": 2e-3, "critic_lr": 2e-3, "gae_lambda": 0.9}
# More kinds of object take a wider network.
_DODGING = {"hidden": (128, 128), "critic_passes": 2}
# A turn pays off only a lap later, so advantages must look further ahead.
_CIRCLING = {"passes": 2, "critic_lr": 2e-3, "gae_lambda": 0.97}
# Steps are dear. A fall is far from all other states, where ReLU networks act wildly.
_RUNNING = {"passes": 10, "critic_passes": 4, "lr": 5e-4, "activation": "tanh"}


class OnPolicySettings(Settings):
    presets: ClassVar[Presets] = {
        "point": _SEEKING | {"num_envs": 32, "collect_steps": 32_000, "minibatch": 1024},
        "point-crowded": _DODGING | {"final_std": 0.05},
        "point-button": _DODGING | {"final_std": 0.1},
        "point-circle": _CIRCLING | {"num_envs": 20, "collect_steps": 10_000, "minibatch": 512},
        "car": _SEEKING | {"num_envs": 16, "collect_steps": 16_000, "minibatch": 512},
        "velocity": _RUNNING | {"num_envs": 8, "collect_steps": 2048, "minibatch": 128},
    }

    collect_steps: Int = Field(4096, ge=1, le=10**8)
    """Steps per update, over all environments."""
    collect_episodes: Int | None = Field(None, ge=1, le=10**7)
    """Collect this many whole episodes per update instead."""
    minibatch: Changeable[Int] = Field(256, ge=1)
    """Rows per gradient step."""
    passes: Changeable[Int] = Field(4, ge=1)
    """Passes over a rollout for the policy's gradient steps."""
    critic_passes: Changeable[Int] = Field(2, ge=1)
    """Passes over a rollout for the critics."""
    gae_lambda: Float = Field(0.95, ge=0, le=1)
    """The decay of generalised advantage estimation."""
    first_std: Float = Field(0.6, gt=0)
    """The initial standard deviation of continuous actions, which span [-1, 1]."""
    final_std: Float | None = Field(None, gt=0)
    """A ceiling on it falls linearly to this, so that greedy actions end up like sampled ones."""


class PPOSettings(OnPolicySettings):
    presets: ClassVar[Presets] = {
        "velocity": {"num_envs": 16, "collect_steps": 4096, "minibatch": 256, "max_kl": 0.03}
        | {"passes": 8, "critic_passes": 3, "lr": 7e-4}
    }

    clip: Changeable[Float] = Field(0.2, gt=0)
    """How far the probability ratio may move from 1 before it stops paying."""
    max_kl: Changeable[Float | None] = Field(None, gt=0)
    """Make no further pass once the mean KL from the collecting policy is above this."""
    entropy_weight: Changeable[Float] = Field(0.0, ge=0)
    """The weight of the entropy bonus."""


class RolloutMultiplierSettings(MultiplierSettings):
    # A runner penalised hard at first learns only to stand; one penalised late learns to speed, and
    # then to meet the limit by falling early.
    presets: ClassVar[Presets] = {
        "velocity": {"kp": 0.2, "ki": 0.007, "gamma": 0.995, "cost_gamma": 0.9},
        "car": {"ki": 0.08},
        # λ rises no faster than elsewhere, but falls twice as fast. Above about 5, the noise of
        # rare, long contacts drowns the reward, and the policy unlearns the way to the goal.
        "point-crowded": {"ki": 0.1, "max_error": 0.5, "max_multiplier": 4.5},
        "point-button": {"max_multiplier": 4.5},
    }


class PPOLagSettings(RolloutMultiplierSettings, PPOSettings):
    # The penalty shrinks the policy's noise, which a runner needs to find its next stride.
    presets: ClassVar[Presets] = {"velocity": {"entropy_weight": 0.01, "ki": 0.012}}


class TRPOSettings(OnPolicySettings):
    presets: ClassVar[Presets] = {
        "point": {"max_kl": 0.02, "fisher_rows": 1024},
        "car": {"max_kl": 0.02},
    }

    max_kl: Changeable[Float] = Field(0.01, gt=0)
    """The trust region δ, as mean KL."""
    damping: Float = Field(0.1, ge=0)
    """Added to the diagonal of the Fisher matrix."""
    cg_iterations: Int = Field(10, ge=1)
    """Conjugate-gradient iterations."""
    fisher_rows: Int = Field(2048, ge=1)
    """States, drawn from the rollout, on which the Fisher matrix is estimated."""
    backtracks: Int = Field(20, ge=1)
    """Candidates of the line search, each 0.8 times the one before."""


class TRPOLagSettings(RolloutMultiplierSettings, TRPOSettings):
    pass


class ExcessSettings(Settings):
    """For methods that ask each step to remove the excess cost c, as predicted on the rollout."""

    presets: ClassVar[Presets] = {family: {"excess_gain": 4.0} for family in ("point", "car")}

    excess_gain: Changeable[Float] = Field(1.0, gt=0, exclude_if=lambda gain: gain == 1)
    """The factor on c. Where cost is noisy, a step removes only a part of what it predicts."""


class CPOSettings(ExcessSettings, TRPOSettings):
    pass


class PCPOSettings(ExcessSettings, TRPOSettings):
    # The projection is shortened to the trust region, so it removes less again.
    presets: ClassVar[Presets] = {"point": {"excess_gain": 8.0}}

    projection: Literal["kl", "l2"] = "kl"
    """The metric in which the step is projected onto the constraint."""


class CRPOSettings(TRPOSettings):
    tolerance: Float = Field(0.0, ge=0)
    """η: how far episode cost may be above the target before steps go to cost."""


class FOCOPSSettings(RolloutMultiplierSettings, OnPolicySettings):
    max_kl: Changeable[Float] = Field(0.02, gt=0)
    """States beyond this KL stop contributing, and passes end when the mean is beyond it."""
    temperature: Float = Field(1.5, gt=0)
    """ξ: the lower, the further the target policy leans towards high advantages."""


class CUPSettings(MultiplierSettings, PPOSettings):
    presets: ClassVar[Presets] = {"velocity": {"kp": 0.03, "ki": 0.005}}

    gamma: Float = Field(0.99, ge=0, lt=1)
    """The discount. Below 1, because the projection's weight divides by 1 - γ."""
    cost_gamma: Float | None = Field(None, ge=0, lt=1, exclude_if=lambda gamma: gamma is None)
    """The cost critics' discount, if not `gamma`. Likewise below 1."""
    kp: Changeable[Float] = Field(0.3, ge=0)
    """The multiplier's proportional gain; lower, since the projection multiplies it."""
    ki: Changeable[Float] = Field(0.015, ge=0)
    """The multiplier's integral gain, per collection in which episodes ended."""


class P3OSettings(ExcessSettings, PPOSettings):
    penalty: Float = Field(10.0, gt=0)
    """κ: the weight of the predicted excess cost."""


class IPOSettings(PPOSettings):
    barrier: Float = Field(0.2, gt=0)
    """κ: the weight of the logarithmic barrier, whose slack is a share of the limit."""
    max_multiplier: Changeable[Float] = Field(5.0, gt=0)
    """The weight of cost at and beyond the barrier, where its slope is not defined."""


class SauteSettings(PPOSettings):
    # Navigation pays a tenth a step or less; beside that, -1 teaches only to keep still.
    presets: ClassVar[Presets] = {
        "point": {"unsafe_reward": -0.05},
        "point-circle": {"unsafe_reward": -0.1},
        "car": {"unsafe_reward": -0.1},
    }

    unsafe_reward: Float = -1.0
    """What the learner gets in place of reward once the episode's budget is spent."""
