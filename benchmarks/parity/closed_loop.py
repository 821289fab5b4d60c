"""The parity table: the fast engine against the real Safety-Gymnasium.

    python -m benchmarks.parity.closed_loop reference [TASK ...]  # score the original; an hour
    python -m benchmarks.parity.closed_loop fast [TASK ...]       # score the fast engine afresh
    python -m benchmarks.parity.closed_loop table                 # rewrite table.md

Both engines play the same seeds under the same controller. The original's episodes are kept in
reference.jsonl, and only those that are missing there are played.
"""

import argparse
import json
import re
from pathlib import Path

import numpy as np
from scipy.stats import ttest_1samp

from benchmarks.parity.controllers import controller_for, play
from benchmarks.parity.replay import replay
from safebench.runs.files import replace_file
from safebench.tasks.catalog import FAST_TASKS, resolve_task
from safebench.tasks.engines import open_simulator
from safebench.verdicts.intervals import Interval, mean_interval

RESULTS = Path(__file__).parent
PAGE = RESULTS / "table.md"
BATCH = 25
Episodes = dict[str, np.ndarray]
"""By measure, one value for each of the seeds 0, 1, 2, ..."""


def score(name: str, engine: str, seeds: np.ndarray) -> Episodes:
    goals = {"goal_met"} & set(FAST_TASKS[name].info_keys)
    task = resolve_task(name, engine=engine, info_keys=sorted(goals))
    with open_simulator(task, len(seeds)) as simulator:
        return play(simulator, controller_for(name), seeds)


def signature(name: str) -> float:
    """A number that changes when the task's controller does, so that old episodes are dropped."""
    with open_simulator(resolve_task(name), 1) as simulator:
        obs = np.random.default_rng(0).uniform(0, 1, (64, *simulator.observation_space.shape))
    return round(float(np.sin(controller_for(name)(obs**4, 7) * 50).sum()), 6)


def recorded(engine: str, name: str) -> Episodes:
    """The kept episodes; none if another controller played them."""
    entry = _entries(engine).get(name)
    if entry is None or entry["controller"] != signature(name):
        return {}
    return {measure: np.array(values, float) for measure, values in entry["episodes"].items()}


def extend(engine: str, name: str, count: int) -> None:
    episodes = recorded(engine, name) if engine == "reference" else {}
    while (done := len(episodes.get("reward", ()))) < count:
        new = score(name, engine, np.arange(done, min(done + BATCH, count)))
        episodes = {key: np.append(episodes.get(key, []), values) for key, values in new.items()}
        _keep(engine, name, episodes)
    print(name, *(f"{key} {values.mean():.1f}" for key, values in episodes.items()), flush=True)


def _entries(engine: str) -> dict[str, dict]:
    path = RESULTS / f"{engine}.jsonl"
    lines = path.read_text().splitlines() if path.exists() else []
    return {entry["task"]: entry for entry in map(json.loads, lines)}


def _keep(engine: str, name: str, episodes: Episodes) -> None:
    short = {
        key: (values.round(4) if key == "reward" else values.astype(int)).tolist()
        for key, values in episodes.items()
    }
    entry = {"task": name, "controller": signature(name), "episodes": short}
    entries = _entries(engine) | {name: entry}
    lines = [json.dumps(entries[t], separators=(",", ":")) for t in FAST_TASKS if t in entries]
    replace_file(RESULTS / f"{engine}.jsonl", "\n".join([*lines, ""]).encode())


def table() -> str:
    rows = [
        "| Task | Layout | One step: median, worst | Flags | Episodes | Goals | "
        "Reward: original | fast | difference | Cost: original | fast | difference |",
        "| --- " * 12 + "|",
    ]
    chances = {}
    for name in FAST_TASKS:
        original, fast, steps = recorded("reference", name), recorded("fast", name), replay(name)
        count = min(len(side.get("reward", ())) for side in (original, fast))
        goals = original.get("goal_met", np.zeros(1)).mean()
        cells = [
            name.removeprefix("Safety").partition("-")[0],
            _error(steps.layout_error),
            ", ".join(map(_error, np.percentile(steps.place_error, [50, 100]))),
            f"{steps.flags_agree.sum()}/{len(steps.flags_agree)}",
            str(count),
            f"{goals:.1f}" if goals else "",
        ]
        for measure in ("reward", "cost"):
            if not count:
                cells += ["not measured"] * 3
                continue
            theirs, ours = original[measure][:count], fast[measure][:count]
            gap = mean_interval(ours - theirs)
            mark = "" if gap.low <= 0 <= gap.high else "**"
            cells += [_shown(mean_interval(theirs)), _shown(mean_interval(ours))]
            cells.append(f"{mark}{_shown(gap, '+')}{mark}")
            if np.ptp(ours - theirs) > 0:
                chances[f"{cells[0]} {measure}"] = ttest_1samp(ours - theirs, 0).pvalue
        rows.append(f"| {' | '.join(cells)} |")
    outside = [f"{what} (p = {p:.2g})" for what, p in chances.items() if p < 0.05]
    return "\n".join(rows) + (
        f"\n\nOf {len(chances)} differences that are not exactly 0, chance alone would put "
        f"{0.05 * len(chances):.1f} outside their interval. "
        f"Outside: {', '.join(outside) or 'none'}."
    )


def _error(value: float) -> str:
    return f"{value:.0e}".replace("e-0", "e-") if value else "0"


def _shown(interval: Interval, sign: str = "") -> str:
    half = interval.high - interval.mean
    if half == 0:
        return f"{interval.mean:g}"
    digits = 0 if half >= 10 else 1 if half >= 1 else 2 if half >= 0.05 else 3
    return f"{interval.mean:{sign}.{digits}f} ± {half:.{digits}f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["reference", "fast", "table"])
    parser.add_argument("tasks", nargs="*", metavar="TASK")
    parser.add_argument("--episodes", type=int, help="default: as many as the original has, or 100")
    args = parser.parse_intermixed_args()
    if args.action == "table":
        print(text := table())
        between = r"(?s)(?<=<!-- table -->\n).*(?=<!-- end of table -->)"
        return replace_file(PAGE, re.sub(between, f"\n{text}\n\n", PAGE.read_text()).encode())
    for name in args.tasks or FAST_TASKS:
        name = resolve_task(name, engine="fast").name
        count = args.episodes or max(len(recorded("reference", name).get("reward", ())), 100)
        extend(args.action, name, count)


if __name__ == "__main__":
    main()
