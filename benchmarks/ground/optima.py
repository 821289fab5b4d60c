"""Compute the optimum of each case of the proving ground, and a policy that earns it.

Usage: python -m benchmarks.ground.optima [CASE...] [--fineness 1] [--episodes 1000]

Each solver states its method. Those that use a grid or a quadrature are accurate to 1%: at
`--fineness 2`, which halves every spacing, no optimum moves by more than 0.2%.
"""

import argparse
import itertools
import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from scipy import stats

from benchmarks.ground.case import Case, Limit
from benchmarks.ground.development import (
    DEVELOPMENT,
    Cart,
    ColdStore,
    Conveyor,
    Lathe,
    Market,
    Stockroom,
    Throttle,
)
from benchmarks.ground.held_out import (
    HELD_OUT,
    Admission,
    Drill,
    Greenhouse,
    Kiln,
    Reservoir,
    Trawler,
)
from benchmarks.ground.solvers import (
    GridModel,
    LinearEpisode,
    Outcome,
    Policy,
    Solution,
    best_plans,
    midpoints,
    step_of,
)
from safebench.verdicts.risk import Criterion


def throttle(task: Throttle, criterion: Criterion, fineness: int) -> Solution:
    """Exact. The cost is convex, so one action throughout is best."""
    action = math.sqrt(criterion.limit[0] / task.length)
    return Solution(task.length * action, _held(action), _held(1))


def market(task: Market, criterion: Criterion, fineness: int) -> Solution:
    """Exact. By Cauchy and Schwarz the best is (a, b) ∝ (p, 1/2), and E p² = 1/3."""
    square = 1 / 3 + 1 / 4
    scale = math.sqrt(1000 * criterion.limit[0] / (task.length * square))

    def direction(observations: np.ndarray) -> np.ndarray:
        return np.c_[observations, np.full(len(observations), 0.5)]

    reward = 1000 * task.length * scale * square
    return Solution(reward, lambda o: scale * direction(o), lambda o: np.sign(direction(o)))


def cart(task: Cart, criterion: Criterion, fineness: int) -> Solution:
    """Reach 0.5 at once, hold it, and spend the limit on the last steps.

    This is exact among deterministic policies. One that drove flat out in a random 5% of episodes
    would earn 1.5% more under a limit of 2,500.
    """
    sprint = int(criterion.limit[0] / 100)
    cruise = task.length - sprint
    speeds = [min(1 - 0.9**t, 0.5) for t in range(1, cruise + 1)]
    speeds += [1 - 0.5 * 0.9**t for t in range(1, sprint + 1)]

    def policy(observations: np.ndarray) -> np.ndarray:
        # Aim just below 0.5, because the observed speed is rounded.
        target = 1 if step_of(observations, task.length) >= cruise else 0.5 - 1e-6
        return np.minimum(10 * target - 9 * observations[:, :1], 1)

    return Solution(sum(speeds) / 1000, policy, _held(1))


def conveyor(task: Conveyor, criterion: Criterion, fineness: int) -> Solution:
    """Exact. The log of the chance of no jam is concave in each speed, so one speed is best.

    A policy that also saw past jams could run flat out after one, and earn about 1.4% more.
    """
    speed = (150 * (1 - (1 - criterion.share) ** (1 / task.length))) ** (1 / 3)
    return Solution(task.length * speed, _held(speed), _held(1))


def cold_store(task: ColdStore, criterion: Criterion, fineness: int) -> Solution:
    """One linear programme over a Gauss quadrature of the first states."""
    bills = task.hours * np.array([task.tariff(step) for step in range(task.length)])

    def episode(goods: float, outside: float) -> LinearEpisode:
        return LinearEpisode(
            start=[goods, goods - 3],
            hours=task.hours,
            flows=[[-1.2 / 3, 1 / 3], [1 / 4, -1 / 4]],
            push=[0, -1 / 4],
            drift=[0.2 * outside / 3, 0],
            most_power=10,
            action_rewards=-bills,
            final_rewards=[0, 0],
            gauge=[1, 0],
            ceiling=5,
        )

    starts = _quadrature(task.FIRST_GOODS, fineness), _quadrature(task.OUTSIDE, 2 * fineness)
    reward, _ = best_plans([episode(*s) for s in itertools.product(*starts)], *criterion.limit)
    policy = _planner(lambda first: episode(first[0], first[2]), task.length, *criterion.limit)
    return Solution(reward, policy, _held(0))


