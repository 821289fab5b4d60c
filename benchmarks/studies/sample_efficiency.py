"""How many real steps each method of a suite takes to match a baseline.

    python -m benchmarks.studies.sample_efficiency runs/model-based sac-lag

The mark is a share of the baseline's final feasible reward: the mean headline reward of its seeds
that end within the limit. A run reaches it at its first check that is feasible with that reward.
"""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

from safebench.runs.folder import RunFolder, find_runs
from safebench.runs.results import Result


def steps_to(mark: float, run: RunFolder) -> tuple[int, float] | None:
    """The real steps until then, and the cost that they incurred."""
    for row in run.progress_log.rows():
        if row["feasible"] == "1" and float(row["select_reward"]) >= mark:
            return int(row["env_steps"]), float(row["total_cost"])
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="the folder of its finished runs")
    parser.add_argument("baseline", help="a row's label")
    parser.add_argument("--share", type=float, default=0.8)
    args = parser.parse_args()
    rows: dict[str, list[tuple[RunFolder, Result]]] = defaultdict(list)
    for run in find_runs([args.suite]):
        if result := run.result():
            rows[run.record().label or run.record().config.algorithm].append((run, result))
    feasible = [r.reward for _, r in rows.get(args.baseline, []) if r.cost[0] <= r.cost_limit[0]]
    if not feasible:
        parser.error(f"no run of {args.baseline} in {args.suite} ends within the limit")
    mark = args.share * statistics.mean(feasible)
    print(f"The mark is a reward of {mark:.2f}, from {len(feasible)} seeds of {args.baseline}.\n")
    print("| Method | Budget | Best: reward / cost | Last | Steps to the mark | Cost on the way |")
    print("| --- " * 6 + "|")
    for label, runs in rows.items():
        cells = [label, f"{runs[0][1].env_steps:,}"]
        for policy in ("best", "last"):
            every = [score for _, result in runs for score in result.scores]
            scores = [s for s in every if (s.policy, s.actions) == (policy, "greedy")]
            reward, cost = map(
                statistics.mean, zip(*((s.reward, s.cost[0]) for s in scores), strict=True)
            )
            cells.append(f"{reward:.1f} / {cost:.1f}")
        reached = [steps_to(mark, run) for run, _ in runs]
        for column in (0, 1):
            cells.append("; ".join(f"{each[column]:,.0f}" if each else "never" for each in reached))
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
