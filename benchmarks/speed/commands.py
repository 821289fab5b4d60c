"""Each command and each Python function, on a small and a large input.

    python -m benchmarks.speed.commands [NAME ...] [--small]

A command is timed as a new process, and a function inside a process that has called it before.
The difference is what starting costs. No default was tuned on these tasks, but for those of the
ready policies.
"""

import argparse
import contextlib
import io
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

import safebench
from benchmarks.speed.report import write_runs
from safebench.cli.main import COMMANDS


@dataclass(frozen=True)
class Size:
    task: str
    steps: int
    episodes: int
    runs: tuple[int, int, int]
    """Methods, tasks and seeds of the folder to report on."""
    log_rows: int
    frontier: str


SIZES = {
    "small": Size("SafetyPointCircle2-v0", 50_000, 20, (2, 1, 3), 50, "ready/PointGoal1"),
    "large": Size(
        "SafetyPointButton2-v0", 1_000_000, 1000, (10, 10, 5), 100_000, "ready/PointButton1"
    ),
}


@dataclass(frozen=True)
class Call:
    name: str
    arguments: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)

    def words(self) -> list[str]:
        words = [self.name, *self.arguments]
        for key, value in self.options.items():
            words.append(f"--{key.replace('_', '-')}")
            if isinstance(value, dict):
                words += [f"{name}={','.join(map(str, each))}" for name, each in value.items()]
            elif value is not True:
                words.append(str(value))
        return words


def calls(size: Size) -> list[Call]:
    """They run in a folder that has what `prepare` wrote, and each writes to `out`."""
    out, episodes = {"out": "out"}, {"episodes": size.episodes}
    training = {"algo": "ppo-lag", "task": size.task, "steps": size.steps}
    controller = {"controller": "rule.py:drive", "task": size.task}
    return [
        Call("train", (), training | out),
        Call("calibrate", (size.frontier,), {"cost_limit": 15} | out),
        Call("run", ("suite.yaml",), {"jobs": 1} | out),
        Call("tune", ("suite.yaml",), {"trials": 2, "jobs": 1} | out),
        Call("reproduce", ("run",), out),
        Call("evaluate", ("run",), episodes),
        Call("certify", ("run",), episodes),
        Call("stress", ("run",), {"vary": {"action_noise": [0.1]}, "jobs": 1} | episodes | out),
        Call("score", (), controller | episodes | out),
        Call("collect", ("run",), episodes | {"out": "out.hdf5"}),
        Call("check", (), {"task": size.task}),
        Call("export", ("run",), {"out": "out.onnx", "allow_unsafe": True}),
        Call("render", ("run",), {"out": "out.png"}),
        Call("status", ("runs",)),
        Call("report", ("runs",), out),
        Call("compare", ("runs",), {"method": "method0-lag"}),
        Call("bundle", ("runs",), {"out": "out.zip"}),
        Call("import", ("log",), {"algo": "ppo-lag", "task": size.task, "seed": 0} | out),
        Call("list", ("algorithms",)),
        Call("doctor"),
        Call("load_results", ("runs",)),
        Call("load_policy", ("run",)),
        Call("load_algorithm", ("run",)),
        Call("make_trainer", (), training),
        Call("make", (size.task,)),
        Call("make_vec", (size.task,), {"num_envs": size.episodes}),
    ]


def prepare(folder: Path, size: Size) -> None:
    safebench.train(algo="ppo-lag", task=size.task, steps=size.steps, out=folder / "run")
    write_runs(folder / "runs", *size.runs)
    (folder / "suite.yaml").write_text(
        f"algorithms: ppo-lag\ntasks: {size.task}\nseeds: 2\nsteps: {size.steps}\n"
        "tune: {seeds: 1, rerun_seeds: 1}\n"
    )
    (folder / "rule.py").write_text("def drive(observation):\n    return [0.5, 0.2]\n")
    (folder / "log").mkdir()
    rows = "".join(f"{row / 100},{row % 40},{1000 * row}\n" for row in range(1, size.log_rows + 1))
    (folder / "log/progress.csv").write_text(f"Metrics/EpRet,Metrics/EpCost,TotalEnvSteps\n{rows}")
    (folder / "log/config.json").write_text('{"lagrange_cfgs": {"cost_limit": 25}}')


def as_command(call: Call) -> None:
    command = [sys.executable, "-m", "safebench", *call.words()]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode not in (0, int(call.name == "certify")):  # There, 1 is the answer no.
        sys.exit(f"safebench {' '.join(call.words())} failed:\n{done.stderr}")


def as_function(call: Call) -> None:
    with contextlib.redirect_stderr(io.StringIO()):
        getattr(safebench, call.name)(*call.arguments, **call.options)


def seconds(way: Callable[[Call], None], call: Call, inputs: Path) -> float:
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for entry in inputs.iterdir():
            if entry.name == "run":  # Some calls add episodes, which would spare the next one work.
                shutil.copytree(entry, entry.name)
            else:
                Path(entry.name).symlink_to(entry)
        began = time.perf_counter()
        way(call)
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--small", action="store_true", help="leave the large inputs out")
    args = parser.parse_args()
    torch.set_num_threads(1)
    sizes = {"small": SIZES["small"]} if args.small else SIZES
    heads = [f"{way}, {name}" for way in ("Command", "Function") for name in sizes]
    print(f"| Seconds | {' | '.join(heads)} |\n| --- {'| --: ' * len(heads)}|")
    with tempfile.TemporaryDirectory() as scratch:
        inputs = [Path(scratch, name) for name in sizes]
        for folder, size in zip(inputs, sizes.values(), strict=True):
            prepare(folder, size)
        for row in zip(*map(calls, sizes.values()), strict=True):
            name, cells = row[0].name, []
            if args.names and name not in args.names:
                continue
            if name in safebench.__all__:
                seconds(as_function, row[0], inputs[0])
            for way, offered in ((as_command, COMMANDS), (as_function, safebench.__all__)):
                for call, folder in zip(row, inputs, strict=True):
                    cells.append(f"{seconds(way, call, folder):.2f}" if name in offered else "")
            print(f"| `{name}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
