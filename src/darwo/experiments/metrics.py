"""The metrics of an A/B test. Each is a ratio of two totals (the AFA paper's Eq 11 to 13)."""

from collections.abc import Collection
from typing import NamedTuple

from darwo.ranking.measures import AD_REVENUE, MEASURES

METRICS = ("scale", "ctr", "quality", "revenue")
"""Those that a study takes."""
REQUIRED_METRICS = METRICS[:2]
MEASURED = {measure.name: measure.name for measure in MEASURES} | {AD_REVENUE.name: "revenue"}
"""The metric for each measure of the goal."""
MONEY = tuple(metric for metric in MEASURED.values() if metric != "purchases")
OUTCOMES = ("clicks", *MEASURED.values())
PER_AD = ("ctr", "quality")


class Ratio(NamedTuple):
    top: str
    bottom: str


def first_of(columns: Collection[str], *names: str) -> str:
    return next((name for name in names if name in columns), "")


def ratios(columns: Collection[str]) -> dict[str, Ratio]:
    """The metrics that these columns allow."""
    traffic = first_of(columns, "queries", "users", "impressions")
    shown = first_of(columns, "ads_shown", "impressions")
    wanted = {
        "scale": Ratio(shown, "queries"),
        "ctr": Ratio("clicks", first_of(columns, "impressions", "ads_shown", traffic)),
        "quality": Ratio("quality_sum", shown or traffic),
        **{name: Ratio(name, traffic) for name in MEASURED.values()},
    }
    return {name: ratio for name, ratio in wanted.items() if set(ratio) <= set(columns)}
