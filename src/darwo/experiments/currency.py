"""Money from several marketplaces is added up only in one currency."""

from dataclasses import replace

import pandas as pd

from darwo.experiments.columns import IN_ONE_CURRENCY
from darwo.experiments.metrics import MONEY
from darwo.experiments.units import TEST, Units, group_codes, with_columns

OTHER_CURRENCY = 50
"""Money per query that is this many times another marketplace's is in another currency."""
LEAST_TRAFFIC, LEAST_SHARE = 100, 0.05


def in_one_currency(units: Units) -> Units:
    """Applies `currency_rates`. Marks as `mixed` the cells whose money still cannot be added."""
    export, cells = units.export, units.cells
    rates = {name.casefold(): rate for name, rate in export.settings.currency_rates.items()}
    stated = cells["currency"].mask(cells["currency"] == "").groupby(cells["experiment"])
    currencies = stated.transform("nunique")
    rate = cells["marketplace"].str.casefold().map(rates).mask(currencies == 1, 1.0)
    is_money = cells["metric"].isin(("", *MONEY))
    factor = rate.fillna(1.0).where(is_money, 1.0)
    powers = {"total": 1, "squares": 2} if units.basis == "moments" else dict.fromkeys(MONEY, 1)
    powers = {name: power for name, power in powers.items() if name in units.rows}
    heading = export.settings.columns.get("revenue", "").casefold()
    if heading in IN_ONE_CURRENCY or ("revenue" not in export.rows and not units.summarised):
        powers.pop("revenue", None)
    if not powers or units.basis == "given":
        return units
    if (factor != 1).any():
        scaled = {name: units.rows[name] * units.by_row(factor**by) for name, by in powers.items()}
        units = replace(units, rows=with_columns(units.rows, **scaled))
        export.notes.append("Money is converted by currency_rates.")

    tests = group_codes(cells, TEST)
    sums = pd.DataFrame(
        {"money": units.by_cell(units.rows[next(iter(powers))])}
        | {"traffic": units.by_cell(units.rows[units.traffic])}
    )
    local = sums.groupby([tests, cells["marketplace"]]).transform("sum")
    level = local["money"] / local["traffic"]
    level = level.where((local["traffic"] >= LEAST_TRAFFIC) & (level > 0))
    share = local["traffic"] / sums["traffic"].groupby(tests).transform("sum")
    lowest = level.where(share >= LEAST_SHARE).groupby(tests).transform("min")
    unrated = rate.isna().groupby(tests)
    mixed = (level >= OTHER_CURRENCY * lowest) & rate.isna() | (currencies > 1) & unrated.transform(
        "all"
    )
    return replace(units, cells=cells.assign(mixed=mixed & is_money))


def without_mixed_money(units: Units, lifts: pd.DataFrame) -> pd.DataFrame:
    """The marketplace with the largest numbers would decide an overall lift for all."""
    if "mixed" not in units.cells or not units.cells["mixed"].any():
        return lifts
    mixed = units.cells[units.cells["mixed"]]
    units.export.notes.append(
        f"No overall lift in money: {mixed['marketplace'].iloc[0]!r} seems to have another "
        "currency. Give each marketplace a rate under [currency_rates] in darwo.toml, or 1."
    )
    overall = (lifts["marketplace"] == "") & lifts["experiment"].isin(mixed["experiment"])
    return lifts[~(overall & lifts["metric"].isin(MONEY))]
