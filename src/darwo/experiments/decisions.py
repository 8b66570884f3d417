"""The service's decision log, joined with what users then did, as rows for each user."""

from dataclasses import replace
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
from duckdb.func import ARROW
from duckdb.sqltypes import VARCHAR

from darwo.errors import InputError
from darwo.experiments.arms import NO_ARM
from darwo.experiments.decision_log import PREDICTED, open_decision_log
from darwo.experiments.export import Export, frame_of
from darwo.experiments.metrics import MONEY, OUTCOMES, first_of
from darwo.frameworks import cause_of
from darwo.project import Project
from darwo.tables.findings import counted
from darwo.tables.orders import plain_ids
from darwo.tables.sources import Source

ORDER_VALUE = (
    "The outcomes' revenue is about the price of what was sold, so ad revenue is taken from the "
    "logged ad fees."
)

# A retried request counts once, by its last answer. The candidates that were not shown collapse
# into one row, which keeps an impression without ads in the count of queries.
_SLOTS = """
    CREATE TABLE slots AS FROM (
        SELECT experiment, arm, holdback, unit_id, impression_id, placement, timestamp, position,
            item_id IS NOT NULL AS reranked, min(item_id) AS item, min(COLUMNS([
                'marketplace', 'model_version', 'quality', 'price', 'ad_rate', 'fee_rate',
                'arm_share', 'holdback_share', 'sample_weight', {predicted}
            ]))
        FROM log WHERE arm IS NOT NULL AND starts_with(experiment, $prefix) GROUP BY ALL
    ) QUALIFY rank() OVER (
        PARTITION BY unit_id, impression_id, placement ORDER BY reranked DESC, timestamp DESC
    ) = 1
"""
_PLAIN_IDS = """
    UPDATE slots SET impression_id = plain_ids(impression_id), item = plain_ids(item)
    WHERE impression_id != plain_ids(impression_id) OR item != plain_ids(item)
"""
# A holdback is compared with all other traffic, whatever test that is in as well.
_IMPRESSIONS = r"""
    CREATE TABLE impressions AS
    WITH answers AS (
        SELECT experiment, arm, holdback, unit_id, impression_id, min(placement) AS placement,
            regexp_matches(experiment, '/\d[^/]*$') AS is_study,
            if(bool_and(reranked), count(position), NULL) AS ads_shown,
            sum(if(position > 0, coalesce(quality, 'NaN'), 0)) AS quality_sum,
            coalesce(min(sample_weight), 1) AS weight, min(COLUMNS([
                'timestamp', 'marketplace', 'model_version', 'arm_share', 'holdback_share',
                {predicted}
            ]))
        FROM slots GROUP BY ALL
    )
    SELECT *, false AS is_holdback FROM answers
    WHERE experiment IS DISTINCT FROM holdback AND NOT (is_study AND ads_shown IS NULL)
    UNION ALL
    SELECT * REPLACE (
        holdback AS experiment, if(arm = 'holdback', arm, 'champion') AS arm, false AS is_study,
        if(arm = 'challenger', NULL, model_version) AS model_version,
        if(arm = 'holdback', holdback_share, 1 - holdback_share) AS arm_share
    ), true FROM answers WHERE starts_with(holdback, $prefix)
"""
# The stages of a ramp-up have different days and different plans, so each is a period.
_STAGES = """
    ALTER TABLE impressions ADD stage VARCHAR DEFAULT '';
    UPDATE impressions SET stage = printf(' at %.4g%%', 100 * if(
        arm IN ('champion', 'control') AND NOT is_study, 1 - arm_share, arm_share
    ))
    WHERE experiment IN (
        SELECT experiment FROM impressions GROUP BY experiment, arm
        HAVING count(DISTINCT arm_share) > 1
    )
"""
_CHOSEN = """
    CREATE OR REPLACE TABLE impressions AS SELECT * REPLACE ($1 AS experiment) FROM impressions
    WHERE $1 IN (experiment, experiment || stage)
"""
# Calls of /weight that no outcome belongs to were not traffic that the outcomes cover.
_UNCOVERED = """
    DELETE FROM impressions WHERE ads_shown IS NULL AND experiment NOT IN (
        SELECT experiment FROM impressions SEMI JOIN outcomes USING ({key})
        GROUP BY experiment, {key} HAVING count(ads_shown) = 0
    )
"""
_SALES = """
    SELECT purchases * coalesce(min(price * ad_rate), 0) AS revenue,
        purchases * coalesce(min(price * (ad_rate + coalesce(fee_rate, $1))), 0) AS total_revenue,
        purchases * coalesce(min(price), 0) AS gmv
    FROM outcomes LEFT JOIN slots
    ON outcomes.impression_id = slots.impression_id AND item_id = item AND position > 0
    GROUP BY row, purchases ORDER BY row
"""
_UNPRICED = (
    "FROM outcomes SEMI JOIN (FROM impressions WHERE ads_shown IS NULL) USING (impression_id)"
)
_JOINED = """
    CREATE TABLE joined AS
    FROM (
        SELECT experiment, stage, arm, unit_id, is_holdback, {key} AS id, avg(weight) AS weight,
            min(COLUMNS(['marketplace', 'arm_share', 'timestamp'])), {placement} AS placement,
            sum(weight) AS queries, sum(weight * coalesce(ads_shown, 'NaN'::DOUBLE)) AS ads_shown,
            sum(weight * if(ads_shown IS NULL, 'NaN', quality_sum)) AS quality_sum
        FROM impressions GROUP BY ALL
    ) LEFT JOIN (
        SELECT {key} AS id, min(row) AS row, sum(COLUMNS([{outcomes}])) FROM outcomes GROUP BY id
    ) USING (id)
"""
_SHARED = (
    "SELECT row FROM joined WHERE row IS NOT NULL GROUP BY row, is_holdback HAVING count(*) > 1"
)
_STRAYS = "FROM outcomes ANTI JOIN joined ON outcomes.{key} = joined.id"
_USERS = """
    SELECT experiment, arm, unit_id, marketplace, placement, day, min(arm_share) AS arm_share,
        sum(COLUMNS(['queries', 'ads_shown', 'quality_sum'])),
        coalesce(sum(weight * COLUMNS([{outcomes}])), 0), min(row) AS row
    FROM joined JOIN (
        SELECT experiment, stage,
            'stage ' || rank() OVER (PARTITION BY experiment ORDER BY min(timestamp), stage) AS day
        FROM joined GROUP BY experiment, stage HAVING count(row) > 0 AND count(DISTINCT arm) > 1
    ) USING (experiment, stage)
    GROUP BY experiment, arm, unit_id, marketplace, placement, day ORDER BY ALL
"""
_SERVED = """
    SELECT experiment, arm, is_study, coalesce(marketplace, '') AS marketplace,
        coalesce(placement, '') AS placement, max(timestamp) AS timestamp,
        arg_max(model_version, timestamp) AS model_version,
        sum(weight) FILTER (expected_gmv IS NOT NULL) AS queries,
        sum(weight * COLUMNS([{predicted}]))
    FROM impressions GROUP BY experiment, arm, is_study, marketplace, placement
"""


