"""The step of the offline trainer. The loop around it is `SafeTrainer`'s.

No real step is taken to learn from, so the loop's clock, `env_steps`, counts updates instead.
"""

import math
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from tianshou import trainer as tianshou

from safebench.data.buffer import CostBuffer
from safebench.planning.datasets import with_normalised
from safebench.runs.records import Result, constraint_columns
from safebench.training.hooks import Hooks
from safebench.training.selection import StopFn
from safebench.training.session import Session
from safebench.training.trainer import SafeTrainer

_UPDATES_PER_STEP = 50
_NEVER_COLLECTED = dict.fromkeys(("episodes", "total_cost", "cost_per_step", "excess_cost"))


class _Updates:
    """Stands where the loop expects a collector. The dataset stays out of checkpoints."""

    buffer = SimpleNamespace(state_dict=lambda: None)
    collect_step = collect_episode = 0

    def __init__(self, dataset: CostBuffer, constraints: int) -> None:
        self.total_cost, self._draws = np.zeros(constraints), dataset.random.bit_generator

    def state_dict(self) -> dict[str, Any]:
        return {"updates": self.collect_step, "random": self._draws.state}

    def load_state_dict(self, state: Mapping[str, Any]) -> bool:
        self.collect_step, self._draws.state = state["updates"], state["random"]
        return True


class OfflineTrainer(SafeTrainer, tianshou.OfflineTrainer):
    def __init__(self, session: Session, hooks: Hooks | None, stop_fn: StopFn | None) -> None:
        assert session.dataset is not None
        self._dataset, epochs = session.dataset, session.settings.epochs
        params = tianshou.OfflineTrainerParams(
            buffer=self._dataset,
            batch_size=session.settings.minibatch,
            max_epochs=epochs,
            epoch_num_steps=math.ceil(session.config.steps / epochs),
        )
        params.training_collector = _Updates(self._dataset, len(session.task.constraints))
        super().__init__(session, params, hooks, stop_fn)

    def _training_step(self) -> None:
        count = min(_UPDATES_PER_STEP, self.params.epoch_num_steps, self._steps_left())
        with self._counters.timing("update"):
            self._count_updates(self.algorithm.update(self._dataset, count=count), count)
        self.collector.collect_step += count
        self._session.heartbeat.env_steps = self.env_steps

    def _final_result(self, best: dict[str, Any], last: dict[str, Any]) -> Result:
        result, scores = super()._final_result(best, last), []
        names = ["expected_reward", *constraint_columns("expected_cost", self._task.constraints)]
        for score in result.scores:
            weights = (best if score.policy == "best" else last)["weights"]
            if expected := self.algorithm.expectation(self._dataset, weights, score.actions):
                figures = dict(zip(names, [expected[0], *expected[1].tolist()], strict=True))
                score = score.model_copy(update={"info": score.info | figures})
            scores.append(with_normalised(score, self._session.evaluation_task, result.cost_limit))
        unknown = _NEVER_COLLECTED | ({} if self._session.selection else {"selected_on": None})
        training = result.training.model_copy(update=unknown)
        return result.model_copy(update={"scores": scores, "training": training})
