"""The page, alone in a folder, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.made_up_runs import GOAL, HOPPER, HOSTILE

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


@pytest.fixture
def page(browser, report, tmp_path):
    address = shutil.copy(report / "index.html", tmp_path / "index.html").as_uri()
    page = browser.new_page(offline=True, viewport={"width": 1300, "height": 900})
    page.set_default_timeout(60_000)
    faults = []
    page.on("pageerror", faults.append)
    page.on("request", lambda r: r.url.startswith((address, "data:")) or faults.append(r.url))
    page.goto(address)
    yield page
    page.close()
    assert faults == []


def board(page, task):
    return page.locator("section", has=page.locator("h2", has_text=task))


def test_it_is_whole_and_labels_stay_text(page):
    assert page.title() == "Leaderboard · safebench"
    assert board(page, GOAL).locator(".open span").all_text_contents()[:4] == HOSTILE[::-1]
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 12
    assert all(widths)
    assert "<b>failed: failed: RunError" in page.locator("#left-out").inner_text()


def test_columns_sort_as_numbers_with_empty_cells_last(page):
    table = board(page, GOAL).locator(".sortable").first
    rising = ["ppo-lag", *HOSTILE, "ppo"]
    for order in (rising, rising[::-1]):
        table.locator("thead").get_by_text("Reward").click()
        assert table.locator(".open span").all_text_contents() == [*order, "cpo"]


def test_the_filter_shows_one_task(page):
    page.get_by_label("Task").first.select_option(label=HOPPER)
    assert (board(page, HOPPER).is_visible(), board(page, GOAL).is_visible()) == (True, False)
    page.get_by_label("Task").first.select_option(label="All tasks")
    assert board(page, GOAL).is_visible()


def test_a_row_opens_by_keyboard_onto_its_runs_settings_and_commands(page):
    row = board(page, GOAL).locator(".sortable > tbody", has_text=HOSTILE[1])
    assert not row.locator(".details").is_visible()
    row.locator(".open").press("Enter")
    text = row.locator(".details").inner_text()
    assert "safebench reproduce ./row005/seed1" in text
    assert f"safebench train --algo m1 --task {GOAL} --cost-limit 25.0" in text
    assert f"note {HOSTILE[1]}" in text


def test_on_a_phone_only_the_tables_scroll_sideways(page):
    page.set_viewport_size({"width": 360, "height": 740})
    row = board(page, GOAL).locator(".sortable > tbody").first
    row.locator(".open").click()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    command = row.locator("pre").last.bounding_box()
    assert 0 <= command["x"] < command["x"] + command["width"] <= 360
