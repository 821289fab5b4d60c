"""The time and memory that `safebench report` takes on a thousand full-length runs.

    python -m benchmarks.speed.report [--methods 20] [--tasks 10] [--seeds 5]

The runs are made up, and as large as real ones of 10M steps: 100 epochs of about 25 columns, and
11,000 episodes. They need about 750 MB of temporary disk.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np

from tests.support.made_up_runs import write_run
from safebench.algorithms.registry import find_method
from safebench.tasks.catalog import FAST_TASKS

STEPS, EPOCHS, EARLIER_EPISODES, REPORT_EPISODES, OTHER_COLUMNS = 10_000_000, 100, 10_600, 100, 16
REPORT = "import sys, safebench.cli.main as m; sys.exit(m.main() or 'torch' in sys.modules)"


def write_runs(root: Path, methods: int, tasks: int, seeds: int) -> None:
    random = np.random.default_rng(0)
    settings = find_method("ppo-lag").settings().model_dump(mode="json")
    # Every run gets the same training episodes and losses: formatting them anew would take minutes.
    episodes = [
        f"train,{1000 * n},,sampled,{random.integers(2**30)},{random.normal(20)},{n % 50}.0,1000"
        for n in range(EARLIER_EPISODES)
    ]
    losses = [[f"loss.{n}" for n in range(OTHER_COLUMNS)], *random.random((EPOCHS, OTHER_COLUMNS))]
    losses = [",".join(map(str, row)) for row in losses]
    for method, task, seed in product(range(methods), list(FAST_TASKS)[:tasks], range(seeds)):
        run = write_run(
            root / task / str(method) / str(seed),
            random.normal(10 + method, 2),
            random.gamma(8, 2 + method / 10),
            algorithm=f"method{method}-lag",
            task=task,
            seed=seed,
            steps=STEPS,
            settings=settings,
            feasible=random.integers(2, size=EPOCHS),
            episodes=REPORT_EPISODES,
            noise=0.5,
        )
        header, *rows = run.episode_log.path.read_text().splitlines()
        run.episode_log.path.write_text("\n".join([header, *episodes, *rows, ""]))
        rows = zip(run.progress_log.path.read_text().splitlines(), losses, strict=True)
        run.progress_log.path.write_text("".join(f"{row},{more}\n" for row, more in rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("methods", 20), ("tasks", 10), ("seeds", 5)):
        parser.add_argument(f"--{name}", type=int, default=default)
    shape = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as scratch:
        runs, out = Path(scratch, "runs"), Path(scratch, "report")
        write_runs(runs, **shape)
        command = [sys.executable, "-c", REPORT, "report", str(runs), "--out", str(out)]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            summary = process.communicate()[0].splitlines()[-1:]
        seconds, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        if process.returncode:
            sys.exit("The report failed, or it imported torch.")
        peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(
            *summary,
            f"{seconds:.1f} s ({used.ru_utime + used.ru_stime:.1f} s of CPU), {peak / 1e6:.0f} MB,",
            f"no torch; {len(list(out.glob('plots/*.png')))} plots,",
            f"a page of {(out / 'index.html').stat().st_size / 1e6:.1f} MB.",
        )


if __name__ == "__main__":
    main()
