"""Logs as teams have them: a position for each ad shown, and purchases of those alone."""

import numpy as np
import pandas as pd

CANDIDATES = 20


def market(impressions, seed=0, placements=None, truth=lambda ad_rate, price, ptr: ptr):
    """`placements` gives each its slots and weight. Slot k is seen 1 / k of the time."""
    rng, shape = np.random.default_rng(seed), (impressions, CANDIDATES)
    placements, owner = placements or {"": (6, 0.25)}, np.arange(impressions)
    place = owner % len(placements)
    slots, weight = np.array(list(placements.values()))[place].T[:, :, None]
    price, ad_rate = rng.lognormal(3, 0.4, shape), rng.uniform(0.02, 0.2, shape)
    ptr = (rng.lognormal(0, 0.4, shape) / price).clip(max=0.4)
    rank = np.argsort(np.argsort(-ptr * price * (0.13 + weight * ad_rate))) + 1
    bought = rng.random(shape) < (rank <= slots) / rank * truth(ad_rate, price, ptr)
    owner = owner.repeat(CANDIDATES)
    return pd.DataFrame(
        {
            "impression_id": owner,
            "timestamp": pd.Timestamp("2026-05-01", tz="UTC") + pd.to_timedelta(owner, "min"),
            "placement": np.array(list(placements))[place[owner]],
            "item_id": np.tile(np.arange(CANDIDATES), impressions),
            "price": price.ravel(),
            "ptr": ptr.ravel(),
            "ad_rate": ad_rate.ravel(),
            "position": np.where(rank <= slots, rank, np.nan).ravel(),
            "purchased": bought.ravel().astype(int),
        }
    )
