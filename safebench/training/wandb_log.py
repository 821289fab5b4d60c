"""`progress.csv` again, live in Weights & Biases, with the tags that TensorBoard has."""

import os
from collections.abc import Mapping
from typing import Any

from safebench.common.errors import RunError
from safebench.runs.files import digest
from safebench.runs.folder import RunFolder
from safebench.runs.records import constraint_columns, shareable, tagged

_X_AXIS = "env_steps"
_ONLY_WHAT_WE_SEND: dict[str, Any] = {
    "console": "off",
    "quiet": True,
    "host": "safebench",
    "disable_git": True,
    "disable_code": True,
    "save_code": False,
    "sagemaker_disable": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}


class WandbLog:
    """One run there for each run folder here, also after a resume."""

    def __init__(self, project: str, folder: RunFolder) -> None:
        os.environ["WANDB_ERROR_REPORTING"] = "false"  # It is read on import.
        import wandb  # Deferred: it is an extra.

        record = shareable(folder.record())
        config, label = record.config, record.label or record.config.algorithm
        entity, _, name = project.rpartition("/")
        self._folder, self._constraints = folder, config.constraints
        try:
            self._run = wandb.init(
                entity=entity or None,
                project=name,
                id=digest(record.key().encode())[:16],
                resume="allow",
                name=f"{label}, {config.task}, seed {config.seed}",
                config=config.model_dump(mode="json") | {"label": label},
                dir=folder.path,
                reinit="create_new",  # A process may hold several trainers.
                settings=wandb.Settings(**_ONLY_WHAT_WE_SEND),
            )
        except wandb.Error as error:
            raise RunError(
                f"Weights & Biases did not start: {error} With WANDB_MODE=offline it needs "
                "neither an account nor a network."
            ) from error
        self._run.define_metric("*", step_metric=_X_AXIS)
        self._first_unsent = self._run.step
        for row in folder.progress_log.rows():
            self.log(row)

    def log(self, row: Mapping[str, Any]) -> None:
        """An epoch that was sent before a resume is not sent again."""
        if (epoch := int(row["epoch"])) >= self._first_unsent:
            self._run.log(tagged(row) | {_X_AXIS: int(row[_X_AXIS])}, step=epoch, commit=True)

    def close(self) -> None:
        result = self._folder.result() if self._folder.is_finished() else None
        if result:
            costs = zip(constraint_columns("cost", self._constraints), result.cost, strict=True)
            scores = {"reward": result.reward, "verdict": result.verdict, **dict(costs)}
            self._run.summary.update({f"result/{key}": value for key, value in scores.items()})
        self._run.finish(exit_code=0 if result else 1)
