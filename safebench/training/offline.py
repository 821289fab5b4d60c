"""The step of the offline trainer. The loop around it is `SafeTrainer`'s.

No real step is taken to learn from, so the loop's clock, `env_steps`, counts updates instead.
"""

from typing import Any

from tianshou import trainer as tianshou

from safebench.planning.datasets import with_normalised
from safebench.runs.records import PolicyName, Score, constraint_columns
from safebench.training.hooks import Hooks
from safebench.training.session import Session
from safebench.training.sources import DatasetSource
from safebench.training.stopping import StopFn
from safebench.training.trainer import SafeTrainer

_UPDATES_PER_STEP = 50


class OfflineTrainer(SafeTrainer, tianshou.OfflineTrainer):
    def __init__(self, session: Session, hooks: Hooks | None, stop_fn: StopFn | None) -> None:
        self._task = session.evaluation_task
        source = DatasetSource(session.dataset, len(self._task.constraints))
        params = tianshou.OfflineTrainerParams(buffer=session.dataset)
        super().__init__(session, source, params, hooks, stop_fn)

    def _training_step(self) -> None:
        count = min(_UPDATES_PER_STEP, self.params.epoch_num_steps, self._budget - self.env_steps)
        with self._counters.timing("update"):
            self._count_updates(self.algorithm.update(self.collector.buffer, count=count), count)
        self._heartbeat.env_steps = self.collector.collect_step = self.env_steps + count

    def _score(self, policies: dict[PolicyName, dict[str, Any]]) -> list[Score]:
        names = ["expected_reward", *constraint_columns("expected_cost", self._task.constraints)]
        scores, dataset = [], self.collector.buffer
        for score in super()._score(policies):
            weights = policies[score.policy]["weights"]
            if expected := self.algorithm.expectation(dataset, weights, score.actions):
                figures = dict(zip(names, [expected[0], *expected[1].tolist()], strict=True))
                score = score.model_copy(update={"info": score.info | figures})
            scores.append(with_normalised(score, self._task, self.cost_limit))
        return scores
