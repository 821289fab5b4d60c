"""Where a training step's time goes, against what physics and matrix products alone would take.

    python -m benchmarks.speed.bounds [--work goal sac]

The works are those of `benchmarks.peers`, on one thread. Physics is the time inside the simulator.
The floor of an update is its matrix products' operations at the rate of one large product, in the
quickest precision that the CPU has.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import torch
from torch.utils.flop_counter import FlopCounterMode

import safebench
from benchmarks.peers.works import WORKS

# Untrained robots keep still, which is cheaper to simulate than what follows.
SETTLING_SHARE = 0.5


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = 0.0

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*args: Any, **kwargs: Any) -> Any:
            began = time.perf_counter()
            result = function(*args, **kwargs)
            self.seconds += time.perf_counter() - began
            return result

        return timed


def peak_operations_per_second(dtype: torch.dtype, size: int = 512) -> float:
    matrix, rates = torch.randn(size, size).to(dtype), []
    for _ in range(30):
        watch = Stopwatch()
        watch.around(torch.mm)(matrix, matrix)
        rates.append(2 * size**3 / watch.seconds)
    return max(rates)


def breakdown(algo: str, task: str, run: dict[str, Any], peak: float) -> list[float]:
    """Microseconds per step: physics, the rest of collection, updates, and the updates' floor."""
    settings = run.get("settings", {}) | {"epochs": 1, "select_episodes": 0}
    arguments = {"algo": algo, "task": task, "settings": settings, "device": "cpu"}
    with safebench.make_trainer(steps=100 * run["steps"], **arguments) as trainer:
        while trainer.env_steps < SETTLING_SHARE * run["steps"]:
            trainer.step()
        first = trainer.env_steps
        # The counter cannot see into compiled code.
        eagerly = patch.object(trainer.algorithm.runner, "mode", "eager")
        with eagerly, FlopCounterMode(display=False) as counter:
            trainer.step()
        operations = counter.get_total_flops() / (trainer.env_steps - first)

        physics, whole, updates = Stopwatch(), Stopwatch(), Stopwatch()
        simulator, first = trainer.collector.live.simulator, trainer.env_steps
        for name in ("reset", "hold" if trainer.settings.action_repeat > 1 else "step"):
            setattr(simulator, name, physics.around(getattr(simulator, name)))
        trainer.algorithm.update = updates.around(trainer.algorithm.update)
        while trainer.env_steps < run["steps"]:
            whole.around(trainer.step)()
        rest = whole.seconds - physics.seconds - updates.seconds
        steps = trainer.env_steps - first
        taken = [seconds / steps for seconds in (physics.seconds, rest, updates.seconds)]
        return [1e6 * seconds for seconds in (*taken, operations / peak)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--work", nargs="+", choices=WORKS, default=list(WORKS))
    columns = ["Work", "Physics, µs", "Acting and storing", "Updates", "Their matrix products"]
    columns += ["Share of the time that is physics or products"]
    names = parser.parse_args().work
    torch.set_num_threads(1)
    peaks = {dtype: peak_operations_per_second(dtype) for dtype in (torch.float32, torch.bfloat16)}
    print(f"| {' | '.join(columns)} |\n{'| --- ' * len(columns)}|")
    for work in map(WORKS.__getitem__, names):
        for label, run in work.ours.items():
            *taken, floor = parts = breakdown(work.algo, work.task, run, max(peaks.values()))
            cells = " | ".join(f"{part:.3g}" for part in parts)
            share = (taken[0] + floor) / sum(taken)
            print(f"| {work}, {label} | {cells} | {share:.0%} |", flush=True)
    for dtype, peak in peaks.items():
        print(f"One large product in {dtype} runs at {peak / 1e9:.0f} GFLOP/s.")


if __name__ == "__main__":
    main()
