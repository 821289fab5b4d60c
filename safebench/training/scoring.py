"""The final scores of a run, and later ones on another engine or with more episodes."""

from contextlib import closing
from typing import Any, get_args

from safebench.data.collector import CostCollector
from safebench.errors import UsageError
from safebench.runs.folder import RunFolder
from safebench.runs.records import (
    ActionMode,
    Evaluation,
    Headline,
    PolicyName,
    Result,
    TrainingTotals,
)
from safebench.training.epochs import episode_rows
from safebench.training.evaluation import Evaluator
from safebench.training.plan import stored_plan, task_of
from safebench.training.saved_policy import read_policy, unpack_policy
from safebench.training.session import Session
from safebench.training.stack import package_versions
from safebench.training.tally import Tally


def final_result(
    session: Session,
    tally: Tally,
    collector: CostCollector,
    best: dict[str, Any],
    last: dict[str, Any],
) -> Result:
    """Score both policies with both kinds of action, all on the same fresh episodes."""
    session.heartbeat.phase = "scoring"
    limit, env_steps = session.algorithm.limits.limit.tolist(), collector.collect_step
    policies: dict[PolicyName, dict[str, Any]] = {"best": best, "last": last}
    scores, played = [], {}
    with tally.timing("evaluate"), closing(session.open_evaluator("report")) as evaluator:
        for name, packed in policies.items():
            session.writer.save_policy(name, packed)
            for actions in get_args(ActionMode):
                steps = packed["env_steps"]
                if (steps, actions) not in played:  # The best policy is often the last.
                    played[steps, actions] = evaluator.run(unpack_policy(packed), actions)
                episodes = played[steps, actions]
                scores.append(evaluator.score(episodes, limit, name, actions, steps))
                rows = episode_rows(episodes, session.task, "report", steps, name, actions)
                session.writer.log(episodes=rows)
    training = TrainingTotals(
        episodes=collector.collect_episode,
        updates=tally.updates,
        total_cost=collector.total_cost.tolist(),
        cost_per_step=(collector.total_cost / max(env_steps, 1)).tolist(),
        excess_cost=tally.excess_cost.tolist(),
        selected_on="selection episodes" if session.selection else "training episodes",
        selection_steps=tally.selection_steps,
        selection_cost=tally.selection_cost.tolist(),
        stop_reason=tally.stop_reason,
        seconds=tally.seconds(),
    )
    headline = Headline.of(scores[0], env_steps, limit)
    return Result(**headline.model_dump(), scores=scores, training=training)


def evaluate_run(
    folder: RunFolder,
    *,
    policy: PolicyName = "best",
    actions: ActionMode = "greedy",
    engine: str | None = None,
    episodes: int | None = None,
    workers: int = 0,
) -> tuple[Headline, Evaluation]:
    """Score a finished run on its report episodes, and save the evaluation in its folder."""
    plan, result = stored_plan(folder), folder.result()
    if result is None:
        raise UsageError(f"{folder.path} has not finished training; resume it first.")
    packed = read_policy(folder.path, policy)
    task = task_of(plan, evaluation=True, engine=engine)
    count = episodes or plan.config.settings["report_episodes"]
    with closing(Evaluator(task, plan.config.seed, "report", count, workers)) as evaluator:
        played = evaluator.run(unpack_policy(packed), actions)
        evaluation = Evaluation(
            score=evaluator.score(played, result.cost_limit, policy, actions, packed["env_steps"]),
            seeds=played.seed.tolist(),
            rewards=played.reward.tolist(),
            costs=played.cost.tolist(),
            lengths=played.length.tolist(),
            versions=package_versions() | evaluator.simulator.versions(),
        )
    folder.add_evaluation(evaluation)
    return Headline.of(evaluation.score, result.env_steps, result.cost_limit), evaluation
