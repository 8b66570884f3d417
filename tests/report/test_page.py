"""The report in a real browser."""

import shutil

import pyarrow as pa
import pytest

from darwo.report.comparison import Backtest
from darwo.report.page import render
from darwo.report.report import build_report
from darwo.settings.schema import Settings
from darwo.simulation.traffic import simulate
from darwo.training.dataset import load_dataset
from darwo.training.policies import POLICIES

NAMES = ["<b>x</b>", "$x^$", "{{ 7 * 7 }}", "<script>alert(1)</script>", "long" * 60]
COMMAND = "darwo train '<i>log</i> & co.csv'"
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
def report_url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    log = pa.concat_tables(simulate(900, market="long-tail")).to_pandas()
    log["category"] = log["marketplace"] = [NAMES[int(seed) % 5] for seed in log.seed_item_id]
    log.to_parquet(folder / "log.parquet")
    settings = Settings(purchase_margin=10, revenue_margin=10)
    backtest = Backtest(load_dataset(str(folder / "log.parquet"), settings), settings)
    page = render(build_report(backtest, lambda policy: COMMAND), "<u>log</u>.csv")
    (folder / "report.html").write_text(page, "utf-8")
    return (folder / "report.html").as_uri()


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_is_whole_fits_the_window_and_keeps_text_as_text(browser, report_url, width):
    page, fetched, complaints = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("request", lambda request: fetched.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(report_url)

    assert [url for url in fetched if not url.startswith("data:")] == [report_url]
    assert not complaints
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.inner_text("h1").startswith("Ship the")
    assert page.locator("#command").bounding_box()["y"] < 800
    assert page.inner_text("#command") == COMMAND

    policies = page.locator("#policies tbody th").all_inner_texts()
    assert [text.split()[0] for text in policies] == list(POLICIES)
    charts = page.evaluate("[...document.images].map(one => one.naturalWidth > 0 && !!one.alt)")
    assert charts == [True] * 10

    for table in ("#categories", "#marketplaces"):
        assert set(page.locator(f"{table} bdi").all_inner_texts()) == set(NAMES)
    assert page.locator("b, i, u, script").count() == 0
