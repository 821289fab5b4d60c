"""The page's views and tables, in headless Chromium."""

import csv

import pytest
from playwright.sync_api import expect

from safebench.common.text import slug
from tests.support.made_up_runs import GOAL, HOPPER, HOSTILE, NOTE

TASK = f"task={GOAL}-limit-25"
RANKED = [*HOSTILE[::-1], "ppo-lag", "noted", "ppo", "cpo"]
sizes = pytest.mark.parametrize(
    "phone", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["desktop", "phone"]
)


def names_in(page):
    return page.locator(".current .sortable").first.locator(".name")


def row_of(page, name):
    return page.locator(".current tr:visible", has=page.get_by_text(name, exact=True)).first


def test_it_opens_on_methods_by_tasks_and_labels_stay_text(visit, report):
    page = visit(report)
    assert page.title() == "Leaderboard · safebench"
    expect(page.locator("h2:visible")).to_have_text(["Methods by tasks"])
    rows = [" ".join(text.split()) for text in page.locator(".matrix tr").all_inner_texts()]
    assert rows[:2] == [
        "Task PointGoal1 1k steps",
        f"Leader {HOSTILE[3]} leads, no clear winner Reward 23 ± 0",
    ]
    assert "Best published 21.45 / 19.17 OmniSafe's SACLag at 3M steps, no action repeat" in rows
    assert {"Leader ppo-lag wins Reward 475 ± 318", "ppo 1000 ± 6 Cost 60.5 unsafe"} <= set(rows)
    assert set(HOSTILE) <= set(page.locator(".matrix .name").all_text_contents())
    page.get_by_role("link", name="1 left out").click()
    expect(page.locator(".current")).to_contain_text("<b>failed: failed: RunError")


@pytest.mark.slow
@sizes
def test_keys_lead_to_a_task_a_method_and_a_seed_and_back(visit, report, phone):
    page = visit(report, phone=phone)
    page.get_by_role("link", name="HopperVelocity").press("Enter")
    expect(page.locator("h2:focus")).to_have_text(f"{HOPPER}, cost limit 25")
    page.get_by_role("link", name="ppo-lag").press("Enter")
    expect(page.locator("h3:focus")).to_have_text("ppo-lag")
    page.get_by_role("link", name="Seed 1").press("Enter")
    expect(page.locator("h3:focus")).to_have_text("Curves")
    assert page.url.endswith(f"#task={HOPPER}-limit-25&method=ppo-lag&seed=1")
    page.go_back()
    page.get_by_role("link", name="This method on every task").press("Enter")
    expect(page.locator(".current .tasks a")).to_have_text(
        ["HopperVelocity, limit 25", "PointGoal1, limit 25"]
    )
    page.get_by_label("Go to a task").select_option(label="PointGoal1, limit 25")
    expect(names_in(page)).to_have_text(RANKED)


@pytest.mark.slow
@sizes
def test_columns_sort_as_numbers_and_the_address_keeps_the_order(visit, report, phone):
    page = visit(report, TASK, phone=phone)
    rising = ["noted", "ppo-lag", *HOSTILE, "ppo"]
    for order in (rising, rising[::-1]):
        page.get_by_role("button", name="Reward", exact=False).first.press("Enter")
        expect(names_in(page)).to_have_text([*order, "cpo"])
    page.get_by_role("link", name="noted").click()
    page.reload()
    expect(names_in(page)).to_have_text([*rising[::-1], "cpo"])
    expect(page.locator(".row:visible h3")).to_have_text("noted")


@pytest.mark.slow
def test_an_address_that_names_nothing_opens_the_overview(visit, report):
    page = visit(report, "task=gone&method=%22]%3Cb%3E&sort=x,99,up&zoom-reward=a")
    expect(page.locator("h2:visible")).to_have_text(["Methods by tasks"])


def test_without_scripts_every_table_reads_and_a_row_opens(visit, report):
    page = visit(report, java_script_enabled=False)
    assert page.locator(".sortable:visible").count() == page.locator(".sortable").count() == 6
    assert (
        page.locator(".sortable", has_text="noted").first.locator(".name").all_inner_texts()
        == RANKED
    )
    assert page.locator(".scripted:visible, .row:visible").count() == 0
    page.locator(".sortable").get_by_role("link", name=HOSTILE[1]).press("Enter")
    assert "safebench reproduce ./row005/seed1" in page.locator(".row:visible").inner_text()


@pytest.mark.slow
@sizes
def test_terms_are_explained_where_they_stand_and_notes_reach_their_row(visit, report, phone):
    page = visit(report, TASK, phone=phone)
    if phone:
        page.get_by_label("All columns").locator("visible=true").first.check()
    row = row_of(page, "noted")
    expect(row.locator(".safe")).to_have_text("safe")
    for term, words in {
        page.get_by_role("button", name="fast engine"): "the original Safety-Gymnasium",
        page.get_by_role("button", name="best policy"): "The last is the one that training ended",
        page.get_by_role("button", name="greedy actions"): "most likely",
        page.get_by_role("button", name="Explain Verdict"): "upper bound",
        row.get_by_role("button", name="never"): "A safe row can say never",
    }.items():
        term.tap() if phone else term.press("Enter")
        expect(page.locator("[popover]:visible")).to_contain_text(words)
        expect(page.locator("[popover]:visible")).to_be_in_viewport(ratio=0.99)
        page.keyboard.press("Escape")
    mark = row.locator("sup").inner_text().split(",")[-1]
    expect(page.locator(".current .table .note", has_text=NOTE)).to_have_text(
        f"{mark} Seed 0: {NOTE}"
    )


@pytest.mark.slow
@sizes
def test_tables_download_from_the_page_alone(visit, report, phone):
    page = visit(report, TASK, phone=phone)

    def downloaded(kind):
        with page.expect_download() as download:
            page.get_by_role("link", name=kind).first.press("Enter")
        return download.value.suggested_filename, download.value.path().read_text("utf-8")

    name, text = downloaded("LaTeX")
    assert text == (report / "tables" / name).read_text()
    rows = list(csv.DictReader(downloaded("CSV")[1].splitlines()))
    assert [row["label"].removeprefix("'") for row in rows] == RANKED
    assert (rows[0]["reward"], rows[2]["label"]) == ("23.0", "'=SUM(A1:A9)")


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_phone_shows_the_answer_without_scrolling_sideways(visit, report, scheme):
    page = visit(report, phone=True, color_scheme=scheme)
    for place in ("", TASK, f"{TASK}&method={slug(HOSTILE[0])}", "method=ppo-lag"):
        page.goto(f"{page.url.partition('#')[0]}#{place}")
        expect(page.locator(".view.current")).to_have_id(place.partition("&")[0] or "view=overview")
        table = page.locator(".current table:visible").first
        titles = " ".join(table.locator("th:visible").all_inner_texts())
        assert all(title in titles for title in ("Reward", "Cost", "Verdict"))
        boxes = [each.bounding_box() for each in page.locator(".current table:visible").all()]
        assert max(box["x"] + box["width"] for box in boxes) <= 360
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (paper == "rgb(255, 255, 255)") == (scheme == "light")
