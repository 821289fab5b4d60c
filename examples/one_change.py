"""PPO-Lagrangian with one change: its multiplier follows the 90th percentile of episode cost.

safebench train --algo examples/one_change.py:CautiousPPO --task SafetyPointCircle1-v0 --out runs/q
"""

import numpy as np

from safebench.extend import Episodes, PPOLag


class CautiousPPO(PPOLag):
    def cost_statistic(self, episodes: Episodes) -> np.ndarray:
        return np.quantile(episodes.cost, 0.9, axis=0)
