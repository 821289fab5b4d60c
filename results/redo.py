"""Train the published results again, keep their small records, and rewrite the tables.

    python results/redo.py                            # everything: hours, and it resumes
    python results/redo.py disturbed                  # one suite
    python results/redo.py standard --algo ppo-lag    # one method; --task narrows it further
    python results/redo.py --no-training              # only records and tables

Full runs go to --work. The records of those that have finished replace their own in records/, and
on those tasks, records of runs that a suite no longer has are removed. Some rows are scored again
on the reference engine, which is installed if need be.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import tables
import yaml

from safebench.common.parsing import as_list
from safebench.harness import builtin_suites
from safebench.harness.suite import load_suite
from safebench.report.build import write_report
from safebench.runs.archive import archive
from safebench.runs.folder import RunFolder, find_runs
from safebench.runs.ready import SHIPPED
from safebench.runs.trees import load_tree, save_tree

HERE = Path(__file__).parent
RECORDS = HERE / "records"
SUITES = ["standard", "robots", "disturbed", "model-based", "model-based-swimmer", "offline"]
HEADLINE = "td3-frontier"
RESCORED = {"SafetyPointGoal1-v0": 896, "SafetyPointGoal2-v0": 320, "SafetyCarGoal1-v0": 800}
"""The episodes that its first seed plays on both engines, under a limit of 10."""
ROBOT_EPISODES = 32
"""Those that each run of the suite `robots` plays on both."""
READY = {*RESCORED, "SafetyPointButton1-v0"}
"""Its first seed on these tasks comes with the package, under a limit of 25."""
DATASET = Path("runs/circle.hdf5")


def safebench(*arguments: object) -> None:
    if subprocess.run([sys.executable, "-m", "safebench", *map(str, arguments)]).returncode:
        sys.exit(f"safebench {arguments[0]} did not finish.")


def train(suite: str, algo: str | None, task: str | None, work: Path) -> None:
    content = yaml.safe_load(builtin_suites()[suite].read_text())
    for key, wanted in (("algorithms", algo), ("tasks", task)):
        entries = content[key] if isinstance(content[key], list) else [content[key]]
        content[key] = [entry for entry in entries if wanted in (None, _name(entry))]
        if not content[key]:
            sys.exit(f"{suite} has no {wanted}; its {key} are {', '.join(map(_name, entries))}.")
    if all(isinstance(entry, dict) and "only" in entry for entry in content["tasks"]):
        named = {name for entry in content["tasks"] for name in as_list(entry["only"])}
        content["algorithms"] = [each for each in content["algorithms"] if _name(each) in named]
    if suite == "offline" and not DATASET.exists():
        make_dataset(work / "sources")
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, f"{suite}.yaml")
        file.write_text(yaml.safe_dump(content))
        safebench("run", file, "--out", work / suite)


def make_dataset(sources: Path) -> None:
    """Episodes of an unsafe policy and of a safe one."""
    task = "--task SafetyPointCircle1-v0 --task-arg max_episode_steps=200 --seed 100"
    for algo, options in (
        ("ppo", "--steps 150k --set epochs=5"),
        ("ppo-lag", "--cost-limit 10 --steps 300k --set epochs=10"),
    ):
        words = f"{task} {options} action_repeat=1 gamma=0.99 collect_steps=4000 final_std=none"
        safebench("train", "--algo", algo, "--out", sources / algo, *words.split())
    safebench("collect", sources, "--policy", "last", "--episodes", 150, "--out", DATASET)


def is_headline(run: RunFolder, limit: float) -> bool:
    config = run.record().config
    return (config.algorithm, config.seed, config.cost_limit) == (HEADLINE, 0, [limit])


def rescore(suite: str, run: RunFolder) -> None:
    episodes = ROBOT_EPISODES if suite == "robots" else None
    if is_headline(run, 10):
        episodes = RESCORED.get(run.record().config.task)
    done = {evaluation.score.engine for evaluation in run.evaluations()}
    for engine in ("fast", "reference"):
        if episodes and engine not in done:
            if engine == "reference":
                safebench("reference", "install")
            options = ("--policy", "last", "--engine", engine, "--episodes", episodes)
            safebench("evaluate", run.path, *options)


def ship(run: RunFolder) -> None:
    """Its records and policies, and what `calibrate` needs of its checkpoint."""
    config = run.record().config
    if config.task not in READY or not is_headline(run, 25):
        return
    target = SHIPPED / config.task.removeprefix("Safety").rpartition("-")[0]
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    policies = run.policy_file("best"), run.policy_file("last")
    for file in (run.record_file, run.result_file, run.progress_log.path, *policies):
        shutil.copyfile(file, target / file.name)
    checkpoint = load_tree(run.checkpoints()[0])
    state = checkpoint["state"]
    kept = ("policy.", "_extra_state")
    state["algorithm"] = {k: v for k, v in state["algorithm"].items() if k.startswith(kept)}
    state["selector"]["front"], state["policy_only"] = [], True
    checkpoint["rows"]["episodes"], checkpoint["checksums"] = 0, {}
    save_tree(target / "checkpoint/00000000.safetensors", checkpoint)


def current_runs(suite: str, folder: Path) -> tuple[list[RunFolder], list[RunFolder]]:
    """The runs in a folder that the suite has today, and the others."""
    runs = find_runs([folder]) if folder.is_dir() else []
    if suite == "offline" and not DATASET.exists():  # Its runs cannot be planned without it.
        return runs, []
    planned = {job.plan.config.identity() for job in load_suite(builtin_suites()[suite]).jobs}
    current = [run for run in runs if run.record().config.identity() in planned]
    return current, [run for run in runs if run not in current]


def record_name(run: RunFolder, runs: list[RunFolder]) -> Path:
    """A folder's name without its hash, unless two variants of a task differ only in that."""
    name = run.path.name.rpartition("_")[0]
    alike = [other for other in runs if other.path.match(f"{run.path.parent.name}/{name}_*")]
    return Path(run.path.parent.name, name if len(alike) == 1 else run.path.name)


