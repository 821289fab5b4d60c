"""PPO for a range of multipliers: each row's advantage is (A_r - λ(w)·A_c) / (1 + λ(w)).

Advantages are not standardised within bands of w. Where cost is rare, that would shrink it in the
rollouts that have any, and magnify reward in those that have none.
"""

from torch import Tensor

from safebench.algorithms.frontier import Frontier
from safebench.algorithms.on_policy.base import Rollout
from safebench.algorithms.on_policy.ppo import PPO
from safebench.algorithms.on_policy.settings import PPOFrontierSettings

_HALFWAY_CAP = 2.0
_SLOWEST_RISE = 900
"""In updates."""


class PPOFrontier(Frontier, PPO):
    settings: PPOFrontierSettings

    def advantage(self, rollout: Rollout) -> Tensor:
        return self.penalised_advantage(rollout)

    def bearable_multiplier(self, steps: float) -> float:
        """A short run hastens it, or the bold end would drag every w to an action bound."""
        collection = self.settings.collect_steps * self.settings.action_repeat
        return super().bearable_multiplier(max(steps, self.progress * _SLOWEST_RISE * collection))

    def boldest_multiplier(self) -> float:
        """It rises as noise fades. Under wide noise, caution can mean doing nothing."""
        faded = min(self.progress / self.fading_share, 0.999)
        return _HALFWAY_CAP * faded / (1 - faded)
