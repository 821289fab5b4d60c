"""`safebench evaluate`: a later score, which the run's result and certificate then follow."""

from typing import Any

from safebench.evaluation.certificate import keep
from safebench.evaluation.rescoring import Rescoring
from safebench.runs.folder import RunFolder
from safebench.runs.records import Evaluation, Headline
from safebench.text import say


def evaluate_run(
    folder: RunFolder, *, episodes: int | None = None, workers: int = 0, **which: Any
) -> tuple[Headline, Evaluation]:
    """`which` has the arguments of `Rescoring`. A finished run keeps the evaluation."""
    rescoring = Rescoring(folder, **which)
    evaluation = rescoring.settle(episodes, workers)
    if rescoring.is_kept:
        try:
            keep(rescoring, evaluation)
        except OSError as error:
            say(f"The score is not saved: {error}")
    elif folder.result() is None:
        say(
            f"{folder.path} has not finished. This score of its {evaluation.score.policy} policy, "
            f"from step {rescoring.packed['env_steps']:,} of {rescoring.config.steps:,}, is not "
            "saved."
        )
    return Headline.of(evaluation.score, rescoring.env_steps, rescoring.criterion), evaluation
