"""What `benchmarks.speed.release` times. Each probe prints CPU microseconds per unit of its work.

They run under the release too, so they use only names that it has.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import safebench
from benchmarks.speed import round_environment

GOAL = "SafetyPointGoal1-v0"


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


PROBES: dict[str, Callable[[], float]] = {
    "ppo-lag-training": partial(training, "ppo-lag", GOAL, 320_000),
    "sac-lag-training": partial(training, "sac-lag", GOAL, 8_000),
    "round-dict-environments": round_environment.in_training,
    "round-one-dict-environment": round_environment.alone,
}

if __name__ == "__main__":
    print(PROBES[sys.argv[1]]())
