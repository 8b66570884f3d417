from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from darwo.ranking.batch import batch_of
from darwo.ranking.decider import Decider
from darwo.ranking.model import Forest, Levels, Prices, Regressor, Strip
from darwo.ranking.parallel import decide_on_every_core
from darwo.ranking.profile import ladder, profiles
from darwo.ranking.slate_options import slate_options
from tests.ranking import oracle

PRICES = Prices(purchase=2.0, organic=0.5)
WORTH = np.array([0, 1 - PRICES.organic, PRICES.purchase, PRICES.organic, 0])


def proposing(weight):
    return Regressor(Levels(), Forest(depth=1, feature=[0], threshold=[0.0], leaf=[weight] * 2))


RULES = [
    {},
    {"fixed_weight": 0.0},
    {"prices": PRICES},
    {"prices": PRICES, "bonus_weights": (2.0,), "purchase_floor": 0.8},
    {"prices": PRICES, "regressor": proposing(1.3), "tolerance": 0.001},
    {"regressor": proposing(-4.0)},
]


def decide(candidates, ids=None, **rule):
    ids = ids or [f"{i:03}" for i in range(len(candidates[0]))]
    decision = Decider(oracle.model_with(**rule)).decide(ids, *candidates)
    return decision, oracle.measure(*candidates, [ids.index(item) for item in decision.slate])


@given(oracle.candidates, oracle.budgets, st.sampled_from(RULES), st.randoms())
def test_the_slate_is_the_top_at_its_terms_in_any_row_order(candidates, budget, rule, random):
    order = random.sample(range(len(candidates[0])), len(candidates[0]))
    ids = [str(i) for i in order]
    decision, (kl, *_) = decide(candidates, ids, kl_budget=budget, **rule)
    expected = oracle.top(*candidates, decision.weight, decision.bonus, ids)
    assert decision.slate == [ids[i] for i in expected]
    assert decision.kl == pytest.approx(kl, abs=1e-12)
    assert decision.within_budget == (decision.kl <= budget)
    shuffled = [column[order] for column in candidates]
    assert decide(shuffled, [ids[i] for i in order], kl_budget=budget, **rule)[0] == decision


@given(st.lists(oracle.candidates, min_size=1, max_size=5), st.sampled_from(RULES))
def test_many_at_once_equal_one_at_a_time(lists, rule):
    rng = np.random.default_rng(0)
    batch = oracle.impressions_of(lists, rng)
    batch = replace(batch, quality=rng.choice([0.1, 0.5, 0.9, np.nan], len(batch.ptr)))
    model = oracle.model_with(thresholds={"quality": 0.5, "UK": 0.8}, kl_budget=0.05, **rule)
    decider = Decider(model, "3")
    for i, row in enumerate(decider.decide_many(batch).to_table().to_pylist()):
        one = batch.take(np.array([i]))
        context = one.quality, one.marketplace[0].as_py()
        alone = decider.decide(one.item_id.to_pylist(), *one.numbers[:3], None, *context)
        assert row == {"impression_id": str(i), **msgspec.structs.asdict(alone)}


@given(oracle.candidates, oracle.budgets)
def test_priced_finds_the_most_value_within_the_budget(candidates, budget):
    _, measured = decide(candidates, kl_budget=budget, prices=PRICES)
    slates = oracle.every_slate(*candidates)
    for slate in slates[slates[:, 0] <= budget]:
        assert WORTH @ measured >= WORTH @ slate - 1e-12


@given(oracle.candidates, oracle.budgets, st.sampled_from([0, 0.9, 1]))
def test_bonus_always_keeps_its_guards_and_finds_the_best_bonus(candidates, budget, floor):
    price, ptr, ad_rate = candidates
    rule = {"prices": PRICES, "bonus_weights": (2.0,), "purchase_floor": floor}
    decision, measured = decide(candidates, kl_budget=budget, **rule)
    least = floor * oracle.measure(*candidates, np.argsort(-ptr)[:6])[2]
    assert decision.within_budget
    assert measured[2] >= least - 1e-12
    for bonus in oracle.between_crossings(ptr * price * (0.13 + 2 * ad_rate), ptr, 1e6):
        slate = oracle.measure(*candidates, oracle.top(*candidates, 2.0, bonus))
        if slate[0] <= budget and slate[2] >= least:
            assert WORTH @ measured >= WORTH @ slate - 1e-12


