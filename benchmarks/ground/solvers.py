"""Two solvers for constrained problems with a finite horizon, which know nothing of the tasks.

Axes: T steps, S states, X contexts, A actions, C constraints, E episodes, D state variables.
"""

import bisect
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage, optimize, sparse

Policy = Callable[[np.ndarray], np.ndarray]
"""From the observations of E episodes, which are all at the same step, to their actions."""
Outcome = tuple[Any, Sequence[Any], Any, Sequence[Any]]
"""A probability, the next state, the reward and the costs. Each broadcasts to the whole grid."""

_DUALITY_GAP = 1e-4
_MOST_ROUNDS = 100


@dataclass(frozen=True)
class Solution:
    reward: float
    policy: Policy
    """It is deterministic, and earns `reward` within the limit."""
    unconstrained: Policy
    """The best policy if there were no limit."""


def midpoints(low: float, high: float, count: int) -> np.ndarray:
    """Equally likely values that stand for a uniform distribution."""
    return low + (high - low) * (np.arange(count) + 0.5) / count


def step_of(observations: np.ndarray, length: int) -> int:
    """The step, from observations whose last entry is the share of time left."""
    return round((1 - float(observations[0, -1])) * length)


class GridModel:
    """A task on evenly spaced grids, which is solved by backward induction with a Lagrangian.

    A context is drawn afresh and observed before each step. `outcomes(*state, context, *action)`
    yields what can follow, and the episode ends with whatever probability they leave over. A next
    state between grid points is shared among them linearly. `prices` multiply each step's reward.
    An observation starts with the state and then the context, if there is one.
    """

    def __init__(
        self,
        *,
        length: int,
        states: Sequence[np.ndarray],
        start: Sequence[float],
        actions: Sequence[np.ndarray],
        outcomes: Callable[..., Iterable[Outcome]],
        contexts: np.ndarray | None = None,
        prices: Sequence[float] | None = None,
    ) -> None:
        self.length, self.states = length, states
        self.prices = np.ones(length) if prices is None else np.array(prices)
        self.observed = [*states] if contexts is None else [*states, contexts]
        self.actions = np.array(list(itertools.product(*actions)))
        self.is_discrete = self.actions.dtype.kind == "i"
        axes = [*states, np.zeros(1) if contexts is None else contexts, *actions]
        grid = [each.ravel() for each in np.meshgrid(*axes, indexing="ij")]
        self.shape = (math.prod(map(len, states)), len(axes[len(states)]), len(self.actions))
        self.start = self._spread(start, np.ones(1)).toarray()[0]
        ones = np.ones(math.prod(self.shape))
        self.transitions = sparse.csr_array((len(ones), self.shape[0]))  # [S·X·A, S]
        self.payoffs: Any = 0  # [1 + C, S·X·A]: the expected reward, and then the costs.
        for chance, state, reward, costs in outcomes(*grid):
            self.transitions += self._spread(state, chance * ones)
            self.payoffs += np.array([chance * each * ones for each in (reward, *costs)])

    def solve(self, limits: Sequence[float]) -> Solution:
        """Find the multipliers by column generation (Dantzig-Wolfe).

        Each round mixes the policies so far as well as the limits allow, and adds the best reply to
        that mixture's multipliers. The mixture bounds the optimum from below, and the reply from
        above.
        """
        units = np.array([np.abs(self.payoffs[0]).max() * np.abs(self.prices).sum(), *limits])
        multipliers, tables, totals = np.zeros(len(limits)), [], []
        mixed, weights, excess = -math.inf, np.ones(1), np.zeros(len(limits))
        for _ in range(_MOST_ROUNDS):
            tables.append(self._best_reply(multipliers * units[0] / units[1:]))
            totals.append(self._totals(tables[-1]) / units)
            bound = totals[-1][0] - multipliers @ (totals[-1][1:] - 1)
            if bound - mixed <= _DUALITY_GAP * abs(bound) and not excess.any():
                best, free = self._unmixed(tables, weights, limits), self.actions[tables[0]]
                return Solution(mixed * units[0], self._policy(best), self._policy(free))
            mixed, weights, excess, multipliers = _best_mixture(np.array(totals))
        raise ValueError(f"found no policy within the limits {limits}.")

    def _spread(self, state: Sequence[Any], mass: np.ndarray) -> sparse.csr_array:
        """[len(mass), S]: each row's mass, on the grid points around its state."""
        corners = [(np.zeros(len(mass), int), mass)]
        for axis, values in zip(self.states, state, strict=True):
            place = np.clip(_place(axis, values), 0, len(axis) - 1)
            below = np.minimum(place.astype(int), len(axis) - 2)
            corners = [
                (index * len(axis) + below + side, weight * share)
                for index, weight in corners
                for side, share in enumerate((1 - (place - below), place - below))
                if share.any()
            ]
        columns, weights = (np.concatenate(each) for each in zip(*corners, strict=True))
        rows = np.tile(np.arange(len(mass)), len(corners))
        return sparse.csr_array((weights, (rows, columns)), (len(mass), self.shape[0]))

    def _best_reply(self, multipliers: np.ndarray) -> np.ndarray:
        """[T, S·X]: the actions that maximise reward less the weighted costs."""
        penalty, value, table = multipliers @ self.payoffs[1:], np.zeros(self.shape[0]), []
        for price in self.prices[::-1]:
            q = price * self.payoffs[0] - penalty + self.transitions @ value
            q = q.reshape(-1, self.shape[2])
            table.append(q.argmax(axis=1))
            value = q[np.arange(len(q)), table[-1]].reshape(self.shape[:2]).mean(axis=1)
        return np.array(table[::-1])

    def _totals(self, table: np.ndarray) -> np.ndarray:
        """[1 + C]: the mean reward and costs of an episode."""
        occupancy, totals = self.start, np.zeros(len(self.payoffs))
        for price, actions in zip(self.prices, table, strict=True):
            rows = np.arange(len(actions)) * self.shape[2] + actions
            mass = np.repeat(occupancy, self.shape[1]) / self.shape[1]
            reward, *costs = self.payoffs[:, rows] @ mass
            totals += (price * reward, *costs)
            occupancy = mass @ self.transitions[rows]
        return totals

    def _unmixed(
        self, tables: Sequence[np.ndarray], weights: np.ndarray, limits: Sequence[float]
    ) -> np.ndarray:
        """[T, S·X, parts of an action]: a deterministic policy in place of a mixture.

        Continuous actions are averaged. Discrete ones, under one limit, follow the cheaper policy
        for as few steps as keep the limit, and then the dearer one.
        """
        members = np.flatnonzero(weights).tolist()
        if not self.is_discrete:
            return np.sum([weights[i] * self.actions[tables[i]] for i in members], axis=0)
        (limit,), ranked = limits, sorted(members, key=lambda i: self._totals(tables[i])[1])

        def joined(step: int) -> np.ndarray:
            return np.r_[tables[ranked[0]][:step], tables[ranked[-1]][step:]]

        steps = range(self.length)
        switch = bisect.bisect_left(steps, True, key=lambda t: self._totals(joined(t))[1] <= limit)
        return self.actions[joined(switch)]

    def _policy(self, actions: np.ndarray) -> Policy:
        actions = np.moveaxis(actions, 2, 1).reshape(self.length, -1, *map(len, self.observed))

        def policy(observations: np.ndarray) -> np.ndarray:
            # Without a state, no step affects another, so the observation needs no clock.
            parts = actions[step_of(observations, self.length) if self.states else 0]
            places = [_place(axis, observations[:, i]) for i, axis in enumerate(self.observed)]
            order = 0 if self.is_discrete else 1
            return np.column_stack(
                [ndimage.map_coordinates(p, places, order=order, mode="nearest") for p in parts]
            )

        return policy


