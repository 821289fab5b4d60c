"""Do default settings find the optimum of a small task that no preset was made for?

Usage: python -m benchmarks.studies.known_optimum METHOD... [--seed 100] [--steps N]
"""

import argparse
import tempfile
from typing import Any

import gymnasium
import numpy as np

import safebench


class Throttle(gymnasium.Env):
    """For 40 steps, a earns a and costs a². The best reward at a cost of C is √(40 C)."""

    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, ...]:
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action: np.ndarray) -> tuple[Any, ...]:
        self.steps, a = self.steps + 1, float(action[0])
        return np.float32([self.steps / 40]), a, self.steps == 40, False, {"cost": a * a}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="+")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--steps", default="50k")
    args = parser.parse_args()
    run = {"task": f"{__file__}:Throttle", "cost_limit": 10, "steps": args.steps, "seed": args.seed}
    print("| Method | Reward | Cost | Best reward at that cost |\n| --- | --: | --: | --: |")
    for algo in args.methods:
        with tempfile.TemporaryDirectory() as out:
            result = safebench.train(algo=algo, out=out, **run)
        last = next(s for s in result.scores if (s.policy, s.actions) == ("last", "greedy"))
        figures = (last.reward, last.cost[0], np.sqrt(40 * last.cost[0]))
        print(f"| `{algo}` |", *(f"{figure:.1f} |" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
