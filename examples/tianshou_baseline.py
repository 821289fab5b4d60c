"""Tianshou's own PPO as an unconstrained baseline.

safebench train --algo examples/tianshou_baseline.py:StockPPO --task SafetyPointCircle1-v0 \
    --out runs/stock
"""

from tianshou.algorithm import PPO
from tianshou.algorithm.modelfree.reinforce import ProbabilisticActorPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from torch import nn

from safebench.extend import TianshouBaseline


class StockPPO(TianshouBaseline):
    """Tianshou's PPO; ignores cost."""

    def build(self, policy: ProbabilisticActorPolicy, critic: nn.Module) -> PPO:
        return PPO(
            policy=policy,
            critic=critic,
            optim=AdamOptimizerFactory(lr=self.settings.lr),
            gamma=self.settings.gamma,
            gae_lambda=self.settings.gae_lambda,
            return_scaling=True,
        )
