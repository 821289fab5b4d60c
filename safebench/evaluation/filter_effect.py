"""How much of a score is the work of its run's safety filter."""

from contextlib import closing

from safebench.common.errors import RunError
from safebench.common.text import say
from safebench.data.episodes import Agent, Episodes
from safebench.evaluation.evaluator import Evaluator
from safebench.runs.results import ActionMode, FilterEffect
from safebench.verdicts.risk import Criterion

_MOST_EPISODES = 200


def filter_effect(
    played: Episodes, evaluator: Evaluator, actor: Agent, actions: ActionMode, criterion: Criterion
) -> FilterEffect | None:
    """The first of the episodes that were played are played again without the filter."""
    if evaluator.task.filter is None:
        return None
    interventions, count = played.info[:, -1], min(len(played), _MOST_EPISODES)
    effect = FilterEffect(
        share_of_steps=interventions.sum() / played.length.sum(),
        share_of_episodes=(interventions > 0).mean(),
    )
    try:
        with closing(evaluator.without_filter(count)) as bare:
            without = bare.run(actor, actions)
    except RunError as error:  # A simulator may refuse what its filter never lets through.
        say(f"Without its filter, the task failed: {error}")
        return effect
    return effect.model_copy(
        update={
            "episodes_without": count,
            "reward_without": float(without.reward.mean()),
            "cost_without": without.cost.mean(axis=0).tolist(),
            "share_over_limit_without": float((without.cost > criterion.limit).any(axis=1).mean()),
        }
    )
