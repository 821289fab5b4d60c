"""The final scores of a run, and what its user should know about them."""

from contextlib import closing
from typing import Any, get_args

from safebench.data.collector import CostCollector
from safebench.evaluation.policy_file import unpack_policy
from safebench.runs.records import (
    ActionMode,
    Headline,
    PolicyName,
    Result,
    TrainingTotals,
)
from safebench.training.counters import Counters
from safebench.training.log_rows import episode_rows
from safebench.training.session import Session


def warnings_about(session: Session, counters: Counters, collector: CostCollector) -> list[str]:
    used_its_budget, is_online = counters.stop_reason == "steps", session.config.dataset is None
    at_cap = session.algorithm.sat_at_cap
    cases = {
        "The cost's weight sat at its cap while cost stayed over the limit: raise the cap "
        "(max_multiplier or penalty), or the limit may be out of reach.": at_cap,
        "The budget ended within the warm-up, so the policy is untrained.": (
            used_its_budget and not counters.updates
        ),
        "No training episode ended, so the learner never saw an episode's cost. Give more steps, "
        "or a lower num_envs.": used_its_budget and is_online and not collector.collect_episode,
    }
    return [text for text, applies in cases.items() if applies]


def final_result(
    session: Session,
    counters: Counters,
    collector: CostCollector,
    best: dict[str, Any],
    last: dict[str, Any],
) -> Result:
    """Score both policies with both kinds of action, all on the same fresh episodes."""
    session.heartbeat.phase = "scoring"
    limit, env_steps = session.algorithm.limits.limit.tolist(), collector.collect_step
    policies: dict[PolicyName, dict[str, Any]] = {"best": best, "last": last}
    scores, played = [], {}
    with counters.timing("evaluate"), closing(session.open_evaluator("report")) as evaluator:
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
        updates=counters.updates,
        total_cost=collector.total_cost.tolist(),
        cost_per_step=(collector.total_cost / max(env_steps, 1)).tolist(),
        excess_cost=counters.excess_cost.tolist(),
        selected_on="selection episodes" if session.selection else "training episodes",
        selection_steps=counters.selection_steps,
        selection_cost=counters.selection_cost.tolist(),
        stop_reason=counters.stop_reason,
        seconds=counters.seconds(),
    )
    headline = Headline.of(scores[0], env_steps, limit)
    return Result(**headline.model_dump(), scores=scores, training=training)