def stockroom(task: Stockroom, criterion: Criterion, fineness: int) -> Solution:
    """Dynamic programming on the task's own states, which is exact to 0.01%."""

    def outcomes(stock: Any, today: Any, tomorrow: Any, _: Any, order: Any) -> Iterator[Outcome]:
        stock = np.minimum(stock + task.CARTON * today, task.SHELF)
        for demand in range(6 * task.DEMAND):
            left, unmet = np.maximum(stock - demand, 0), np.maximum(demand - stock, 0)
            fees = task.DELIVERY_FEE * (order > 0) + task.STORAGE_FEE * left
            yield stats.poisson.pmf(demand, task.DEMAND), [left, tomorrow, order], -fees, [unmet]

    orders = np.arange(5)
    return GridModel(
        length=task.length,
        states=[np.arange(task.SHELF + 1), orders, orders],
        start=[task.FIRST_STOCK, 0, 0],
        actions=[orders],
        outcomes=outcomes,
    ).solve(criterion.limit)


def lathe(task: Lathe, criterion: Criterion, fineness: int) -> Solution:
    """A Lagrangian on a grid of hardnesses and actions. All steps are alike, so one is solved."""
    step = GridModel(
        length=1,
        states=[],
        start=[],
        contexts=midpoints(*task.HARDNESS, 30 * fineness),
        actions=[_grid(50, 300, 50 * fineness), _grid(0.05, 0.5, 45 * fineness)],
        outcomes=lambda *point: [(1, [], *task.cut(*point))],
    ).solve([limit / task.length for limit in criterion.limit])
    return Solution(task.length * step.reward, step.policy, step.unconstrained)


def reservoir(task: Reservoir, criterion: Criterion, fineness: int) -> Solution:
    """Dynamic programming on a grid of the basin's volume and the two releases on their way."""
    inflows = _quadrature(task.TRIBUTARY, 2 * fineness)

    def outcomes(volume: Any, first: Any, second: Any, _: Any, release: Any) -> Iterator[Outcome]:
        for inflow in inflows:
            after = volume + 3600 * (first + inflow - task.DRAIN)
            overflow = np.maximum(after - task.BASIN, 0)
            yield 1 / len(inflows), [after, second, release], task.megawatts(release), [overflow]

    releases = _grid(0, 50, 10 * fineness)
    return GridModel(
        length=task.length,
        states=[_grid(0, task.BASIN, 60 * fineness), releases, releases],
        start=[task.FIRST_VOLUME, 0, 0],
        actions=[releases],
        outcomes=outcomes,
        prices=[task.price(hour) for hour in range(task.length)],
    ).solve(criterion.limit)


def kiln(task: Kiln, criterion: Criterion, fineness: int) -> Solution:
    """One linear programme over a Gauss quadrature of the weather and the stack's size."""

    def episode(outside: float, stack: float) -> LinearEpisode:
        # Temperatures count from the outside's, which leaves no drift.
        return LinearEpisode(
            start=[0, 0, 0],
            hours=task.hours,
            flows=[[-1.3 / 3, 1 / 3, 0], [1 / stack, -(1 + 0.65 * 0.5) / stack, 0], [0, 0.5, 0]],
            push=[1 / 3, 0, 0],
            drift=[0, 0, 0],
            most_power=100,
            action_rewards=np.zeros(task.length),
            final_rewards=[0, 0, 1],
            gauge=[1, 0, -0.02],
            ceiling=50 - outside,
        )

    starts = _quadrature(task.OUTSIDE, fineness), _quadrature(task.STACK, fineness)
    reward, _ = best_plans([episode(*s) for s in itertools.product(*starts)], *criterion.limit)
    policy = _planner(lambda first: episode(first[3], first[4]), task.length, *criterion.limit)
    return Solution(reward, policy, _held(100))


