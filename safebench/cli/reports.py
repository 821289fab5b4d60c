"""The commands that read many runs: status, report, stress, compare, bundle and import."""

import argparse
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from safebench.cli.options import add_trust_code, given_options, parse_assignments
from safebench.common.errors import UsageError
from safebench.common.text import printable, say
from safebench.harness import find_suite
from safebench.runs.folder import RunFolder, find_runs

if TYPE_CHECKING:
    from safebench.report.build import Report

_ORDER = ("running", "failed", "damaged", "interrupted", "finished", "planned")
_ROWS = 50


def status_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", type=Path, help="a suite's folder, or one run's")
    parser.add_argument("--all", action="store_true", help=f"list every run, not about {_ROWS}")


def status_command(args: argparse.Namespace) -> int:
    from safebench.harness import status
    from safebench.harness.jobs import log_file

    states = [status.read_state(folder) for folder in find_runs([args.folder])]
    if not states:
        raise UsageError(f"{args.folder} holds no runs.")
    titles = Counter(state.title for state in states)
    for state in states:
        if titles[state.title] > 1:  # Such as a run from before a suite was changed.
            state.title += f" ({state.folder.path.name})"
    states.sort(key=lambda state: _ORDER.index(state.status))
    counts = Counter[str](state.status for state in states)
    shown = states if args.all else states[: counts["running"] + _ROWS]
    print(status.summary(counts))
    status.console().print(status.table(shown))
    if len(shown) < len(states):
        print(f"... and {len(states) - len(shown):,} more; --all lists them.")
    for state in shown:
        if state.error:
            log = log_file(state.folder)
            where = f" (log: {log})" if log.exists() else ""
            print(printable(f"{state.status}: {state.title}: {state.error}{where}"))
    return 0


def report_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="runs, or folders that hold runs")
    add("--out", type=Path, required=True, metavar="REPORT", help="the folder to write")
    add_report_arguments(parser)


def add_report_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_view_arguments(parser)
    add("--style", type=Path, metavar="FILE", help="methods, names and figure sizes, in YAML")
    add("--published", action="store_true", help="put others' published figures in every format")
    add(
        "--reward-scale",
        action="extend",
        nargs="+",
        default=[],
        metavar="TASK=REWARD",
        help="the reward that scores 1 across tasks, or [LOW,HIGH] for those that score 0 and 1",
    )


def add_view_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--policy", default="best", metavar="best|last", help="default: best")
    add("--actions", default="greedy", metavar="greedy|sampled", help="default: greedy")
    add("--engine", help="report the scores on this engine; default: the one each run trained on")
    add("--baselines", action="store_true", help="add safebench's own runs on the same tasks")


def report_command(args: argparse.Namespace) -> int:
    report = _write_report(args, find_runs(args.folders), args.out, args.folders)
    print(report.text)
    say(f"Wrote {report.page}")
    return 0


def _write_report(
    args: argparse.Namespace, runs: Sequence[RunFolder], out: Path, studies: Sequence[Path] = ()
) -> "Report":
    """`studies` are the folders in which to look for stress scores."""
    from safebench.report.analysis.stress import find_stress_scores
    from safebench.report.build import write_report
    from safebench.report.style import read_style

    report = write_report(
        runs,
        out,
        **given_options(args, "policy", "actions", "engine", "published", "baselines"),
        reward_scales=parse_assignments("--reward-scale", args.reward_scale),
        style=read_style(args.style) if args.style else None,
        stress=find_stress_scores(studies),
    )
    shown = (run for row in report.leaderboard.rows for run in row.seeds.runs)
    if args.baselines and not any(run.is_baseline for run in shown):
        say("No baseline was added: `--baselines` has none with this task, limit and score.")
    return report


def compare_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="runs, or folders that hold runs")
    add("--method", required=True, metavar="LABEL", help="the leaderboard's name for your method")
    add(
        "--against",
        action="extend",
        nargs="+",
        metavar="LABEL",
        help="default: every other with the same budget",
    )
    add("--metric", default="reward", metavar="reward|cost|training-cost", help="default: reward")
    add_view_arguments(parser)
    add("--json", action="store_true", help="print one JSON object per comparison")


