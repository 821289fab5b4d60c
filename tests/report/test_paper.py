"""Methods by tasks, published figures, baselines and styles."""

import csv
import json
from pathlib import Path

import pytest

import safebench
from safebench.cli.main import main
from safebench.report.analysis.published import all_published
from safebench.report.style import ReportStyle
from safebench.report.tables.exports import table_csv
from safebench.report.tables.latex import table_latex
from safebench.report.tables.outline import make_outline
from safebench.runs import archive
from tests.support.made_up_runs import CIRCLE, GOAL, HOPPER, leaderboard_of, rows_of, write_seeds


@pytest.fixture
def runs(tmp_path):
    write_seeds(tmp_path, "ppo", [30.0, 30.0], 60.0)
    write_seeds(tmp_path, "cpo", [20.0, 22.0], [20.0, 28.0])
    write_seeds(tmp_path, "ppo-lag", [10.0, 10.0], 5.0, settings={"action_repeat": 4})
    write_seeds(tmp_path, "ppo", [900.0], 70.0, task=HOPPER)
    return tmp_path


def texts(table):
    return [[cell.text for cell in line.cells] for line in table.sections[0].lines]


def report_with(runs, style, *options):
    (runs / "style.yaml").write_text(style)
    words = ["report", runs, "--out", runs / "report", "--style", runs / "style.yaml", *options]
    return main(list(map(str, words)))


def test_only_the_best_entry_within_the_limit_is_bold(runs):
    lines = table_latex(*make_outline(leaderboard_of(runs)).files["overview"]).splitlines()
    assert r"ppo & 30.0 $\pm$ 0.0 & 60.0$^{\mathrm{u}}$ \\" in lines
    assert r"ppo & 900 & 70.0$^{\mathrm{a}}$ \\" in lines
    assert [line for line in lines if "textbf" in line] == [
        r"cpo & \textbf{21.0 $\pm$ 12.7} & \textbf{24.0}$^{\mathrm{b}}$ \\"
    ]


def test_every_grid_is_full_and_has_one_limit_and_limits_rise(tmp_path):
    ran = {GOAL: "abc", CIRCLE: "ab", "Mine-v0": "ab", HOPPER: "c"}
    for task, methods in ran.items():
        for method in methods:
            write_seeds(tmp_path, method, [1.0], task=task)
    for limit in (100.0, 5.0):
        write_seeds(tmp_path, "a", [1.0], limit=limit)
    low, usual, high = make_outline(leaderboard_of(tmp_path)).overviews
    assert (low.limit, usual.limit, high.limit) == ("5", "25", "100")
    assert [([task.name for task in grid.tasks], grid.methods) for grid in usual.grids] == [
        (["Mine-v0", "PointCircle1", "PointGoal1"], ["a", "b"]),
        (["PointGoal1"], ["a", "b", "c"]),
        (["HopperVelocity"], ["c"]),
    ]


def test_the_published_table_has_our_leader_the_best_figure_and_the_counterparts(runs):
    chapters = make_outline(leaderboard_of(runs)).chapters
    table = next(chapter.published for chapter in chapters if chapter.board.problem.task == GOAL)
    leader, best, *others = texts(table)
    assert leader == ["cpo", "21.0", "24.0", "1k steps", "this report", ""]
    assert best[0] == "SACLag"
    assert [line.cells[0].tone for line in table.sections[0].lines].count("strong") == 1
    assert table.sections[0].lines[1].cells[0].tone == "strong"
    ours = {line[0]: line[-1] for line in others}
    assert (ours["CPPOPID"], ours["PPOLag"]) == (
        "ppo-lag, 10.0 / 5.0 at 1k steps, action repeat 4",
        "",
    )


def test_each_publisher_is_compared_only_where_it_measured_the_same(tmp_path):
    assert {figure.publisher for figure in all_published() if figure.task == CIRCLE} == {"SafePO"}
    for options in ({}, {"task_args": {"max_episode_steps": 200}}, {"risk": "cvar:0.1"}):
        write_seeds(tmp_path, "cpo", [1.0], limit=10.0, **options)
    (table,) = filter(None, (c.published for c in make_outline(leaderboard_of(tmp_path)).chapters))
    assert texts(table)[1] == [
        "FCSRL",
        "24.4 ± 1.4",
        "9.3 ± 5.8",
        "8M steps, action repeat 4",
        "FCSRL",
        "",
    ]
    assert "repeated each action 4 times" in table.notes[0]


@pytest.mark.parametrize(
    ("task", "is_held_out"), [(GOAL, False), ("SafetyAntVelocity-v1", True), ("Mine-v0", False)]
)
def test_a_held_out_task_says_so(tmp_path, task, is_held_out):
    write_seeds(tmp_path, "cpo", [1.0], task=task)
    assert rows_of(tmp_path)["cpo"]["held_out"] == is_held_out
    for table in make_outline(leaderboard_of(tmp_path)).tables:
        assert ("held out" in " ".join(table.notes).lower()) == is_held_out


@pytest.fixture
def shipped(tmp_path, monkeypatch):
    """Stands in for the package, with records of its own."""
    records = tmp_path / "package/records"
    monkeypatch.setattr(archive, "_PACKAGE", records.parent)
    write_seeds(records, "cpo", [3.0, 4.0], task=HOPPER)
    for other in ({"limit": 10.0}, {"risk": "cvar:0.1"}, {"task_args": {"max_episode_steps": 9}}):
        write_seeds(records, "ipo", [5.0], task=HOPPER, **other)
    write_seeds(records, "p3o", [5.0])
    return records


