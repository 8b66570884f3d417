"""The columns that darwo asks for, and how they are found among a file's headings."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, lru_cache

from darwo.errors import InputError
from darwo.ranking.columns import MODEL_VERSION, POSITION, SAMPLE_WEIGHT, Column
from darwo.settings.schema import Settings
from darwo.tables.cells import Selection
from darwo.tables.findings import ORIGIN, Fault, Findings, quoted
from darwo.tables.sources import File, Frame

_DECISION_HEADINGS = {"impression_id", "arm", "model_version", "source", "weight", "bonus"}
"""By these, a decision log is known even after a trip through a warehouse or a DataFrame."""

_COMMON_HEADINGS = {
    "impression_id": "(ad)?(request|query|pageview|auction|impression)(id|key|uuid)",
    "item_id": "(listing|product|sku|ad|offer|candidate)id|sku",
    "price": r"(item|listing|product|unit|sale)?price(usd|eur|gbp|local)?",
    "ptr": "p(sale|purchase|cvr|buy)|(purchase|sale|conversion)prob(ability)?",
    "ad_rate": "(ad|bid)(fee)?(rate|pct|percent|percentage)(pct|%)?",
    "timestamp": "(event|impression|request)(ts|time|timestamp)|ts|createdat",
    "marketplace": "(market|marketplace|site|country)(id|code)?",
    "placement": "placement(id|name)|surface|pagetype",
    "position": "(ad)?(slot|rank|pos)(number|index)?",
    "purchased": "(is|was)?(purchased?|sold|converted|ordered)",
}
"""By `_key`. They are only suggested, as any of them may mean something else."""

Folders = tuple[tuple[str, str | None], ...]
"""The names and values in a path such as marketplace=US/."""


@dataclass(frozen=True)
class Wanted:
    """What to take from a table. With `rest`, the other columns too, under their headings."""

    columns: Sequence[Column]
    settings: Settings
    rest: bool = False
    earliest: float = 0
    """Rows before this time, in microseconds since 1970, may be skipped."""
    unremarked: Collection[str] = ()
    """Optional columns that may be absent with no note, though the settings give their heading."""

    def header_among(self, rows: Sequence[Sequence[str]]) -> int:
        """Which of a file's first rows is its header. A title names fewer of the columns."""
        return max(
            range(len(rows)), key=lambda i: (self.known(rows[i]), sum(map(bool, rows[i])), -i)
        )

    def known(self, headings: Sequence[str]) -> int:
        return sum(bool(self._matches(column, headings)) for column in self.columns)

    def lacks_required(self, headings: Sequence[str]) -> bool:
        return any(c.required and not self._matches(c, headings) for c in self.columns)

    def position_of(self, name: str, headings: Sequence[str]) -> int | None:
        named = (column for column in self.columns if column.name == name)
        return next((at for column in named for at in self._matches(column, headings)), None)

    def select(
        self, file: File | Frame, headings: Sequence[str], findings: Findings, marked: bool = False
    ) -> Selection:
        """Find the columns in a file, or else among the names of its folders.

        `marked` says that the file calls itself a decision log.
        """
        key = (tuple(headings), tuple(file.partition.items()), marked)
        if key not in self._selections:
            self._selections[key] = self._select(*key)
        selection = self._selections[key]
        findings.ignored |= dict.fromkeys(filter(None, selection.unused))
        for fault, column in selection.faults:
            findings.add_file(fault, file.index if column else None, column)
        return selection

    @cached_property
    def _selections(self) -> dict[object, Selection]:
        """Kept, as thousands of files may have the same headings."""
        return {}

    def _select(self, headings: Sequence[str], folders: Folders, marked: bool) -> Selection:
        is_decision_log = marked or _DECISION_HEADINGS.issubset(headings)
        if is_decision_log and not self.settings.columns.keys().isdisjoint(headings):
            # The settings describe the team's own files, and must not hide what darwo wrote.
            mapping = {n: h for n, h in self.settings.columns.items() if n not in headings}
            own = replace(self, settings=self.settings.model_copy(update={"columns": mapping}))
            return own._select(headings, folders, is_decision_log)
        positions, constants = {}, {}
        faults: list[tuple[Fault, str | None]] = []
        for column in self.columns:
            name = column.name
            if matches := self._matches(column, headings):
                positions[name] = matches[0]
            elif in_folders := self._matches(column, [heading for heading, _ in folders]):
                constants[name] = folders[in_folders[0]][1]
            if len(matches) > 1:
                listed = " or ".join(repr(headings[match]) for match in matches)
                remedy = f"Remove one, or name the right one as columns.{name} in darwo.toml."
                faults.append((Fault(f"could be {listed}", remedy), name))
        others = {name: i for i, name in enumerate(headings) if i not in positions.values()}
        absent = [column for column in self.columns if column.name not in positions | constants]
        faults += self._absences(absent, list(filter(None, others)))
        faults += [(fault, None) for fault in self._mapping_mistakes(others)]
        if self.rest:
            reserved = {"", ORIGIN, *(column.name for column in self.columns)}
            positions |= {name: i for name, i in others.items() if name not in reserved}
            reserved |= {*positions, *headings}
            known = {name for name, _ in folders if self.known([name])}
            constants |= {name: value for name, value in folders if name not in reserved | known}
        in_order = dict(sorted(positions.items(), key=lambda pair: pair[1]))
        return Selection(in_order, constants, is_decision_log, list(others), faults)

    @cached_property
    def _taken(self) -> set[str]:
        mapping = self.settings.columns
        return {_key(mapping[column.name]) for column in self.columns if column.name in mapping}

    def _matches(self, column: Column, headings: Sequence[str]) -> list[int]:
        mapped = self.settings.columns.get(column.name)
        if mapped == "":
            return []
        # darwo's own names still count, so one project can read its simulated and decision logs.
        own = [name for name in (column.name, *column.aliases) if _key(name) not in self._taken]
        in_percent = (
            column.kind == "percent" or column.name in self.settings.reading.percent_columns
        )
        keys = _keys(tuple(headings), in_percent)
        for name in [mapped, *own] if mapped else own:
            if matches := keys.get(_key(name), []):
                return [at for at in matches if headings[at] == name] or matches
            if name in headings:
                return [headings.index(name)]
        return []

    def _mapping_mistakes(self, unused: Collection[str]) -> Iterator[Fault]:
        """Other names may be columns of another kind of table, so these are the sure ones."""
        names = [column.name for column in self.columns]
        for name, heading in self.settings.columns.items():
            is_swapped = name in unused and heading in names
            is_misspelt = heading in unused and get_close_matches(name, names, 1, 0.8)
            if name not in names and (is_swapped or is_misspelt):
                yield _unknown_name(name, heading, names)

    def _absences(self, absent: list[Column], unused: list[str]) -> Iterator[tuple[Fault, str]]:
        """A fault for each required column, and a note for each other that the settings map."""
        listing = f" Unused headings: {quoted(unused)}." if unused else ""
        for column in absent:
            name, mapped = column.name, self.settings.columns.get(column.name)
            what = f"is missing, and so is {mapped!r}" if mapped else "is missing"
            if column.required:
                guess = likely_heading(name, unused, mapped) or "your heading"
                remedy = f'Add it, or put columns.{name} = "{guess}" in darwo.toml.'
                if re.search(r"(?i)%|pct|percent", guess):
                    remedy += f' If 6 there means 6%, add reading.percent_columns = ["{name}"].'
                yield Fault(what, remedy + listing), name
                listing = ""
            elif mapped and name not in self.unremarked:
                yield Fault(what), name


