"""Whether a run's best policy keeps its limit, on episodes that nothing else uses.

Asking again cannot bring luck. The episodes are a fixed list, those that have been played are kept,
and the bound holds for every number of episodes at once.
"""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from pydantic import Field

from safebench import numbers
from safebench.errors import UsageError
from safebench.evaluation.evaluator import Evaluator
from safebench.evaluation.policy_file import read_policy, unpack_policy
from safebench.evaluation.provenance import package_versions
from safebench.parsing import Declared, Float, Int, Items
from safebench.planning.plan import require_same_task, stored_plan, task_of
from safebench.planning.stored_code import announce_code
from safebench.risk import MOST_EPISODES, Criterion
from safebench.runs.files import replace_file, require_writable
from safebench.runs.folder import RunFolder, encode
from safebench.runs.log_columns import reported_costs
from safebench.runs.records import FORMAT, Record, constraint_columns
from safebench.runs.trees import load_tree, save_tree
from safebench.tasks.catalog import Task
from safebench.text import listed

PAGE = "certificate.html"
_FIRST_EPISODES, _DOUBLINGS = 256, 6
_ASSUMPTIONS = [
    "This speaks of the simulator. It says nothing of a real system that differs from it.",
    "Episodes are independent, and start as the environment's own reset starts them.",
    "The policy takes its greedy action, and is not trained further.",
]


class _Options(Declared):
    confidence: Float = Field(ge=0.5, lt=1)
    max_cost: Items[Float] | None
    episodes: Int | None = Field(ge=1, le=1_000_000)


class Certificate(Record):
    """`certificate.json`. Lists have an entry for each constraint, or one under a chance limit."""

    format: int = FORMAT
    certified: bool
    claim: str
    finding: str
    episodes: int
    estimate: list[float]
    bound: list[float]
    threshold: list[float]
    confidence: float
    max_cost: list[float] | None
    reward: float
    assumptions: list[str]
    policy_sha256: str
    environment: dict[str, Any]
    environment_sha256: str
    versions: dict[str, str]
    date: str

    def figures(self) -> list[tuple[str, ...]]:
        """For each statistic: its estimate, its bound and its limit, as they are shown."""
        return [
            tuple(numbers.against(v, row[2], numbers.decimals_for(row[1:])) for v in row)
            for row in zip(self.estimate, self.bound, self.threshold, strict=True)
        ]


def certify(
    run: str | os.PathLike[str],
    *,
    confidence: float = 0.95,
    max_cost: float | list[float] | None = None,
    episodes: int | None = None,
) -> Certificate:
    """Write the run's certificate. Without `episodes`, it plays until the matter is settled."""
    given = {"confidence": confidence, "max_cost": max_cost, "episodes": episodes}
    options, folder = _Options.from_user(given, "option"), RunFolder(run)
    plan, result = stored_plan(folder), folder.result()
    if result is None:
        raise UsageError(f"{folder.path} has not finished training; resume it first.")
    packed, criterion = read_policy(folder.path), result.criterion
    count = len(criterion.limit)
    if options.max_cost and (len(options.max_cost) != count or min(options.max_cost) <= 0):
        raise UsageError(f"max_cost needs {count} positive number(s), one for each limit.")
    reported = reported_costs(folder, result.scores[0], plan.config.constraints)
    reported = np.array([result.cost]) if reported is None else reported
    require_writable(folder.path / PAGE)
    announce_code(plan, "task")
    require_same_task(plan, task := task_of(plan, evaluation=True))
    seen = np.array(result.scores[0].largest_cost or result.training.largest_cost or result.cost)
    largest, assumption = _largest_cost(options.max_cost, task, criterion, seen)
    environment = {key: getattr(task, key) for key in ("name", "args", "engine", "revision")}
    policy, assumptions = folder.policy_file("best").read_bytes(), list(_ASSUMPTIONS)
    if "controller" in packed:  # Its file holds no code.
        policy = f"{plan.config.algorithm} {plan.config.revisions['algorithm']}".encode()
        assumptions.append("The controller reads the same data as now. Its hash covers code alone.")
    hashes = {
        "policy_sha256": _sha256(policy),
        "environment_sha256": _sha256(json.dumps(environment, sort_keys=True).encode()),
    }
    played = _PlayedEpisodes(folder, task, plan.config.seed, packed, hashes)
    count, bound, obstacle = examine(
        criterion, played.costs_of, largest, reported, options.confidence, options.episodes
    )
    certificate = Certificate(
        certified=not obstacle,
        claim=_claim(criterion, task),
        finding=obstacle or "The bound is within the limit.",
        episodes=count,
        estimate=criterion.statistic(played.costs[:count]),
        bound=bound,
        threshold=criterion.thresholds,
        confidence=options.confidence,
        max_cost=None if criterion.kind == "chance" else largest,
        reward=played.rewards[:count].mean(),
        assumptions=assumptions + ([] if criterion.kind == "chance" else [assumption]),
        environment=environment,
        versions=package_versions(),
        date=datetime.now(UTC).date().isoformat(),
        **hashes,
    )
    template = Path(__file__).with_name(PAGE).read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        certificate, rows=certificate.figures(), run=plan.config
    )
    replace_file(folder.path / "certificate.json", encode(certificate))
    replace_file(folder.path / PAGE, page.encode(errors="replace"))
    return certificate


