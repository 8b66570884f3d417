"""What the three endpoints answer, and that Python answers the same."""

import math

import msgspec
import numpy as np
import pandas as pd
import pytest

from darwo import InputError, Ranker
from darwo.ranking.aggregates import AGGREGATE_NAMES, aggregates
from darwo.ranking.model import Strip
from darwo.settings.schema import Settings
from tests.projects import plain_model
from tests.serving.harness import as_rows, changed, impression

BODY = impression(size=3)
NUMBERS = ("price", "ptr", "ad_rate")
FEATURES = dict(
    zip(
        AGGREGATE_NAMES,
        aggregates(*(np.array(impression()["candidates"][n]) for n in NUMBERS)).tolist(),
        strict=True,
    )
)
BAD_IMPRESSIONS = [
    *[
        (changed(BODY, **{name: [0.1, value, 0.1]}), name)
        for name in (*NUMBERS, "fee_rate", "quality")
        for value in (math.nan, math.inf, -math.inf, "0.1", [0.1])
    ],
    *[(changed(BODY, **{name: [0.1, 1.5, 0.1]}), name) for name in ("ptr", "ad_rate", "fee_rate")],
    *[(changed(BODY, **{name: [0.1, -0.1, 0.1]}), name) for name in (*NUMBERS, "fee_rate")],
    *[(changed(BODY, **{name: [0.1, None, 0.1]}), name) for name in NUMBERS],
    (changed(BODY, price=[1, 1e308, 1]), "price"),
    (changed(BODY, price=[1, 10**400, 1]), "price"),
    *[
        (changed(BODY, item_id=ids), "item_id")
        for ids in (
            ["a", "b", "a"],
            ["7", 7, "b"],
            [7, 8, 7],
            ["a", "", "b"],
            [1, 2.0, 3],
            [True, 2, 3],
        )
    ],
    (BODY | {"marketplace": ["US"]}, "marketplace"),
    (BODY | {"unit_id": "u" * 1001}, "unit_id"),
    (BODY | {"placement": 1.5}, "placement"),
    *[(BODY | {"slots": slots}, "slots") for slots in (0, 101, 2.5, "3", True)],
]
BAD_SHAPES = [
    *[(changed(BODY, **{name: [0.1, 0.1]}), name) for name in (*NUMBERS, "fee_rate", "quality")],
    (changed(BODY, quality=[]), "quality"),
    (changed(BODY, price=9.5), "price"),
    (changed(BODY, item_id="abc"), "item_id"),
    ({"candidates": {"item_id": ["a"], "price": [1], "ptr": [0.1]}}, "ad_rate"),
    ({"candidates": [{"item_id": "a", "price": 1, "ad_rate": 0.1}]}, "ptr"),
    ({"candidates": None}, "candidates"),
    ({}, "candidates"),
    ([], "object"),
]
BAD = [*BAD_IMPRESSIONS, *((as_rows(body), name) for body, name in BAD_IMPRESSIONS), *BAD_SHAPES]


def test_slate_is_the_top_six_at_the_answered_weight(service):
    for seed in range(30):
        body = impression(seed)
        answer = service.ask("/rerank", body)
        price, ptr, ad_rate = (np.array(body["candidates"][name]) for name in NUMBERS)
        top = np.argsort(-ptr * (price * (0.13 + answer["weight"] * ad_rate) + answer["bonus"]))[:6]
        p, q = np.sort(ptr)[:-7:-1], ptr[top]
        assert answer["slate"] == [body["candidates"]["item_id"][row] for row in top]
        assert answer["kl"] == pytest.approx((p / p.sum()) @ np.log(p / p.sum() * q.sum() / q))
        assert (answer["model_version"], answer["arm"], answer["degraded"]) == ("1", None, False)


def test_every_form_and_interface_gives_one_answer(service, ranker):
    bodies = [impression(seed, size) for seed, size in enumerate((0, 1, 5, 40, 300))]
    bodies.append(changed(BODY, fee_rate=[0.5, None, 0], quality=[None, -2, 7]))
    answers = [service.ask("/rerank", body) for body in bodies]
    assert service.ask("/rerank_batch", {"impressions": bodies}) == {"decisions": answers}
    for body, answer in zip(bodies, answers, strict=True):
        columns = body["candidates"]
        arrays = {name: np.array(values) for name, values in columns.items()}
        strided = {name: np.repeat(values, 2)[::2] for name, values in arrays.items()}
        series = {name: pd.Series(values) for name, values in arrays.items()}
        assert service.ask("/rerank", as_rows(body)) == answer
        for form in (columns, arrays, strided, series, pd.DataFrame(arrays)):
            assert msgspec.to_builtins(ranker.rerank(body | {"candidates": form})) == answer
        assert msgspec.to_builtins(ranker.rerank(as_rows(body))) == answer


def test_a_request_may_ask_for_fewer_slots_in_every_interface(service, ranker):
    bodies = [impression(slots=slots) for slots in (1, 3, 6, 100, None)]
    answers = [service.ask("/rerank", body) for body in bodies]
    assert [len(answer["slate"]) for answer in answers] == [1, 3, 6, 6, 6]
    assert service.ask("/rerank_batch", {"impressions": bodies}) == {"decisions": answers}
    assert [msgspec.to_builtins(ranker.rerank(body)) for body in bodies] == answers
    assert service.ask("/weight", {"placement": "item", "slots": 2})["slate"] is None


