"""The slot that each candidate was shown in, however an export counts slots.

An empty or negative position is an ad that was not shown. So is 0 where impressions have several.
Where they have only one, 0 may as well be the first slot, and a setting has to say.
"""

import numpy as np
import pyarrow as pa

from darwo.ranking.model import Floats, Ints
from darwo.tables.findings import Fault, Findings

_FRACTION = Fault("is not a whole number", "Give the slot that the ad was shown in, from 1.")
_SHARED = Fault(
    "is the same for two candidates of an impression",
    "Give each shown ad its own slot, and leave the others empty. If the column is not the slot, "
    'ignore it with columns.position = "" in darwo.toml.',
)
_LONE_ZERO, _SEVERAL_ZEROS = Fault("is 0 once"), Fault("is 0 several times")
_AMBIGUOUS_ZERO = Fault(
    "is 0, which could be the first slot or an ad that was not shown",
    "Set reading.first_position in darwo.toml: 0 if slots count from 0, else 1.",
)


def counted_from_one(values: Floats, first_position: int | None) -> Floats:
    """With NaN for not shown. Zeros stay if no setting says what they are."""
    first = first_position or 0
    return np.where(values < first, np.nan, values + (first_position == 0))


def checked_positions(rows: pa.Table, offsets: Ints, values: Floats, findings: Findings) -> Floats:
    """Each impression's positions, which must be whole and distinct. Zeros become NaN."""
    given = np.flatnonzero(np.isfinite(values))
    slots, owners = values[given], np.searchsorted(offsets, given, "right") - 1

    def report(fault: Fault, at: Ints) -> None:
        if len(at):
            findings.add_rows(fault, "position", rows, np.bincount(at, minlength=len(rows)) > 0)

    report(_FRACTION, given[slots != np.floor(slots)])
    if (is_zero := slots == 0).any():
        _, first, counts = np.unique(owners[is_zero], return_index=True, return_counts=True)
        report(_LONE_ZERO, given[is_zero][first[counts == 1]])
        report(_SEVERAL_ZEROS, given[is_zero][first[counts > 1]])
        values = np.where(values == 0, np.nan, values)
        given, slots, owners = given[~is_zero], slots[~is_zero], owners[~is_zero]
    keys = owners * (slots.max(initial=0) + 1) + slots
    order = np.argsort(keys, kind="stable")
    report(_SHARED, given[order[1:][np.diff(keys[order]) == 0]])
    return values


def settle_zeros(findings: Findings) -> None:
    """Once a whole log is read: a fault, unless most impressions with a 0 have several."""
    lone, several = (findings.pop(fault, "position") for fault in (_LONE_ZERO, _SEVERAL_ZEROS))
    if lone.rows > several.rows:
        findings.add(_AMBIGUOUS_ZERO, "position", lone)
