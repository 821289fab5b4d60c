"""A policy as a file: its shape, weights and observation statistics. Loading runs no code and
needs no torch. A controller's file has no weights; it stands for the code that its run names.
A policy that was trained behind a safety filter names it, and `load_policy` runs that code.
"""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from safebench.common import own_files, user_code
from safebench.common.errors import UsageError, unknown_name
from safebench.policy.acting import PolicyShape
from safebench.policy.actor import Actor
from safebench.runs.folder import RunFolder
from safebench.runs.ready import located
from safebench.runs.records import filter_key
from safebench.runs.results import PolicyName
from safebench.runs.trees import load_tree
from safebench.tasks.hosted.observations import Flattener
from safebench.tasks.safety_filter import FilterCode, SafetyFilter
from safebench.verdicts.limits import CostLimit, read_cost_limit


def pack_policy(
    shape: PolicyShape,
    weights: dict[str, np.ndarray],
    raw_space: spaces.Space,
    env_steps: int,
    code: FilterCode | None = None,
) -> dict[str, Any]:
    return {
        "shape": shape.model_dump(mode="json"),
        "weights": weights,
        "observation": _describe(raw_space),
        "env_steps": env_steps,
    } | ({"filter": {"name": code.name, "revision": code.revision}} if code else {})


def read_policy(path: str | os.PathLike[str], policy: PolicyName = "best") -> dict[str, Any]:
    """The packed policy of a run folder, or the one in a file."""
    if policy not in ("best", "last"):
        raise unknown_name("policy", policy, ("best", "last"))
    place = located(path)
    file = RunFolder(place).policy_file(policy) if place.is_dir() else place
    if not file.is_file():
        raise UsageError(f"there is no policy at {file}.")
    packed = load_tree(file)
    if "weights" not in packed:
        raise UsageError(f"{file} is not a policy file.")
    if "controller" in packed:
        packed["controller"]["run"] = file.parent
    return packed


def require_network(packed: Mapping[str, Any]) -> None:
    if "controller" in packed:
        raise UsageError(
            "that run scored a controller, so it has no network. To get a network that acts like "
            "it, see 'Your own controller' in docs/environments.md."
        )


def under_limit(packed: Mapping[str, Any], cost_limit: CostLimit, run: Path) -> dict[str, Any]:
    """A `caps` policy as training under that limit would have left it."""
    if packed["shape"]["kind"] != "switching":
        advice = f" {RunFolder(run).for_another_limit()}" if run.is_dir() else ""
        raise UsageError(
            "this policy was trained for its run's own limit. Only a caps policy takes another."
            + advice
        )
    weights, limits = packed["weights"], read_cost_limit(cost_limit)[1]
    if len(limits) != 1:
        raise UsageError(f"caps handles one constraint, and {len(limits)} limits were given.")
    budget = np.array(limits) * (1 - weights["margin"])
    return {**packed, "weights": weights | {"budget": budget.astype(np.float32)}}


def observation_space(packed: Mapping[str, Any]) -> spaces.Space:
    return _rebuild(packed["observation"])


def _describe(space: spaces.Space) -> list[Any]:
    """Enough of a space to flatten its values as training did, and to know its bounds."""
    if isinstance(space, spaces.Dict):
        return ["dict", [[key, _describe(part)] for key, part in space.items()]]
    if isinstance(space, spaces.Tuple):
        return ["tuple", [_describe(part) for part in space.spaces]]
    if isinstance(space, spaces.Discrete):
        return ["discrete", int(space.n), int(space.start)]
    if isinstance(space, spaces.MultiDiscrete):
        return ["multi-discrete", space.nvec.tolist(), space.start.tolist()]
    box: Any = space if isinstance(space, spaces.Box) else spaces.Box(0, 1, space.shape, np.int8)
    return ["box", list(box.shape), box.low.ravel(), box.high.ravel()]


