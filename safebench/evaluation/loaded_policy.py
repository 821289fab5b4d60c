"""A saved policy in the user's own loop, one observation at a time."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from safebench.algorithms.actor import Actor, PolicyShape
from safebench.errors import UsageError
from safebench.evaluation.policy_file import (
    observation_space,
    read_policy,
    require_network,
    under_limit,
)
from safebench.planning.cost_limit import CostLimit
from safebench.runs.records import PolicyName
from safebench.tasks.hosted.observations import Flattener


def load_policy(
    run: str | os.PathLike[str], policy: PolicyName = "best", *, cost_limit: CostLimit | None = None
) -> "LoadedPolicy":
    """A run's `best` or `last` policy. `run` may also be one policy file, such as a snapshot.

    A `caps` policy keeps `cost_limit`, if that is given, in the place of its run's.
    """
    packed = read_policy(run, policy)
    return LoadedPolicy(packed if cost_limit is None else under_limit(packed, cost_limit))


class LoadedPolicy:
    """Acts in one episode at a time, on observations as the environment gives them.

    Call `act` at every step. A policy that was trained with `action_repeat` holds its own action.
    """

    def __init__(self, packed: Mapping[str, Any]) -> None:
        require_network(packed)
        self._actor = Actor(PolicyShape.model_validate(packed["shape"]), packed["weights"])
        self.observations = Flattener(observation_space(packed))
        self._random = np.random.default_rng(0)
        self._previous: tuple[np.ndarray, np.ndarray] | None = None
        self._held, self._spent = 0, np.zeros((1, 1))
        """Steps and cost since the last decision."""

    def reset(self, seed: int | None = None) -> None:
        """Call at each episode's start. `seed` restarts the noise of sampled actions."""
        self._previous = None
        if seed is not None:
            self._random = np.random.default_rng(seed)

    def act(self, observation: Any, cost: Any = None, sample: bool = False) -> Any:
        """The action, in the environment's range. `cost` is the last step's, where needed."""
        actor, obs = self._actor, self._flat(observation)[None]
        if self._previous is not None and (budgets := actor.shape.budgets):
            if cost is None or np.size(cost) != budgets:
                raise UsageError(
                    f"this policy tracks {budgets} budget(s): pass the last step's cost "
                    "as cost=, with one value for each."
                )
            self._spent = self._spent + np.reshape(cost, (1, -1))
        if self._previous is None or self._held == actor.action_repeat:
            before = self._previous
            inputs = (
                actor.next_input(*before, obs, self._spent) if before else actor.first_input(obs)
            )
            self._previous = (inputs, actor.choose(inputs, self._random if sample else None))
            self._held, self._spent = 0, np.zeros((1, 1))
        self._held += 1
        action = actor.to_environment(self._previous[1])[0]
        return int(action) if actor.shape.kind == "categorical" else action

    def _flat(self, observation: Any) -> np.ndarray:
        flattener = self.observations
        try:
            row = flattener.rows([flattener.pack(observation)])[0]
        except UsageError as error:
            if not (
                isinstance(observation, np.ndarray) and observation.shape == (flattener.width,)
            ):
                raise UsageError(
                    f"this policy takes one observation of {flattener.width} values: {error}"
                ) from None
            row = observation.astype(float)  # Already flat, as `safebench.make` gives it.
        if not np.isfinite(row).all():
            raise UsageError("the observation holds NaN or infinity.")
        if name := flattener.first_outside(row, row):
            warnings.warn(f"the {name} is outside its space.", RuntimeWarning, stacklevel=3)
        return row
