import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from safebench.report.build import write_report
from safebench.runs.folder import encode, find_runs
from tests.support.made_up_runs import GOAL, HOPPER, HOSTILE, NOTE, write_run, write_seeds


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    """The folder of a report on two tasks, with a failed run and labels that look like markup."""
    root = tmp_path_factory.mktemp("runs")
    for task, scale, most in ((GOAL, 1, 100.0), (HOPPER, 50, 1000.0)):
        write_seeds(root, "ppo-lag", [9 * scale, 10 * scale], [10.0, 11.0], task=task)
        write_seeds(root, "ppo", [most, most + 1], [60.0, 61.0], task=task)
    for index, label in enumerate(HOSTILE):
        settings = {"note": label}
        write_seeds(root, f"m{index}", [20.0 + index] * 2, 5.0, label=label, settings=settings)
    (noted, _) = write_seeds(root, "noted", [1.0, 2.0], 5.0, feasible=(1, 1, 1, 0))
    noted.record_file.write_bytes(encode(noted.record().model_copy(update={"notes": [NOTE]})))
    write_run(root / "<b>failed", algorithm="cpo", status="failed")
    out = tmp_path_factory.mktemp("report")
    write_report(find_runs([root]), out, published=True)
    return out


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), "")
    if not chromium:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report's page, alone in a folder and offline. It may raise and fetch nothing."""
    contexts, faults = [], []

    def open_page(report, place="", *, phone=False, **options):
        (tmp_path / "sent").mkdir(exist_ok=True)
        address = shutil.copy(report / "index.html", tmp_path / "sent/index.html").as_uri()
        size = {"width": 360, "height": 740} if phone else {"width": 1300, "height": 900}
        context = browser.new_context(
            offline=True, viewport=size, has_touch=phone, is_mobile=phone, **options
        )
        contexts.append(context)
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        page, own = context.new_page(), (address, "data:", "blob:")
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("request", lambda r: r.url.startswith(own) or faults.append(r.url))
        page.goto(f"{address}#{place}")
        return page

    expect.set_options(timeout=60_000)
    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
