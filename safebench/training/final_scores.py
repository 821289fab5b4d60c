"""The final scores of a run, and what its user should know about them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from safebench.algorithms.base import SafeAlgorithm
from safebench.algorithms.offline.settings import OfflineSettings
from safebench.algorithms.settings import Settings
from safebench.evaluation.evaluator import Evaluator, episode_rows, unpack_policy
from safebench.evaluation.filter_effect import filter_effect
from safebench.evaluation.settling import Judge
from safebench.planning.episode_counts import score_steps
from safebench.runs.results import ActionMode, PolicyName, Result, Score
from safebench.runs.writer import RunWriter
from safebench.training.calibrating import NO_PREFERENCE
from safebench.verdicts.risk import MOST_EPISODES


def warnings_about(algorithm: SafeAlgorithm, result: Result) -> list[str]:
    training, frontier = result.training, result.frontier
    used_its_budget = training.stop_reason == "steps"
    cases = {
        NO_PREFERENCE: frontier and not frontier.keeps_limit and result.verdict != "safe",
        "The cost's weight sat at its cap while cost stayed over the limit. The limit may be out "
        "of reach. If you have set max_multiplier or penalty, raise it.": algorithm.sat_at_cap
        and not frontier,
        "The budget ended within the warm-up, so the policy was never updated.": (
            used_its_budget and not training.updates
        ),
        "No training episode ended, so the learner never saw an episode's cost. Give more steps, "
        "or a lower num_envs.": used_its_budget and training.episodes == 0,
    }
    return [text for text, applies in cases.items() if applies]


def advice_if_unsafe(algorithm: SafeAlgorithm, scores: Sequence[Score]) -> str | None:
    """What the run saw of why its best policy breaks the limit, and what to try."""
    greedy, sampled, *_ = scores
    if greedy.verdict != "unsafe" or algorithm.sat_at_cap:  # That has a warning of its own.
        return None
    criterion, settings = algorithm.limits.criterion, algorithm.settings
    if (trained := algorithm.episode_cost) is None or isinstance(settings, OfflineSettings):
        return "Unsafe: the learner saw no real episode. Try a larger cost_margin, or safer data."
    seen = f"Unsafe: the last training episodes stood at {_listed(trained)}"
    seen += f", for a limit of {_listed(criterion.thresholds)}"
    if criterion.violation(trained.tolist()):
        faster = ", or a larger log_ki" * ("log_ki" in settings.offered())
        return f"{seen}, so the learner had not got there. Try more steps{faster}."
    if settings.eval_task_args:
        return f"{seen}, but scores are on eval_task_args. Try a larger cost_margin."
    if not criterion.violation([each.mean for each in sampled.bounded()]):
        noise = "exploration_noise" if "exploration_noise" in settings.offered() else "final_std"
        has_noise = noise in settings.offered() and algorithm.policy.shape.amounts > 0
        less = f", or a smaller {noise}" * has_noise
        return f"{seen}, but only with the noise of training. Try a larger cost_margin{less}."
    return f"{seen}, but fresh ones cost more. Try a larger cost_margin, or more steps."


def _listed(values: Iterable[float]) -> str:
    return " and ".join(f"{value:.3g}" for value in values)


def final_scores(
    policies: Mapping[PolicyName, dict[str, Any]],
    evaluator: Evaluator,
    judge: Judge,
    settings: Settings,
    writer: RunWriter,
) -> list[Score]:
    """Save each policy, and score it with both kinds of action on the same fresh episodes."""
    task, scores, known = evaluator.task, [], {}
    budget = score_steps(settings, task, writer.record.config.steps)
    # Only greedy actions are played until their verdict is settled.
    amounts: dict[ActionMode, tuple[int, int]] = {
        "greedy": (settings.report_episodes, budget),
        "sampled": (min(settings.sampled_episodes or MOST_EPISODES, settings.report_episodes), 0),
    }
    # A run that lost its result is scored again, on no fewer episodes than its folder has seen.
    held = [each.score for each in writer.folder.evaluations() if each.score.engine == task.engine]
    for name, packed in policies.items():
        writer.save_policy(name, packed)
        steps = packed["env_steps"]
        for actions, (least, most_steps) in amounts.items():
            if (steps, actions) not in known:  # The best policy is often the last.
                play = evaluator.onward(actor := unpack_policy(packed), actions, 0)
                alike = (s for s in held if (s.policy_env_steps, s.actions) == (steps, actions))
                fewest = max([least, *(score.episodes or 0 for score in alike)])
                played = judge.settle(play(least), play, fewest, most_steps)
                effect = filter_effect(played, evaluator, actor, actions, judge.criterion)
                known[steps, actions] = played, effect
            played, effect = known[steps, actions]
            about = {"engine": task.engine, "policy": name, "actions": actions, "filter": effect}
            scores.append(judge.score(played, task.info_keys, policy_env_steps=steps, **about))
            writer.log(episodes=episode_rows(played, task, "report", steps, name, actions))
    return scores
