"""Whether the settings that go by marketplace fit the log."""

import logging

import numpy as np
import pandas as pd

from darwo.errors import InputError
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import ALL_MARKETPLACES
from darwo.settings.schema import Settings

# Typical prices this many times apart are probably, then surely, in different currencies.
_SUSPECT, _SURE = 4, 20
_FEWEST_IMPRESSIONS = 30

log = logging.getLogger("darwo")


def check_marketplaces(impressions: Impressions, settings: Settings) -> None:
    _check_names(set(impressions.marketplace.unique().to_pylist()), settings)
    _check_currencies(impressions, settings.currency_rates)


def _check_names(logged: set[str], settings: Settings) -> None:
    """A rate or a threshold under a misspelt name would be left out without a word."""
    named = {*settings.currency_rates, *settings.quality_thresholds} - {ALL_MARKETPLACES}
    spellings = {name.casefold().strip(): name for name in logged}
    for name in sorted(named - logged):
        if meant := spellings.get(name.casefold().strip()):
            raise InputError(f"The settings name marketplace {name!r}. The log has {meant!r}.")
        log.warning("The log has no marketplace %r to fit to.", name)


def _check_currencies(impressions: Impressions, rates: dict[str, float]) -> None:
    """Without a rate, the marketplace with the largest numbers would decide for all."""
    mean_price = np.add.reduceat(impressions.price, impressions.offsets[:-1]) / impressions.sizes
    groups = pd.Series(mean_price).groupby(impressions.marketplace.to_pandas())
    typical = groups.median()[(groups.size() >= _FEWEST_IMPRESSIONS) & (groups.median() > 0)]
    typical *= [rates.get(name, 1.0) for name in typical.index]
    if typical.empty:
        return
    dearest, cheapest, ratio = typical.idxmax(), typical.idxmin(), typical.max() / typical.min()
    if ratio < _SUSPECT or {dearest, cheapest} <= rates.keys():
        return
    cause = (
        f"Prices in marketplace {dearest!r} are {ratio:.0f} times those in {cheapest!r}, as if in "
        "another currency. Give both a rate under [currency_rates] in darwo.toml: what one unit "
        "is worth in your reporting currency, or 1."
    )
    if ratio >= _SURE:
        raise InputError(cause)
    log.warning(cause)
