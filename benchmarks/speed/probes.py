"""What `benchmarks.speed.release` times. Each probe prints CPU microseconds per unit of its work.

They run under the release too, so they use only names that it has.
"""

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import safebench
from benchmarks.speed import round_environment

GOAL, CHEETAH = "SafetyPointGoal1-v0", "SafetyHalfCheetahVelocity-v1"
HOPPER = "SafetyHopperVelocity-v1"
RUN = {"steps": "1000M", "device": "cpu"}
"""So long that today's code compiles its updates. That happens in the first, which is not timed."""


def training(algo: str, task: str, steps: int, **settings: Any) -> float:
    """Per step of the task, between the first update and the first check."""
    with safebench.make_trainer(algo=algo, task=task, settings=settings, **RUN) as trainer:
        while not trainer.metrics("run")["updates"]:
            trainer.step()
        first, start = trainer.env_steps, time.process_time()
        while trainer.env_steps < first + steps:
            trainer.step()
        return 1e6 * (time.process_time() - start) / (trainer.env_steps - first)


def updates(algo: str, task: str, count: int, **settings: Any) -> float:
    """Per gradient step or, on-policy, per decision, with the collection left out."""
    with safebench.make_trainer(algo=algo, task=task, settings=settings, **RUN) as trainer:
        update, seconds = trainer.algorithm.update, []

        def timed(*args: Any, **kwargs: Any) -> Any:
            start, stats = time.process_time(), update(*args, **kwargs)
            work = kwargs.get("count") or trainer.settings.collect_steps
            seconds.append((time.process_time() - start) / work)
            return stats

        trainer.algorithm.update = timed
        while len(seconds) < count:
            trainer.step()
        return 1e6 * statistics.median(seconds[1:])


PROBES: dict[str, Callable[[], float]] = {
    **{
        f"{algo}-updates-{wide}": partial(updates, algo, GOAL, 40, hidden=[wide] * 2)
        for wide in (256, 128)
        for algo in ("td3-lag", "sac-lag")
    },
    "ppo-lag-updates-goal": partial(updates, "ppo-lag", GOAL, 40),
    # Without the KL stop, so that both sides make the same passes.
    "ppo-lag-updates-hopper": partial(updates, "ppo-lag", HOPPER, 20, max_kl=None),
    "ppo-lag-training": partial(training, "ppo-lag", GOAL, 1_280_000),
    "td3-lag-training": partial(training, "td3-lag", GOAL, 64_000),
    "sac-lag-training": partial(training, "sac-lag", CHEETAH, 8_000),
    "round-dict-environments": round_environment.in_training,
    "round-one-dict-environment": round_environment.alone,
}

if __name__ == "__main__":
    if len(sys.argv) > 2:
        RUN["updates"] = sys.argv[2]
    print(PROBES[sys.argv[1]]())
