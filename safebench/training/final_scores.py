"""The final scores of a run, and what its user should know about them."""

from collections.abc import Mapping
from typing import Any

from safebench.algorithms.base import SafeAlgorithm
from safebench.algorithms.settings import Settings
from safebench.data.episodes import Episodes
from safebench.evaluation.evaluator import Evaluator, episode_rows, unpack_policy
from safebench.evaluation.settling import Judge
from safebench.planning.episode_counts import settling_steps
from safebench.runs.records import ActionMode, PolicyName, Score, TrainingTotals
from safebench.runs.writer import RunWriter
from safebench.verdicts.risk import MOST_EPISODES


def warnings_about(algorithm: SafeAlgorithm, training: TrainingTotals) -> list[str]:
    used_its_budget = training.stop_reason == "steps"
    cases = {
        "The cost's weight sat at its cap while cost stayed over the limit: raise the cap "
        "(max_multiplier or penalty), or the limit may be out of reach.": algorithm.sat_at_cap,
        "The budget ended within the warm-up, so the policy is untrained.": (
            used_its_budget and not training.updates
        ),
        "No training episode ended, so the learner never saw an episode's cost. Give more steps, "
        "or a lower num_envs.": used_its_budget and training.episodes == 0,
    }
    return [text for text, applies in cases.items() if applies]


def final_scores(
    policies: Mapping[PolicyName, dict[str, Any]],
    evaluator: Evaluator,
    judge: Judge,
    settings: Settings,
    writer: RunWriter,
) -> list[Score]:
    """Save each policy, and score it with both kinds of action on the same fresh episodes."""
    task, scores, played = evaluator.task, [], {}
    budget = settings.settle_steps
    budget = settling_steps(task, writer.record.config.steps) if budget is None else budget
    # Only greedy actions are played until their verdict is settled.
    amounts: dict[ActionMode, tuple[int, int]] = {
        "greedy": (settings.report_episodes, budget),
        "sampled": (min(settings.sampled_episodes or MOST_EPISODES, settings.report_episodes), 0),
    }
    none = Episodes.zeros(0, len(task.constraints), len(task.info_keys))
    for name, packed in policies.items():
        writer.save_policy(name, packed)
        for actions, amount in amounts.items():
            if (key := (steps := packed["env_steps"], actions)) not in played:
                play = evaluator.onward(unpack_policy(packed), actions, 0)
                played[key] = judge.settle(none, play, *amount)  # The best is often the last.
            about = {"policy": name, "actions": actions, "policy_env_steps": steps}
            scores.append(judge.score(played[key], task.info_keys, engine=task.engine, **about))
            writer.log(episodes=episode_rows(played[key], task, "report", steps, name, actions))
    return scores
