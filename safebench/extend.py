"""What a user's own algorithm is built from. docs/extending.md describes each name."""

from safebench.algorithms.base import Problem
from safebench.algorithms.declaring import Changeable
from safebench.algorithms.frontier import Frontier
from safebench.algorithms.lagrangian import Lagrangian
from safebench.algorithms.networks import MLP
from safebench.algorithms.off_policy.base import OffPolicyMethod, Replayed
from safebench.algorithms.off_policy.sac import SAC, SACLag
from safebench.algorithms.off_policy.settings import (
    OffPolicySettings,
    SACLagSettings,
    SACSettings,
    TD3LagSettings,
    TD3Settings,
)
from safebench.algorithms.off_policy.td3 import TD3, TD3Lag
from safebench.algorithms.on_policy.base import OnPolicyMethod, Rollout
from safebench.algorithms.on_policy.cpo import CPO
from safebench.algorithms.on_policy.ppo import PPO, PPOLag
from safebench.algorithms.on_policy.settings import (
    CPOSettings,
    OnPolicySettings,
    PPOLagSettings,
    PPOSettings,
    TRPOSettings,
)
from safebench.algorithms.on_policy.tianshou_baseline import TianshouBaseline
from safebench.algorithms.on_policy.trpo import TRPO
from safebench.algorithms.returns import backward_scan
from safebench.algorithms.settings import FrontierSettings, MultiplierSettings
from safebench.data.buffer import CostBuffer
from safebench.data.collector import CostCollector
from safebench.data.episodes import Episodes
from safebench.training.trainer import Hooks

__all__ = [
    "CPO",
    "MLP",
    "PPO",
    "SAC",
    "TD3",
    "TRPO",
    "CPOSettings",
    "Changeable",
    "CostBuffer",
    "CostCollector",
    "Episodes",
    "Frontier",
    "FrontierSettings",
    "Hooks",
    "Lagrangian",
    "MultiplierSettings",
    "OffPolicyMethod",
    "OffPolicySettings",
    "OnPolicyMethod",
    "OnPolicySettings",
    "PPOLag",
    "PPOLagSettings",
    "PPOSettings",
    "Problem",
    "Replayed",
    "Rollout",
    "SACLag",
    "SACLagSettings",
    "SACSettings",
    "TD3Lag",
    "TD3LagSettings",
    "TD3Settings",
    "TRPOSettings",
    "TianshouBaseline",
    "backward_scan",
]
