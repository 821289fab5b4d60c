"""Projection-based constrained policy optimisation (Yang et al. 2020).

TRPO's step, projected onto c + bᵀx ≤ 0. Far from the limit the projection leaves the region where
the linear model holds, so the line search shortens it to the trust region.
"""

from safebench.algorithms.base import Losses
from safebench.algorithms.on_policy.base import OnPolicyMethod, Rollout
from safebench.algorithms.on_policy.settings import PCPOSettings
from safebench.algorithms.on_policy.trust_region import Surrogate, natural_step, project


class PCPO(OnPolicyMethod):
    settings: PCPOSettings
    single_constraint = True

    def improve(self, rollout: Rollout) -> Losses:
        surrogate = Surrogate(self, rollout, rollout.reward_advantage, rollout.cost_advantage[:, 0])
        (g, b), c = surrogate.gradients, self.settings.excess_gain * float(self.cost_excess()[0])
        direction = surrogate.solve(b) if self.settings.projection == "kl" else b
        step = project(natural_step(g, surrogate.solve(g), surrogate.delta), b, direction, c)
        # Start the search at the region's edge, however far the projection went.
        predicted_kl = float(step @ surrogate.fisher_product(step)) / 2
        if predicted_kl > surrogate.delta:
            step = step * (surrogate.delta / predicted_kl) ** 0.5
        return surrogate.line_search(
            step, lambda new: new.kl <= surrogate.delta and new.gains[1] <= max(-c, 0)
        )
