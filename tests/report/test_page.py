"""The report in a real browser."""

import shutil
from pathlib import Path

import pytest

import darwo
from darwo.project import Project
from darwo.ranking.model import Rule
from darwo.training.policies import POLICIES
from tests.projects import plain_model, register
from tests.report.logs import market

NAMES = ["<b>x</b>", "$x^$", "{{ 7 * 7 }}", "<script>alert(1)</script>", "long" * 60]
NAMES += ["Telecommunications", "home-and-garden-12"]
BROKEN_WORDS = """() => {
    const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        const text = texts.currentNode;
        if (!text.parentElement.closest("table, time, code")) continue;
        for (const word of text.data.matchAll(/\\S+/g)) {
            const range = document.createRange();
            range.setStart(text, word.index);
            range.setEnd(text, word.index + word[0].length);
            const lines = new Set([...range.getClientRects()].map(box => box.top));
            if (lines.size > 1 && word[0].length < 30) broken.push(word[0]);
        }
    }
    return broken;
}"""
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
    log["category"] = log["marketplace"] = [NAMES[n // 2 % len(NAMES)] for n in log.impression_id]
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


@pytest.fixture(scope="module")
def evaluated(compared):
    folder = Path(compared.report).parent
    log, rule = folder / "<u>log & co.parquet", Rule(0.1, fixed_weight=1.0)
    version = register(Project.open(folder), plain_model(rule))
    return darwo.evaluate(log, model=version, project=folder)


@pytest.mark.parametrize("width", [1280, 700, 360, 320])
def test_neither_report_breaks_a_name_or_a_date(browser, compared, evaluated, width):
    page = browser.new_page(viewport={"width": width, "height": 800})
    for result in (compared, evaluated):
        page.goto(Path(result.report).as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
        assert page.evaluate(BROKEN_WORDS) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_result_fits_a_narrow_notebook_cell(browser, compared):
    page = browser.new_page(viewport={"width": 400, "height": 800})
    page.set_content(compared._repr_html_())
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    table = page.locator("pre", has_text="Gate").first
    one_line = page.locator("pre", has_text="Against it").first.bounding_box()["height"] / 2
    assert table.bounding_box()["height"] <= (len(POLICIES) + 2) * one_line
