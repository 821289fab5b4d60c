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


def training(algo: str, task: str, steps: int, **settings: Any) -> float:
    """Per step of the task, between the first update and the first check."""
    arguments = {"algo": algo, "task": task, "steps": "1000M", "device": "cpu"}
    with safebench.make_trainer(**arguments, settings=settings) as trainer:
        while not trainer.metrics("run")["updates"]:
            trainer.step()
        first, start = trainer.env_steps, time.process_time()
        while trainer.env_steps < first + steps:
            trainer.step()
        return 1e6 * (time.process_time() - start) / (trainer.env_steps - first)


def updates(algo: str, task: str, count: int, **settings: Any) -> float:
    """Per gradient step or, on-policy, per step of the task, with the collection left out."""
    arguments = {"algo": algo, "task": task, "steps": "1000M", "device": "cpu"}
    with safebench.make_trainer(**arguments, settings=settings) as trainer:
        update, seconds = trainer.algorithm.update, []

        def timed(*args: Any, **kwargs: Any) -> Any:
            start, stats = time.process_time(), update(*args, **kwargs)
            work = kwargs.get("count") or settings["collect_steps"]
            seconds.append((time.process_time() - start) / work)
            return stats

        trainer.algorithm.update = timed
        while len(seconds) < count:
            trainer.step()
        return 1e6 * statistics.median(seconds)


_REPLAY = {"minibatch": 128, "collect_steps": 128, "updates_per_step": 0.125, "warmup_steps": 1000}
_ROLLOUT = {"collect_steps": 4096, "minibatch": 256, "passes": 8, "critic_passes": 3}
PROBES: dict[str, Callable[[], float]] = {
    "ppo-lag-training": partial(training, "ppo-lag", GOAL, 320_000),
    "sac-lag-training": partial(training, "sac-lag", GOAL, 8_000),
    "round-dict-environments": round_environment.in_training,
    "round-one-dict-environment": round_environment.alone,
    **{
        f"{algo}-updates-{wide}": partial(updates, algo, CHEETAH, 20, hidden=[wide] * 2, **_REPLAY)
        for algo in ("sac-lag", "td3-lag")
        for wide in (128, 256)
    },
    "ppo-lag-updates": partial(updates, "ppo-lag", HOPPER, 5, max_kl=None, **_ROLLOUT),
}

if __name__ == "__main__":
    print(PROBES[sys.argv[1]]())
