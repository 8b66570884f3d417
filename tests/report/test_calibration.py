"""Where ptr is wrong, in markets whose truth is known. Their slots are steeper than is assumed."""

from dataclasses import replace

import numpy as np
import pytest

from darwo.evaluation.shown_ads import ShownAds
from darwo.ranking.shown import shown_slates
from darwo.report.calibration import all_candidates, calibration
from darwo.settings.schema import Settings
from darwo.tables.frame import impressions_from_frame
from darwo.training.dataset import load_dataset
from tests.projects import plain_model
from tests.report.logs import market


def shown_ads(log):
    impressions = impressions_from_frame(log, Settings())
    slates = shown_slates(impressions, np.full(len(impressions), 6))
    return ShownAds.of(plain_model(), impressions, slates)


def test_an_exact_ptr_is_not_called_wrong_and_intervals_hold_it():
    ads, rng = shown_ads(market(4000)), np.random.default_rng(0)
    weight = rng.choice([1, 10], len(ads)).astype(np.float32)
    found = []
    for _ in range(60):
        bought = rng.random(len(ads)) < 0.7 * ads.ptr / (ads.slot + 1)
        again = replace(ads, purchased=bought.astype(np.float32), weight=weight)
        found.append(calibration(again, plain_model()))
    assert sum(bool(one.errors) for one in found) <= 1
    bins = [bin for one in found for feature in one.features for bin in feature.bins]
    assert 0.93 < np.mean([one.low < 1 < one.high for one in bins]) < 0.995


def test_an_error_by_ad_rate_is_sized_named_and_matched_by_the_correction():
    log = market(20_000, truth=lambda ad_rate, price, ptr: ptr * (ad_rate / 0.1) ** -0.4)
    dataset = load_dataset(log, Settings())
    (wrong,) = calibration(dataset.ads, dataset.baseline).errors
    rates, observed, corrected = np.log(
        [(b.typical, b.observed, b.corrected) for b in wrong.bins]
    ).T
    assert wrong.feature == "ad_rate"
    assert np.polyfit(rates, observed, 1)[0] == pytest.approx(-0.4, abs=0.07)
    assert corrected == pytest.approx(observed, abs=0.1)
    assert wrong.in_words().startswith("Ads with an ad rate near 1")


def test_where_all_could_be_bought_a_bend_shows_and_unknown_outcomes_are_skipped():
    log = market(2000).drop(columns="position")
    bought = np.random.default_rng(1).random(len(log)) < 0.05 * (log.ptr / 0.05) ** 0.5
    log["purchased"] = np.where(log.index % 4, bought, np.nan)
    ads = all_candidates(plain_model(), impressions_from_frame(log, Settings()))
    found = calibration(ads, plain_model())
    assert (found.purchases, found.by_slot) == (log.purchased.sum(), False)
    by_ptr = found.features[-1]
    assert by_ptr.is_wrong
    assert by_ptr.bins[0].low > 1 > by_ptr.bins[-1].high


def test_few_purchases_say_nothing_and_one_ad_rate_is_one_bin():
    assert calibration(shown_ads(market(50)), plain_model()) is None
    found = calibration(shown_ads(market(1000).assign(ad_rate=0.05)), plain_model())
    assert [one.observed for one in found.features[0].bins] == pytest.approx([1])
