"""Fitting a purchase model into an MLflow run, and adding its `ptr` to a log."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from darwo import progress
from darwo.errors import InputError
from darwo.project import Project
from darwo.ranking.columns import IMPRESSION_ID, LOG_COLUMNS, TIMESTAMP, Column
from darwo.registry.tracking import Run, Tracking
from darwo.settings.schema import Settings
from darwo.tables.cells import with_column
from darwo.tables.columns import Wanted
from darwo.tables.orders import with_orders
from darwo.tables.read import FILE, ROW, read_table
from darwo.tables.sources import Source
from darwo.training.upstream import position_model
from darwo.training.upstream.lambdamart import PARAMETERS, fit_purchase_model
from darwo.training.upstream.purchase_model import PurchaseModel, decode_purchase_model

_log = logging.getLogger("darwo")
_TAG = "darwo.purchase_model"
_FILE = "purchase_model.json"
_KNOWN = {column.name: column for column in LOG_COLUMNS}
_NO_FEATURES = ("purchased", "clicked", "position", "ptr", "impression_id", "timestamp")


def fit(
    project: Project,
    source: Source,
    numbers: Sequence[str],
    texts: Sequence[str],
    outcomes: Source | None = None,
) -> tuple[str, dict[str, float]]:
    """The id of the run that holds the model, and the model's held-out figures."""
    features = _feature_columns(
        *([_own_name(name, project.settings) for name in names] for names in (numbers, texts))
    )
    if not features:
        raise InputError("No features were named. List columns, as in --features sales,rating.")
    if unusable := [column.name for column in features if column.name in _NO_FEATURES]:
        raise InputError(
            f"{unusable[0]} cannot be a feature: it is an outcome, or tells impressions apart. "
            "Name only what is known of a candidate before it is ranked."
        )
    with progress.step("Reading the log"):
        table = _read_examples(source, features, project.settings, outcomes)
    model, figures = fit_purchase_model(
        table,
        [column.name for column in features if column.kind != "text"],
        [column.name for column in features if column.kind == "text"],
    )
    by_slot = position_model.SEEN in table.column_names
    params = {"rows": len(table), "features": ",".join(model.features.names)}
    params |= position_model.PARAMETERS | {"objective": "position-based"} if by_slot else PARAMETERS
    with (
        Tracking(project).run("ptr", params=params, tags={_TAG: "true"}) as run,
        TemporaryDirectory() as folder,
    ):
        Path(folder, _FILE).write_bytes(msgspec.json.encode(model))
        run.log_file(Path(folder, _FILE))
        run.log(metrics=figures)
    return run.id, figures


def predict(project: Project, source: Source, run_id: str | None) -> tuple[str, pa.Table]:
    """The run that was used, and the log with a new `ptr`."""
    tracking = Tracking(project)
    run_id = _find_run(tracking, run_id)
    model = _load(Run(tracking, run_id))
    features = _feature_columns(model.features.numbers, list(model.features.levels))
    # An old ptr is read as text, so that it is replaced whatever it holds.
    carried = [*map(_optional, _KNOWN), Column("ptr", "text", required=False)]
    with progress.step("Predicting"):
        table = read_table(source, _merged(carried, features), project.settings, rest=True)
        kept = table.select([name for name in table.column_names if name not in (FILE, ROW, "ptr")])
        return run_id, kept.append_column("ptr", pa.array(model.predict(table)))


def _read_examples(
    source: Source, features: Sequence[Column], settings: Settings, outcomes: Source | None
) -> pa.Table:
    outcome = Column("purchased", "flag", blanks=True) if outcomes is None else _KNOWN["item_id"]
    context = map(_optional, ("item_id", "placement", "position", "sample_weight"))
    columns = _merged([IMPRESSION_ID, TIMESTAMP, *context, outcome], features)
    try:
        table = read_table(source, columns, settings)
    except InputError as error:
        if "not a number" not in str(error):
            raise
        raise InputError(f"{error}\nName a column of words under --text-features.") from None
    if outcomes is not None:
        table = with_orders(table, outcomes, settings)
    if "position" in table.column_names and table["position"].null_count < len(table):
        rows, table = len(table), position_model.shown_rows(table, settings)
        _log.warning(f"Learning from the {len(table):,} of {rows:,} rows that were shown.")
    if not pc.any(pc.equal(table["purchased"], 0)).as_py():  # A join of orders leaves 1 or nothing.
        table = with_column(table, "purchased", table["purchased"].fill_null(0))
    if unknown := table["purchased"].null_count:
        _log.warning(f"Left out {unknown:,} rows whose purchased is empty.")
    return table.filter(table["purchased"].is_valid())


def _feature_columns(numbers: Sequence[str], texts: Sequence[str]) -> list[Column]:
    """darwo's own columns keep their kind, so `category` is text wherever it is named."""
    columns = _merged(
        [_KNOWN.get(name, Column(name)) for name in numbers],
        [Column(name, "text") for name in texts],
    )
    return [replace(column, required=True, blanks=True) for column in columns]


def _own_name(heading: str, settings: Settings) -> str:
    """darwo's name for a column that it knows, such as `ad_rate` for `Ad Rate`."""
    names = (*_KNOWN, *_NO_FEATURES)
    return next((one for one in names if Wanted([Column(one)], settings).known([heading])), heading)


def _optional(name: str) -> Column:
    return replace(_KNOWN[name], required=False, blanks=True)


def _merged(columns: Sequence[Column], overriding: Sequence[Column]) -> list[Column]:
    return list({column.name: column for column in (*columns, *overriding)}.values())


def _find_run(tracking: Tracking, run_id: str | None) -> str:
    """The latest run that holds a purchase model, or the one asked for."""
    query = f"tags.`{_TAG}` = 'true' and attributes.status = 'FINISHED'"
    if run_id is not None:
        if not run_id.isalnum():
            raise InputError(f"{run_id!r} is not a run id. Use the one that `darwo ptr fit` gave.")
        query += f" and attributes.run_id = '{run_id}'"
    if experiment := tracking.find_experiment():
        with tracking.guarded():
            for run in tracking.client.search_runs([experiment], query, max_results=1):
                return str(run.info.run_id)
    where = f"in the run {run_id}" if run_id else "yet"
    raise InputError(f"This project has no purchase model {where}. Run `darwo ptr fit` first.")


def _load(run: Run) -> PurchaseModel:
    with TemporaryDirectory() as folder, run.tracking.guarded():
        stored = Path(run.artifacts().download_artifacts(_FILE, folder)).read_bytes()
    return decode_purchase_model(stored)
