"""How training scales: with the size of replay, and with ten times the steps.

python -m benchmarks.speed.scaling replay
python -m benchmarks.speed.scaling steps
"""

import argparse
import statistics
import time

import numpy as np

import safebench
from benchmarks.peers.__main__ import measure
from safebench.data.buffer import CostBuffer


def filled_like(buffer: CostBuffer, transitions: int) -> CostBuffer:
    """A full buffer of that size, which repeats the given one's real transitions."""
    large = CostBuffer(transitions // buffer.num_envs, buffer.num_envs)
    rows = np.arange(large.maxsize) % len(buffer)
    arrays = {name: array[rows] for name, array in buffer.arrays.items()}
    large.load_state_dict(buffer.state_dict() | {"arrays": arrays, "written": large.rows})
    return large


def replay() -> None:
    task, settings = "SafetyHalfCheetahVelocity-v1", {"minibatch": 256}
    with safebench.make_trainer(algo="sac-lag", task=task, settings=settings) as trainer:
        while trainer.env_steps < 5000:
            trainer.step()
        buffers = {n: filled_like(trainer.collector.buffer, n) for n in (10_000, 1_000_000)}
        seconds: dict[int, list[float]] = {size: [] for size in buffers}
        for _ in range(30):
            for size, buffer in buffers.items():
                began = time.perf_counter()
                trainer.algorithm.update(buffer, count=16)
                seconds[size].append((time.perf_counter() - began) / 16)
    small, large = (1 / statistics.median(taken) for taken in seconds.values())
    print(f"sac-lag updates/s: {small:.0f} with 10,000 transitions, {large:.0f} with 1,000,000")
    print(f"ratio: {large / small:.2f}")


def steps() -> None:
    for budget in ("1M", "10M"):
        run = measure(
            "safebench", {"algo": "ppo-lag", "task": "SafetyPointCircle1-v0", "steps": budget}
        )
        seconds = run["collect"] + run["update"]
        print(f"ppo-lag, {budget} steps: {seconds:.1f} s training, peak {run['megabytes']:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["replay", "steps"])
    {"replay": replay, "steps": steps}[parser.parse_args().what]()
