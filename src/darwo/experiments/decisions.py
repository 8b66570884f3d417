"""The service's decision log, joined with what users then did, as a row per user."""

from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from darwo.errors import InputError
from darwo.experiments.export import Export
from darwo.frameworks import cause_of
from darwo.project import Project
from darwo.tables.parquet import DECISION_LOG_KEY, DECISION_LOG_VERSION

OUTCOMES = ("clicks", "purchases", "revenue", "total_revenue")
LABELS = ("experiment", "arm", "unit_id", "impression_id", "marketplace", "item_id")
NUMBERS = ("position", "quality", "price", "ad_rate", "arm_share")
LOGGED = pa.schema(dict.fromkeys(LABELS, pa.string()) | dict.fromkeys(NUMBERS, pa.float64()))

# A retried request is in the log twice, so each slot is taken once. The candidates that were not
# shown collapse into one row, which keeps an impression without ads in the count of queries.
_SLOTS = """
    CREATE TABLE slots AS
    SELECT experiment, arm, unit_id, impression_id, position, min(marketplace) AS marketplace,
        min(item_id) AS item_id, min(quality) AS quality, min(price * ad_rate) AS ad_fee,
        min(arm_share) AS arm_share
    FROM log WHERE arm IS NOT NULL AND starts_with(experiment, $prefix) GROUP BY ALL
"""
# The stages of a ramp-up have different days and different plans, so they are not pooled.
_STAGES = """
    UPDATE slots
    SET experiment = printf(
        '%s at %.4g%%', experiment, 100 * if(arm = 'champion', 1 - arm_share, arm_share)
    )
    WHERE experiment IN (
        SELECT experiment FROM slots GROUP BY experiment, arm HAVING count(DISTINCT arm_share) > 1
    )
"""
_AD_FEES = """
    SELECT coalesce(min(ad_fee), 0) AS ad_fee
    FROM outcomes LEFT JOIN (FROM slots WHERE position > 0) USING (impression_id, item_id)
    GROUP BY row ORDER BY row
"""
_JOINED = """
    CREATE TABLE joined AS
    FROM (
        SELECT experiment, arm, unit_id, {key} AS id, min(marketplace) AS marketplace,
            count(DISTINCT impression_id) AS queries, count(position) AS ads_shown,
            sum(CASE WHEN position > 0 THEN coalesce(quality, 'NaN') ELSE 0 END) AS quality_sum,
            min(arm_share) AS arm_share
        FROM slots GROUP BY ALL
    ) LEFT JOIN (SELECT {key} AS id, min(row) AS row, {sums} FROM outcomes GROUP BY id) USING (id)
"""
_SHARED = "SELECT row FROM joined WHERE row IS NOT NULL GROUP BY row HAVING count(*) > 1"
_STRAYS = "FROM outcomes ANTI JOIN joined ON outcomes.{key} = joined.id"
_USERS = """
    SELECT experiment, arm, unit_id, marketplace, sum(queries) AS queries,
        sum(ads_shown) AS ads_shown, sum(quality_sum) AS quality_sum, {sums},
        min(arm_share) AS arm_share, min(row) AS row
    FROM joined WHERE experiment IN (SELECT experiment FROM joined WHERE row IS NOT NULL)
    GROUP BY ALL ORDER BY ALL
"""


def is_outcomes(export: Export) -> bool:
    return "arm" not in export.rows and bool({"impression_id", "unit_id"} & set(export.rows))


def with_decisions(
    outcomes: Export,
    project: Project,
    folder: Path | None,
    experiment: str | None,
    prefix: str = "",
) -> Export:
    """Impressions without an outcome count 0. Experiments without any are left out."""
    rows = outcomes.rows.assign(row=outcomes.rows.index)
    key = "impression_id" if "impression_id" in rows else "unit_id"
    if key not in rows or not set(OUTCOMES) & set(rows):
        raise InputError(
            "Outcomes need impression_id or unit_id, and any of clicks, purchases and revenue."
        )
    for name in filter(rows.__contains__, OUTCOMES):
        outcomes.refuse(rows[name].isna(), f"{name} is empty or NaN. Fill it in, with 0 for none.")
    with duckdb.connect() as database:
        database.register("log", _opened(project, folder))
        try:
            database.execute(_SLOTS, {"prefix": prefix})
        except duckdb.Error as error:
            raise InputError(
                f"The decision log cannot be read: {cause_of(error)}. Check --decisions."
            ) from None
        database.execute(_STAGES)
        database.execute("DELETE FROM slots WHERE experiment != ?", [experiment])
        if "revenue" not in rows and {"impression_id", "item_id", "purchases"} <= set(rows):
            database.register("outcomes", rows)
            rows = rows.assign(revenue=rows["purchases"] * database.sql(_AD_FEES).df()["ad_fee"])
        database.register("outcomes", rows)
        sums = ", ".join(f"coalesce(sum({name}), 0) AS {name}" for name in OUTCOMES if name in rows)
        database.execute(_JOINED.format(key=key, sums=sums))
        outcomes.refuse(
            rows["row"].isin(database.sql(_SHARED).df()["row"]),
            f"this {key} is in the decision log under more than one experiment or user. "
            "Choose one with --experiment, and give each request an impression_id of its own.",
        )
        strays = len(database.sql(_STRAYS.format(key=key)))
        users = database.sql(_USERS.format(sums=sums)).df()
    if users.empty:
        raise InputError(
            f"No {key} in the outcomes is in the decision log under "
            f"{experiment or prefix or 'any experiment'}. Check that requests carry unit_id and "
            "impression_id, and that the log covers the same days."
        )
    if strays:
        outcomes.notes.append(f"{strays:,} rows of outcomes belong to no experiment's decision.")
    first_rows = users.pop("row")
    return Export(
        _comparable(users, project),
        lambda index: outcomes.place(int(first_rows[index])),
        outcomes.notes,
    )


def _opened(project: Project, folder: Path | None) -> pyarrow.dataset.Dataset:
    configured = project.settings.serving.decision_log
    if folder is None and configured is None:
        raise InputError(
            "The results do not say which arm each row is. Add a column arm, or name the "
            "service's decision log with --decisions FOLDER."
        )
    folder = folder or project.root / Path(configured or "").expanduser()
    files = [folder] if folder.is_file() else sorted(folder.rglob("[!._]*.parquet"))
    if not files:
        raise InputError(f"There is no decision log in {folder}. Check --decisions.")
    log = pyarrow.dataset.dataset(files, LOGGED, "parquet")
    for file in log.get_fragments():
        try:
            version = int((file.physical_schema.metadata or {}).get(DECISION_LOG_KEY, 0))
        except pa.ArrowException:
            raise InputError(f"{file.path} is damaged. Move it out of the decision log.") from None
        if version > DECISION_LOG_VERSION:
            raise InputError(f"{file.path} is a decision log of a newer format. Upgrade darwo.")
    return log


def _comparable(users: pd.DataFrame, project: Project) -> pd.DataFrame:
    """Money in one currency, and quality only if every ad that was shown has it."""
    rates = users["marketplace"].map(project.settings.currency_rates).astype(float).fillna(1.0)
    money = {name: users[name] * rates for name in ("revenue", "total_revenue") if name in users}
    unscored = ["quality_sum"] if users["quality_sum"].isna().any() else []
    return users.assign(**money).drop(columns=unscored)
