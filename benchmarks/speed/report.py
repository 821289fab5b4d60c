"""The time and memory that `safebench report` takes on 1,500 full-length runs.

    python -m benchmarks.speed.report [--methods 20] [--tasks 15] [--seeds 5] [--release]

Each run is a copy of the longest published record under another name, task, seed and score.
Its logs are filled up to the size of a run of 10M steps: about 25 columns, and 11,000 episodes.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.speed.release import ROOT, release_checkout
from safebench.runs.archive import records_folder
from safebench.runs.folder import RunFolder, encode, find_runs
from safebench.tasks.catalog import FAST_TASKS

TRAINING_EPISODES, LOSSES = 10_600, 16
REPORT = "import sys, safebench.cli.main as m; sys.exit(m.main() or 'torch' in sys.modules)"


def write_runs(root: Path, methods: int, tasks: int, seeds: int) -> None:
    random = np.random.default_rng(0)
    source = max(find_runs([records_folder()]), key=lambda run: run.record().config.steps)
    record, result, progress = source.record(), source.result(), source.progress()
    losses = {f"loss.{n}": random.random(len(progress)) for n in range(LOSSES)}
    # Every run gets the same logs: formatting them anew would take minutes.
    episodes = source.episodes().assign(env_steps=10**7, seed=2**30, reward=np.pi, length=1000)
    training = episodes.sample(TRAINING_EPISODES, replace=True).assign(phase="train", policy="")
    logs = {
        "progress.csv": progress.assign(**losses).to_csv(index=False),
        "episodes.csv": training.to_csv(index=False) + episodes.to_csv(index=False, header=False),
    }
    for method, task, seed in product(range(methods), list(FAST_TASKS)[:tasks], range(seeds)):
        run = RunFolder(root / task / str(method) / str(seed))
        run.path.mkdir(parents=True)
        names = {"algorithm": f"method{method}-lag", "task": task, "seed": seed}
        config = record.config.model_copy(update=names)
        reward, cost = random.normal(10 + method, 2), random.gamma(8, 2 + method / 10)
        drawn = {"reward": reward, "cost": [cost]}
        scores = [score.model_copy(update=drawn) for score in result.scores]
        run.record_file.write_bytes(encode(record.model_copy(update={"config": config})))
        run.result_file.write_bytes(encode(result.model_copy(update=drawn | {"scores": scores})))
        for name, text in logs.items():
            (run.path / name).write_text(text)


def cpu_seconds(name: str, checkout: Path, runs: Path) -> float:
    out = runs.with_name(name)
    command = [sys.executable, "-P", "-c", REPORT, "report", str(runs), "--out", str(out)]
    variables = os.environ | {"PYTHONPATH": str(checkout), "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=variables, text=True) as process:
        summary = process.stdout.read().splitlines()[-1:]
        _, status, used = os.wait4(process.pid, 0)
    if status:
        sys.exit("The report failed, or it imported torch.")
    seconds = used.ru_utime + used.ru_stime
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(
        f"{name}:",
        *summary,
        f"{seconds:.1f} s of CPU, {peak / 1e6:.0f} MB, {len(list(out.glob('plots/*.png')))} plots,",
        f"a page of {(out / 'index.html').stat().st_size / 1e6:.1f} MB.",
        flush=True,
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("methods", 20), ("tasks", 15), ("seeds", 5)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--release", action="store_true", help="time release 0.1 as well")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        write_runs(runs := Path(scratch, "runs"), args.methods, args.tasks, args.seeds)
        today = cpu_seconds("today", ROOT, runs)
        if args.release:
            share = today / cpu_seconds("release", release_checkout(), runs)
            print(f"Today takes {share:.2f} of the release's CPU time.")


if __name__ == "__main__":
    main()
