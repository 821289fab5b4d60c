"""The files of a report, and the command that writes them."""

import csv
import json
import re
import shutil
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt

from safebench.cli.main import main
from safebench.report.tables.latex import latex
from safebench.report.tables.outline import make_outline
from tests.support.latex import compiled_paper, compiled_text, needs_latex
from tests.support.made_up_runs import GOAL, HOSTILE, leaderboard_of, write_run, write_seeds


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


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
    assert shown[GOAL, "TRPOLag"]["source"] == "arXiv 2310.12567 Table 5a"
    assert all(f["publisher"] in f["credit"] and "rank" not in f for f in shown.values())
    assert "published by OmniSafe and SafePO, not ranked" in (report / "leaderboard.md").read_text(
        "utf-8"
    )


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
def test_each_table_is_a_file_with_a_label_and_a_caption(report, tmp_path):
    names = [file.stem for file in shutil.copytree(report / "tables", tmp_path / "t").iterdir()]
    assert {"overview", "scores", f"{GOAL}-limit-25", f"{GOAL}-limit-25-published"} <= set(names)
    text = compiled_paper(tmp_path, *(f"t/{name}" for name in names))
    labels = re.findall(r"\\newlabel{tab:(.*?)}", (tmp_path / "paper.aux").read_text())
    assert sorted(labels) == sorted([*names, "overview:2"])
    assert f"Results on {GOAL} with a cost limit of 25." in text


@needs_latex
@pytest.mark.slow
def test_latex_of_many_methods_and_tasks_fits_its_pages(tmp_path):
    for method in range(30):
        for task in (GOAL, "Mine-v0"):
            write_seeds(tmp_path, f"method-{method}", [method, method + 1.0], task=task)
    assert main(["report", str(tmp_path), "--out", str(tmp_path / "report")]) == 0
    assert compiled_text(tmp_path / "report", "leaderboard").count("method-29") >= 8


@needs_latex
@pytest.mark.slow
def test_latex_of_hundreds_of_tables_compiles(tmp_path):
    for number in range(90):
        write_run(tmp_path / f"run{number}", task=f"Mine{number}-v0", limit=number + 1.0)
    (tmp_path / "all.tex").write_text(latex(make_outline(leaderboard_of(tmp_path))))
    assert "Results on Mine89-v0" in compiled_text(tmp_path, "all")


def test_the_same_runs_give_the_same_bytes_anywhere_without_torch(tmp_path):
    runs = write_seeds(tmp_path / "here", "cpo", [1.0, 2.0], 0.0, limit=0.0)
    assert main(["report", str(tmp_path / "here"), "--out", str(tmp_path / "first")]) == 0
    moved = (tmp_path / "here").rename(tmp_path / "there")
    backwards = [str(moved / run.path.relative_to(tmp_path / "here")) for run in runs[::-1]]
    script = "import sys, safebench.cli.main as m; m.main(); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", script, "report", *backwards, "--out", tmp_path / "second"]
    assert "borderline" in subprocess.check_output(command, text=True)
    assert files_in(tmp_path / "first") == files_in(tmp_path / "second")


def test_a_new_report_replaces_the_old_and_nothing_else(report, tmp_path):
    out = shutil.copytree(report, tmp_path / "out")
    (out / "plots/mine.png").write_text("mine")
    write_run(tmp_path / "run", task="Mine-v0")
    assert main(["report", str(tmp_path), "--out", str(out)]) == 0
    assert {path.name[:4] for path in out.glob("plots/*")} == {"Mine", "mine"}
    assert {path.stem for path in out.glob("tables/*")} == {"overview", "Mine-v0-limit-25"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("missing --out new", "missing is not a folder"),
        ("site --out new", "found no run folder"),
        ("runs/failed --out new", "failed: RunError: the loss is NaN"),
        ("runs --out site", "index.html would be overwritten"),
        ("runs --out paper", "overview.tex would be overwritten"),
        ("runs --out new --style missing.yaml", "cannot read missing.yaml"),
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
    (tmp_path / "paper/tables").mkdir(parents=True)
    (tmp_path / "paper/tables/overview.tex").write_text("mine")
    before = files_in(tmp_path)
    assert main(["report", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert files_in(tmp_path) == before