def write_leaderboard(work: Path) -> None:
    runs = find_runs([RECORDS])
    whole = write_report(runs, work / "report", published=True).page.parent
    for name in ("leaderboard.md", "leaderboard.csv"):
        shutil.copy(whole / name, HERE)
    with tempfile.TemporaryDirectory() as scratch:
        out, rescored = Path(scratch), [run for run in runs if run.evaluations()]
        write_report(rescored, out, policy="last", engine="reference", published=True)
        shutil.copy(out / "leaderboard.md", HERE / "reference.md")
        frontiers = (RECORDS / "standard/SafetyPointGoal1-v0").glob(f"{HEADLINE}_*")
        write_report(find_runs(sorted(frontiers)), out, published=True)
        shutil.copy(out / "plots/SafetyPointGoal1-v0-frontier.png", HERE / "frontier.png")
    print(f"The page and the plots are in {whole}.", file=sys.stderr)


def _name(entry: Any) -> str:
    return entry.get("label", entry["name"]) if isinstance(entry, dict) else entry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "suites", nargs="*", default=SUITES, metavar="SUITE", help=", ".join(SUITES)
    )
    parser.add_argument("--algo", help="train only this row: its label, or else its algorithm")
    parser.add_argument("--task", help="train only on this task")
    parser.add_argument(
        "--work", type=Path, default=Path("runs/results"), help="where full runs go (%(default)s)"
    )
    parser.add_argument("--no-training", action="store_true", help="only collect what has finished")
    args = parser.parse_args()
    for suite in args.suites:
        if suite not in SUITES:
            parser.error(f"unknown suite {suite!r}; expected one of {', '.join(SUITES)}")
        if not args.no_training:
            train(suite, args.algo, args.task, args.work)
        finished = [run for run in current_runs(suite, args.work / suite)[0] if run.is_finished()]
        for run in finished:
            if not args.no_training:
                rescore(suite, run)
            target = RECORDS / suite / record_name(run, finished)
            shutil.rmtree(target, ignore_errors=True)  # Or an older run's evaluations would stay.
            archive(run, target)
            ship(run)
        for task in {run.path.parent.name for run in finished}:
            for outdated in current_runs(suite, RECORDS / suite / task)[1]:
                shutil.rmtree(outdated.path)
    write_leaderboard(args.work)
    tables.rewrite_pages()


if __name__ == "__main__":
    main()
