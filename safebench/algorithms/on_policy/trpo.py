"""Trust-region policy optimisation (Schulman et al. 2015), and its Lagrangian form.

TRPO ignores cost. TRPO-Lagrangian (Ray et al. 2019) is TRPO on (A_r - λ·A_c) / (1 + λ).

In every trust-region method, the Fisher matrix comes from `fisher_rows` sampled states, for speed.
The region shrinks over the run, so that the last policy has settled.
"""

from torch import Tensor

from safebench.algorithms.base import Losses
from safebench.algorithms.lagrangian import Lagrangian
from safebench.algorithms.on_policy.base import OnPolicyMethod, Rollout
from safebench.algorithms.on_policy.settings import TRPOLagSettings, TRPOSettings
from safebench.algorithms.on_policy.trust_region import Surrogate, natural_step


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


class TRPOLag(Lagrangian, TRPO):
    settings: TRPOLagSettings
    learns_cost = True

    def advantage(self, rollout: Rollout) -> Tensor:
        return self.penalised_advantage(rollout)
