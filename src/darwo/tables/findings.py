"""What is wrong with a table, gathered from all its parts so that it can be told at once."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from darwo.errors import InputError
from darwo.ranking.model import Ints
from darwo.results import printable

Mask = NDArray[np.bool_]

ORIGIN = "_origin"
"""The column that says where each row came from: its file's index, then its row number."""
ROW_BITS = 40
_EXAMPLES = 3


class Fault(NamedTuple):
    what: str
    remedy: str = ""
    """A fault without one is a note: darwo knows what to do, and says so."""


NO_ROWS = Fault("has no rows", "Check that the export finished.")


class Example(NamedTuple):
    origin: int
    value: str = ""
    impression_id: str = ""


@dataclass
class Tally:
    rows: int = 0
    files: set[int] = field(default_factory=set)
    examples: list[Example] = field(default_factory=list)

    def add(self, rows: int, files: Iterable[int], examples: Iterable[Example]) -> None:
        self.rows += rows
        self.files.update(files)
        self.examples = sorted([*self.examples, *examples])[:_EXAMPLES]


@dataclass(frozen=True)
class Finding:
    """One kind of problem in one column. `count` is in rows, and 0 if whole files have it."""

    problem: str
    remedy: str
    column: str | None
    count: int
    files: list[str]
    examples: list[dict[str, Any]]

    def __str__(self) -> str:
        where = self.files[:1]
        if len(self.files) > 1:
            where = [f"{self.files[0]} and {counted(len(self.files) - 1, 'more file')}"]
        where += [f"column {self.column}"] if self.column else []
        where += [counted(self.count, "row")] if self.count else []
        lines = [": ".join(filter(None, [", ".join(where), f"{self.problem}."]))]
        lines += [self._example(**example) for example in self.examples]
        return printable("\n    ".join(filter(None, [*lines, self.remedy])))

    def _example(self, file: str, row: int, value: str, impression_id: str) -> str:
        place = f"{file} row {row}" if len(self.files) > 1 else f"row {row}"
        owner = f" (impression {impression_id!r})" if impression_id else ""
        return f"{place}{owner}: {value!r}" if value else f"{place}{owner}"


class Findings:
    """Faults and notes. Its size does not grow with the number of rows that have them."""

    def __init__(self) -> None:
        self._tallies: dict[tuple[Fault, str | None], Tally] = defaultdict(Tally)
        self.ignored: dict[str, None] = {}
        """The headings that matched no column, in order."""

    @property
    def faulty(self) -> bool:
        return any(problem.remedy for problem, _ in self._tallies)

    def add_file(self, problem: Fault, file: int | None, column: str | None = None) -> None:
        self._tallies[problem, column].add(0, [] if file is None else [file], [])

    def add_line(self, problem: Fault, origin: int, text: str) -> None:
        self._tallies[problem, None].add(1, [origin >> ROW_BITS], [Example(origin, _short(text))])

    def add_rows(
        self,
        problem: Fault,
        column: str | None,
        table: pa.Table,
        marked: Mask,
        sizes: Ints | None = None,
    ) -> None:
        """Record the marked rows of `table`. With `sizes`, each stands for that many."""
        rows = np.flatnonzero(marked)
        if not len(rows):
            return
        origins, shown = table[ORIGIN].to_numpy()[rows], (column, "impression_id")
        examples = [
            Example(int(origins[at]), *(_cell(table, name, rows[at]) for name in shown))
            for at in np.argsort(origins)[:_EXAMPLES]
        ]
        count = len(rows) if sizes is None else int(sizes[rows].sum())
        self._tallies[problem, column].add(count, np.unique(origins >> ROW_BITS).tolist(), examples)

    def add(self, problem: Fault, column: str | None, tally: Tally) -> None:
        self._tallies[problem, column].add(tally.rows, tally.files, tally.examples)

    def pop(self, problem: Fault, column: str | None) -> Tally:
        return self._tallies.pop((problem, column), Tally())

    def update(self, other: "Findings") -> None:
        self.ignored |= other.ignored
        for key, tally in other._tallies.items():
            self.add(*key, tally)

    def listed(self, names: Sequence[str]) -> tuple[list[Finding], list[Finding]]:
        """The faults and the notes, given the files' names."""
        found = [
            Finding(
                *problem,
                column=column,
                count=tally.rows,
                files=[names[file] for file in sorted(tally.files)],
                examples=[_placed(example, names) for example in tally.examples],
            )
            for (problem, column), tally in self._tallies.items()
        ]
        return [one for one in found if one.remedy], [one for one in found if not one.remedy]

    def error(self, names: Sequence[str]) -> InputError:
        """One error that lists every fault."""
        faults, _ = self.listed(names)
        heading = f"Found {counted(len(faults), 'fault')}.\n" if len(faults) > 1 else ""
        return InputError(heading + "\n".join(map(str, faults)))

    def report(self, names: Sequence[str]) -> None:
        """Raise the faults, or else warn of the notes."""
        if self.faulty:
            raise self.error(names)
        for note in self.listed(names)[1]:
            logging.getLogger("darwo").warning("Note: %s", note)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(headings: Sequence[str]) -> str:
    more = f" and {len(headings) - 20:,} more" if len(headings) > 20 else ""
    return ", ".join(repr(_short(heading)) for heading in headings[:20]) + more


def file_and_row(origin: Any) -> tuple[Any, Any]:
    """Splits one origin, or an array of them."""
    return origin >> ROW_BITS, origin & ((1 << ROW_BITS) - 1)


def _placed(example: Example, names: Sequence[str]) -> dict[str, Any]:
    file, row = file_and_row(example.origin)
    _, value, owner = example
    return {"file": names[file], "row": row, "value": value, "impression_id": owner}


def _cell(table: pa.Table, column: str | None, row: int) -> str:
    try:
        return _short(table[column][row].as_py()) if column in table.column_names else ""
    except (ValueError, OverflowError):  # Such as a date past the year 9999.
        return ""


def _short(value: object) -> str:
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    text = "" if value is None else str(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