def test_baselines_are_every_record_of_the_same_task_and_limit(tmp_path, shipped, capsys):
    write_seeds(mine := tmp_path / "mine", "ours", [1.0, 2.0], task=HOPPER)
    assert report_with(mine, "plots: []", "--baselines") == 0
    cpo, ours = json.loads((mine / "report/leaderboard.json").read_text())["rows"]
    assert (cpo["label"], cpo["reward"], ours["label"]) == ("cpo", 3.5, "ours")
    assert [run["run"] for run in cpo["runs"]] == [f"baselines/row000/seed{n}" for n in (0, 1)]
    assert archive.baseline_folder(Path(cpo["runs"][0]["run"])) == shipped / "row000/seed0"
    assert ["published baselines" in row["warnings"] for row in (cpo, ours)] == [True, False]
    assert "No baseline" not in capsys.readouterr().err


def test_compare_and_load_results_take_the_baselines(tmp_path, shipped, capsys):
    write_seeds(mine := tmp_path / "mine", "ours", [1.0, 2.0], task=HOPPER)
    assert main(["compare", str(mine), "--method", "ours", "--baselines", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["rivals"], found["difference"]) == (["cpo"], -2)
    results = safebench.load_results(mine, baselines=True)
    assert results.runs.groupby("label")["reward"].mean().to_dict() == {"cpo": 3.5, "ours": 1.5}
    assert set(results.progress["label"]) == {"cpo", "ours"}


def test_a_task_without_baselines_is_told_so(tmp_path, shipped, capsys):
    write_seeds(mine := tmp_path / "mine", "ours", [1.0], limit=24.5)
    assert report_with(mine, "plots: []", "--baselines") == 0
    assert "No baseline was added" in capsys.readouterr().err


def test_a_style_chooses_renames_orders_and_highlights(runs, capsys):
    style = "methods: [Ours, ppo]\nnames: {ppo-lag: Ours}\nhighlight: ppo-lag\nplots: []"
    assert report_with(runs, style) == 0
    assert "Not shown, and not ranked against: cpo." in capsys.readouterr().out
    table = (runs / "report/tables/overview.tex").read_text()
    assert table.index(r"\textit{Ours} & \textbf{10.0") < table.index("\nppo &")
    with (runs / "report/leaderboard.csv").open() as file:
        assert {(r["label"], r["algorithm"]) for r in csv.DictReader(file)} == {
            ("Ours", "ppo-lag"),
            ("ppo", "ppo"),
        }


def test_a_style_chooses_and_orders_columns(runs):
    tables = make_outline(
        leaderboard_of(runs, style=ReportStyle(columns=("Training cost", "Reward")))
    ).files
    assert r"\# & Method & Training cost & Reward \\" in table_latex(*tables[f"{GOAL}-limit-25"])
    assert "Method & Reward & Cost" in table_latex(*tables["overview"])


def test_smoothing_changes_no_table(runs):
    plain, smooth = (leaderboard_of(runs, style=ReportStyle(smoothing=n)) for n in (1, 3))
    assert list(map(texts, make_outline(plain).tables)) == list(
        map(texts, make_outline(smooth).tables)
    )


@pytest.mark.parametrize(
    ("style", "message"),
    [
        ("titles: no\nsmothing: 2", "style.yaml:2: unknown style key 'smothing'. Did you mean"),
        ("figure_size: [0, 3]", "style.yaml:1: style key 'figure_size' cannot be"),
        ("methods: [ppo-lagg]", "Did you mean 'ppo-lag'?"),
        ("names: {ppo: cpo}", "the style calls two methods 'cpo'"),
        ("columns: [Rewards]", "Did you mean 'Reward'?"),
        ("- ppo", "expected a style"),
    ],
)
def test_a_bad_style_is_refused_by_name(runs, capsys, style, message):
    assert report_with(runs, style) == 2
    assert message in capsys.readouterr().err
    assert not (runs / "report").exists()


def test_the_python_function_takes_a_style_as_a_dictionary(runs):
    style = {"names": {"cpo": "Ours"}, "plots": []}
    report = safebench.report(runs, out=runs / "report", style=style)
    assert "Ours" in report.text
    assert report.page == runs / "report/index.html"
    with pytest.raises(safebench.UsageError, match="must be a dictionary"):
        safebench.report(runs, out=runs / "report", style="style.yaml")


def test_a_baseline_gives_way_to_a_row_of_the_same_name(tmp_path, shipped):
    write_seeds(mine := tmp_path / "mine", "cpo", [1.0, 2.0], task=HOPPER, steps=500)
    assert report_with(mine, "plots: []", "--baselines") == 0
    rows = json.loads((mine / "report/leaderboard.json").read_text())["rows"]
    assert {row["label"]: row["reward"] for row in rows} == {"cpo (baseline)": 3.5, "cpo": 1.5}


def test_labels_stay_text_in_a_style_and_in_the_summary(tmp_path):
    for label in ("none", "2024", "<b>x</b>"):
        write_seeds(tmp_path, "cpo", [1.0], label=label, steps=1000 * len(label) + ord(label[0]))
    assert report_with(tmp_path, "methods: [none, 2024]\nnames: {2024: 2025}\nplots: []") == 0
    page = (tmp_path / "report/leaderboard.md").read_text()
    assert "| 2025 |" in page and r"\<b\>x\</b\>" in page and "<b>" not in page


def test_the_overview_keeps_its_marks_as_csv(tmp_path):
    write_seeds(tmp_path, "ppo", [30.0, 30.1], [20.0, 29.0])
    lines = table_csv(*make_outline(leaderboard_of(tmp_path)).files["overview"]).splitlines()
    assert lines[1].endswith(",24.5 (b)")
    assert "(b) Borderline: these seeds do not settle whether it keeps the limit." in lines
