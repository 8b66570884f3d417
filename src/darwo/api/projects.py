"""Opening a project for work on a log."""

from typing import Any

from darwo.experiments.columns import result_columns
from darwo.project import Folder, Project
from darwo.ranking.columns import LOG_COLUMNS
from darwo.tables.columns import check_column_names
from darwo.tables.orders import ORDER_COLUMNS

_OTHER_COLUMNS = ("clicked", "unit_id")


def open_project(folder: Folder, **options: Any) -> Project:
    """As `Project.open`. A column that no command reads would be mapped to no effect."""
    project = Project.open(folder, **options)
    mapped = project.settings.columns
    known = (*LOG_COLUMNS, *ORDER_COLUMNS, *result_columns(()))
    thresholds = (name for name in mapped if name.startswith("threshold_"))
    check_column_names(mapped, [*(one.name for one in known), *_OTHER_COLUMNS, *thresholds])
    return project
