"""Which cells each comparison rests on, and with what weights.

A stratum is a segment in a period. Where an arm's share of traffic is the same in all strata, they
are pooled. Where it is not, as in a ramp-up, pooling would pass a good day or marketplace off as
lift (Simpson's paradox), so both sides are given the same mix of strata.
"""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from darwo.experiments.arms import listed
from darwo.experiments.codes import Codes, group_codes
from darwo.experiments.units import PERIOD, SEGMENT, TEST, Units
from darwo.ranking.model import Floats

UNEVEN = 0.003
"""The p-value below which shares differ between strata."""
RAMP, CLUMP = 1.25, 10
"""Queries come in clumps, so their shares must differ by this factor, or beyond such clumps."""
SLIGHT_SHARE, SURELY_SEEN = 0.01, 20
"""A side may lack marketplaces that hold this share, or that chance would have it miss."""


def paired_cells(units: Units, scope: list[str], size: Floats) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The pairs of an arm and its control, and a row for each `cell` of each `pair`.

    `side` is 0 for the arm and 1 for the control. `weight` multiplies the cell's totals.
    """
    cells = units.within(scope)
    cells = cells.assign(cell=cells.index, size=size[cells.index])
    treated = cells["arm"] != cells["control"]
    key = [*TEST, *scope]
    pairs = cells[treated].drop_duplicates([*key, "arm"], ignore_index=True)
    pairs = pairs[[*key, "arm", "control", "days"]]
    ids = pairs[[*key, "arm"]].assign(pair=pairs.index)
    controls = cells[~treated].drop(columns="arm").merge(ids, on=key)
    parts = [cells[treated].merge(ids, on=[*key, "arm"]).assign(side=0), controls.assign(side=1)]
    members = pd.concat(parts, ignore_index=True)
    pair = members["pair"].to_numpy()

    stratum = group_codes(members, ["pair", *SEGMENT, *PERIOD])
    sizes = _by_side(members, "size", stratum)[stratum]
    shared = sizes.all(axis=1)
    uneven = _uneven(members, units.counted == "users" or units.summarised)
    # Users whom a ramp-up moved were `assigned` before it, so that test cannot see them.
    moved = (members["cohort"] != "") & (members["cohort"] != members["day"])
    uneven |= np.bincount(pair, ~shared if units.basis == "days" else moved) > 0
    # Periods are weighted by their precision (Mantel-Haenszel), and segments by their traffic.
    precision = sizes.prod(axis=1) / sizes.sum(axis=1)
    segment = group_codes(members, ["pair", *SEGMENT])
    traffic = np.bincount(segment, sizes.sum(axis=1) * shared) / np.bincount(segment, precision)
    weight = np.where(shared, precision * traffic[segment] / members["size"], 0)
    members = members.assign(weight=np.where(uneven[pair], weight, 1), stratified=uneven[pair])

    compared = _by_side(members.assign(used=members["weight"] > 0), "used", pair).all(axis=1)
    unlike = _unlike(members) & compared
    if unlike.any():
        units.export.notes.append(
            f"No overall lift for {', '.join(pairs['arm'][unlike].unique())}, which ran in other "
            "marketplaces than the control. For one, keep only the marketplaces that both have."
        )
    if not scope and (uneven & compared & ~unlike).any():
        units.export.notes.append(
            f"The share of {listed(pairs['arm'][uneven & compared].unique())} differs between days "
            "or segments, so each is compared with the control within those that both have."
        )
    return pairs.assign(compared=compared & ~unlike), members


def _by_side(members: pd.DataFrame, column: str, group: Codes) -> Floats:
    """For each group, the column's sums for the arm and for the control."""
    sums = np.bincount(2 * group + members["side"], members[column], 2 * (group.max() + 1))
    return sums.astype(float).reshape(-1, 2)


def _grouped(members: pd.DataFrame, column: str, labels: list[str]) -> tuple[Floats, Codes]:
    """`_by_side` for each value of the labels in each pair, and that pair."""
    group = group_codes(members, ["pair", *labels])
    pair = members["pair"].groupby(group).first().to_numpy()
    return _by_side(members, column, group), pair


def _uneven(members: pd.DataFrame, independent: bool) -> np.ndarray:
    """For each pair, Pearson's test of one share in all segments, in all periods, and in both."""
    whole = _by_side(members, "assigned", members["pair"].to_numpy())
    uneven = np.zeros(len(whole), bool)
    for labels in (SEGMENT, PERIOD, SEGMENT + PERIOD):
        counts, pair = _grouped(members, "assigned", labels)
        total, share = counts.sum(axis=1), (whole[:, 0] / whole.sum(axis=1))[pair]
        terms = (counts[:, 0] - total * share) ** 2 / (total * share * (1 - share))
        statistic, dof = np.bincount(pair, np.nan_to_num(terms)), np.bincount(pair, total > 0) - 1
        odds = pd.Series(counts[:, 0] / counts[:, 1]).groupby(pair)
        wide = (odds.max() > RAMP * odds.min()).to_numpy() | independent
        uneven |= (dof > 0) & (chdtrc(dof, statistic / np.where(wide, 1, CLUMP)) < UNEVEN)
    return uneven


def _unlike(members: pd.DataFrame) -> np.ndarray:
    """For each pair, whether one side ran in marketplaces that the other did not."""
    sizes, pair = _grouped(members, "size", ["marketplace"])
    whole = _by_side(members, "size", members["pair"].to_numpy())
    alone = np.stack([np.bincount(pair, sizes[:, s] * (sizes[:, 1 - s] == 0)) for s in (0, 1)], 1)
    share = alone / whole
    sure = share * whole[:, ::-1] >= SURELY_SEEN
    return np.asarray(((share > SLIGHT_SHARE) & sure).any(axis=1))
