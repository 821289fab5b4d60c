"""Trust-region policy optimisation (Schulman et al. 2015). It ignores cost."""

from torch import Tensor

from safebench.algorithms.base import Losses
from safebench.algorithms.on_policy.base import OnPolicyMethod, Rollout
from safebench.algorithms.on_policy.settings import TRPOSettings
from safebench.algorithms.on_policy.surrogate import Surrogate
from safebench.algorithms.trust_region import natural_step


class TRPO(OnPolicyMethod):
    settings: TRPOSettings
    learns_cost = False

    def advantage(self, rollout: Rollout) -> Tensor:
        """What to maximise, [B]."""
        return rollout.reward_advantage

    def improve(self, rollout: Rollout) -> Losses:
        surrogate = Surrogate(self, rollout, self.advantage(rollout))
        (g,) = surrogate.gradients
        step = natural_step(g, surrogate.solve(g), surrogate.delta)
        return surrogate.line_search(
            step, lambda new: new.kl <= surrogate.delta and new.gains[0] >= 0
        )
