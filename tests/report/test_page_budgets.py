"""The page of a report with several budgets and limits, in headless Chromium."""

import csv
import re
import time

import pytest
from playwright.sync_api import expect

from safebench.report.build import write_report
from safebench.report.style import ReportStyle
from safebench.runs.folder import find_runs
from tests.support.latex import compiled_paper, needs_latex
from tests.support.made_up_runs import GOAL, HOPPER, write_seeds

pytestmark = pytest.mark.slow
sizes = pytest.mark.parametrize("phone", [False, True], ids=["desktop", "phone"])
TASK = f"task={GOAL}-limit-25"
OTHERS = ("PointGoal2", "PointButton1", "PointPush1", "CarGoal1", "CarGoal2", "CarButton1")


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Three methods on seven tasks, fourteen more on one of them, and some odd rows."""
    root, long = tmp_path_factory.mktemp("runs"), {"steps": 8_000_000}
    held = {"settings": {"action_repeat": 4}, **long}
    for task in (GOAL, *(f"Safety{name}-v0" for name in OTHERS)):
        write_seeds(root, "td3-lag", [26.0, 26.1], task=task, **held)
        lapse = {("last", "greedy"): (25, 57)}
        write_seeds(root, "ppo-lag", [20.0, 20.1], task=task, other_scores=lapse, **long)
        write_seeds(root, "cpo", [0.1, 0.2], task=task, **long)
    for number in range(14):
        write_seeds(root, f"m{number:02d}", [10.0 + number / 2] * 2, **long)
    write_seeds(root, "td3-lag", [12.0, 12.1], steps=3_000_000, settings=held["settings"])
    write_seeds(root, "td3-lag", [900.0, 901.0], task=HOPPER, steps=5_000_000)
    write_seeds(root, "td3-lag", [9.0, 9.1], risk="cvar:0.1", episode_costs=[0] * 9 + [20], **long)
    write_seeds(root, "sac-lag", [15.0, 15.1], 8.0, limit=10.0, **long)
    out = tmp_path_factory.mktemp("report")
    write_report(find_runs([root]), out, style=ReportStyle(plots=()))
    return out


def texts(locator):
    return [" ".join(text.split()) for text in locator.all_inner_texts()]


def chart_of(page, key="reward"):
    chart = page.locator(f".current [data-chart={key}]")
    chart.locator(".plot").scroll_into_view_if_needed()
    expect(chart.locator("output")).not_to_be_empty()
    return chart


@sizes
def test_the_overview_fits_and_shows_one_limit_with_leaders_and_warnings(visit, report, phone):
    page = visit(report, phone=phone)
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    first = page.locator(".current :is(.matrix, .card):visible").first
    expect(first.get_by_text("td3-lag wins").first).to_be_in_viewport()
    expect(first.get_by_text("26.1 ± 0.6").first).to_be_in_viewport()
    for words in ("8M steps", "barely learned", "last policy over the limit", "no action repeat"):
        expect(first).to_contain_text(words)
    expect(first).to_contain_text("td3-lag, 26.1 / 10.0 at 8M steps, action repeat 4")
    assert "" not in texts(page.locator(".current td:visible"))
    limits = page.get_by_role("navigation", name="Cost limit").get_by_role("link")
    expect(limits).to_have_text(["10", "25", "25 (cvar:0.1)"])
    limits.first.click()
    expect(page.locator(".current .name:visible")).to_have_text(["sac-lag"])
    page.get_by_role("button", name="No rival").click()
    expect(page.locator("[popover]:visible")).to_contain_text("no other method has a result")


def test_a_long_grid_keeps_its_heading_and_leader_in_view(visit, report):
    grid = visit(report).locator(".current .matrix", has_text="m00")
    grid.get_by_text("cpo").evaluate("(name) => name.scrollIntoView()")
    expect(grid.get_by_text("m13")).not_to_be_in_viewport()
    expect(grid.locator(".outcome")).to_be_in_viewport(ratio=0.9)


@needs_latex
def test_the_overview_downloads_with_winners_published_figures_and_a_key(visit, report, tmp_path):
    page, files = visit(report), {}
    for kind in ("CSV", "LaTeX"):
        with page.expect_download() as download:
            page.get_by_role("link", name=kind).click()
        files[kind] = download.value.path().read_text("utf-8")
    (tmp_path / "table.tex").write_text(files["LaTeX"])
    cells = " ".join(cell for line in csv.reader(files["CSV"].splitlines()) for cell in line)
    for text in (cells, " ".join(compiled_paper(tmp_path, "table").split())):
        for words in ("td3-lag wins: CarButton1", "Best published", "it barely learned"):
            assert words in text
        assert "sac-lag" not in text


@sizes
def test_a_method_has_one_page_with_budgets_and_labelled_tails(visit, report, phone):
    page = visit(report, "method=td3-lag", phone=phone)
    expect(page.locator("header")).to_contain_text("of 18 methods")
    expect(page.locator(".current")).to_contain_text("TD3 with a PID-controlled multiplier")
    rows = texts(page.locator(".current .tasks tr"))[1:]
    assert len(rows) == 10
    own = [row.partition(" safe")[0] for row in rows if row.startswith("PointGoal1")]
    assert own == [
        "PointGoal1, limit 25 (cvar:0.1) 8M 9.05 ± 0.64 CVaR 0.1 20.0",
        "PointGoal1, limit 25 8M 26.1 ± 0.6 10.0",
        "PointGoal1, limit 25 3M 12.0 ± 0.6 10.0",
    ]
    page.locator(".current tr", has_text="3M").get_by_role("link").click()
    expect(page.locator(".row:visible h3")).to_have_text("td3-lag at 3M")
    steps = page.locator(".current .sortable").nth(1).get_by_role("cell", name="3M", exact=True)
    assert not phone or steps.bounding_box()["x"] + steps.bounding_box()["width"] <= 360


@sizes
def test_back_returns_to_the_readers_place(visit, report, phone):
    page = visit(report, phone=phone)
    link = page.get_by_role("link", name="HopperVelocity" if phone else "m00")
    link.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    assert place > 300
    link.click()
    expect(page.locator("h2:focus")).to_be_in_viewport()
    page.go_back()
    page.wait_for_function(f"scrollY === {place}")
    expect(link).to_be_in_viewport()


@sizes
def test_a_shared_comparison_opens_on_curves_that_read_true(visit, report, phone):
    page = visit(report, TASK, phone=phone)
    page.get_by_role("button", name="None").click()
    for name in ("ppo-lag", "td3-lag at 3M"):
        page.get_by_role("checkbox", name=name).check()
    page = visit(report, page.url.partition("#")[2], phone=phone)
    expect(page.get_by_role("heading", name="Curves")).to_be_in_viewport()
    chart = chart_of(page)
    for key in ("Home", "ArrowRight", "ArrowRight"):
        chart.locator(".plot").press(key)
    # They have 1 - exp(-1) of their reward at 2M of 8M steps, and 1 - exp(-3) at 2.25M of 3M.
    expect(chart.locator("output data")).to_have_text(
        [re.compile(r"^12\.67 \[.*\]$"), re.compile(r"^11\.45 \[.*\] at 2\.25M$")]
    )


@sizes
def test_zooming_out_stops_at_the_data(visit, report, phone):
    page = visit(report, f"{TASK}&show=ppo-lag&zoom-reward=2000000,7000000", phone=phone)
    chart = chart_of(page)
    for _ in range(3):
        chart.get_by_role("button", name="Zoom out").click()
    assert "zoom" not in page.url.partition("#")[2]
    ends = chart.locator(".plot").evaluate("({ layout }) => layout.xaxis.range")
    assert ends == pytest.approx([2e6 - 0.04 * 6e6, 8e6 + 0.04 * 6e6])


def test_the_chart_over_all_limits_has_every_row_and_each_has_its_own_mark(visit, report):
    page = visit(report, TASK)
    expect(chart_of(page, "frontier").locator("output")).to_contain_text("sac-lag15.05 at cost 8")
    page.get_by_role("button", name="All", exact=True).click()
    plot = chart_of(page, "frontier").locator(".plot")
    page.wait_for_function("(plot) => plot.data.length === 19", arg=plot.element_handle())
    marks = plot.evaluate("({ data }) => data.map(({ marker }) => marker.color + marker.symbol)")
    keys = page.locator(".current fieldset .swatch").evaluate_all(
        "(all) => all.map(getComputedStyle).map((s) => s.color + s.clipPath + s.rotate)"
    )
    assert len(set(marks)) == len(set(keys)) == 19


def test_the_task_menu_finds_what_is_typed_and_makes_one_step_in_the_history(visit, report):
    page = visit(report)
    menu = page.get_by_label("Go to a task")
    menu.focus()
    # Keys are stamped as a typist's are. Waiting for each to be drawn could end the type-ahead.
    browser, start = page.context.new_cdp_session(page), time.time()
    for place, letter in enumerate("PointGoal1"):
        key = {"type": "char", "text": letter, "timestamp": start + place / 10}
        browser.send("Input.dispatchKeyEvent", key)
    expect(page.locator("h2:visible")).to_contain_text(f"{GOAL}, cost limit 10")
    menu.press("ArrowDown")
    expect(page.locator("h2:visible")).to_contain_text(f"{GOAL}, cost limit 25")
    page.go_back()
    expect(page.locator("h2:visible")).to_have_text("Methods by tasks")


@sizes
def test_focus_never_hides_behind_the_fixed_column(visit, report, phone):
    page = visit(report, TASK, phone=phone)
    if phone:
        page.get_by_label("All columns").locator("visible=true").first.check()
    table = page.locator(".current .sortable").first
    for button in table.locator("th:not(.key) button").all()[:1:-1]:
        button.focus()
        fixed = table.locator("th.key").bounding_box()
        assert button.bounding_box()["x"] >= fixed["x"] + fixed["width"]
