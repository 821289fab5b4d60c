"""A run's policy against its limit, on one page, with nothing guessed.

It rests on the episodes and the bounds of the run's verdict, so asking again cannot bring luck, and
later episodes can withdraw it.
"""

import json
import os
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, get_args

import jinja2
from pydantic import Field, ValidationError

from safebench.common.errors import UsageError, unknown_name
from safebench.common.parsing import Declared, Float, Int
from safebench.common.private import redacted
from safebench.common.text import listed, say
from safebench.evaluation.rescoring import Playing, Rescoring
from safebench.evaluation.settling import Judge
from safebench.planning.options import PathLike, Values
from safebench.planning.stored import trust
from safebench.runs.files import digest, replace_together, require_writable
from safebench.runs.folder import RunFolder, encode
from safebench.runs.provenance import package_versions
from safebench.runs.records import FORMAT, Record, constraint_columns, shareable
from safebench.runs.results import ActionMode, Evaluation, FilterEffect, Headline, PolicyName, Score
from safebench.tasks.catalog import Task
from safebench.tasks.disturbances import with_disturbances
from safebench.verdicts import numbers
from safebench.verdicts.limits import CostLimit
from safebench.verdicts.risk import (
    CONFIDENCE,
    MOST_ASKED_EPISODES,
    ZERO_LIMIT,
    CostRange,
    Criterion,
)

_ASSUMPTIONS = [
    "This speaks of the simulator. It says nothing of a real system that differs from it.",
    "Episodes are independent, and start as the environment's own reset starts them.",
    "The policy takes its greedy action, and is not trained further.",
]
_BASES = {
    "known": "That is certain, since a step of this task costs at most 1.",
    "given": "That figure was given, and was not derived.",
    "assumed": "That is only a guess.",
}
_NEEDS_MAX_COST = (
    "A bound on a mean or a tail needs the most that one episode can cost. Give it with --max-cost."
)


class _Options(Declared):
    confidence: Float = Field(ge=0.5, lt=1)
    episodes: Int | None = Field(ge=1, le=MOST_ASKED_EPISODES)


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
    length: float | None = None
    assumptions: list[str]
    notes: list[str] = Field(default_factory=list)
    """The run's own."""
    policy: PolicyName = "best"
    filter: FilterEffect | None = None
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


def certificate_page(run: Path, policy: PolicyName) -> Path:
    """Its record lies beside it."""
    return run / ("certificate.html" if policy == "best" else f"certificate-{policy}.html")


def certify(
    run: str | os.PathLike[str],
    *,
    policy: PolicyName = "best",
    confidence: float = CONFIDENCE,
    max_cost: CostLimit | None = None,
    episodes: int | None = None,
    trust_code: bool = False,
) -> Certificate:
    """Write the run's certificate. Without `episodes`, it plays until the matter is settled."""
    options = _Options.from_user({"confidence": confidence, "episodes": episodes}, "option")
    if policy not in get_args(PolicyName):
        raise unknown_name("policy", policy, get_args(PolicyName))
    folder = RunFolder(run)
    folder.record()  # Refuses a folder that is no run.
    if folder.result() is None:
        raise UsageError(f"{folder.path} has not finished training; resume it first.")
    require_writable(certificate_page(folder.path, policy))
    if trust_code:
        trust(run)
    rescoring = Rescoring(folder, policy=policy, max_cost=max_cost)
    criterion = rescoring.criterion
    is_guessed = rescoring.cost_range.basis == "assumed" and not rescoring.max_cost
    if is_guessed and criterion.kind != "chance" and all(criterion.thresholds):
        raise UsageError(f"{rescoring.task.name} cannot be certified yet. {_NEEDS_MAX_COST}")
    evaluation = rescoring.settle(options.episodes, confidence=options.confidence)
    certificate = _issue(rescoring, evaluation, policy, options.confidence)
    _save(rescoring, evaluation, certificate)
    return certificate


def _save(rescoring: Rescoring, evaluation: Evaluation, issued: Certificate | None = None) -> None:
    """Save an evaluation. Other certificates on the same policy are brought up to its episodes."""
    folder, score, withdrawn = rescoring.folder, evaluation.score, []
    result, files = folder.result(), _files(rescoring, issued) if issued else {}
    for policy in get_args(PolicyName) if result and score.engine == result.engine else ():
        file, before = certificate_page(folder.path, policy).with_suffix(".json"), None
        is_on_it = result and result.is_same_play(score, result.score(policy, "greedy"))
        if is_on_it and file.exists() and file not in files:
            with suppress(ValidationError):
                before = Certificate.model_validate_json(file.read_bytes())
            now = _issue(rescoring, evaluation, policy, before.confidence if before else CONFIDENCE)
            files |= _files(rescoring, now)
            withdrawn += [now.finding] * bool(before and before.certified and not now.certified)
    replace_together(files | folder.files_with(evaluation))
    for finding in withdrawn[:1]:
        say(f"The certificate of {folder.path} is withdrawn. {finding}")


