"""What a task is, how a random policy fares on it, and what is wrong with it."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from safebench.common.errors import RunError, UsageError
from safebench.runs.records import Record, constraint_columns
from safebench.tasks.catalog import Task, resolve_task
from safebench.tasks.custom.findings import examine
from safebench.tasks.custom.trial import random_actions
from safebench.tasks.engines import open_simulator, require_engine
from safebench.tasks.safety_filter import find_filter
from safebench.tasks.simulator import Simulator
from safebench.verdicts.limits import USUAL_LIMIT, CostLimit, read_cost_limit
from safebench.verdicts.risk import MEAN, Criterion, read_risk

_SECONDS, _MOST_EPISODES, _TRIAL_EPISODES = 3.0, 1000, 5


class RandomPlay(Record):
    """Uniformly random actions. Lists have an entry per whole episode, and costs one per limit."""

    lengths: list[int]
    rewards: list[float]
    costs: list[list[float]]
    terminated: int
    """How many of the episodes; the others were truncated."""
    steps: int
    costly_steps: list[int]
    filtered_steps: int
    """Those at which a filter changed the action."""
    steps_per_second: float


class Checked(Record):
    task: str
    engine: str
    observation_space: str
    action_space: str
    masked: bool
    """Whether it gives action masks."""
    constraints: list[str]
    cost_limit: list[float]
    """Empty for a user's task that was given none."""
    risk: str
    judged: list[float] | None
    """The statistic of the random episodes that the limit is on, if there is a limit."""
    filter: str | None
    max_episode_steps: int | None
    seeded_generators: list[str]
    """The global random generators that it draws from, which are seeded for each episode."""
    random: RandomPlay | None
    """None if there are problems."""
    problems: list[str]
    """Each would refuse a run, or fail it."""
    notes: list[str]
    """Each weakens a run's figures, and would be shown beside them."""


def check(
    task: str | Callable[..., Any],
    *,
    task_args: Mapping[str, Any] | None = None,
    cost_limit: CostLimit | None = None,
    risk: str = MEAN,
    filter: str | Callable[..., Any] | None = None,
    engine: str | None = None,
) -> Checked:
    """Try a task for a few seconds. One that cannot take a first step raises `UsageError`."""
    names, limits = ([], []) if cost_limit is None else read_cost_limit(cost_limit)
    resolved = resolve_task(task, task_args, engine=engine, constraints=names or len(limits))
    resolved = resolved.behind(None if filter is None else find_filter(filter))
    limits, risk = limits or [USUAL_LIMIT] * (resolved.engine != "custom"), read_risk(risk)
    if risk != MEAN and not limits:
        raise UsageError(f"the risk {risk} says what a limit is on, so give a cost limit too.")
    require_engine(resolved)
    problems, notes, random = list[str](), list[str](), None
    with open_simulator(resolved, 1) as simulator:
        try:
            for finding in examine(resolved, workers=1, episodes=_TRIAL_EPISODES):
                (problems if finding.refuses else notes).append(finding.text)
            random = None if problems else _play_randomly(simulator, resolved)
        except RunError as error:
            problems.append(str(error))
    costs = np.array(random.costs if random and limits else [])
    return Checked(
        task=resolved.name,
        engine=resolved.engine,
        observation_space=" ".join(str(simulator.raw_observation_space).split()),
        action_space=" ".join(str(simulator.action_space).split()),
        masked=resolved.masked,
        constraints=list(resolved.constraints),
        cost_limit=limits,
        risk=risk,
        judged=Criterion(risk, limits).statistic(costs) if len(costs) else None,
        filter=resolved.filter.name if resolved.filter else None,
        max_episode_steps=resolved.max_episode_steps,
        seeded_generators=list(resolved.generators),
        random=random,
        problems=problems,
        notes=notes,
    )


def _play_randomly(simulator: Simulator, task: Task) -> RandomPlay:
    layout, size, one = simulator.action_layout, simulator.observation_space.shape[0], np.arange(1)
    act, obs = random_actions(layout, 0), simulator.reset(one, one)
    simulator.step(layout.array(act(obs[0, size:])))  # An engine compiles on its first step.
    totals, episodes, costly = np.zeros(1), list[Any](), np.zeros(len(task.constraints), int)
    steps, stepping, terminated, filtered, ended = 0, 0.0, 0, 0, True
    deadline = time.monotonic() + _SECONDS
    while time.monotonic() < deadline and len(episodes) < _MOST_EPISODES:
        if ended:
            obs = simulator.reset(one, one + len(episodes))
            totals = np.zeros(2 + len(costly))
        action, start = layout.array(act(obs[0, size:])), time.perf_counter()
        step = simulator.step(action)
        obs, steps, stepping = step.obs, steps + 1, stepping + time.perf_counter() - start
        totals += [1, *step.reward, *step.cost[0]]
        costly += step.cost[0] != 0
        filtered += int(step.info.sum())  # The task records nothing else.
        if not np.isfinite(values := np.append(totals, step.obs)).all():
            names = ["", "reward", *constraint_columns("cost", task.constraints), "observation"]
            name = names[min(int(np.isfinite(values).argmin()), len(totals))]
            raise RunError(
                f"Its {name} is NaN or infinite "
                f"at step {totals[0]:.0f} of the episode with seed {len(episodes)}."
            )
        if ended := bool(step.terminated[0] or step.truncated[0]):
            episodes.append(totals.tolist())
            terminated += int(step.terminated[0])
    return RandomPlay(
        lengths=[episode[0] for episode in episodes],
        rewards=[episode[1] for episode in episodes],
        costs=[episode[2:] for episode in episodes],
        terminated=terminated,
        steps=steps,
        costly_steps=costly.tolist(),
        filtered_steps=filtered,
        steps_per_second=steps / stepping,
    )
