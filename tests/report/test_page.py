"""The report in a real browser."""

import shutil
from pathlib import Path

import pytest

import darwo
from darwo.training.policies import POLICIES
from tests.report.logs import market

NAMES = ["<b>x</b>", "$x^$", "{{ 7 * 7 }}", "<script>alert(1)</script>", "long" * 60]
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def compared(tmp_path_factory, empty_folder):
    folder = tmp_path_factory.mktemp("page")
    shutil.copytree(empty_folder, folder, dirs_exist_ok=True)
    log = market(1500, placements={"<i>strip": (6, 0.25), "search": (3, 0.6)})
    log["category"] = log["marketplace"] = [NAMES[n // 2 % 5] for n in log.impression_id]
    log.to_parquet(folder / "<u>log & co.parquet")
    settings = 'purchase_margin = 10\nrevenue_margin = 10\ncurrency = "<b>kr"'
    (folder / "darwo.toml").write_text(settings)
    return darwo.compare(folder / "<u>log & co.parquet", project=folder)


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_is_whole_fits_the_window_and_keeps_text_as_text(browser, compared, width):
    report_url = Path(compared.report).as_uri()
    page, fetched, complaints = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(report_url)

    assert [url for url in fetched if not url.startswith("data:")] == [report_url]
    assert not complaints
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.inner_text("h1").startswith("Ship the")
    assert page.locator("#command").bounding_box()["y"] < 800
    assert page.inner_text("#command") == compared.verdict.command

    policies = page.locator("#policies tbody th").all_inner_texts()
    assert [text.split()[0] for text in policies] == list(POLICIES)
    charts = page.evaluate("[...document.images].map(one => one.naturalWidth > 0 && !!one.alt)")
    assert charts == [True] * 11

    for table in ("#categories", "#marketplaces"):
        assert set(page.locator(f"{table} bdi").all_inner_texts()) == set(NAMES)
    assert page.locator("b, i, u, script").count() == 0
    assert "in <b>kr" in page.inner_text("#amounts")
    for table in ("#policies", "#objectives", "#marketplaces", "#categories"):
        gmv = page.locator(f"{table} th", has_text="GMV").first.bounding_box()
        assert gmv["x"] + gmv["width"] <= width
