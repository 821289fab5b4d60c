"""What policies that trained on the fast engine score on the original, episode by episode.

    python -m benchmarks.parity.transfer results/records

It reads the runs that `safebench evaluate` has scored on both engines in the same way. Both play
the same layouts, so differences are paired. Intervals are over a task's episodes, of all its runs.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from safebench.runs.folder import RunFolder, find_runs
from safebench.verdicts.intervals import mean_interval

ENGINES = ("reference", "fast")


def paired_episodes(run: RunFolder) -> dict[tuple[str, str], np.ndarray]:
    """By policy and action mode: [engine, (reward, first cost), episode]."""
    played: dict[tuple[str, str], dict[str, np.ndarray]] = defaultdict(dict)
    for each in sorted(run.evaluations(), key=lambda each: len(each.seeds)):
        figures = np.array([each.rewards, [cost[0] for cost in each.costs]])
        played[each.score.policy, each.score.actions][each.score.engine] = figures
    # Both engines play one list, and the fast one may have gone further down it.
    return {
        way: np.array([found[engine][:, : found["reference"].shape[1]] for engine in ENGINES])
        for way, found in played.items()
        if found.keys() >= set(ENGINES)
    }


def shown(values: np.ndarray, sign: str = "") -> str:
    mean, _, high = mean_interval(values)
    return f"{mean:{sign}.1f} ± {high - mean:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, help="of finished runs")
    rows = defaultdict(list)
    for run in find_runs([parser.parse_args().folder]):
        config = run.record().config
        for way, episodes in paired_episodes(run).items():
            rows[config.task, ", ".join([config.algorithm, *way])].append(episodes)
    if not rows:
        parser.error("no run there has been evaluated on both engines")
    print(
        "| Task | Policy | Seeds | Episodes | Reward: original | fast | difference "
        f"| Cost: original | fast | difference |\n{'| --- ' * 10}|"
    )
    for names, runs in rows.items():
        original, fast = np.concatenate(runs, axis=-1)
        cells = [*names, str(len(runs)), str(original.shape[1])]
        for theirs, ours in zip(original, fast, strict=True):
            cells += [shown(theirs), shown(ours), shown(ours - theirs, "+")]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
