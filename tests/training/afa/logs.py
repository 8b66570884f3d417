"""A log in which slots are often empty, so that a quality filter matters."""

import numpy as np
import pandas as pd


def market_log(impressions=1500, supply=7, seed=0):
    """Ads under a quality of 0.4 are spam."""
    rng = np.random.default_rng(seed)
    owner = np.repeat(np.arange(impressions), 1 + rng.poisson(supply, impressions))
    quality = rng.random(len(owner))
    columns = {
        "impression_id": owner,
        "marketplace": np.array(["US", "US", "UK", "DE"])[owner % 4],
        "item_id": np.arange(len(owner)),
        "price": rng.lognormal(3, 0.5, len(owner)),
        "ptr": np.where(quality < 0.4, 0.004, 0.02) * rng.lognormal(0, 0.2, len(owner)),
        "ad_rate": rng.uniform(0.02, 0.1, len(owner)),
        "quality": quality,
    }
    return pd.DataFrame(columns)


def totals(log, thresholds, slots=6):
    """By brute force, under the default settings: what the ads shown add up to."""
    lowest = log.marketplace.map(thresholds).fillna(thresholds.get("quality", -np.inf))
    ads = log[~(log.quality < lowest)]
    ads = ads.assign(score=ads.ptr * ads.price * (0.13 + 0.25 * ads.ad_rate))
    ads = ads.assign(slot=ads.groupby("impression_id").score.rank(ascending=False))
    ads = ads[ads.slot <= slots]
    weight = ads.get("sample_weight", pd.Series(1.0, ads.index))
    bought, scored = weight * ads.ptr / np.log2(ads.slot + 1), ads.quality.notna()
    return pd.Series(
        {
            "scale": weight.sum(),
            "quality": np.average(ads.quality[scored], weights=weight[scored]),
            "revenue": (bought * ads.price * ads.ad_rate).sum(),
            "ptr": np.average(ads.ptr, weights=weight),
            "purchases_per_ad": bought.sum() / weight.sum(),
        }
    )


def lifts(log, thresholds, control, **options):
    return 100 * (totals(log, thresholds, **options) / totals(log, control, **options) - 1)
