"""Train the published results again, keep their small records, and rewrite the leaderboard.

    python results/redo.py                                  # everything: hours, and it resumes
    python results/redo.py circle                           # one suite
    python results/redo.py goal --algo ppo-lag              # one row; --task narrows it further
    python results/redo.py --no-training                    # only the leaderboard

Full runs go to --work. The records of those that have finished replace their own in records/.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import yaml

from safebench.harness.shipped import shipped_suites
from safebench.report.build import write_report
from safebench.runs.folder import RunFolder, find_runs

HERE = Path(__file__).parent
RECORDS = HERE / "records"
SUITES = ["circle", "goal", "more-tasks", "off-policy", "model-based", "model-based-swimmer"]
SUITES += ["offline"]
README_PLOT = "SafetyPointGoal1-v0-limit-25-cost.png"
KEPT_COLUMNS = r"^(env_steps|(train|select)_(reward|cost)|feasible|total_cost|multiplier)"


def train(suite: str, algo: str | None, task: str | None, work: Path) -> None:
    content = yaml.safe_load(shipped_suites()[suite].read_text())
    for key, wanted in (("algorithms", algo), ("tasks", task)):
        entries = content[key] if isinstance(content[key], list) else [content[key]]
        content[key] = [entry for entry in entries if wanted in (None, _name(entry))]
        if not content[key]:
            sys.exit(f"{suite} has no {wanted}; its {key} are {', '.join(map(_name, entries))}.")
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, f"{suite}.yaml")
        file.write_text(yaml.safe_dump(content))
        command = [sys.executable, "-m", "safebench", "run", file, "--out", work / suite]
        if subprocess.run(command).returncode:
            sys.exit(f"{suite} did not finish.")


def keep(run: RunFolder, target: Path) -> None:
    """What a report needs of a run, in about 10 kB."""
    kept = RunFolder(target)
    for file in (run.record_file, run.result_file, *run.path.glob("evaluations/*.json")):
        copy = target / file.relative_to(run.path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(json.dumps(json.loads(file.read_text()), separators=(",", ":")) + "\n")
    progress = run.progress().filter(regex=KEPT_COLUMNS)
    progress.to_csv(kept.progress_log.path, index=False, float_format="%.6g")
    headline = run.episodes().query(
        "phase == 'report' and policy == 'best' and actions == 'greedy'"
    )
    columns = headline.filter(regex="^(phase|policy|actions|cost)")
    columns.to_csv(kept.episode_log.path, index=False, float_format="%.6g")


def write_leaderboard(work: Path) -> None:
    report = write_report(find_runs([RECORDS]), work / "report", published=True)
    for name in ("leaderboard.md", "leaderboard.csv"):
        shutil.copy(work / "report" / name, HERE)
    shutil.copy(work / "report" / "plots" / README_PLOT, HERE / "goal.png")
    print(f"The page and the plots are in {report.page.parent}.", file=sys.stderr)


def _name(entry: Any) -> str:
    return entry.get("label", entry["name"]) if isinstance(entry, dict) else entry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "suites", nargs="*", default=SUITES, metavar="SUITE", help=", ".join(SUITES)
    )
    parser.add_argument("--algo")
    parser.add_argument("--task")
    parser.add_argument("--work", type=Path, default=Path("runs/results"))
    parser.add_argument("--no-training", action="store_true")
    args = parser.parse_args()
    for suite in args.suites:
        if suite not in SUITES:
            parser.error(f"unknown suite {suite!r}; expected one of {', '.join(SUITES)}")
        if not args.no_training:
            train(suite, args.algo, args.task, args.work)
        for run in find_runs(folder for folder in [args.work / suite] if folder.is_dir()):
            if run.is_finished():
                # Without the identity in its name, so that a run under new defaults replaces it.
                name = run.path.name.rpartition("_")[0]
                keep(run, RECORDS / suite / run.path.parent.name / name)
    write_leaderboard(args.work)


if __name__ == "__main__":
    main()
