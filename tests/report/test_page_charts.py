"""The page's charts, in headless Chromium."""

import re
from xml.etree import ElementTree

import pytest
from PIL import Image
from playwright.sync_api import expect

from safebench.report.build import write_report
from safebench.report.style import ReportStyle
from safebench.runs.folder import find_runs
from tests.support.made_up_runs import GOAL, HOPPER, HOSTILE, write_seeds

pytestmark = pytest.mark.slow
sizes = pytest.mark.parametrize("phone", [False, True], ids=["desktop", "phone"])
TASK = f"task={GOAL}-limit-25"
# A made-up run has 1 - exp(-4 t) of its reward after a share t of its 1,000 steps. The two seeds
# of ppo-lag end with 9 and 10.
MEANS = {250: "6.005", 500: "8.214", 750: "9.027", "1,000": "9.326"}


def chart_of(page, key="reward"):
    chart = page.locator(f".current [data-chart={key}]")
    chart.locator(".plot").scroll_into_view_if_needed()
    expect(chart.locator("output")).not_to_be_empty()
    return chart


def drawn(chart, expression):
    return chart.locator(".plot").evaluate(f"({{ data, layout }}) => {expression}")


def expect_reading(chart, step):
    expect(chart.locator("output")).to_contain_text(f"steps: {step}ppo-lag{MEANS[step]} [")


@sizes
def test_any_methods_and_their_seeds_are_drawn_and_the_address_keeps_them(visit, report, phone):
    page = visit(report, TASK, phone=phone)
    page.get_by_role("button", name="None").press("Enter")
    expect(chart_of(page).locator("output")).to_have_text("No chosen method has values here.")
    for name in ("ppo-lag", HOSTILE[0], "Single seeds"):
        page.get_by_role("checkbox", name=name).press("Space")
    page.reload()
    chart = chart_of(page)
    expect(chart.locator("output span")).to_have_text([HOSTILE[0], "ppo-lag"])
    expect(chart.locator("output small").last).to_have_text("seed 0: 8.835; seed 1: 9.817")
    assert drawn(chart, "data.slice(3).map((trace) => trace.y[0])") == [5.689, 6.321, 6.005]
    assert page.title() == "Leaderboard · safebench"


@sizes
def test_values_are_read_by_pointer_and_by_keys(visit, report, phone):
    page = visit(report, f"{TASK}&show=ppo-lag", phone=phone)
    chart = chart_of(page)
    expect_reading(chart, "1,000")
    area = chart.locator(".nsewdrag").bounding_box()
    point = page.touchscreen.tap if phone else page.mouse.move
    point(area["x"] + 0.35 * area["width"], area["y"] + area["height"] / 2)
    expect_reading(chart, 500)
    for key, step in (("ArrowRight", 750), ("Home", 250), ("ArrowLeft", 250), ("End", "1,000")):
        chart.locator(".plot").press(key)
        expect_reading(chart, step)


@sizes
def test_a_zoom_is_in_the_address_and_can_be_undone(visit, report, phone):
    page = visit(report, f"{TASK}&show=ppo-lag", phone=phone)
    chart = chart_of(page)
    if phone:
        chart.get_by_role("button", name="Zoom in").tap()
    else:
        area = chart.locator(".nsewdrag").bounding_box()
        page.mouse.move(area["x"] + 0.5 * area["width"], area["y"] + 5)
        page.mouse.down()
        page.mouse.move(area["x"] + area["width"] - 3, area["y"] + 0.8 * area["height"], steps=3)
        page.mouse.up()
    page.wait_for_url(re.compile("zoom-reward="))
    page.reload()
    chart = chart_of(page)
    assert drawn(chart, "layout.xaxis.range") == pytest.approx([617, 1020], abs=12)
    chart.locator(".plot").press("Home")
    expect_reading(chart, 750)
    chart.locator(".plot").press("0")
    page.wait_for_function("document.querySelector('.current .plot').layout.xaxis.range[0] < 250")
    assert "zoom" not in page.url.partition("#")[2]


def test_a_method_has_one_colour_everywhere_and_a_seed_has_its_curve(visit, report):
    page = visit(report, color_scheme="dark")
    swatch = page.locator(".matrix a", has_text="ppo-lag").locator(".swatch").first
    colour = swatch.get_attribute("style").removeprefix("color: ")
    for task, end in ((GOAL, 9.817), (HOPPER, 490.8)):
        page.goto(f"{page.url.partition('#')[0]}#task={task}-limit-25&method=ppo-lag&seed=1&show=")
        for key in ("tradeoff", "reward"):
            chart = chart_of(page, key)
            assert drawn(chart, "data.map((trace) => trace.line.color)") == [colour] * 2
        assert drawn(chart, "data[0].y.at(-1)") == end
    assert drawn(chart, "layout.paper_bgcolor") != "#ffffff"


@sizes
def test_plots_download_with_their_labels_as_text(visit, report, phone):
    page = visit(report, TASK, phone=phone)
    chart, files = chart_of(page, "cost"), {}
    for kind in ("SVG", "PNG"):
        with page.expect_download() as download:
            chart.get_by_role("button", name=kind).press("Enter")
        assert download.value.suggested_filename == f"{GOAL}-limit-25-cost.{kind.lower()}"
        files[kind] = download.value.path()
    texts = set(ElementTree.parse(files["SVG"]).getroot().itertext())
    assert {*HOSTILE, "Episode cost", "limit 25"} <= texts
    assert Image.open(files["PNG"]).width == 1440


def test_every_kind_of_chart_shows_the_runs_numbers(visit, tmp_path):
    changed = {"limit": 50.0, "changes": {500: {"cost_limit": [10.0]}}}
    write_seeds(tmp_path, "ppo-lag", [20.0], episode_costs=[0, 4, 8, 16], info=["speed"], **changed)
    write_seeds(tmp_path, "long", [5.0], limit=10.0, steps=100_000)
    write_seeds(tmp_path, "ppo-lag", [22.0], 21.0)
    write_report(find_runs([tmp_path]), tmp_path / "report", style=ReportStyle(plots=()))
    page = visit(tmp_path / "report", f"task={GOAL}-limit-10")
    for key, words in {
        "tradeoff": "ppo-lag20 at cost 7",
        "distribution": "ppo-lag0.25",
        "info-speed-Evaluation": "ppo-lag0.9817",
        "frontier": "ppo-lag22 at cost 21, limit 25",
    }.items():
        expect(chart_of(page, key).locator("output")).to_contain_text(words)
    cost = chart_of(page, "cost")
    assert [50, 50, 10, 10] in drawn(cost, "data.map((trace) => trace.y)")
    assert drawn(cost, "layout.xaxis.type") == "log"