def compare_command(args: argparse.Namespace) -> int:
    from safebench.report.comparison import compare

    names = ("method", "against", "metric", "policy", "actions", "engine", "baselines")
    for found in compare(*args.folders, **given_options(args, *names)):
        print(found.model_dump_json() if args.json else printable(found.sentence))
        for caution in found.cautions:
            say(f"  {caution}")
    return 0


def bundle_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="runs, or folders that hold runs")
    add("--out", type=Path, required=True, metavar="FILE.zip", help="the file to write")
    add("--suite", help="the suite that made the runs, to add with the files that it names")
    add(
        "--include",
        action="extend",
        nargs="+",
        default=[],
        type=Path,
        metavar="PATH",
        help="more files or folders, such as modules and data that your code reads",
    )
    add_report_arguments(parser)


def bundle_command(args: argparse.Namespace) -> int:
    from safebench.harness.bundle import Reporting, write_bundle

    runs, suite = find_runs(args.folders), find_suite(args.suite) if args.suite else None
    options = [f"--policy={args.policy}", f"--actions={args.actions}"]
    options += [f"--engine={args.engine}"] if args.engine else []
    options += [f"--{flag}" for flag in ("published", "baselines") if getattr(args, flag)]
    options += [f"--reward-scale={scale}" for scale in args.reward_scale]
    reporting = Reporting(partial(_write_report, args, runs), options, args.style)
    write_bundle(runs, args.out, reporting, suite, args.include)
    say(f"Wrote {args.out} ({args.out.stat().st_size / 1e6:.1f} MB).")
    return 0


def import_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="runs, or folders that hold runs")
    add("--out", type=Path, required=True, metavar="DIR", help="where to write run folders")
    add = parser.add_argument_group("for runs whose files do not record it").add_argument
    add("--algo", dest="algorithm")
    add("--task")
    add("--seed")
    add("--cost-limit")


def import_command(args: argparse.Namespace) -> int:
    from safebench.importers.importing import find_logs, write_run
    from safebench.importers.reading import RunMetadata, read_run

    given = RunMetadata.from_user(given_options(args, *RunMetadata.model_fields), "option")
    if args.out.exists() and not args.out.is_dir():
        raise UsageError(f"{args.out} is a file; imported runs need a folder.")
    logs, faults = find_logs(args.paths), []
    for log in logs:
        try:
            folder = write_run(run := read_run(log, given), args.out)
        except (UsageError, OSError) as error:
            faults.append(f"{log.parent}: {error}")
        else:
            print(printable(str(folder.path)) + " (unfinished)" * (not folder.is_finished()))
            for remark in run.remarks:
                say(f"{log.parent}: {remark}")
    if len(faults) == len(logs):
        raise UsageError("\n".join(f"cannot import {fault}" for fault in faults))
    for fault in faults:
        say(f"safebench: skipped {fault}")
    say(f"Imported {len(logs) - len(faults)} of {len(logs)} runs.")
    return 1 if faults else 0


def stress_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folders", nargs="+", type=Path, metavar="DIR", help="runs, or folders that hold runs")
    add(
        "--vary",
        required=True,
        action="extend",
        nargs="+",
        metavar="KEY=V1,V2",
        help="a task argument, observation_noise, action_noise or action_delay, and its values",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="the report's folder")
    add("--policy", metavar="best|last", help="default: best")
    add("--actions", metavar="greedy|sampled", help="default: greedy")
    add("--episodes", help="for each run and value; default: the run's report_episodes")
    add("--jobs", help="how many scores to play at once; default: one for each core")
    add("--style", type=Path, metavar="FILE", help="methods, names and figure sizes, in YAML")
    add_trust_code(parser)


def stress_command(args: argparse.Namespace) -> int:
    from safebench.harness.stress import stress
    from safebench.report.style import read_style

    report = stress(
        *args.folders,
        vary=parse_assignments("--vary", args.vary),
        style=read_style(args.style) if args.style else None,
        **given_options(args, "out", "policy", "actions", "episodes", "jobs", "trust_code"),
    )
    print(report.text)
    say(f"Wrote {report.page}")
    return 0