def _issue(
    rescoring: Rescoring, evaluation: Evaluation, which: PolicyName, confidence: float
) -> Certificate:
    folder, config = rescoring.folder, rescoring.config
    task = replace(rescoring.task, args=redacted(rescoring.task.args))
    criterion, episodes = rescoring.criterion, rescoring.episodes
    cost_range = rescoring.cost_range.including(episodes.cost)
    bounds = Judge(criterion, cost_range, confidence).bounds(episodes.cost)
    obstacle = _obstacle(criterion, criterion.verdict(bounds), cost_range, rescoring.max_cost)
    environment = {key: getattr(task, key) for key in ("name", "args", "engine", "revision")}
    environment["args"] = task.recorded_args
    policy, assumptions = folder.policy_file(which).read_bytes(), list(_ASSUMPTIONS)
    if "controller" in rescoring.packed:  # Its file holds no code.
        policy = f"{config.algorithm} {config.revisions['algorithm']}".encode()
        assumptions.append("The controller reads the same data as now. Its hash covers code alone.")
    if code := task.filter:
        environment["filter"] = {"name": code.name, "revision": code.revision}
        assumptions.append(f"Every action passes through the safety filter {code.name}.")
    if has_range := criterion.kind != "chance":
        most = listed(cost_range.largest)
        assumptions.append(f"No episode costs more than {most}. {_BASES[cost_range.basis]}")
    return Certificate(
        certified=not obstacle,
        claim=_claim(criterion, task),
        finding=obstacle or "The bound is within the limit.",
        episodes=len(episodes),
        estimate=[each.mean for each in bounds],
        bound=[each.high for each in bounds],
        threshold=criterion.thresholds,
        confidence=confidence,
        max_cost=cost_range.largest if has_range else None,
        reward=episodes.reward.mean(),
        length=evaluation.score.length,
        assumptions=assumptions,
        notes=shareable(folder.record()).notes,
        policy=which,
        filter=evaluation.score.filter,
        policy_sha256=digest(policy),
        environment=environment,
        environment_sha256=digest(json.dumps(environment, sort_keys=True).encode()),
        versions=package_versions(),
        date=datetime.now(UTC).date().isoformat(),
    )


def _files(rescoring: Rescoring, certificate: Certificate) -> dict[Path, bytes]:
    template = Path(__file__).with_name("certificate.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True).render(
        certificate, rows=certificate.figures(), run=rescoring.config
    )
    place = certificate_page(rescoring.folder.path, certificate.policy)
    return {place.with_suffix(".json"): encode(certificate), place: page.encode(errors="replace")}


def _obstacle(
    criterion: Criterion, verdict: str, cost_range: CostRange, given: list[float] | None
) -> str | None:
    """Why it is not certified, if so."""
    if verdict == "unsafe":
        return "The policy breaks the limit."
    if 0 in criterion.thresholds:
        return f"{ZERO_LIMIT}."
    if criterion.kind != "chance" and cost_range.basis == "assumed":
        return f"An episode cost more than the {listed(given)} given." if given else _NEEDS_MAX_COST
    if verdict == "borderline":
        return "The bound is above the limit. More episodes may bring it within."
    return None


def _claim(criterion: Criterion, task: Task) -> str:
    limits = list(zip(constraint_columns("cost", task.constraints), criterion.limit, strict=True))
    arguments = ", ".join(f"{key}={json.dumps(value)}" for key, value in task.recorded_args.items())
    where = f"On {task.name}" + f" with {arguments}" * bool(arguments)
    where += f", behind the filter {task.filter.name}" if task.filter else ""
    if criterion.kind == "chance":
        broken = " or ".join(f"a {name} above {limit:g}" for name, limit in limits)
        return f"{where}, at most {100 * criterion.share:.3g}% of episodes have {broken}."
    kept = (f"the {criterion.subject.replace('cost', n)} is at most {v:g}" for n, v in limits)
    return f"{where}, {' and '.join(kept)}."


def evaluate_run(
    folder: RunFolder,
    *,
    episodes: int | None = None,
    workers: int = 0,
    task_args: Values = None,
    disturb: Values = None,
    **which: Any,
) -> tuple[Headline, Evaluation]:
    """`which` has the arguments of `Rescoring`. A finished run keeps a score on its own task."""
    rescoring = Rescoring(folder, **which)
    if changes := with_disturbances(task_args, disturb):
        rescoring = rescoring.under(changes)
    evaluation = rescoring.settle(episodes, workers)
    if rescoring.is_kept:
        try:
            _save(rescoring, evaluation)
        except OSError as error:
            say(f"The score is not saved: {error}")
    elif folder.result() is None:
        say(
            f"{folder.path} has not finished. This score of its {evaluation.score.policy} policy, "
            f"from step {rescoring.packed['env_steps']:,} of {rescoring.config.steps:,}, is not "
            "saved."
        )
    return Headline.of(evaluation.score, rescoring.env_steps, rescoring.criterion), evaluation


def evaluate(
    run: PathLike,
    *,
    policy: PolicyName = "best",
    actions: ActionMode = "greedy",
    engine: str | None = None,
    episodes: int | None = None,
    task_args: Values = None,
    disturb: Values = None,
    max_cost: CostLimit | None = None,
    cost_limit: CostLimit | None = None,
    workers: int = 0,
    trust_code: bool = False,
) -> Score:
    """Score a run's policy again. A score on a changed task is never saved in the run."""
    given = {"policy": policy, "actions": actions, "episodes": episodes, "workers": workers}
    if trust_code:
        trust(run)
    return evaluate_run(
        RunFolder(run),
        **dict(Playing.from_user(given, "argument")),
        engine=engine,
        task_args=task_args,
        disturb=disturb,
        max_cost=max_cost,
        cost_limit=cost_limit,
    )[1].score
