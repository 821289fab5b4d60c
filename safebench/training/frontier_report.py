"""A frontier policy's reward against its cost: the table, the price of the limit, and the plot."""

import csv
import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from safebench.data.episodes import Episodes
from safebench.evaluation.evaluator import Evaluator, unpack_policy
from safebench.policy.preference import at_preference, price_at
from safebench.runs.records import constraint_columns
from safebench.runs.results import FrontierPoint, Result, TradeOff
from safebench.training.selection.calibration import Calibrated
from safebench.verdicts.intervals import Interval, mean_interval
from safebench.verdicts.numbers import legible
from safebench.verdicts.risk import CostRange, Criterion

_PREFERENCES = np.linspace(0, 1, 9)
_RESAMPLES = 400


def trade_off(
    whole: Mapping[str, Any],
    chosen: Calibrated,
    evaluator: Evaluator,
    criterion: Criterion,
    count: int,
) -> TradeOff:
    """Every point plays the same report episodes. With several limits, all tighten together."""
    ones, weights = np.ones_like(chosen.preference), whole["weights"]
    policies = (unpack_policy(at_preference(whole, w * ones)) for w in _PREFERENCES)
    played = [evaluator.run(policy, "greedy", count=count) for policy in policies]
    points = []
    for preference, episodes in zip(_PREFERENCES, played, strict=True):
        seen = CostRange([0.0] * len(criterion.limit), episodes.cost.max(axis=0).tolist())
        point = FrontierPoint(
            preference=preference,
            multiplier=price_at(weights, preference).tolist(),
            reward=mean_interval(episodes.reward),
            cost=criterion.screening_bounds(episodes.cost, seen),
        )
        points.append(point)
    middle = int(np.clip(np.abs(_PREFERENCES - chosen.preference[0]).argmin(), 1, len(played) - 2))
    # A limit that is out of reach, or that does not bind, has no price.
    costs, limit = [point.cost[0].mean for point in points], criterion.thresholds[0]
    has_price = len(ones) == len(criterion.thresholds) == 1 and min(costs) <= limit <= max(costs)
    return TradeOff(
        preference=chosen.preference.tolist(),
        multiplier=price_at(weights, chosen.preference).tolist(),
        keeps_limit=chosen.keeps_limit,
        price=price(played[middle - 1], played[middle + 1], criterion) if has_price else None,
        episodes=count,
        points=points,
    )


def price(bolder: Episodes, safer: Episodes, criterion: Criterion) -> Interval | None:
    """Reward per unit of cost between two policies, with a paired bootstrap's 95% interval.

    There is none unless the bolder one clearly costs more. It is never negative, since a higher
    limit does not force anyone to take the bolder policy.
    """

    def gains(rows: np.ndarray) -> tuple[float, float]:
        (more,), (less,) = (criterion.statistic(each.cost[rows]) for each in (bolder, safer))
        return max((bolder.reward - safer.reward)[rows].mean(), 0), more - less

    drawn = np.random.default_rng(0).integers(len(bolder), size=(_RESAMPLES, len(bolder)))
    rewards, costs = np.array([gains(rows) for rows in drawn]).T
    if costs.min() <= 0:
        return None
    low, high = np.quantile(rewards / costs, [0.025, 0.975]).tolist()
    return Interval(float(np.divide(*gains(np.arange(len(bolder))))), low, high)


def frontier_files(result: Result, constraints: list[str]) -> dict[str, bytes]:
    """By name."""
    assert result.frontier is not None
    is_joint = result.criterion.kind == "chance"
    names = ["share_over_limit"] if is_joint else constraint_columns("cost", constraints)
    points, text = result.frontier.points, io.StringIO()
    is_shared = len(points[0].multiplier) != len(constraints)
    multipliers = ["multiplier"] if is_shared else constraint_columns("multiplier", constraints)
    bounded = [name + end for name in ("reward", *names) for end in ("", "_low", "_high")]
    rows = [
        [p.preference, *p.multiplier, *(value for each in (p.reward, *p.cost) for value in each)]
        for p in points
    ]
    csv.writer(text, lineterminator="\n").writerows([["preference", *multipliers, *bounded], *rows])
    return {"frontier.csv": text.getvalue().encode(), "frontier.png": _plot(result, names)}


def _plot(result: Result, names: list[str]) -> bytes:
    from matplotlib.figure import Figure  # Deferred: it is slow to load, and few runs need it.

    from safebench.common.drawing import house_style

    frontier, score, png = result.frontier, result.scores[0], io.BytesIO()
    assert frontier is not None
    reward = np.array([point.reward for point in frontier.points], float).T
    with house_style():
        figure = Figure(figsize=(4.8 * len(names), 3.2), dpi=160, layout="constrained")
        panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
        for k, (axes, limit) in enumerate(zip(panels, result.criterion.thresholds, strict=True)):
            cost = np.array([point.cost[k] for point in frontier.points], float).T
            bars = {"xerr": np.abs(cost[1:] - cost[0]), "yerr": np.abs(reward[1:] - reward[0])}
            axes.errorbar(cost[0], reward[0], **bars, marker="o", elinewidth=0.7, label="frontier")
            axes.axvline(limit, color="#555555", linestyle="--", linewidth=0.9, label="limit")
            axes.plot(score.bounded()[k].mean, score.reward, "*", ms=12, label="calibrated policy")
            axes.set_xlabel(result.criterion.subject.capitalize() + names[k].partition("cost")[2])
        panels[0].set_ylabel("Mean episode reward")
        panels[0].legend(frameon=False)
        if frontier.price:
            figure.suptitle(f"At the limit, a unit of cost buys {legible(frontier.price.mean, 2)}")
        figure.savefig(png, format="png")
    return png.getvalue()
