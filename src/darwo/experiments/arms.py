"""Which experiment, marketplace and arm each row belongs to, and which arm is the control."""

import pandas as pd

from darwo.errors import InputError
from darwo.experiments.export import Export
from darwo.experiments.measured import Design

CONTROL_NAMES = ("control", "ctrl", "baseline", "champion", "original", "holdout", "off")
ALL = ("", "all", "total", "totals", "overall", "grand total")


def labelled(export: Export, experiment: str | None) -> pd.DataFrame:
    """The rows of the chosen experiment, with the columns that all forms are grouped by."""
    rows = export.rows.copy()
    if "time_since_start" in rows:
        rows["day"] = rows["time_since_start"]
    for name in ("experiment", "marketplace"):
        rows[name] = rows[name].fillna("") if name in rows else ""
    rows["marketplace"] = rows["marketplace"].mask(_among(rows["marketplace"], ALL), "")
    for name in {"arm", "day"} & set(rows):
        export.refuse(_among(rows[name], ALL[2:]), "this row adds up other rows. Remove it.")
    for name in {"arm", "marketplace"} & set(rows):
        _check_spelling(export, rows, name)
    if experiment is not None:
        if experiment not in (known := rows["experiment"].unique()):
            raise InputError(f"The results have no experiment {experiment!r}, only {_some(known)}.")
        rows = rows[rows["experiment"] == experiment]
    return rows


def with_controls(export: Export, rows: pd.DataFrame, design: Design) -> pd.DataFrame:
    """Adds the column `control`."""
    if "arm" not in rows:
        raise InputError(
            "The results do not say which arm each row is. Add a column arm, or put "
            'arm = "your heading" under [columns] in darwo.toml.'
        )
    arms = rows.drop_duplicates(["experiment", "arm"])
    rank = _rank_as_control(arms, design)
    is_control = rank == rank.groupby(arms["experiment"]).transform("min")
    is_control &= is_control.groupby(arms["experiment"]).transform("sum") == 1
    if (is_control & (rank >= len(CONTROL_NAMES))).any():
        export.notes.append(
            "No arm is named control, so the first is taken. Choose with --control."
        )
    lacking = ~is_control.groupby(arms["experiment"]).transform("any")
    export.refuse(
        lacking & ~arms["experiment"].duplicated(),
        f"there is no control among the arms {_some(arms['arm'][lacking].unique())}. "
        "Add the control's rows, or say which arm it is with --control NAME.",
    )
    controls = arms[is_control].set_index("experiment")["arm"]
    return rows.assign(control=rows["experiment"].map(controls))


def _check_spelling(export: Export, rows: pd.DataFrame, column: str) -> None:
    """Two spellings of one label would be counted apart."""
    labels = rows[["experiment", column]].drop_duplicates()
    labels[column] = labels[column].str.normalize("NFKC").str.casefold().str.rstrip(".")
    export.refuse(
        labels.duplicated(),
        f"this {column} is nearly another's name. Spell each one way, with the same capitals.",
    )


def _rank_as_control(arms: pd.DataFrame, design: Design) -> pd.Series:
    """An arm's claim to be the control: the lowest wins, and NaN has none."""
    names = arms["arm"].str.casefold()
    if design.control is not None:
        return names.map({design.control.casefold(): 0})
    if "is_control" in arms:
        return arms["is_control"].map({1: 0})
    rank = names.map({name: rank for rank, name in enumerate(CONTROL_NAMES)})
    rank = rank.mask(rank.isna() & names.str.contains(r"(?<![a-z])control(?![a-z])"), 1)
    plain = names.str.fullmatch(r"\d{1,9}|(?:variant |group )?[a-z]") & design.first_as_control
    order = names.str.zfill(9).rank(method="dense") + len(CONTROL_NAMES)
    return rank.fillna(order.where(plain.groupby(arms["experiment"]).transform("all")))


def _among(labels: pd.Series, names: tuple[str, ...]) -> pd.Series:
    return labels.isin([label for label in labels.unique() if label.casefold() in names])


def _some(names: pd.Series) -> str:
    return ", ".join(map(repr, names[:6])) + (", ..." if len(names) > 6 else "")
