"""An overall lift is only fair if the arm ran in the same marketplaces as its control."""

import pandas as pd

from darwo.experiments.export import Export
from darwo.experiments.lifts import ARM

SLIGHT_SHARE, SURELY_SEEN = 0.01, 20
"""A side may lack marketplaces that hold this share, or that chance would have it miss."""


def without_unlike_overall(
    export: Export, lifts: pd.DataFrame, rows: pd.DataFrame, traffic: pd.Series
) -> pd.DataFrame:
    """`traffic` is each row's. Marketplaces differ far more than arms, and would pass for lift."""
    local = rows.assign(traffic=traffic)[rows["marketplace"] != ""]
    unlike = []
    for (experiment, control), own in local.groupby(["experiment", "control"]):
        sizes = own.pivot_table("traffic", "marketplace", "arm", "sum", fill_value=0)
        for arm, size in sizes.items() if control in sizes else ():
            if _lacks(size, sizes[control]) or _lacks(sizes[control], size):
                unlike.append((experiment, arm))
    if not unlike:
        return lifts
    export.notes.append(
        f"No overall lift for {', '.join(dict.fromkeys(arm for _, arm in unlike))}, which ran in "
        "other marketplaces than the control. For one, keep only the marketplaces that both have."
    )
    return lifts[(lifts["marketplace"] != "") | ~lifts.set_index(ARM).index.isin(unlike)]


def _lacks(side: pd.Series, other: pd.Series) -> bool:
    share = other[side == 0].sum() / (other.sum() or 1)
    return bool(share > SLIGHT_SHARE and share * side.sum() >= SURELY_SEEN)