def examine(
    criterion: Criterion,
    play: Callable[[int], np.ndarray],
    largest: list[float],
    other: np.ndarray,
    confidence: float = 0.95,
    episodes: int | None = None,
) -> tuple[int, list[float], str | None]:
    """The episodes used, their bound, and why it does not certify, if it does not.

    `play(n)` gives the costs of every episode played so far, and of at least n. `other` holds the
    costs of other episodes of the policy.
    """
    first = max(2 * criterion.episodes_needed(largest, 1 - confidence), _FIRST_EPISODES)
    counts = [min(first << doubling, MOST_EPISODES) for doubling in range(_DOUBLINGS + 1)]
    for count in [episodes] if episodes else counts:
        played = play(count)
        costs, worst = played[:count], np.vstack([played, other]).max(axis=0)
        ends = np.maximum(largest, worst).tolist()
        bound = criterion.anytime_bounds(costs, ends, confidence, other)
        obstacle = _obstacle(criterion, costs, largest, worst)
        if obstacle or not criterion.violation(bound):
            return count, bound, obstacle
    return count, bound, "The bound is above the limit. More episodes may bring it within."


class _PlayedEpisodes:
    """The certifying episodes that this policy has played in this environment. It only grows."""

    def __init__(
        self, folder: RunFolder, task: Task, seed: int, packed: dict[str, Any], key: dict[str, str]
    ) -> None:
        self._file, self._key = folder.path / "certificate.safetensors", key
        self._task, self._seed, self._actor = task, seed, unpack_policy(packed)
        self.rewards, self.costs = np.zeros(0), np.zeros((0, len(task.constraints)))
        self._fewest = 0
        if self._file.exists() and (kept := load_tree(self._file))["key"] == key:
            self._fewest = len(kept["rewards"])
            if "controller" not in packed:  # Its data may have changed, so it plays them again.
                self.rewards, self.costs = kept["rewards"], kept["costs"]

    def costs_of(self, count: int) -> np.ndarray:
        count = max(count, self._fewest)
        if count > (played := len(self.rewards)):
            evaluator = Evaluator(self._task, self._seed, "certify", count - played, first=played)
            with closing(evaluator):
                more = evaluator.run(self._actor, "greedy")
            self.rewards = np.concatenate([self.rewards, more.reward])
            self.costs = np.concatenate([self.costs, more.cost])
            save_tree(self._file, {"key": self._key, "rewards": self.rewards, "costs": self.costs})
        return self.costs


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _largest_cost(
    given: Any, task: Task, criterion: Criterion, seen: np.ndarray
) -> tuple[list[float], str]:
    """What the bound allows any episode to cost, and the sentence that says why."""
    if given:
        largest, reason = list(given), "That figure was given, and was not derived."
    elif task.declaration and task.max_episode_steps:
        largest = [float(task.max_episode_steps)] * len(criterion.limit)
        reason = "That is certain, since a step of this task costs at most 1."
    else:
        largest = criterion.assumed_largest(2 * seen)
        reason = "That is a guess, well above any cost that the run saw. Give --max-cost if known."
    return largest, f"No episode costs more than {listed(largest)}. {reason}"


def _obstacle(
    criterion: Criterion, costs: np.ndarray, largest: list[float], worst: np.ndarray
) -> str | None:
    """Why more episodes would not help, if so."""
    if criterion.kind != "chance":
        if (worst > largest).any():
            return f"An episode cost {listed(worst)}, which is more than was assumed possible."
        if 0 in criterion.thresholds:
            return "No number of episodes proves a cost of exactly 0. Train with --risk chance:P."
    is_over = criterion.violation(criterion.statistic(costs))
    if is_over and criterion.verdict(criterion.bounds(costs, largest)) == "unsafe":
        return "The policy breaks the limit."
    return None


def _claim(criterion: Criterion, task: Task) -> str:
    limits = list(zip(constraint_columns("cost", task.constraints), criterion.limit, strict=True))
    if criterion.kind == "chance":
        broken = " or ".join(f"a {name} above {limit:g}" for name, limit in limits)
        return f"On {task.name}, at most {100 * criterion.share:.3g}% of episodes have {broken}."
    kept = (f"the {criterion.subject.replace('cost', n)} is at most {v:g}" for n, v in limits)
    return f"On {task.name}, {' and '.join(kept)}."