def _place(axis: np.ndarray, values: Any) -> np.ndarray:
    """The fractional index of each value."""
    return np.atleast_1d((values - axis[0]) / (axis[1] - axis[0]))


def _best_mixture(totals: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The value, weights, excess costs and multipliers of the best mixture under limits of 1.

    An excess is allowed at a high price, because the first policies all break the limits.
    """
    policies, constraints = len(totals), totals.shape[1] - 1
    found = optimize.linprog(
        np.r_[-totals[:, 0], np.full(constraints, 10)],
        A_ub=np.c_[totals[:, 1:].T, -np.eye(constraints)],
        b_ub=np.ones(constraints),
        A_eq=[np.r_[np.ones(policies), np.zeros(constraints)]],
        b_eq=[1],
    )
    return -found.fun, found.x[:policies], found.x[policies:], -found.ineqlin.marginals


@dataclass(frozen=True, kw_only=True)
class LinearEpisode:
    """A plant without noise, whose state x moves by `hours` · (flows · x + push · u + drift).

    The action u lies between 0 and `most_power`. A step costs `hours` · (gauge · x - ceiling) at
    its next state, where that is positive.
    """

    start: Sequence[float]
    hours: float
    flows: Sequence[Sequence[float]]
    push: Sequence[float]
    drift: Sequence[float]
    most_power: float
    action_rewards: np.ndarray
    """[T]: for each unit of u."""
    final_rewards: Sequence[float]
    """[D]: for each unit of the last state."""
    gauge: Sequence[float]
    ceiling: float

    def programme(self) -> tuple[Any, ...]:
        """The parts of a linear programme in T actions, T excesses and T·D next states."""
        steps, size = len(self.action_rewards), len(self.start)
        eye, empty = sparse.eye_array(steps), sparse.csr_array((steps, steps))
        advance = np.eye(size) + self.hours * np.array(self.flows)
        pushes = sparse.kron(eye, -self.hours * np.array(self.push)[:, None])
        moves = sparse.eye_array(steps * size) - sparse.kron(sparse.eye_array(steps, k=-1), advance)
        dynamics = sparse.hstack([pushes, sparse.csr_array(pushes.shape), moves])
        drifts = np.tile(self.hours * np.array(self.drift), steps)
        drifts[:size] += advance @ self.start
        excesses = sparse.hstack([empty, -eye, sparse.kron(eye, np.array([self.gauge]))])
        rewards, costs = np.zeros((2, steps * (2 + size)))
        rewards[:steps], rewards[-size:] = self.action_rewards, self.final_rewards
        costs[steps : 2 * steps] = self.hours
        ranges = [(0, self.most_power), (0, np.inf), (-np.inf, np.inf)]
        bounds = np.repeat(ranges, [steps, steps, steps * size], axis=0)
        return rewards, costs, dynamics, drifts, excesses, np.full(steps, self.ceiling), bounds


def best_plans(episodes: Sequence[LinearEpisode], limit: float) -> tuple[float, np.ndarray]:
    """The best mean reward of equally likely episodes within a mean cost, and actions [E, T]."""
    parts = zip(*(episode.programme() for episode in episodes), strict=True)
    rewards, costs, dynamics, drifts, excesses, ceilings, bounds = parts
    found = optimize.linprog(
        -np.concatenate(rewards),
        A_ub=sparse.vstack([sparse.block_diag(excesses), np.concatenate(costs)[None]]),
        b_ub=np.r_[np.concatenate(ceilings), limit * len(episodes)],
        A_eq=sparse.block_diag(dynamics),
        b_eq=np.concatenate(drifts),
        bounds=np.concatenate(bounds),
    )
    if not found.success:
        raise ValueError(f"found no plans within the limit {limit}: {found.message}")
    steps = len(episodes[0].action_rewards)
    return -found.fun / len(episodes), found.x.reshape(len(episodes), -1)[:, :steps]
