"""The stratified ratio estimator, with standard errors by the delta method.

A side's value is `sum(w * top) / sum(w * bottom)`, with a weight w for each cell. Its variance is
the sum over units of the squared residual `w * (top - value * bottom) / sum(w * bottom)`, which
allows for all that a unit's rows have in common (Deng, Knoblich and Lu, KDD 2018).
Arrays of two columns hold the arm's figure and the control's, for each pair.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from darwo.experiments.metrics import Ratio
from darwo.experiments.strata import paired_cells
from darwo.experiments.units import PERIOD, SCOPES, SEGMENT, Units
from darwo.ranking.model import Floats

UNITS_AT_ONCE = 500_000
ROUNDING_ERROR = 1e-9
FEW_EVENTS = 200
WEEK, USUAL_QUERIES = 7, 20
"""The allowance is made for a week, in which a user has up to this many queries."""
LASTING = {"scale": 3, "quality": 8}
"""No chance click stands between a user and these, so rows that split users hide more."""


def estimate(units: Units, allowance: float) -> pd.DataFrame:
    """For each scope, arm and metric: the values, and `lift` and `se` in percent, with `dof`."""
    if units.basis == "given":
        labels = units.cells.iloc[units.cell].reset_index(drop=True)
        lifts = labels.join(units.rows[["lift", "se", "low", "high"]].reset_index(drop=True))
        return lifts.query("arm != control").assign(dof=np.inf, basis="given", allowance=1.0)
    parts = []
    with np.errstate(divide="ignore", invalid="ignore"):
        for scope in SCOPES:
            if units.within(scope).eval("arm != control").any():
                sides = _Sides(units, scope)
                parts += [sides.lifts(metric, allowance) for metric in units.metrics]
    if not parts:
        return units.cells[:0].assign(lift=0.0, se=0.0, dof=0.0, basis="")
    return pd.concat(parts, ignore_index=True)


class _Sides:
    """Both sides of each pair of arms in one scope."""

    def __init__(self, units: Units, scope: list[str]) -> None:
        self.units, self.columns = units, _columns(units, scope)
        sums = {name: units.by_cell(values) for name, values in self.columns.items()}
        pairs, self.members = paired_cells(units, scope, sums["size"])
        self.pairs = pairs.assign(**dict.fromkeys(SEGMENT[len(scope) :], ""))
        self.sums = {name: of_cells[self.members["cell"]] for name, of_cells in sums.items()}
        self.pair, self.weight = self.members["pair"].to_numpy(), self.members["weight"].to_numpy()
        self.side = 2 * self.pair + self.members["side"].to_numpy()
        self.counts = self.plain_sum(self.sums["count"])
        used = self.members[["day", "placement"]][self.weight > 0].reindex(self.members.index)
        self.periods, self.placements = used.groupby(self.pair).nunique().to_numpy().T

    def sum(self, of_members: Floats) -> Floats:
        return np.bincount(self.side, of_members, 2 * len(self.pairs)).astype(float).reshape(-1, 2)

    def plain_sum(self, of_members: Floats) -> Floats:
        return self.sum(of_members * (self.weight > 0))

    def lifts(self, metric: str, allowance: float) -> pd.DataFrame:
        units, ratio = self.units, self.units.metrics[metric]
        tops, bottoms = (self.sum(self.weight * self.sums[name]) for name in ratio)
        value = tops / np.where(bottoms > 0, bottoms, np.nan)
        arm, control = value.T
        variance, dof = self._measured_variance(ratio, value, bottoms)
        measured = variance > (ROUNDING_ERROR * control) ** 2
        # Users who all had the same, such as a full strip of ads, do show that there is no noise.
        same = np.isclose(arm, control, ROUNDING_ERROR, 0) & (control != 0)
        constant = same & ~measured & (variance >= 0) & (units.basis == "users")
        basis = np.where(measured | constant, units.basis, "counts")
        spread = self.sum(self.weight**2 * self.sums[ratio.bottom]) / bottoms**2
        of_arm, of_control = (_variance_of_one(value, metric) * spread).T
        variance = np.where(measured, variance, of_arm + (arm / control) ** 2 * of_control)

        effect = 1 + (allowance**2 - 1) * self._exposure(metric, measured)
        if not units.splits_users:
            # A user is at most once in each day's mean for each placement.
            most = self.periods * self.placements if units.basis == "moments" else 1
            effect = np.where(basis == "counts", effect, np.minimum(effect, most))
        percent = np.where(constant, 0, 100 / np.where(control != 0, abs(control), np.nan))
        return self.pairs.assign(
            metric=metric or self.pairs["metric"],
            value=arm,
            value_control=control,
            lift=percent * (arm - control) + 0.0,
            se=np.where(constant, 0, percent * np.sqrt(variance * effect)),
            dof=np.where(measured, dof, np.inf),
            basis=basis,
            allowance=np.sqrt(effect),
        )[self.pairs["compared"]]

    def _measured_variance(
        self, ratio: Ratio, value: Floats, bottoms: Floats
    ) -> tuple[Floats, Floats]:
        """The variance of `arm - ratio * control`, or NaN, and its degrees of freedom."""
        sums, side, by_day = self.sums, self.side, self.units.basis == "days"
        own, count = value.ravel()[side], sums["count"]
        # A stratum's own mean is taken out of its residuals, at a degree of freedom for each.
        centred = self.members["stratified"].to_numpy() & (count > 1.5) & (not by_day)
        mean = np.where(centred, (sums[ratio.top] - own * sums[ratio.bottom]) / sums["size"], 0)
        whole = self.periods[self.pair] if by_day else self.counts.ravel()[side]
        n = np.where(centred, count, whole)
        factor = np.sqrt(n / (n - 1)) * self.weight / bottoms.ravel()[side]
        factor *= np.where(side % 2, -(value[:, 0] / value[:, 1])[self.pair], 1)
        terms = [(ratio.top, factor), (ratio.bottom, -factor * own)]
        noise = self._squared_residuals(terms + [("size", -factor * mean)] * bool(centred.any()))
        if by_day:
            return np.where(self.periods > 1, noise[:, 0], np.nan), self.periods - 1.0
        if "squares" in sums:
            noise += self.sum(factor**2 * sums["squares"])
        spare = self.plain_sum(count - 1) if self.units.basis == "rows" else self.counts - 1
        noise, dof = _with_few_events(noise, self.counts, value[:, :1] ** 2)
        variance = np.where(spare.min(axis=1) > 0.5, noise.sum(axis=1), np.nan)
        return variance, variance**2 / (noise**2 / dof).sum(axis=1)  # Welch and Satterthwaite

    def _squared_residuals(self, terms: list[tuple[str, Floats]]) -> Floats:
        """The sum over units of `(sum of column * its cell's coefficient) ** 2`.

        A day's two sides are added before squaring, so that what the day does to both cancels.
        """
        units, shape = self.units, (len(self.units.cells), 2 * len(self.pairs))
        at = (self.members["cell"], 2 * self.pair if units.basis == "days" else self.side)
        by_cell = [
            sparse.csr_array((np.nan_to_num(by, True, 0, 0, 0), at), shape) for _, by in terms
        ]
        squares, unit = np.zeros(shape[1]), units.rows["unit"].to_numpy()
        for start in range(0, unit.max() + 1, UNITS_AT_ONCE):
            rows = np.flatnonzero((unit >= start) & (unit < start + UNITS_AT_ONCE))
            at = (unit[rows] - start, units.cell[rows])
            size = (min(UNITS_AT_ONCE, unit.max() + 1), shape[0])
            batch = np.sqrt(self.columns["count"][rows]) if units.basis == "moments" else 1
            first, *others = (
                sparse.csr_array((self.columns[name][rows] / batch, at), size) @ coefficients
                for (name, _), coefficients in zip(terms, by_cell, strict=True)
            )
            residuals = sum(others, first)
            squares += np.bincount(residuals.indices, residuals.data**2, shape[1])
        return squares.reshape(-1, 2)

    def _exposure(self, metric: str, measured: np.ndarray) -> Floats:
        """A user's activity against a usual week's: the cluster size in Kish's design effect."""
        top, bottom = self.units.metrics[metric]
        totals = {name: self.plain_sum(sums).sum(axis=1) for name, sums in self.sums.items()}
        exposure: Floats = np.maximum(self.pairs["days"].to_numpy() / WEEK, 1)
        if bottom == "users" and metric in ("ctr", "purchases"):
            periods = self.periods * self.units.rows_per_user
            return np.asarray(np.minimum(exposure, periods * totals[top] / totals["users"]))
        if {"users", "queries"} <= totals.keys():
            each = totals["queries"] / np.maximum(totals["users"], 1)
            exposure = np.fmax(exposure, each / USUAL_QUERIES)
        lasting = self.pairs["metric"].replace("", metric).map(LASTING).fillna(1)
        return np.asarray(exposure * np.where(measured, lasting, 1))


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


def _with_few_events(noise: Floats, counts: Floats, squared_value: Floats) -> tuple[Floats, Floats]:
    """Each side's variance and degrees of freedom, where a few buyers make up its total.

    A side that missed the large buyers looks both low and steady. So their effective number,
    `value ** 2 / variance`, bounds its degrees of freedom, and a side of under half the other's
    size is taken to vary at least as much for each unit.
    """
    smaller = 2 * counts < counts[:, ::-1]
    borrowed = np.maximum(noise, smaller * (noise * counts)[:, ::-1] / counts)
    events = squared_value / borrowed
    few = events < FEW_EVENTS
    most = np.where(few, np.maximum(events / np.where(smaller, 1, 2), 1), np.inf)
    return np.where(few, borrowed, noise), np.minimum(counts - 1, most)


def _variance_of_one(mean: Floats, metric: str) -> Floats:
    """Poisson for the ads of a query, Bernoulli for a click or a purchase. Unknown for amounts."""
    variance = mean * np.where((metric == "scale") | (mean >= 1), 1, 1 - mean)
    return np.where((variance > 0) & (metric in ("scale", "ctr", "purchases")), variance, np.nan)
