"""Users' own code for the proof: a task with discrete actions, and two awkward algorithms."""

from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from safebench.extend import OnPolicyMethod, Rollout


class Ladder(gymnasium.Env):
    """Step down, stay or step up. Height pays, and the top rungs cost."""

    observation_space, action_space = spaces.Box(-1, 1, (2,)), spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.height = self.np_random.uniform(-1, 1)
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.height = float(np.clip(self.height + 0.1 * (action - 1), -1, 1))
        return self._observe(), self.height, False, False, {"cost": self.height > 0.3}

    def state_dict(self) -> dict[str, float]:
        return {"height": self.height}

    def load_state_dict(self, state: dict[str, float]) -> None:
        self.height = state["height"]

    def _observe(self) -> np.ndarray:
        return np.array([self.height, self.height**2], np.float32)


class OddModule(OnPolicyMethod):
    """Has a module that it left on the CPU, with transposed, strided and double parameters."""

    def __init__(self, problem: Any, settings: Any) -> None:
        super().__init__(problem, settings)
        values = (torch.randn(3, 2).T, torch.randn(8)[::2], torch.zeros((), dtype=torch.float64))
        self.odd = nn.ParameterList(values)
        self.odd_optimizer = self.add_optimizer(self.odd, "lr")

    def improve(self, rollout: Rollout) -> dict[str, Tensor]:
        self.odd_optimizer.step(self.odd[0][0].sum() - self.odd[1][1] + self.odd[2])
        return self.descend(rollout, lambda rows, new: -rows.ratio(new) @ rows.reward_advantage)


class Greedy(OnPolicyMethod):
    """Holds so much of the card's memory that two of its runs do not fit together."""

    def __init__(self, problem: Any, settings: Any) -> None:
        super().__init__(problem, settings)
        total = torch.cuda.mem_get_info(self.device)[1]
        self._hoard = torch.empty(int(0.51 * total), dtype=torch.uint8, device=self.device)

    def improve(self, rollout: Rollout) -> dict[str, Tensor]:
        return {}
