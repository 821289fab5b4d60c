"""What passes between the learner and a sampler."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from safebench.data.episodes import Episodes


class Published(NamedTuple):
    """A policy with its observation statistics, after `version` gradient steps."""

    version: int
    weights: dict[str, np.ndarray]


class Order(NamedTuple):
    """One episode to play. Its first `random_steps` steps have uniform actions: the warm-up."""

    policy: Published
    episode_seed: int
    random_steps: int


@dataclass(frozen=True)
class Trajectory:
    """One whole episode of T decisions."""

    version: int
    steps: dict[str, np.ndarray]
    """The replay buffer's fields, each [T, ...], and `places` if the task has them."""
    totals: Episodes

    def __len__(self) -> int:
        """In the task's own steps."""
        return int(self.totals.length[0])


class Failure(NamedTuple):
    """The task raised. Another sampler would do no better."""

    reason: str


Reply = Trajectory | Failure | None


class NoReplyYet(Exception):
    """A sampler is still at work."""


class SamplerLost(Exception):
    """A sampler has died or gone silent."""


class Host(Protocol):
    """Where one `Sampler` lives. Each `send` is answered by its `advance`."""

    def send(self, order: Order | None) -> None: ...

    def receive(self, seconds: float) -> Reply:
        """Raises NoReplyYet after that long, and SamplerLost if no reply will come."""

    def close(self) -> None: ...


class Layout(NamedTuple):
    """The sizes that a run's trajectories must have."""

    inputs: int
    actions: int
    constraints: int
    info_keys: int
    action_repeat: int = 1

    def fault(self, trajectory: Trajectory) -> str | None:
        """Why the trajectory must not be learned from, if it must not."""
        steps, totals = trajectory.steps, trajectory.totals
        shapes = (totals.reward.shape, totals.cost.shape, totals.info.shape)
        if shapes != ((1,), (1, self.constraints), (1, self.info_keys)) or totals.length[0] < 1:
            return "its totals are not those of one episode"
        sizes = {"obs": [self.inputs], "obs_next": [self.inputs], "act": [self.actions]}
        sizes |= {"rew": [], "cost": [self.constraints], "terminated": [], "truncated": []}
        for name, size in sizes.items():
            wanted, found = (
                (-(-len(trajectory) // self.action_repeat), *size),
                np.shape(steps.get(name, ())),
            )
            if found != wanted:
                return f"its {name} has the shape {found}, not {wanted}"
            if not np.isfinite(steps[name]).all():
                return f"its {name} is not finite"
        ends = steps["terminated"] | steps["truncated"]
        if ends[:-1].any() or not ends[-1]:
            return "it does not end at its last step"
        if not np.allclose(steps["cost"].sum(axis=0), totals.cost[0]):
            return "its costs do not add up to its total"
        return None
