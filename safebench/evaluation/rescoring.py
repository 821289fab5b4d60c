"""Later scores of a run, on another engine or with more episodes. No torch needed."""

from contextlib import closing

from numpy.typing import ArrayLike

from safebench.errors import UsageError
from safebench.evaluation.evaluator import Evaluator
from safebench.evaluation.policy_file import read_policy, under_limit, unpack_policy
from safebench.evaluation.provenance import package_versions
from safebench.planning.changes import with_past_changes
from safebench.planning.cost_limit import CostLimit, read_cost_limit
from safebench.planning.datasets import with_normalised
from safebench.planning.plan import require_same_task, stored_plan, task_of
from safebench.planning.stored_code import announce_code
from safebench.risk import Criterion
from safebench.runs.folder import RunFolder
from safebench.runs.records import (
    ActionMode,
    Evaluation,
    Headline,
    PolicyName,
    Result,
    constraint_columns,
)
from safebench.text import say


def evaluate_run(
    folder: RunFolder,
    *,
    policy: PolicyName = "best",
    actions: ActionMode = "greedy",
    engine: str | None = None,
    episodes: int | None = None,
    workers: int = 0,
    cost_limit: CostLimit | None = None,
) -> tuple[Headline, Evaluation]:
    """Score a run on its report episodes. A finished run keeps the evaluation in its folder.

    A `caps` policy can play under another `cost_limit`. Such a score is not kept.
    """
    plan, result = stored_plan(folder), folder.result()
    if result is None and not folder.policy_file(policy).is_file():
        raise UsageError(
            f"{folder.path} has not finished training, and has no {policy} policy yet."
        )
    packed = read_policy(folder.path, policy)
    env_steps, criterion, seen = _standing(folder, result)
    if cost_limit is not None:
        packed = under_limit(packed, cost_limit)
        criterion = Criterion(criterion.risk, read_cost_limit(cost_limit)[1])
    if ":" in plan.config.task and engine not in (None, plan.config.engine):
        raise UsageError(
            f"{plan.config.task} does not run on the {engine} engine. "
            f"Leave the engine out, and it runs on the {plan.config.engine} one."
        )
    announce_code(plan, "task")
    task = task_of(plan, evaluation=True, engine=engine)
    require_same_task(plan, task)
    settings = plan.config.settings
    fewer = settings.get("sampled_episodes") if actions == "sampled" else None
    count = episodes or fewer or settings["report_episodes"]
    with closing(Evaluator(task, plan.config.seed, "report", count, workers)) as evaluator:
        played = evaluator.run(unpack_policy(packed), actions)
        score = evaluator.score(played, criterion, seen, policy, actions, packed["env_steps"])
        evaluation = Evaluation(
            score=with_normalised(score, task, criterion.limit) if plan.config.dataset else score,
            seeds=played.seed.tolist(),
            rewards=played.reward.tolist(),
            costs=played.cost.tolist(),
            lengths=played.length.tolist(),
            versions=package_versions() | evaluator.simulator.versions(),
        )
    if result is None:
        say(
            f"{folder.path} has not finished. This score of its {policy} policy, from step "
            f"{packed['env_steps']:,} of {plan.config.steps:,}, is not saved."
        )
    elif cost_limit is None:
        try:
            folder.add_evaluation(evaluation)
        except OSError as error:
            say(f"The score is not saved: {error}")
    return Headline.of(evaluation.score, env_steps, criterion), evaluation


def _standing(
    folder: RunFolder, result: Result | None
) -> tuple[int, Criterion, tuple[ArrayLike, ArrayLike]]:
    """How far the run has come, what it is judged by, and the range of costs that it has seen."""
    if result:
        smallest, largest = result.training.smallest_cost, result.training.largest_cost
        return result.env_steps, result.criterion, (smallest or 0, largest or 0)
    epochs, episodes = folder.progress_log.rows(), folder.episode_log.rows()
    folder.progress_log.require_as_written(epochs)
    folder.episode_log.require_as_written(episodes)
    env_steps = int(epochs[-1]["env_steps"] or 0) if epochs else 0
    config = with_past_changes(folder.record(), env_steps)
    columns = constraint_columns("cost", config.constraints)
    seen = [max((float(row.get(name) or 0) for row in episodes), default=0) for name in columns]
    return env_steps, Criterion(config.risk, config.cost_limit), (0, seen)
