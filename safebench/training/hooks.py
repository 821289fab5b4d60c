"""What an epoch reports, and the hooks around it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from safebench.data.episodes import Episodes
from safebench.runs.records import Result

if TYPE_CHECKING:
    from safebench.training.trainer import SafeTrainer


@dataclass(frozen=True, kw_only=True)
class Summary:
    """Means over some episodes, undiscounted. `cost` has one entry per constraint."""

    episodes: int
    reward: float
    cost: list[float]
    length: float
    info: dict[str, float]

    @staticmethod
    def of(episodes: Episodes, info_keys: Sequence[str]) -> "Summary | None":
        if not len(episodes):
            return None
        return Summary(
            episodes=len(episodes),
            reward=float(episodes.reward.mean()),
            cost=episodes.cost.mean(axis=0).tolist(),
            length=float(episodes.length.mean()),
            info=dict(zip(info_keys, episodes.info.mean(axis=0).tolist(), strict=True)),
        )


@dataclass(frozen=True, kw_only=True)
class Epoch:
    epoch: int
    env_steps: int
    updates: int
    train: Summary | None
    """Of the training episodes that ended in this epoch, if any did."""
    select: Summary | None = None
    """Of the episodes that the policy was judged on, if this epoch ended with a check."""
    select_cost_high: list[float] | None = None
    feasible: bool | None = None
    best: bool | None = None
    cost_limit: list[float]
    """The one in force at the epoch's end."""
    total_cost: list[float]
    multiplier: list[float] | None
    losses: dict[str, float]
    seconds: dict[str, float]
    """Since the run began: `collect`, `update`, `evaluate` and `total`."""
    sampling: dict[str, float]
    """Lag, throughput and losses of samplers; empty in a run without them."""


class Hooks:
    """Override what you need, and pass an instance as `hooks=`.

    A hook may call `trainer.set` and `trainer.stop`. From the first two they take effect at once
    after the hook, and from the others when the step is over.
    """

    def before_training(self, trainer: "SafeTrainer") -> None:
        """Also called when a run resumes."""

    def before_epoch(self, trainer: "SafeTrainer") -> None:
        """Called before an epoch's first collection."""

    def before_collection(self, trainer: "SafeTrainer") -> None:
        """Called before every collection."""

    def after_collection(self, trainer: "SafeTrainer", episodes: Episodes) -> None:
        """`episodes` ended in this collection; its updates are still to come."""

    def after_epoch(self, trainer: "SafeTrainer", epoch: Epoch) -> None:
        """Called once the epoch is logged."""

    def after_training(self, trainer: "SafeTrainer", result: Result) -> None:
        """Called once the result is written."""
