"""The `safebench` command.

Each command is a pair of functions: `NAME_arguments(parser)`, and `NAME_command(args)`, which gives
the exit status. It imports what is slow inside the second, so that help is instant.
"""

import argparse
import difflib
import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from safebench import __version__
from safebench.common import names
from safebench.common.errors import RunError, UsageError, unknown_name
from safebench.common.processes import interrupt_on_sigterm
from safebench.common.text import printable_lines, printable_record

COMMANDS = {
    "train": ("train", "train one algorithm on one task"),
    "calibrate": ("train", "give a trained frontier another limit, with no training"),
    "run": ("suites", "train every run of a suite, then write its report"),
    "tune": ("suites", "search for each method's settings, and write a suite that uses them"),
    "status": ("reports", "show how far the runs in a folder are"),
    "report": ("reports", "turn run folders into a leaderboard"),
    "bundle": ("reports", "pack runs, their code and their report as a paper's supplement"),
    "compare": ("reports", "test one method against its best rival that keeps the limit"),
    "certify": ("policies", "test a run's policy against its limit, and write one page on it"),
    "evaluate": ("policies", "score trained policies again, on more episodes or another engine"),
    "stress": ("reports", "score trained policies as the task changes, or under noise and delay"),
    "check": ("check", "try an environment, and say what it is and what is wrong with it"),
    "score": ("policies", "score a controller of your own as a trained policy is scored"),
    "export": ("policies", "write a run's policy as an ONNX file"),
    "reproduce": ("train", "train a run again and compare"),
    "import": ("reports", "read FSRL, OmniSafe and SafePO logs"),
    "collect": ("policies", "make an offline dataset from trained policies"),
    "render": ("policies", "draw a policy's episodes"),
    "reference": ("machine", "install the original Safety-Gymnasium"),
    "list": ("listing", "list algorithms, tasks, suites or ready policies"),
    "doctor": ("machine", "check versions, devices and engines"),
}
_ANSWERING_NO = ("certify", "reproduce")
"""With exit status 1, which an error must not pass for."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _overview() -> str:
    commands = "\n".join(f"  {name:<11}{summary}" for name, (_, summary) in COMMANDS.items())
    return (
        "usage: safebench COMMAND [--help]\n\nBenchmarks for safe reinforcement learning. "
        f"Start with `safebench run quickstart`.\n\n{commands}"
    )


def _dispatch(words: Sequence[str]) -> int:
    if not words or words[0] in ("-h", "--help", "--version"):
        print(f"safebench {__version__}" if "--version" in words else _overview())
        return 0
    if words[0] not in COMMANDS:
        raise unknown_name("command", words[0], COMMANDS)
    module, summary = COMMANDS[words[0]]
    command = importlib.import_module(f"safebench.cli.{module}")
    parser = _Parser(prog=f"safebench {words[0]}", description=summary, allow_abbrev=False)
    getattr(command, f"{words[0]}_arguments")(parser)
    flags = list(parser._option_string_actions)
    for flag in (word.partition("=")[0] for word in words[1:] if word.startswith("--")):
        if flag in flags or flag == "--":
            continue
        theirs = flag.replace("-", "").replace("_", "")
        if (ours := names.OPTIONS.get(theirs)) in flags:
            raise UsageError(f"unknown option {flag!r}. Did you mean {ours!r}?")
        if (ours := names.SETTINGS.get(theirs)) and "--set" in flags:
            raise UsageError(f"unknown option {flag!r}. Did you mean --set {ours}=VALUE?")
        if difflib.get_close_matches(flag[2:], [known[2:] for known in flags]):
            raise unknown_name("option", flag, flags)
        if "--set" in flags:
            raise UsageError(f"unknown option {flag!r}. A setting is given as --set KEY=VALUE.")
    return getattr(command, f"{words[0]}_command")(parser.parse_args(words[1:]))


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows gives a pipe an encoding that has no λ.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.getLogger("safebench").addFilter(printable_record)
    words = sys.argv[1:] if argv is None else argv
    try:
        # A scheduler's SIGTERM gets the same orderly stop as Ctrl-C.
        with interrupt_on_sigterm(signal.default_int_handler):
            return _dispatch(words)
    except BrokenPipeError:  # As in `safebench list tasks | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        # Other commands may have been cut short, or have their answer in the exit status.
        return 0 if {"list", "status", "report", "compare"}.intersection(words[:1]) else 141
    except (UsageError, RunError, OSError) as error:
        print(printable_lines(f"safebench: {error}"), file=sys.stderr)
        return 2 if isinstance(error, UsageError) or words[0] in _ANSWERING_NO else 1
    except KeyboardInterrupt:
        resumes = words[0] in ("train", "calibrate", "run", "tune")
        resumes |= words[0] == "reproduce" and "--out" in words
        advice = " The same command continues from the last checkpoint." * resumes
        print(f"safebench: interrupted.{advice}", file=sys.stderr)
        return 130
