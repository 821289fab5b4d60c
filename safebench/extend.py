"""What a user's own algorithm is built from. docs/extending.md describes each name."""

from safebench.algorithms.lagrangian import Lagrangian
from safebench.algorithms.off_policy.base import OffPolicyMethod, Replayed
from safebench.algorithms.off_policy.settings import OffPolicySettings
from safebench.algorithms.on_policy.base import OnPolicyMethod, Rollout
from safebench.algorithms.on_policy.settings import OnPolicySettings
from safebench.algorithms.on_policy.tianshou_baseline import TianshouBaseline
from safebench.algorithms.settings import Changeable, MultiplierSettings
from safebench.training.hooks import Hooks

__all__ = [
    "Changeable",
    "Hooks",
    "Lagrangian",
    "MultiplierSettings",
    "OffPolicyMethod",
    "OffPolicySettings",
    "OnPolicyMethod",
    "OnPolicySettings",
    "Replayed",
    "Rollout",
    "TianshouBaseline",
]
