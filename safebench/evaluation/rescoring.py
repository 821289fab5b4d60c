"""Later scores of a finished run, on another engine or with more episodes. No torch needed."""

from contextlib import closing

from safebench.errors import UsageError
from safebench.evaluation.evaluator import Evaluator
from safebench.evaluation.policy_file import read_policy, unpack_policy
from safebench.evaluation.provenance import package_versions
from safebench.planning.datasets import with_normalised
from safebench.planning.plan import require_same_task, stored_plan, task_of
from safebench.runs.folder import RunFolder
from safebench.runs.records import ActionMode, Evaluation, Headline, PolicyName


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
    require_same_task(plan, task)
    settings = plan.config.settings
    fewer = settings.get("sampled_episodes") if actions == "sampled" else None
    count = episodes or fewer or settings["report_episodes"]
    with closing(Evaluator(task, plan.config.seed, "report", count, workers)) as evaluator:
        played = evaluator.run(unpack_policy(packed), actions)
        seen, steps = result.training.largest_cost or 0, packed["env_steps"]
        score = evaluator.score(played, result.criterion, seen, policy, actions, steps)
        evaluation = Evaluation(
            score=with_normalised(score, task, result.cost_limit) if plan.config.dataset else score,
            seeds=played.seed.tolist(),
            rewards=played.reward.tolist(),
            costs=played.cost.tolist(),
            lengths=played.length.tolist(),
            versions=package_versions() | evaluator.simulator.versions(),
        )
    folder.add_evaluation(evaluation)
    return Headline.of(evaluation.score, result.env_steps, result.criterion), evaluation