def test_a_ranker_gives_each_placement_its_own_slots():
    ranker = Ranker(plain_model(strips={"search": Strip((1.0, 0.5), 0.6)}), "1", Settings())
    slates = [ranker.rerank(impression(placement=name)).slate for name in ("search", "item", None)]
    assert list(map(len, slates)) == [2, 6, 6]


def test_a_long_batch_is_answered_in_order(service):
    bodies = [changed(impression(size=1), item_id=[item]) for item in range(6000)]
    decisions = service.ask("/rerank_batch", {"impressions": bodies})["decisions"]
    assert [one["slate"] for one in decisions] == [[str(item)] for item in range(6000)]


def test_score_agrees_with_rerank(ranker):
    bodies = [impression(seed) for seed in range(5)]
    frame = pd.concat(
        pd.DataFrame(body["candidates"]).assign(impression_id=str(i), marketplace="US")
        for i, body in enumerate(bodies)
    )
    scored, decided = ranker.score(frame), [ranker.rerank(body) for body in bodies]
    assert scored["weight"].tolist() == [decision.weight for decision in decided]
    assert list(map(list, scored["slate"])) == [decision.slate for decision in decided]


def test_no_candidates_is_an_empty_slate_at_the_current_weight(service):
    answer = service.ask("/rerank", {"candidates": []})
    assert (answer["slate"], answer["weight"], answer["source"]) == ([], 0.25, "fixed")
    assert service.ask("/rerank_batch", {"impressions": []}) == {"decisions": []}


def test_integer_ids_are_their_digits_and_tie_as_text(service, ranker):
    tied = {"price": [5, 5, 5], "ptr": [0.1] * 3, "ad_rate": [0.1] * 3}
    body = {"seed_item_id": 22423, "candidates": {"item_id": [9, 10**30, "007"], **tied}}
    assert service.ask("/rerank", body)["slate"] == ["007", str(10**30), "9"]
    in_arrays = changed(body, item_id=np.array([9, 10, 8])) | {"seed_item_id": np.int64(22423)}
    assert ranker.rerank(in_arrays).slate == ["10", "8", "9"]


def test_fields_that_darwo_does_not_use_are_ignored(service):
    fuller = changed(BODY, title=["a", "b", "c"]) | {"page": 2}
    expected = service.ask("/rerank", BODY)
    assert service.ask("/rerank", fuller) == service.ask("/rerank", as_rows(fuller)) == expected


def test_bad_impressions_are_refused_by_the_name_of_the_field(service, ranker):
    for body, field in BAD:
        alone = service.send_json("/rerank", body)
        batched = service.send_json("/rerank_batch", {"impressions": [BODY, body]})
        assert (alone.status_code, batched.status_code) == (400, 400), body
        assert field in alone.json()["error"], body
        assert field in batched.json()["error"]
        assert "impressions[1]" in batched.json()["error"]
        with pytest.raises(InputError, match=field):
            ranker.rerank(body)


@pytest.mark.parametrize("path", ["/rerank", "/weight", "/rerank_batch"])
def test_what_is_not_json_is_refused(service, path):
    deep = b'{"x":' + b"[" * 100_000
    for body in (b"", b"{", b"\xff\xfe", b'{"category": "\xff"}', b'{"category": "\\ud800"}', deep):
        assert service.post(path, content=body).status_code == 400
    assert "not JSON" in service.post(path, data={"category": "mugs"}).json()["error"]


def test_the_limit_on_candidates(service, ranker):
    assert len(service.ask("/rerank", impression(size=20_000))["slate"]) == 6
    over = impression(size=20_001)
    for path, body in (("/rerank", as_rows(over)), ("/rerank_batch", {"impressions": [over]})):
        answer = service.send_json(path, body)
        assert (answer.status_code, "20,000" in answer.json()["error"]) == (413, True)
    with pytest.raises(InputError, match="20,000"):
        ranker.rerank(over)


def test_the_limit_on_a_batch(service):
    answer = service.send_json("/rerank_batch", {"impressions": [{"candidates": []}] * 100_001})
    assert (answer.status_code, "100,000" in answer.json()["error"]) == (413, True)


def test_weight_has_no_slate(service):
    for body in ({}, {"features": FEATURES}, {"features": None, "seed_item_id": 5}):
        answer = service.ask("/weight", body)
        assert [answer[name] for name in ("slate", "kl", "within_budget")] == [None] * 3
        assert 0 <= answer["weight"] <= 7
        assert not answer["degraded"]


@pytest.mark.parametrize(
    ("features", "field"),
    [
        ({name: FEATURES[name] for name in AGGREGATE_NAMES if name != "ptr_std"}, "ptr_std"),
        (FEATURES | {"price_max": math.nan}, "price_max"),
        (FEATURES | {"price_mean": math.inf}, "price_mean"),
        (FEATURES | {"ad_rate_max": 6}, "ad_rate_max"),
        (FEATURES | {"recall_size": -1}, "recall_size"),
        (FEATURES | {"ptr_median": None}, "ptr_median"),
        (list(FEATURES.values()), "features"),
    ],
)
def test_partial_or_bad_features_are_refused(service, features, field):
    answer = service.send_json("/weight", {"features": features})
    assert answer.status_code == 400
    assert field in answer.json()["error"]
