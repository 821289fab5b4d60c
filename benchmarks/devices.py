"""Run every algorithm's update on the CPU and on a GPU, check that they agree, and time them.

    python -m benchmarks.devices [--device cuda:1] [--algorithms ppo-lag sac-lag]

Both devices start from the same weights and learn from the same data, with shipped settings.
Without a GPU it times the CPU alone. The exit status is 1 if the devices disagree.
"""

import argparse
import sys

import numpy as np
import torch

import safebench
from safebench.algorithms.registry import METHODS

TASK = "SafetyPointCircle1-v0"
FAMILIES = ("on_policy", "off_policy")
TIMED_STEPS = 5
TOLERANCE = 0.05
"""Of the distance that the weights moved: Adam magnifies rounding in tiny gradients."""


def measure(name: str, device: str) -> tuple[np.ndarray, float]:
    """The change of the policy's weights in its first update, and the seconds of later ones."""
    with safebench.make_trainer(algo=name, task=TASK, steps="100M", device=device) as trainer:

        def weights() -> np.ndarray:
            parameters = trainer.algorithm.policy.parameters()
            return torch.nn.utils.parameters_to_vector(parameters).numpy(force=True)

        start = weights()
        while np.array_equal(weights(), start):
            trainer.step()
        change, before = weights() - start, trainer.metrics("seconds")["update"]
        for _ in range(TIMED_STEPS):
            trainer.step()  # It ends by reading its losses, so the device has finished.
        return change, (trainer.metrics("seconds")["update"] - before) / TIMED_STEPS


def main() -> int:
    names = [name for name, method in METHODS.items() if method.location.startswith(FAMILIES)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else None)
    parser.add_argument("--algorithms", nargs="+", default=names)
    args = parser.parse_args()
    if args.device is None:
        print("No GPU here: timing the CPU alone.", file=sys.stderr)
    print("| Algorithm | CPU, ms | GPU, ms | Speed-up | Disagreement |\n|---|---|---|---|---|")
    worst = 0.0
    for name in args.algorithms:
        change, seconds = measure(name, "cpu")
        others = "- | - | -"
        if args.device:
            other_change, other_seconds = measure(name, args.device)
            gap = float(np.linalg.norm(other_change - change) / np.linalg.norm(change))
            worst = max(worst, gap)
            others = f"{1000 * other_seconds:.1f} | {seconds / other_seconds:.2f} | {gap:.1e}"
        print(f"| {name} | {1000 * seconds:.1f} | {others} |", flush=True)
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
