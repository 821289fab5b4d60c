"""When the learner may run its next block of updates."""

import math
from dataclasses import dataclass

from safebench.algorithms.off_policy.settings import OffPolicySettings


def block_size(settings: OffPolicySettings) -> int:
    """E: as many updates as follow one collection of the lock-step trainer."""
    return max(round(settings.collect_steps * settings.updates_per_step), 1)


@dataclass
class Gate:
    """Open once the buffer holds the warm-up, (updates + E) / N <= updates_per_step, and
    N - N_last >= min_new_steps. N counts all steps received, and N_last those at the last block.

    The cap is kept as a balance, so that a change to it applies only to steps still to come.
    """

    updates_earned: float = 0.0
    new_steps: int = 0

    def receive(self, steps: int, settings: OffPolicySettings) -> None:
        self.updates_earned += steps * settings.updates_per_step
        self.new_steps += steps

    def steps_needed(self, stored: int, settings: OffPolicySettings) -> int:
        """How many more steps must arrive; 0 if the gate is open."""
        short = (block_size(settings) - self.updates_earned) / settings.updates_per_step
        for_cap = math.ceil(round(short, 6))
        for_buffer = max(settings.warmup_steps, 1) - stored
        return max(for_cap, for_buffer, settings.min_new_steps - self.new_steps, 0)

    def spend(self, updates: int) -> None:
        self.updates_earned -= updates
        self.new_steps = 0
