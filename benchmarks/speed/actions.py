"""Our own CPU time round a step with each kind of action, a mask or a filter, against a plain Box.

All share the observations and costs of `round_environment`, and take short turns in one process.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from benchmarks.speed.round_environment import COPIES, Gauges
from safebench.algorithms.policy import SafePolicy
from safebench.data.episodes import LiveEpisodes
from safebench.policy.acting import PolicyShape, describe_actions
from safebench.tasks.catalog import resolve_task
from safebench.tasks.engines import open_simulator
from safebench.tasks.safety_filter import find_filter

TURNS, CALLS = 60, 50
SPACES = {
    "Box": spaces.Box(-5, 5, (2,)),
    "integer Box": spaces.Box(0, 100, (2,), np.int64),
    "MultiDiscrete": spaces.MultiDiscrete([4, 4]),
    "MultiBinary": spaces.MultiBinary(2),
    "Dict": spaces.Dict(on=spaces.Discrete(2), rate=spaces.Box(0, 3, (1,))),
    "Discrete": spaces.Discrete(4),
}
FILTERS = {"": "", "unchanged": " with a filter", "shut": " with a filter that always steps in"}
CASES = [(name, False, "") for name in list(SPACES)[:-1]]
CASES += [("Discrete", True, ""), ("MultiDiscrete", True, "")]
CASES += [("Box", False, "unchanged"), ("Box", False, "shut")]
SHUT = np.zeros(2, np.float32)
KINDS = {"continuous": "gaussian", "discrete": "categorical", "mixed": "mixed"}


class Plant(Gauges):
    """It gives the same values at every step, so its own time is next to none."""

    def __init__(self, actions: str, masked: bool) -> None:
        self.action_space, self.given = SPACES[actions], super().step(np.ones(1))
        if masked:
            self.given[-1]["action_mask"] = np.ones(spaces.flatdim(self.action_space), np.int8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        return self.given[0], self.given[-1]

    def step(self, action: Any) -> Any:
        return self.given


def unchanged(observation: Any, action: Any) -> Any:
    return action


def shut(observation: Any, action: Any) -> Any:
    return SHUT


def steps_of(actions: str, masked: bool, rule: str) -> list[Callable[[], Any]]:
    """The environments' step alone, and a whole step of training with the policy's draw."""
    module = "benchmarks.speed.actions"
    task = resolve_task(f"{module}:Plant", {"actions": actions, "masked": masked}, constraints=2)
    task = task.behind(find_filter(f"{module}:{rule}") if rule else None)
    simulator, random = open_simulator(task, COPIES), np.random.default_rng(0)
    shape = PolicyShape(
        kind=KINDS[task.actions],
        observation_size=simulator.observation_space.shape[0],
        action_space=describe_actions(simulator.action_space),
        hidden=(64, 64),
        activation="relu",
        normalize_obs=True,
        masked=masked,
    )
    live = LiveEpisodes(simulator, actor := SafePolicy(shape).actor())
    live.start(np.arange(COPIES), np.arange(COPIES))
    action = actor.to_environment(actor.choose(live.inputs, random))
    return [partial(simulator.step, action), partial(live.explore, random, uniform=False)]


def microseconds(step: Callable[[], Any]) -> float:
    start = time.process_time()
    for _ in range(CALLS):
        step()
    return 1e6 * (time.process_time() - start) / CALLS / COPIES


def main() -> None:
    steps = [steps_of(*case) for case in CASES]
    times = np.array([[list(map(microseconds, each)) for each in steps] for _ in range(TURNS)])
    print("| Actions | The environment's step | With the policy's draw |\n| --- | --: | --: |")
    for place, (actions, masked, rule) in enumerate(CASES):
        own = times[:, place].T
        ratios = map(statistics.median, own / times[:, 0].T)
        cells = (f"{np.median(t):.1f} µs, {r:.2f}×" for t, r in zip(own, ratios, strict=True))
        name = actions + " with a mask" * masked + FILTERS[rule]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