def likely_heading(name: str, headings: Iterable[str], mapped: str | None = None) -> str | None:
    """The heading to suggest for a column: one spelt nearly like it, or one in common use."""
    keys = {_key(heading): heading for heading in headings}
    close = get_close_matches(_key(mapped or name), keys, n=1, cutoff=0.75)
    common = [key for key in keys if re.fullmatch(_COMMON_HEADINGS.get(name, _key(name)), key)]
    return next((keys[key] for key in (*common, *close)), None)


def for_scoring(settings: Settings) -> Settings:
    """The settings, ignoring the columns on what was served, which no decision depends on."""
    ignored = {column.name: "" for column in (POSITION, SAMPLE_WEIGHT, MODEL_VERSION)}
    return settings.model_copy(update={"columns": settings.columns | ignored})


def check_column_names(mapping: Mapping[str, str], known: Iterable[str]) -> None:
    """Refuse a `columns.NAME` setting whose NAME is not among those that some command reads."""
    names = sorted(set(known))
    for name, heading in mapping.items():
        if name not in names:
            raise InputError(". ".join(_unknown_name(name, heading, names)))


def _unknown_name(name: str, heading: str, names: list[str]) -> Fault:
    close = get_close_matches(name.casefold(), names, 1)
    meant = f'{heading} = "{name}"' if heading in names else close and close[0]
    remedy = f"Did you mean columns.{meant}?" if meant else "Remove it."
    return Fault(f"columns.{name} in darwo.toml is not a column of darwo's", remedy)


@lru_cache(maxsize=64)
def _keys(headings: tuple[str, ...], in_percent: bool) -> dict[str, list[int]]:
    keys: dict[str, list[int]] = {}
    for at, heading in enumerate(headings):
        keys.setdefault(_key(heading.replace("%", "") if in_percent else heading), []).append(at)
    return keys


@lru_cache(maxsize=4096)
def _key(heading: str) -> str:
    """`Ad Rate` is ad_rate. `Ad Rate %` is not, as 0.5 there could mean either."""
    return re.sub(r"[^\w%]|_", "", heading.casefold())