@given(oracle.without_ties, oracle.budgets)
def test_a_proposal_is_kept_only_if_it_passes_the_check(candidates, budget):
    rule = {"kl_budget": budget, "prices": PRICES}
    decision, measured = decide(candidates, **rule, regressor=proposing(1.3), tolerance=0.01)
    current = oracle.measure(*candidates, oracle.top(*candidates, 0.25))
    if decision.source == "regressor":
        assert (decision.weight, decision.within_budget) == (1.3, True)
        assert current[0] > budget or WORTH @ measured >= WORTH @ current - 1e-12
    else:
        assert decision == decide(candidates, **rule)[0]


def test_the_filter_can_leave_no_candidates():
    decider = Decider(oracle.model_with(thresholds={"quality": 0.5}, kl_budget=0.1))
    decision = decider.decide(["a"], *np.full((3, 1), 0.1), quality=np.array([0.4]))
    assert (decision.slate, decision.weight, decision.source) == ([], 0.25, "fixed")


def test_a_candidates_own_fee_rate_counts():
    decider = Decider(oracle.model_with(kl_budget=0.1, fixed_weight=0.25))
    fee_rate = np.array([0.1, np.nan, 0.2])
    assert decider.decide("abc", *np.full((3, 3), 0.1), fee_rate).slate == ["c", "b", "a"]


def test_a_change_of_currency_changes_no_slate():
    dollars = oracle.random_impressions(200)
    rates = {"US": 1.0, "UK": 1 / 128}
    placement = msgspec.structs.replace(oracle.PLACEMENT, currency_rates=rates)
    own_rates = np.array([rates.get(name, 1.0) for name in dollars.marketplace.to_pylist()])
    mixed = replace(dollars, price=dollars.price / own_rates[dollars.owners])
    rule = {"kl_budget": 0.1, "prices": PRICES, "bonus_weights": (2.0,)}
    expected = Decider(oracle.model_with(**rule)).decide_many(dollars)
    found = Decider(oracle.model_with(placement, **rule)).decide_many(mixed)
    assert (found.slate == expected.slate).all()
    assert found.earnings == pytest.approx(expected.earnings)
    unstamped = profiles(dollars, oracle.PLACEMENT)[:, :-1]
    assert profiles(mixed, placement)[:, :-1] == pytest.approx(unstamped)


@given(oracle.without_ties)
def test_options_and_profiles_hold_the_slates_of_the_brute_force(candidates):
    batch = oracle.impressions_of([candidates], np.random.default_rng(0))
    options, slates = (
        slate_options(batch_of(oracle.model_with(kl_budget=0), batch)),
        oracle.every_slate(*candidates),
    )
    distinct = slates[np.r_[True, np.diff(slates, axis=0).any(axis=1)]]
    assert np.column_stack([options.kl, options.earnings]) == pytest.approx(distinct, abs=1e-12)
    rungs = [oracle.top(*candidates, weight) for weight in ladder(oracle.PLACEMENT)]
    _, ad, sold, total, _ = np.transpose([oracle.measure(*candidates, slate) for slate in rungs])
    response = np.column_stack([ad, sold, total - ad]).ravel()
    assert profiles(batch, oracle.PLACEMENT)[0, 16:-1] == pytest.approx(response)


def test_parts_on_several_cores_equal_the_whole_though_their_slots_differ(monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 3)
    whole = oracle.random_impressions(3001, largest=12)
    whole = replace(whole, placement=pa.array(["narrow"] * 1500 + [""] * 1501))
    model = oracle.model_with(kl_budget=0.05, prices=PRICES)
    model = msgspec.structs.replace(model, strips={"narrow": Strip((1.0, 0.5), 0.25)})
    slots = np.random.default_rng(0).integers(1, 8, len(whole))
    parts, one = decide_on_every_core(model, whole, slots), Decider(model).decide_many(whole, slots)
    assert parts.to_table() == one.to_table()
    assert (parts.slate == one.slate).all()
    assert (parts.earnings == one.earnings).all()
