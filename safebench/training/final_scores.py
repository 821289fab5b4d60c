"""The final scores of a run, and what its user should know about them."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from safebench.algorithms.base import SafeAlgorithm
from safebench.evaluation.evaluator import Evaluator
from safebench.evaluation.policy_file import unpack_policy
from safebench.risk import Criterion
from safebench.runs.records import ActionMode, PolicyName, Score, TrainingTotals
from safebench.runs.writer import RunWriter
from safebench.training.log_rows import episode_rows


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
    sampled_episodes: int | None,
    criterion: Criterion,
    seen: tuple[np.ndarray, np.ndarray],
    writer: RunWriter,
) -> list[Score]:
    """Save each policy, and score it with both kinds of action on the same fresh episodes."""
    scores, played = [], {}
    for name, packed in policies.items():
        writer.save_policy(name, packed)
        for actions in get_args(ActionMode):
            steps, count = packed["env_steps"], sampled_episodes if actions == "sampled" else None
            if (steps, actions) not in played:  # The best policy is often the last.
                played[steps, actions] = evaluator.run(unpack_policy(packed), actions, count=count)
            episodes = played[steps, actions]
            scores.append(evaluator.score(episodes, criterion, seen, name, actions, steps))
            writer.log(
                episodes=episode_rows(episodes, evaluator.task, "report", steps, name, actions)
            )
    return scores