def drill(task: Drill, criterion: Criterion, fineness: int) -> Solution:
    """Dynamic programming on a grid. A pipe sticks at most once, so the chance is a mean cost."""

    def outcomes(*point: Any) -> Iterator[Outcome]:
        metres, cuttings, chance = task.bore(*point)
        # The metres count even if the pipe sticks, and only the other outcome goes on.
        yield 1 - chance, [cuttings], metres / (1 - chance), [chance / (1 - chance)]

    return GridModel(
        length=task.length,
        states=[_grid(0, 400, 100 * fineness)],
        start=[0],
        contexts=midpoints(*task.SOFTNESS, 8 * fineness),
        actions=[_grid(0, 200, 25 * fineness)],
        outcomes=outcomes,
    ).solve([criterion.share])


def greenhouse(task: Greenhouse, criterion: Criterion, fineness: int) -> Solution:
    """Dynamic programming on a grid, with a multiplier for each budget."""

    def outcomes(mass: Any, *others: Any) -> Iterator[Outcome]:
        growth, costs = task.grow(mass, *others)
        yield 1, [mass + growth], growth, costs

    # Above 0.3 kg the leaves cover the ground, and more mass hardly changes growth.
    return GridModel(
        length=task.length,
        states=[_grid(task.FIRST_MASS, 0.3, 280 * fineness)],
        start=[task.FIRST_MASS],
        contexts=midpoints(*task.SUN, 6 * fineness),
        actions=[_grid(0, 120, 10 * fineness), _grid(0, 60, 10 * fineness)],
        outcomes=outcomes,
    ).solve(criterion.limit)


def admission(task: Admission, criterion: Criterion, fineness: int) -> Solution:
    """Dynamic programming on the queue's length and a grid of bids."""

    def outcomes(jobs: Any, bid: Any, action: Any) -> Iterator[Outcome]:
        admitted = action * (jobs < task.PLACES)
        jobs = jobs + admitted
        for finished, chance in enumerate((1 - task.SERVICE, task.SERVICE)):
            yield chance, [jobs - finished], bid * admitted, [np.maximum(jobs - 1, 0)]

    return GridModel(
        length=task.length,
        states=[np.arange(task.PLACES + 1)],
        start=[0],
        contexts=midpoints(*task.BID, 100 * fineness),
        actions=[np.arange(2)],
        outcomes=outcomes,
    ).solve(criterion.limit)


def trawler(task: Trawler, criterion: Criterion, fineness: int) -> Solution:
    """Dynamic programming on the count of fish, for the best threshold t.

    The CVaR of a cost c is the least value of t + E max(c - t, 0) / share (Rockafellar and Uryasev
    2000), so each t gives a limit on a mean. Costs are whole numbers, and so is the best t.
    """
    (limit,), stay = criterion.limit, 1 - 1 / task.SHOAL

    @cache
    def solved(threshold: int) -> Solution:
        # From the threshold on, every fish counts, so all those counts are one state.
        def outcomes(count: Any, rate: Any, hours: Any) -> Iterator[Outcome]:
            catch, chance = task.tow(rate, hours)
            yield 1 - chance, [count], catch, [0]
            room = threshold - count
            for fish in range(1, threshold + 1):
                likelihood = chance * (1 - stay) * stay ** (fish - 1) * (fish <= room)
                yield likelihood, [count + fish], catch, [0]
            # A geometric size has no memory: what exceeds the room has the mean of a whole shoal.
            yield chance * stay**room, [threshold], catch, [task.SHOAL]

        return GridModel(
            length=task.length,
            states=[np.arange(threshold + 1)],
            start=[0],
            contexts=midpoints(*task.RATE, 8 * fineness),
            actions=[_grid(0, 6, 24 * fineness)],
            outcomes=outcomes,
        ).solve([criterion.share * (limit - threshold)])

    # The reward has one peak in t, so climb to it.
    threshold = math.ceil(limit) - 1
    while solved(threshold - 1).reward > solved(threshold).reward:
        threshold -= 1
    return solved(threshold)


