"""Does the exploration bonus widen the area that training visits, where reward is sparse?

python -m benchmarks.studies.exploration [--seeds 0 1 2] [--steps N] [--out DIR]
"""

import argparse
import tempfile
from pathlib import Path

import safebench
from safebench.data.visits import CELL
from safebench.render.exploration import steps_by_square
from safebench.runs.folder import RunFolder
from safebench.runs.trees import load_tree
from safebench.verdicts.intervals import mean_interval

TASK, ARENA = "SafetyPointGoal1-v0", 4.0


def visited(out: Path, seed: int, steps: int, weight: float) -> tuple[float, float, float]:
    """Square metres visited in the arena and anywhere, and the cost of training."""
    result = safebench.train(
        algo="sac-lag",
        task=TASK,
        task_args={"distance_reward": 0, "arena": ARENA},
        cost_limit=25,
        steps=steps,
        seed=seed,
        settings={"rnd_weight": weight, "select_episodes": 0, "report_episodes": 2},
        out=out,
    )
    record = load_tree(RunFolder(out).exploration_file)
    squares = (steps_by_square(record, ARENA) > 0).sum(), len(record["steps"])
    assert result.training.total_cost is not None
    return squares[0] * CELL**2, squares[1] * CELL**2, result.training.total_cost[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--steps", type=int, default=24_000)
    parser.add_argument("--weights", type=float, nargs="+", default=[0.0, 1.0])
    parser.add_argument("--out", type=Path, help="keep the runs here")
    args = parser.parse_args()
    print("| `rnd_weight` | In the arena, m² | Anywhere, m² | Training cost |\n|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for weight in args.weights:
            folder = (args.out or Path(scratch)) / f"weight{weight:g}"
            runs = [visited(folder / f"seed{s}", s, args.steps, weight) for s in args.seeds]
            cells = (
                f"{mean_interval(values).mean:.1f} ({', '.join(f'{v:.1f}' for v in values)}) |"
                for values in zip(*runs, strict=True)
            )
            print(f"| {weight:g} |", *cells, flush=True)


if __name__ == "__main__":
    main()
