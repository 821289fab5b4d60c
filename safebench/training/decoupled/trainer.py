"""The off-policy step with samplers: take what opens the gate, then update while it is open."""

import weakref
from collections import Counter
from collections.abc import Callable
from functools import partial

from safebench.data.buffer import CostBuffer
from safebench.data.episodes import Episodes
from safebench.evaluation.evaluator import episode_rows
from safebench.training.decoupled.collector import QueueCollector, block_size
from safebench.training.decoupled.local import LocalHost
from safebench.training.decoupled.pool import Demand, Host, Layout, SamplerPool
from safebench.training.decoupled.sampler import PolicyUpdate, SamplerSpec
from safebench.training.selection.stopping import StopFn
from safebench.training.session import Session
from safebench.training.trainer import Hooks
from safebench.training.trainers import OffPolicyTrainer

_NOT_REPEATABLE = (
    "Samplers played while the learner trained, so the run depends on their timing and is not "
    "exactly repeatable."
)
_MOSTLY_STALE = "Most episodes were older than max_lag, so the multiplier did not see them."
_VERSIONS_SAMPLED = 1024


def open_pool(session: Session, layout: Layout) -> SamplerPool:
    host: Callable[[SamplerSpec], Host] = LocalHost
    if session.options.ray:
        from safebench.training.decoupled.on_ray import RayHost

        host = RayHost
    spec = SamplerSpec.of(session.plan, session.algorithm.policy.shape)
    return SamplerPool(partial(host, spec), session.plan.samplers, layout)


class DecoupledTrainer(OffPolicyTrainer):
    collector: QueueCollector

    def __init__(self, session: Session, hooks: Hooks | None, stop_fn: StopFn | None) -> None:
        super().__init__(session, hooks, stop_fn)
        self._writer.note(_NOT_REPEATABLE)
        self._begin_figures()
        self._publish()
        settings, warmup_left = self.settings, self._warmup_left() * self.settings.action_repeat
        demand = Demand(
            seed=self._config.seed,
            steps=0 if self._stopping.reason else self._budget - self.env_steps,
            random_steps=warmup_left if self._warms_up_at_random() else 0,
            queue_steps=settings.samplers * settings.sampler_lead * settings.action_repeat,
            episode_steps=session.simulator.max_episode_steps or 1,
        )
        self.collector.pool.begin(demand)

    def _open_source(self, session: Session, buffer: CostBuffer) -> QueueCollector:
        task, policy = session.task, session.algorithm.policy
        layout = Layout(
            policy.shape.input_size,
            policy.shape.amounts,
            len(task.constraints),
            len(task.info_keys),
            policy.shape.action_repeat,
        )
        pool = open_pool(session, layout)
        session.resources.callback(pool.close)
        weakref.finalize(self, pool.abandon)  # For a trainer that is dropped without being closed.
        return QueueCollector(pool, buffer, layout, self._config.steps, session.heartbeat.tick)

    def _training_step(self) -> None:
        settings, buffer, gate = self.settings, self.collector.buffer, self.collector.gate
        if self._figures_epoch != self._counters.epoch:
            self._begin_figures()
        before = buffer.written
        # A long wait for the gate comes in parts, with logs and checkpoints between them.
        decisions = min(max(gate.steps_needed(before, settings), 1), settings.collect_steps)
        self._collect(n_step=decisions * settings.action_repeat)
        gate.receive(buffer.written - before, settings)
        with self._counters.timing("update"):
            if buffer.written > before:
                self.algorithm.observe_rows(buffer, buffer.written - before)
            while not gate.steps_needed(buffer.written, settings):
                self._run_block(block_size(settings))
        self._counters.sampling = self._figures()

    def _run_block(self, updates: int) -> None:
        buffer, version = self.collector.buffer, self.algorithm.updates
        self._update(updates)
        self.collector.gate.spend(updates)
        self._publish()
        stored = buffer.arrays["version"][: len(buffer) : len(buffer) // _VERSIONS_SAMPLED + 1]
        self._sums.update(
            updates=updates,
            replay_lag=updates * (version + (updates - 1) / 2 - stored.mean()),
            asynchrony=updates * (self.algorithm.updates - version - updates),
        )

    def _publish(self) -> None:
        policy = PolicyUpdate(self.algorithm.updates, self.algorithm.policy.weights())
        self.collector.pool.publish(policy)

    def _observe(self, episodes: Episodes) -> None:
        """In groups as large as lock-step training's, so that the multiplier's gains carry over."""
        collector, settings = self.collector, self.settings
        lags = self.algorithm.updates - collector.versions
        self._sums.update(episodes=len(lags), policy_lag=int(lags.sum()))
        fresh = episodes if settings.max_lag is None else episodes[lags <= settings.max_lag]
        collector.stale_episodes += len(episodes) - len(fresh)
        waiting = Episodes.join([collector.unobserved, fresh])
        group_steps = settings.collect_steps * settings.action_repeat
        while True:
            for_steps = int(waiting.length.cumsum().searchsorted(group_steps)) + 1
            if (size := max(settings.num_envs, for_steps)) > len(waiting):
                break
            self.algorithm.observe_episodes(waiting[:size])
            waiting = waiting[size:]
        collector.unobserved = waiting

    def _finish(self) -> None:
        self._changes.conclude(self.env_steps)  # Before the steps below carry it past a change.
        # After an early stop, episodes that were never learned from have still had their cost.
        rest = self.collector.collect_rest()
        self.collector.pool.close()
        self._counters.add_episodes(rest, self.algorithm.limits.limit)
        self._writer.log(episodes=episode_rows(rest, self._task, "train"))
        if 2 * self.collector.stale_episodes > self.collector.collect_episode:
            self._writer.note(_MOSTLY_STALE)
        super()._finish()

    def _begin_figures(self) -> None:
        self._figures_epoch, self._sums = self._counters.epoch, Counter[str]()
        self._figures_from = (self.env_steps, self._counters.seconds()["total"])

    def _figures(self) -> dict[str, float]:
        """The `sampling.` columns. Lags and rates are of the epoch so far, the rest of the run."""
        sums, counts = self._sums, self.collector.pool.counts
        first_step, began = self._figures_from
        seconds = self._counters.seconds()["total"] - began
        per = {"policy_lag": "episodes", "replay_lag": "updates", "asynchrony": "updates"}
        return {
            name: float(sums[name] / sums[unit]) for name, unit in per.items() if sums[unit]
        } | {
            "updates_per_step": self._counters.updates / max(self.env_steps, 1),
            "steps_per_second": (self.env_steps - first_step) / seconds,
            "updates_per_second": sums["updates"] / seconds,
            "stale_episodes": self.collector.stale_episodes,
            "dropped_trajectories": counts.dropped,
            "replaced_samplers": counts.replaced,
        }