def _rebuild(description: list[Any]) -> spaces.Space:
    kind, first, *rest = description
    if kind == "dict":
        return spaces.Dict([(key, _rebuild(part)) for key, part in first])
    if kind == "tuple":
        return spaces.Tuple([_rebuild(part) for part in first])
    if kind == "discrete":
        return spaces.Discrete(first, start=rest[0])
    if kind == "multi-discrete":
        return spaces.MultiDiscrete(first, start=rest[0])
    low, high = (end.reshape(first) for end in rest)
    return spaces.Box(low, high, dtype=low.dtype)


def load_policy(
    run: str | os.PathLike[str],
    policy: PolicyName = "best",
    *,
    cost_limit: CostLimit | None = None,
    trust_code: bool = False,
) -> "LoadedPolicy":
    """A run's `best` or `last` policy. `run` may also be one policy file, such as a snapshot.

    A `caps` policy keeps `cost_limit`, if that is given, in the place of its run's.
    """
    packed = read_policy(run, policy)
    if cost_limit is not None:
        packed = under_limit(packed, cost_limit, located(run))
    named = packed.get("filter")
    return LoadedPolicy(packed, named and _filter_of(Path(run), trust_code, **named))


def _filter_of(place: Path, trust_code: bool, name: str, revision: str) -> FilterCode:
    """The user's own file while it is unchanged, or else the copy in the policy's run."""
    if trust_code:
        own_files.trust([filter_key(name, revision)])
    if not own_files.is_trusted([filter_key(name, revision)]):
        raise UsageError(
            f"this policy acts through the filter {name}, which is code that came with it. If you "
            "trust it, give trust_code=True once."
        )
    location, file = name.rpartition(":")[0], None
    if location.endswith(".py"):
        copies = (
            folder / "source/filter" / location for folder in (place, *place.resolve().parents)
        )
        file = own_files.original(location, revision, place) or next(
            filter(Path.is_file, copies), None
        )
        if file is None:
            raise UsageError(f"this policy needs the filter {name}. Put that file beside it.")
    if user_code.revision_of(name, file) != revision:
        raise UsageError(
            f"{file or location} has changed since this policy was trained. Restore it."
        )
    return FilterCode(name, file and file.resolve(), revision)


class LoadedPolicy:
    """Acts in one episode at a time, on observations as the environment gives them.

    Call `act` at every step. A policy that was trained with `action_repeat` holds its own action.
    """

    def __init__(self, packed: Mapping[str, Any], code: FilterCode | None = None) -> None:
        require_network(packed)
        self._actor = Actor(PolicyShape.model_validate(packed["shape"]), packed["weights"])
        self.observations = Flattener(observation_space(packed))
        self.actions, self._random = self._actor.shape.actions, np.random.default_rng(0)
        self._filter = code and SafetyFilter(code, self.observations.space, self.actions)
        self._previous: tuple[np.ndarray, np.ndarray] | None = None
        self._held, self._spent = 0, np.zeros((1, 1))
        """Steps and cost since the last decision."""

    def reset(self, seed: int | None = None) -> None:
        """Call at each episode's start. `seed` restarts the noise of sampled actions."""
        self._previous = None
        if seed is not None:
            self._random = np.random.default_rng(seed)

    def act(
        self, observation: Any, cost: Any = None, sample: bool = False, action_mask: Any = None
    ) -> Any:
        """The action, as the environment takes it. `cost` is the last step's, where needed."""
        actor, obs = self._actor, np.append(self._flat(observation), self._mask(action_mask))[None]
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
        action = actor.to_environment(self._previous[1])
        return self.actions.values(self._filter(obs, action) if self._filter else action)[0]

    def _mask(self, given: Any) -> list[Any]:
        if (given is None) == self._actor.shape.masked:
            raise UsageError(
                "this policy's task bars some actions: pass its present mask as action_mask=."
                if given is None
                else "this policy was trained without action masks, so it cannot heed one."
            )
        return [] if given is None else self.actions.flat_mask(given)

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
