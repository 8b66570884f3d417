"""Money from several marketplaces is added up only in one currency."""

from dataclasses import replace

import pandas as pd

from darwo.experiments.codes import group_codes
from darwo.experiments.metrics import MONEY
from darwo.experiments.units import TEST, Units, with_columns

OTHER_CURRENCY = 50
"""Money per query that is this many times another marketplace's is in another currency."""
LEAST_TRAFFIC, LEAST_SHARE = 100, 0.05


def in_one_currency(units: Units) -> Units:
    """Applies `currency_rates`. Marks as `mixed` the cells whose money still cannot be added."""
    export, cells = units.export, units.cells.assign(mixed=False)
    rates = {name.casefold(): rate for name, rate in export.settings.currency_rates.items()}
    stated = cells["currency"].mask(cells["currency"] == "").groupby(cells["experiment"])
    currencies = stated.transform("nunique")
    rate = cells["marketplace"].str.casefold().map(rates).mask(currencies == 1, 1.0)
    money = [name for name in MONEY if name not in export.converted]
    is_money = cells["metric"].isin(("", *money))
    factor = rate.fillna(1.0).where(is_money, 1.0)
    powers = {"total": 1, "squares": 2} if units.basis == "moments" else dict.fromkeys(money, 1)
    powers = {name: power for name, power in powers.items() if name in units.rows}
    if not powers or units.basis == "given":
        return replace(units, cells=cells)
    if (factor != 1).any():
        scaled = {name: units.rows[name] * units.by_row(factor**by) for name, by in powers.items()}
        units = replace(units, rows=with_columns(units.rows, **scaled))
        if export.served is None:  # An export's money might have been converted already.
            export.notes.append("Money is converted by currency_rates.")

    tests = group_codes(cells, TEST)
    sums = units.sums([next(iter(powers)), units.traffic])
    amount, traffic = (
        of.groupby([tests, cells["marketplace"]]).transform("sum") for _, of in sums.items()
    )
    level = (amount / traffic).where((traffic >= LEAST_TRAFFIC) & (amount > 0))
    share = traffic / sums[units.traffic].groupby(tests).transform("sum")
    lowest = level.where(share >= LEAST_SHARE).groupby(tests).transform("min")
    mixed = rate.isna() & (level >= OTHER_CURRENCY * lowest)
    mixed |= (currencies > 1) & rate.isna().groupby(tests).transform("all")
    return replace(units, cells=cells.assign(mixed=mixed & is_money))


def without_mixed_money(units: Units, lifts: pd.DataFrame) -> pd.DataFrame:
    """The marketplace with the largest numbers would decide an overall lift for all."""
    mixed = units.cells[units.cells["mixed"]]
    if mixed.empty:
        return lifts
    units.export.notes.append(
        f"No overall lift in money: {mixed['marketplace'].iloc[0]!r} seems to have another "
        "currency. Put what one unit of it is worth, or 1, as currency_rates.NAME in darwo.toml."
    )
    overall = (lifts["marketplace"] == "") & lifts["experiment"].isin(mixed["experiment"])
    return lifts[~(overall & lifts["metric"].isin(MONEY))]
