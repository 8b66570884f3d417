"""The stratified ratio estimator, with standard errors by the delta method.

A side's value is `sum(w * top) / sum(w * bottom)`, with a weight w for each cell. Its variance is
the sum over units of the squared residual `w * (top - value * bottom) / sum(w * bottom)`, which
allows for all that a unit's rows have in common (Deng, Knoblich and Lu, KDD 2018).
"""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy import sparse

from darwo.experiments.metrics import Ratio
from darwo.experiments.strata import paired_cells
from darwo.experiments.units import PERIOD, SCOPES, SEGMENT, Codes, Units
from darwo.ranking.model import Floats

UNITS_AT_ONCE = 500_000
ROUNDING_ERROR = 1e-9
WEEK, USUAL_QUERIES = 7, 20
"""The allowance is made for a week, in which a user has up to this many queries."""
LASTING = {"scale": 3, "quality": 3}
"""No chance click stands between a user and these, so days hide more of how users differ."""


def estimate(units: Units, allowance: float) -> pd.DataFrame:
    """For each scope, arm and metric: the values, and `lift` and `se` in percent, with `dof`."""
    if units.basis == "given":
        labels = units.cells.iloc[units.cell].reset_index(drop=True)
        lifts = labels.join(units.rows[["lift", "se", "low", "high"]].reset_index(drop=True))
        lifts = lifts[lifts["arm"] != lifts["control"]]
        return lifts.assign(dof=np.inf, basis="given", allowance=1.0, value=np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        parts = [part for scope in SCOPES for part in _in_scope(units, scope, allowance)]
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def _in_scope(units: Units, scope: list[str], allowance: float) -> Iterator[pd.DataFrame]:
    cells = units.within(scope)
    if (cells["arm"] == cells["control"]).all():
        return
    columns = _columns(units, scope)
    sums = {name: units.by_cell(values) for name, values in columns.items()}
    pairs, members = paired_cells(units, scope, sums["size"])
    pair, cell, weight = (members[name].to_numpy() for name in ("pair", "cell", "weight"))
    side = 2 * pair + members["side"].to_numpy()

    def by_side(of_cells: Floats, weights: Floats = weight) -> Floats:
        return np.bincount(side, weights * of_cells[cell], 2 * len(pairs)).reshape(-1, 2)

    count, used = sums["count"][cell], 1.0 * (weight > 0)
    counts, several = by_side(sums["count"], used), by_side(sums["count"] - 1, used).all(axis=1)
    periods = members[weight > 0].groupby("pair")["day"].nunique().reindex(pairs.index).to_numpy()
    by_day = units.basis == "days"
    # A stratum's own mean is taken out of its residuals, which costs a degree of freedom in each.
    centred = members["stratified"].to_numpy() & (count > 1.5) & (not by_day)
    sample = periods[pair] if by_day else np.where(centred, count, counts.ravel()[side])
    bessel = np.sqrt(sample / (sample - 1))

    for metric, (top, bottom) in units.metrics.items():
        bottoms = by_side(sums[bottom])
        value = by_side(sums[top]) / np.where(bottoms > 0, bottoms, np.nan)
        ratio, own = value[:, 0] / value[:, 1], value.ravel()[side]
        mean = np.where(
            centred, (sums[top][cell] - own * sums[bottom][cell]) / sums["size"][cell], 0
        )
        # These give the residuals of `arm - ratio * control`. A day's two sides share a column,
        # so that what the day does to both cancels.
        factor = bessel * weight / bottoms.ravel()[side] * np.where(side % 2, -ratio[pair], 1)
        terms = [(top, factor), (bottom, -factor * own), ("size", -factor * mean)]
        noise = _squared_residuals(units, columns, terms, cell, 2 * pair if by_day else side)
        noise = np.pad(noise, (0, 2 * len(pairs) - len(noise))).reshape(-1, 2)
        if "squares" in sums:
            noise += by_side(sums["squares"], factor**2)
        variance = noise.sum(axis=1)
        welch = variance**2 / (noise**2 / (counts - 1)).sum(axis=1)
        shown = periods > 1 if by_day else several if units.basis == "rows" else counts.min(1) > 1.5
        measured = shown & (variance > (ROUNDING_ERROR * value[:, 1]) ** 2)
        # Users who all had the same, such as a full strip of ads, do show that there is no noise.
        constant = shown & ~measured & (units.basis == "users") & (abs(ratio - 1) < ROUNDING_ERROR)
        counting = _variance_of_one(value, metric) * by_side(sums[bottom], weight**2) / bottoms**2
        variance = np.where(measured, variance, counting[:, 0] + ratio**2 * counting[:, 1])
        basis = np.where(measured | constant, units.basis, "counts")

        plain = {name: by_side(sums[name], used).sum(axis=1) for name in sums}
        exposure = _exposure(units, metric, Ratio(top, bottom), plain, pairs["days"], periods)
        effect = 1 + (allowance**2 - 1) * exposure
        if not units.splits_users:
            # A user is in each day's batch at most once.
            most = periods if units.basis == "moments" else 1
            effect = np.where(basis == "counts", effect, np.minimum(effect, most))
        base = np.where(value[:, 1] != 0, abs(value[:, 1]), np.nan)
        yield pairs.assign(
            **dict.fromkeys(SEGMENT[len(scope) :], ""),
            metric=metric or pairs["metric"],
            value=value[:, 0],
            value_control=value[:, 1],
            lift=np.where(constant, 0, 100 * (value[:, 0] - value[:, 1]) / base),
            se=np.where(constant, 0, 100 * np.sqrt(variance * effect) / base),
            dof=np.where(measured, periods - 1 if by_day else welch, np.inf),
            basis=basis,
            allowance=np.sqrt(effect),
        )[pairs["compared"]]


def _columns(units: Units, scope: list[str]) -> dict[str, Floats]:
    """The totals, with each row's `count` of units, and the `size` that weights strata."""
    rows = units.rows
    names = [*units.totals, *({"squares", "users"} & set(rows))]
    columns = {name: rows[name].to_numpy() for name in names}
    if units.basis != "moments":
        columns["count"] = np.broadcast_to(1.0, len(rows))
        if units.basis != "days" and rows["unit"].max() + 1 < len(rows):
            same = units.groups(["arm", *scope, *PERIOD], with_unit=True)
            columns["count"] = 1 / np.bincount(same)[same]
    if units.basis == "users":
        columns["users"] = columns["count"]
    return columns | {"size": columns["users" if units.basis == "users" else units.traffic]}


def _squared_residuals(
    units: Units,
    columns: Mapping[str, Floats],
    terms: list[tuple[str, Floats]],
    cell: Codes,
    target: Codes,
) -> Floats:
    """For each target, the sum over units of `(sum of column * coefficient of its cell) ** 2`."""
    shape = (len(units.cells), target.max() + 1)
    matrices = [
        (
            columns[name],
            sparse.csr_array((np.nan_to_num(by, posinf=0, neginf=0), (cell, target)), shape),
        )
        for name, by in terms
        if name != "size" or np.nan_to_num(by).any()
    ]
    squares, unit = np.zeros(shape[1]), units.rows["unit"].to_numpy()
    for start in range(0, unit.max() + 1, UNITS_AT_ONCE):
        rows = np.flatnonzero((unit >= start) & (unit < start + UNITS_AT_ONCE))
        at = (unit[rows] - start, units.cell[rows])
        size = (min(UNITS_AT_ONCE, unit.max() + 1), shape[0])
        batch = np.sqrt(columns["count"][rows]) if units.basis == "moments" else 1
        parts = [sparse.csr_array((values[rows] / batch, at), size) @ by for values, by in matrices]
        residuals = sum(parts[1:], parts[0])
        squares += np.bincount(residuals.indices, residuals.data**2, shape[1])
    return squares


def _variance_of_one(mean: Floats, metric: str) -> Floats:
    """Poisson for the ads of a query, Bernoulli for a click or a purchase. Unknown for amounts."""
    if metric not in ("scale", "ctr", "purchases"):
        return mean * np.nan
    variance = mean * np.where((metric == "scale") | (mean >= 1), 1, 1 - mean)
    return np.where(variance > 0, variance, np.nan)


def _exposure(
    units: Units,
    metric: str,
    ratio: Ratio,
    sums: Mapping[str, Floats],
    days: pd.Series,
    periods: Floats,
) -> Floats:
    """How much each user does, against a usual week. The design effect grows in step (Kish)."""
    exposure = np.maximum(days.to_numpy() / WEEK, 1)
    if ratio.bottom == "users" and metric in ("ctr", "purchases"):
        return np.asarray(np.minimum(exposure, periods * sums[ratio.top] / sums["users"]))
    if units.basis == "days":
        return np.asarray(exposure * LASTING.get(metric, 1))
    if {"users", "queries"} <= sums.keys():
        return np.asarray(np.fmax(exposure, sums["queries"] / sums["users"] / USUAL_QUERIES))
    return np.asarray(exposure)