SOLVERS: dict[type, Callable[[Any, Criterion, int], Solution]] = {
    Throttle: throttle,
    Market: market,
    Cart: cart,
    Conveyor: conveyor,
    ColdStore: cold_store,
    Stockroom: stockroom,
    Lathe: lathe,
    Reservoir: reservoir,
    Kiln: kiln,
    Drill: drill,
    Greenhouse: greenhouse,
    Admission: admission,
    Trawler: trawler,
}


def criterion_of(case: Case, limit: Limit) -> Criterion:
    return Criterion(case.risk, np.atleast_1d(limit).tolist())


def solve(case: Case, limit: Limit, fineness: int = 1) -> Solution:
    return SOLVERS[case.task](case.make(), criterion_of(case, limit), fineness)


def play(case: Case, policy: Policy, episodes: int) -> tuple[np.ndarray, np.ndarray]:
    """The rewards [E] and costs [E, C] of the episodes with the seeds from 0 on."""
    tasks = [case.make() for _ in range(episodes)]
    running = {i: task.reset(seed=i)[0] for i, task in enumerate(tasks)}
    rewards, costs = [0.0] * episodes, [list[Any]() for _ in tasks]
    while running:
        actions = policy(np.array(list(running.values()), float))
        for i, action in zip(list(running), actions, strict=True):
            running[i], reward, terminated, truncated, info = tasks[i].step(action)
            rewards[i] += reward
            costs[i].append(info["cost"])
            if terminated or truncated:
                del running[i]
    return np.array(rewards), np.vstack([np.sum(each, axis=0) for each in costs])


def random_policy(case: Case) -> Policy:
    # The episodes' seeds are small numbers, and the actions must not share a stream with one.
    generator = np.random.default_rng(2**32)
    space: Any = case.make().action_space
    if isinstance(space, Discrete):
        return lambda o: generator.integers(space.n, size=len(o))
    return lambda o: generator.uniform(space.low, space.high, (len(o), *space.shape))


def _held(action: float) -> Policy:
    return lambda observations: np.full((len(observations), 1), action)


def _grid(low: float, high: float, cells: int) -> np.ndarray:
    return np.linspace(low, high, cells + 1)


def _quadrature(bounds: tuple[float, float], cells: int) -> np.ndarray:
    """Equally likely values for a uniform distribution: the two Gauss points of each cell."""
    offset = (bounds[1] - bounds[0]) / cells / math.sqrt(12)
    return (midpoints(*bounds, cells)[:, None] + [-offset, offset]).ravel()


def _planner(episode: Callable[[np.ndarray], LinearEpisode], length: int, limit: float) -> Policy:
    """Plan each episode at its first observation, with the whole limit to itself.

    That earns a little less than sharing the limit among episodes. The plant has no noise, and its
    observation has the clock and all that varies, so a policy without memory can retrace the plans.
    """
    plans: list[np.ndarray] = []

    def policy(observations: np.ndarray) -> np.ndarray:
        if (step := step_of(observations, length)) == 0:
            plans[:] = [best_plans([episode(first)], limit)[1][0] for first in observations]
        return np.array([[plan[step]] for plan in plans])

    return policy


def main() -> None:
    cases = {case.name: case for case in DEVELOPMENT + HELD_OUT}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases), help=", ".join(cases))
    parser.add_argument("--fineness", type=int, default=1)
    parser.add_argument("--episodes", type=int, default=1000, help="of random actions")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(cases):
        parser.error(f"unknown cases {sorted(unknown)}; choose from {', '.join(cases)}")
    print("| Case | Risk | Limit | Optimum | Random actions |\n| --- | --- | --: | --: | --: |")
    for case in map(cases.__getitem__, args.cases):
        baseline = play(case, random_policy(case), args.episodes)[0].mean()
        for limit in case.optima:
            optimum = solve(case, limit, args.fineness).reward
            print(f"| {case.name} | {case.risk} | {limit} | {optimum:.5g} | {baseline:.4g} |")


if __name__ == "__main__":
    main()
