"""The columns of A/B results, under the names that experiment platforms give them."""

import math
import re
from collections.abc import Collection

from darwo.ranking.columns import Column
from darwo.tables.orders import CLICK_ALIASES, IMPRESSION_ALIASES, PURCHASE_ALIASES

METRIC_ALIASES = {
    "scale": ("ads_per_query",),
    "ctr": ("performance", "click_through_rate"),
    "quality": (),
    "revenue": ("ad_revenue", "ads_revenue"),
    "purchases": PURCHASE_ALIASES,
    "total_revenue": (),
    "gmv": ("gross_merchandise_value",),
}
CONVERTED = "revenue_usd"
"""Ad revenue that needs no currency rate. It is read apart, and then named `revenue`."""
HEADINGS = METRIC_ALIASES | {CONVERTED: ("revenue_eur", "revenue_gbp")}
STATISTIC_ALIASES = {
    "lift": ("relative_lift", "uplift", "lift_pct", "lift_percent", "percent_change"),
    "se": ("standard_error", "std_error", "std_err", "lift_se", "se_pct"),
    "low": ("ci_low", "ci_lower", "lower", "lower_bound"),
    "high": ("ci_high", "ci_upper", "upper", "upper_bound"),
    "mean": ("average", "avg"),
    "variance": ("var",),
    "sd": ("std", "std_dev", "stdev", "standard_deviation"),
    "count": ("n", "sample_size"),
}
MOMENTS = ("mean", "count", "variance", "sd", "se")
SIDE_ALIASES = {"control": ("c",), "treatment": ("t", "variant", "test")}

LABEL_ALIASES = {
    "experiment": ("experiment_id", "experiment_name", "experiment_key", "test_id", "test_name"),
    "arm": (
        *("arm_name", "arm_id", "variant", "variant_name", "variant_id", "variation"),
        *("variation_name", "variation_id", "experiment_group", "test_group", "group"),
        *("treatment", "cell"),
    ),
    "marketplace": ("market", "site", "site_id", "country"),
    "placement": (),
    "currency": ("currency_code",),
    "day": ("date", "ds", "dt", "event_date", "report_date", "event_day", "week", "period"),
    "time_since_start": (),
    "unit_id": (
        *("user_id", "user", "visitor_id", "customer_id", "buyer_id"),
        *("device_id", "anonymous_id", "session_id"),
    ),
    "hash_bucket": ("user_bucket", "bucket_id"),
    "bucket": (),
    "metric": ("metric_name", "metric_id"),
    "impression_id": IMPRESSION_ALIASES,
    "item_id": (),
}
IDS = ("unit_id", "impression_id", "item_id")
MAY_BE_EMPTY = ("marketplace", "placement", "currency")
COUNTS = {
    "users": ("unique_users", "visitors", "unique_visitors", "units", "n_users", "num_users"),
    "queries": ("qualified_queries", "searches", "requests", "n_queries", "num_queries"),
    "ads_shown": ("ads", "ads_displayed", "ads_served", "ad_impressions", "n_ads", "num_ads"),
    "impressions": ("total_impressions", "views"),
    "clicks": CLICK_ALIASES,
}
MEAN_QUALITY = ("avg_quality_score", "mean_quality_score")


def threshold_column(name: str) -> str:
    return f"threshold_{name}"


def result_columns(thresholds: Collection[str]) -> list[Column]:
    """Every column of every form. Which of them a file has decides how it is read."""
    columns = [
        Column(
            name, "text", False, aliases, blanks=name in MAY_BE_EMPTY, null_words=name == "unit_id"
        )
        for name, aliases in LABEL_ALIASES.items()
    ]
    columns += [Column(name, "number", False, aliases, low=0) for name, aliases in COUNTS.items()]
    columns += [Column(name, "flag", False) for name in ("is_control", "clicked", "purchased")]
    columns.append(Column("arm_share", "rate", False, ("planned_share",)))
    columns.append(Column("quality_sum", "number", False, ("sum_quality", "total_quality")))
    for metric, aliases in HEADINGS.items():
        score = ("quality_score",) if metric == "quality" else ()
        columns.append(Column(metric, "percent", False, aliases + score))
    for statistic in STATISTIC_ALIASES:
        columns.append(_statistic(statistic))
        columns += [_statistic(statistic, metric, *more) for metric, more in HEADINGS.items()]
        if statistic in MOMENTS:
            columns += [_statistic(statistic, side, *more) for side, more in SIDE_ALIASES.items()]
    taken = {heading for column in columns for heading in (column.name, *column.aliases)}
    for name in thresholds:
        aliases = (f"{name}_threshold", *(() if name.casefold() in taken else (name,)))
        alone = ("threshold",) if len(thresholds) == 1 else ()
        columns.append(Column(threshold_column(name), "number", False, aliases + alone))
    return columns


def heading_of(label: str) -> str:
    """Which of HEADINGS a label spells, or else the label."""
    key = re.sub(r"[\W_]+", "_", label.casefold()).strip("_").removesuffix("_lift")
    return next((name for name, more in HEADINGS.items() if key in (name, *more)), label)


def metric_named(label: str) -> str:
    """Our name for a metric that a row names. Other metrics keep their own."""
    return "revenue" if (name := heading_of(label)) == CONVERTED else name


def _statistic(statistic: str, *owners: str) -> Column:
    """A column such as `se`, or with an owner `ctr_se`, which may also be headed `se_ctr`."""
    words = (statistic, *STATISTIC_ALIASES[statistic])
    pairs = [(owner, word) for owner in owners for word in words]
    names = [name for pair in pairs for name in ("_".join(pair), "_".join(pair[::-1]))] or words
    aliases = (*names[1:], *(MEAN_QUALITY if names[0] == "quality_mean" else ()))
    in_percent = statistic in ("lift", "se", "low", "high")
    low = 0 if statistic in ("se", "variance", "sd", "count") else -math.inf
    return Column(names[0], "percent" if in_percent else "number", False, aliases, low=low)