def with_decisions(
    outcomes: Export,
    project: Project,
    decisions: Source | None,
    experiment: str | None,
    prefix: str,
) -> Export:
    """Impressions without an outcome count 0. Experiments without any are left out."""
    are_orders = "item_id" in outcomes.rows
    log = open_decision_log(_configured(project, are_orders) if decisions is None else decisions)
    rows = outcomes.rows.assign(row=outcomes.rows.index)
    key = first_of(rows.columns, "impression_id", "unit_id")
    if not key or not first_of(rows.columns, *OUTCOMES):
        raise InputError(
            "Outcomes need impression_id and item_id, for a table of orders; or impression_id or "
            "unit_id, with any of clicks, purchases and revenue."
        )
    outcomes.refuse_empty(rows, [name for name in OUTCOMES if name in rows])
    if "currency" in rows and rows["currency"].nunique() == 1:
        outcomes = replace(outcomes, converted=[name for name in MONEY if name in rows])
    words = {"key": key, "predicted": str(PREDICTED)[1:-1]}
    words["placement"] = "min(placement)" if key == "impression_id" else "NULL::VARCHAR"
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        database.register("log", log)
        try:
            database.execute(_SLOTS.format(**words), {"prefix": prefix})
        except duckdb.Error as error:
            raise InputError(
                f"The decision log cannot be read: {cause_of(error)}. Check --decisions."
            ) from None
        database.create_function("plain_ids", plain_ids, [VARCHAR], VARCHAR, type=ARROW)
        database.execute(_PLAIN_IDS)
        database.execute(_IMPRESSIONS.format(**words), {"prefix": prefix})
        database.execute(_STAGES)
        if experiment is not None:
            database.execute(_CHOSEN, [experiment])
        database.register("outcomes", pa.table(rows))
        database.execute(_UNCOVERED.format(**words))
        by_item = {"impression_id", "item_id", "purchases"} <= set(rows)
        if by_item and not len(database.sql(_UNPRICED)):
            sales = database.execute(_SALES, [project.settings.fee_rate]).df()
            if _is_order_value(rows, sales):
                rows = rows.drop(columns="revenue")
                outcomes = replace(outcomes, converted=set(outcomes.converted) - {"revenue"})
                outcomes.notes.append(ORDER_VALUE)
            rows = rows.join(sales.drop(columns=list(rows), errors="ignore"))
            database.register("outcomes", pa.table(rows))
        words["outcomes"] = str([name for name in OUTCOMES if name in rows])[1:-1]
        database.execute(_JOINED.format(**words))
        outcomes.refuse(
            rows["row"].isin(database.sql(_SHARED).df()["row"]),
            f"this {key} is in the decision log under more than one experiment, user or stage of "
            "a ramp-up. Choose one with --experiment, as 'v1/v2' or 'v1/v2 at 10%', or key the "
            "outcomes by an impression_id that each request has to itself.",
        )
        strays = len(database.sql(_STRAYS.format(**words)))
        joined = database.sql(_USERS.format(**words)).to_arrow_table()
        served = database.sql(_SERVED.format(**words)).df()
    if not len(joined):
        raise InputError(
            f"No {key} in the outcomes is in the decision log under "
            f"{experiment or prefix or 'any experiment'}, with two arms. Check that requests carry "
            "unit_id and impression_id, and that the log covers the same days."
            + f" If these are not outcomes: {NO_ARM}."
            * (not are_orders)
        )
    if strays:
        left_out = f"{strays:,} of {counted(len(rows), 'row')} of outcomes"
        outcomes.notes.append(f"Left out {left_out}, which no experiment's decision led to.")
    users = frame_of(dict(zip(joined.column_names, joined.columns, strict=True)))
    first_rows = users.pop("row")

    def place(index: int) -> str:
        if pd.isna(first_rows[index]):
            return f"The decision log's unit {users['unit_id'][index]!r}"
        return outcomes.place(int(first_rows[index]))

    # The ads of /weight's impressions are unknown, and so is the quality of ads that had none.
    unknown = [name for name in ("ads_shown", "quality_sum") if users[name].isna().any()]
    unknown += [name for name in ("placement", "day") if users[name].nunique() < 2]
    return replace(outcomes, rows=users.drop(columns=unknown), place=place, served=served)


def _configured(project: Project, are_orders: bool) -> Path:
    if (folder := project.settings.serving.decision_log) is None:
        remedy = "name the service's decision log with --decisions FOLDER."
        raise InputError(f"To judge orders, {remedy}" if are_orders else f"{NO_ARM}. Or {remedy}")
    return project.root / Path(folder).expanduser()


def _is_order_value(rows: pd.DataFrame, sales: pd.DataFrame) -> bool:
    """A shop's orders often have a `revenue` that is what the buyer paid."""
    if "revenue" not in rows:
        return False
    stated = rows["revenue"][sales["gmv"] > 0].sum()
    return bool(stated > max(sales["gmv"].sum() / 2, 2 * sales["revenue"].sum()))
