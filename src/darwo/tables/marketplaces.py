"""Whether the settings that go by marketplace fit a log."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from darwo.ranking.impressions import Impressions
from darwo.ranking.model import ALL_MARKETPLACES
from darwo.settings.schema import Settings
from darwo.tables.findings import Fault

# Typical prices this many times apart are probably, then surely, in different currencies.
_SUSPECT, _SURE = 4, 20
_FEWEST_IMPRESSIONS = 30


def price_levels(part: Impressions) -> pa.Table:
    """Each impression's marketplace and mean price."""
    mean = np.add.reduceat(part.price, part.offsets[:-1]) / part.sizes
    return pa.table({"marketplace": part.marketplace, "price": mean})


def marketplace_faults(levels: Sequence[pa.Table], settings: Settings) -> Iterator[Fault]:
    groups = pa.concat_tables(levels).to_pandas().groupby("marketplace")["price"]
    counts, medians = groups.size(), groups.median()
    yield from _unknown_names(set(counts.index), settings)
    typical = medians[
        (counts >= _FEWEST_IMPRESSIONS) & (medians > 0) & (counts.index != "")
    ].to_dict()
    yield from _mixed_currencies(typical, settings.currency_rates)


def _unknown_names(logged: set[str], settings: Settings) -> Iterator[Fault]:
    """A rate or a threshold under a misspelt name would be left out without a word."""
    named = {*settings.currency_rates, *settings.quality_thresholds} - {ALL_MARKETPLACES}
    spellings = {name.casefold().strip(): name for name in logged}
    for name in sorted(named - logged):
        meant = spellings.get(name.casefold().strip())
        what = f"The settings name a marketplace {name!r}, which the log lacks"
        yield Fault(what, f"Spell it {meant!r}." if meant else "")


def _mixed_currencies(prices: Mapping[str, float], rates: Mapping[str, float]) -> Iterator[Fault]:
    """Without a rate, the marketplace with the largest numbers would decide for all."""
    ranked = sorted((price * rates.get(name, 1.0), name) for name, price in prices.items())
    if not ranked:
        return
    (low, cheapest), (high, dearest) = ranked[0], ranked[-1]
    if high >= _SUSPECT * low and not {dearest, cheapest} <= rates.keys():
        what = f"Prices in {dearest!r} are {high / low:.0f} times those in {cheapest!r}"
        unrated = cheapest if dearest in rates else dearest
        remedy = (
            f'put what one unit is worth in darwo.toml, as currency_rates."{unrated}" = RATE. '
            "A rate of 1 for both says that they are the same"
        )
        if high >= _SURE * low:
            yield Fault(f"{what}, as in another currency", f"To convert them, {remedy}.")
        else:
            yield Fault(f"{what}. If the currencies differ, {remedy}")
