"""What BentoML's users expect: its client, its pages and its metrics."""

import shutil

import bentoml
import pytest
import schemathesis
from hypothesis import given, settings
from playwright.sync_api import expect, sync_playwright
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from tests.serving.harness import PATIENCE, as_rows, changed, impression

PATHS = ("/rerank", "/weight", "/rerank_batch")


def test_bentomls_client_calls_every_endpoint(service):
    body = changed(
        impression(size=2, category=None, seed_item_id=7, placement="item", slots=1),
        quality=[None, 0.5],
    )
    expected = service.ask("/rerank", body)
    with bentoml.SyncHTTPClient(service.url, timeout=PATIENCE) as client:
        assert client.is_ready()
        assert client.rerank(**body) == client.rerank(**as_rows(body)) == expected
        assert client.rerank_batch([body, as_rows(body)]) == {"decisions": [expected] * 2}
        assert client.weight(category="mugs") == service.ask("/weight", {"category": "mugs"})
        with pytest.raises(bentoml.exceptions.BentoMLException, match="ptr"):
            client.rerank(**changed(body, ptr=[0.1, 2]))


@pytest.mark.parametrize("mode", list(GenerationMode))
@pytest.mark.parametrize("path", PATHS)
def test_schemathesis_finds_no_500_and_no_undocumented_answer(service, path, mode):
    operation = schemathesis.openapi.from_url(f"{service.url}/docs.json")[path]["POST"]
    checks = [not_a_server_error, status_code_conformance, response_schema_conformance]

    @given(operation.as_strategy(generation_mode=mode))
    @settings(max_examples=25)
    def call(case):
        case.call_and_validate(base_url=service.url, checks=checks, timeout=PATIENCE)

    call()


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_the_page_runs_each_example_and_loads_nothing_from_elsewhere(service):
    elsewhere = []

    def keep_local(route):
        if route.request.url.startswith(service.url):
            return route.continue_()
        elsewhere.append(route.request.url)
        return route.abort()

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(PATIENCE * 1000)
        page.route("**/*", keep_local)
        page.goto(service.url)
        expect(page.locator(".info .title")).to_be_visible(timeout=PATIENCE * 1000)
        assert page.title() in page.locator(".info .title").inner_text()
        assert page.title().startswith("darwo")
        for path in PATHS:
            block = page.locator(".opblock", has=page.locator(f'[data-path="{path}"]'))
            block.locator(".opblock-summary-control").click()
            block.get_by_role("button", name="Try it out").click()
            block.get_by_role("button", name="Execute").click()
            answer = block.locator(".live-responses-table")
            expect(answer).to_contain_text('"model_version": "1"', timeout=PATIENCE * 1000)
    assert elsewhere == []


def test_metrics_count_what_was_answered(service):
    rerank = {"endpoint": "/rerank", "model_version": "1"}
    series = [
        ("bentoml_service_request_total", {"endpoint": "/rerank", "http_response_code": "400"}),
        ("bentoml_service_request_duration_seconds_count", {"endpoint": "/rerank"}),
        ("darwo_decisions_total", rerank | {"source": "search"}),
        ("darwo_budget_breaches_total", rerank),
        ("darwo_weight_sum", rerank),
        ("darwo_weight_bucket", rerank | {"le": "1.0"}),
    ]
    before = [service.metric(name, **labels) for name, labels in series]
    answers = [service.ask("/rerank", impression(seed, size=8)) for seed in range(60)]
    service.send_json("/rerank", {})
    after = [service.metric(name, **labels) for name, labels in series]
    assert [new - old for old, new in zip(before, after, strict=True)] == pytest.approx(
        [
            1,
            61,
            sum(answer["source"] == "search" for answer in answers),
            sum(not answer["within_budget"] for answer in answers),
            sum(answer["weight"] for answer in answers),
            sum(answer["weight"] <= 1 for answer in answers),
        ]
    )
    assert service.metric("darwo_model_workers", model_version="1") == 1


def test_made_up_paths_make_no_series(service):
    service.get("/made-up")
    service.post("/made-up")
    assert "made-up" not in service.get("/metrics").text
