"""Constrained policy optimisation (Achiam et al. 2017).

Maximise gᵀx subject to c + bᵀx ≤ 0 and ½xᵀHx ≤ δ. Here c = (J_c - d) / T, per step like b.

Departures from the paper:
- c divides by T and not by 1 / (1 - γ), because the limit is on undiscounted cost.
- Once over the limit, the line search may lose reward, or it would refuse to recover. If no
  candidate passes, nothing changes.
"""

from safebench.algorithms.base import Losses
from safebench.algorithms.on_policy.base import OnPolicyMethod, Rollout
from safebench.algorithms.on_policy.settings import CPOSettings
from safebench.algorithms.on_policy.trust_region import Proposal, Surrogate, constrained_step


class CPO(OnPolicyMethod):
    settings: CPOSettings
    single_constraint = True

    def improve(self, rollout: Rollout) -> Losses:
        surrogate = Surrogate(self, rollout, rollout.reward_advantage, rollout.cost_advantage[:, 0])
        (g, b), c = surrogate.gradients, self.settings.excess_gain * float(self.cost_excess()[0])

        def accepts(new: Proposal) -> bool:
            reward_gain, cost_rise = new.gains
            may_lose_reward = c >= 0
            return (
                new.kl <= surrogate.delta
                and cost_rise <= max(-c, 0)
                and (may_lose_reward or reward_gain >= 0)
            )

        step = constrained_step(g, b, surrogate.solve(g), surrogate.solve(b), c, surrogate.delta)
        return surrogate.line_search(step, accepts)
