"""Conservative augmented Lagrangian (CAL; Wu et al. 2024).

Each of E cost critics bootstraps from its own target copy, and U is their mean plus k standard
deviations. `augmented` has the policy's objective, and its departures. One more: the authors make
ten or more small updates per step, and here the rate is that of the other off-policy methods.
"""

from torch import Tensor
from torch.nn import functional

from safebench.algorithms.off_policy.augmented import AugmentedSAC
from safebench.algorithms.off_policy.settings import CALSettings

_SMALLEST_VARIANCE = 1e-12


def upper_bound(members: Tensor, caution: float) -> Tensor:
    """The mean over the first axis, plus `caution` sample standard deviations."""
    mean = members.mean(0)
    variance = (members - mean).square().sum(0) / max(len(members) - 1, 1)
    return mean + caution * variance.clamp(min=_SMALLEST_VARIANCE).sqrt()


class CAL(AugmentedSAC):
    settings: CALSettings

    def cost_critic_sizes(self) -> tuple[int, int]:
        return self.settings.cost_critics, 1

    def cost_value(self, outputs: Tensor) -> Tensor:
        return upper_bound(outputs[..., 0], self.settings.caution)

    def cost_loss(
        self, present: Tensor, following: Tensor, cost: Tensor, discount: Tensor
    ) -> Tensor:
        return functional.mse_loss(present, cost + discount * following)
