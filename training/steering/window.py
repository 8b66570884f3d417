"""How far back the next step reads, so that its cost does not grow with the age of the log."""

from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from typing import Self

import numpy as np
from msgspec import Struct

from darwo.evaluation.shown_ads import DAY
from darwo.ranking.model import Ints
from darwo.settings.schema import Settings
from darwo.tables.dated import events_since
from darwo.tables.log import Log, open_log
from darwo.tables.sources import Source
from darwo.tables.times import EPOCH
from darwo.tables.window import Since, parse_since
from darwo.training.steering.counted import MEMORY

_HOUR = DAY // 24
_FREQUENT, _WIDE_EVERY = 6 * _HOUR, 12 * _HOUR
_FEWEST_READ_AGAIN = 30_000


class Lookback(Struct, frozen=True):
    """A wide window starts on the day before the last step's, for late files and late orders.

    Steps that follow each other closely read a wide one only twice a day.
    """

    start: int | None = None
    is_wide: bool = True
    last_wide: int = 0
    """The end of the last wide window."""

    @property
    def since(self) -> Since:
        if self.start is None:
            return timedelta(microseconds=MEMORY)
        return EPOCH + timedelta(microseconds=self.start)

    def after(self, before: int, through: int, times: Ints) -> Self:
        """The next one, once a step has counted from `before` to `through` among these times."""
        last_wide, wide = through if self.is_wide else self.last_wide, (through // DAY - 1) * DAY
        is_frequent = 0 < through - before < _FREQUENT and through - last_wide < _WIDE_EVERY
        if not is_frequent or len(times) < _FEWEST_READ_AGAIN:
            return type(self)(wide, True, last_wide)
        enough = int(np.partition(times, -_FEWEST_READ_AGAIN)[-_FEWEST_READ_AGAIN])
        last_stretch = max(before, through - _HOUR)
        return type(self)(max(min(enough, last_stretch), wide), False, last_wide)


def open_window(
    source: Source,
    settings: Settings,
    scheduler: str | None,
    outcomes: Source | None,
    since: str | Since,
) -> AbstractContextManager[Log]:
    """As `open_log`. An order follows its impression, so older files of orders stay closed too."""
    if outcomes is not None and isinstance(start := parse_since(since), datetime):
        outcomes = events_since(outcomes, start)
    return open_log(source, settings, scheduler, outcomes, since)
