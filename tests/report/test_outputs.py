"""The files of a report, and the command that writes them."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from safebench.cli.main import main
from safebench.report.page.commands import train_command
from safebench.runs.folder import RunFolder
from tests.support.made_up_runs import GOAL, HOSTILE, write_run, write_seeds

needs_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex, pdftotext"
)


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def compiled_text(folder, name):
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-no-shell-escape", name]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert log.returncode == 0, log.stdout[-2000:]
    assert not re.search("Overfull|Float too large", log.stdout), log.stdout[-2000:]
    return subprocess.check_output(
        ["pdftotext", "-layout", f"{name}.pdf", "-"], cwd=folder, text=True
    )


def test_csv_and_json_agree_and_no_label_is_a_formula(report):
    with (report / "leaderboard.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    promised = "task cost_limit algorithm seeds rank verdict reward reward_low reward_high cost"
    promised += " cost_low cost_high engine policy actions"
    content = json.loads((report / "leaderboard.json").read_text())
    for row, record in zip(rows, content["rows"], strict=True):
        for column in promised.split():
            assert row[column] == ("" if record[column] is None else str(record[column]))
    assert set(HOSTILE) <= {record["label"] for record in content["rows"]}
    assert {row["label"] for row in rows} ^ {r["label"] for r in content["rows"]} == {
        "=SUM(A1:A9)",
        "'=SUM(A1:A9)",
    }
    assert [entry["run"] for entry in content["left_out"]] == ["<b>failed"]
    assert all((report / plot).stat().st_size for plot in content["plots"])


def test_published_figures_are_credited_and_not_ranked(report):
    content = json.loads((report / "leaderboard.json").read_text())
    shown = {(f["task"], f["algorithm"]): f for f in content["published"]}
    assert (shown[GOAL, "PPOLag"]["reward"], shown[GOAL, "PPOLag"]["cost"]) == (12.96, 25.8)
    assert all("OmniSafe" in figure["credit"] and "rank" not in figure for figure in shown.values())
    assert "published by OmniSafe, not ranked" in (report / "leaderboard.md").read_text("utf-8")


def test_labels_stay_text_in_markdown(report):
    tokens = MarkdownIt().enable("table").parse((report / "leaderboard.md").read_text("utf-8"))
    parts = [child for token in tokens for child in token.children or ()]
    assert set(HOSTILE) <= {part.content for part in parts if part.type == "text"}
    assert {part.type.partition("_")[0] for part in parts} <= {"text", "em", "strong"}


@needs_latex
def test_latex_compiles_alone_and_inside_a_paper(report, tmp_path):
    shutil.copy(report / "leaderboard.tex", tmp_path)
    text = compiled_text(tmp_path, "leaderboard")
    for shown in ("10 ± 6", "<img src=x onerror", r"\frac{a$ & 50% #1", "[U+5B89]"):
        assert shown in text
    shutil.copy(next(report.glob("plots/*-cost.pdf")), tmp_path / "plot.pdf")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        r"\input{leaderboard}\includegraphics[width=8cm]{plot}\par The end.\end{document}"
    )
    assert "The end." in compiled_text(tmp_path, "paper")


@needs_latex
@pytest.mark.slow
def test_latex_of_many_methods_and_tasks_fits_its_pages(tmp_path):
    for method in range(30):
        for task in (GOAL, "Mine-v0"):
            write_seeds(tmp_path, f"method-{method}", [method, method + 1.0], task=task)
    assert main(["report", str(tmp_path), "--out", str(tmp_path / "report")]) == 0
    assert compiled_text(tmp_path / "report", "leaderboard").count("method-29") >= 8


def test_the_same_runs_give_the_same_bytes_anywhere_without_torch(tmp_path):
    runs = write_seeds(tmp_path / "here", "cpo", [1.0, 2.0], 0.0, limit=0.0)
    assert main(["report", str(tmp_path / "here"), "--out", str(tmp_path / "first")]) == 0
    moved = (tmp_path / "here").rename(tmp_path / "there")
    backwards = [str(moved / run.path.relative_to(tmp_path / "here")) for run in runs[::-1]]
    script = "import sys, safebench.cli.main as m; m.main(); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", script, "report", *backwards, "--out", tmp_path / "second"]
    assert "safe" in subprocess.check_output(command, text=True)
    assert files_in(tmp_path / "first") == files_in(tmp_path / "second")


def test_a_new_report_replaces_the_old_and_nothing_else(report, tmp_path):
    out = shutil.copytree(report, tmp_path / "out")
    (out / "plots/mine.png").write_text("mine")
    write_run(tmp_path / "run", task="Mine-v0")
    assert main(["report", str(tmp_path), "--out", str(out)]) == 0
    assert {path.name[:4] for path in out.glob("plots/*")} == {"Mine", "mine"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("missing --out new", "missing is not a folder"),
        ("site --out new", "found no run folder"),
        ("runs/failed --out new", "failed: RunError: the loss is NaN"),
        ("runs --out site", "index.html would be overwritten"),
        ("runs --out site/index.html", "is a file"),
        ("runs --out new --policy bets", "Did you mean 'best'?"),
        ("runs --out new --engine refrence", "Did you mean 'reference'?"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(
    tmp_path, monkeypatch, capsys, words, message
):
    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "runs/good")
    write_run(tmp_path / "runs/failed", seed=1, status="failed")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("mine")
    before = files_in(tmp_path)
    assert main(["report", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert files_in(tmp_path) == before


@pytest.mark.slow
def test_the_command_on_the_page_trains_the_same_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = f"train --algo ppo-lag --task {GOAL} --cost-limit hazards=3 --steps 400 --out first"
    words += " --task-arg max_episode_steps=20 --set hidden=[8] --set lr=1e-5 --set num_envs=2"
    assert main(words.split()) == 0
    first = RunFolder("first")
    assert main(shlex.split(train_command(first.record().config))[1:]) == 0
    assert RunFolder("repeat").record().config == first.record().config
    assert RunFolder("repeat").result().scores == first.result().scores
