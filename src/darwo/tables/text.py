"""Ids and labels: the same text for a cell, whichever format it came in."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from darwo.ranking.columns import Column
from darwo.tables.cells import marked
from darwo.tables.findings import Fault
from darwo.tables.numbers import NULL_WORDS, RowsByFault, floats

_ROUNDED_ID = Fault(
    "is a floating-point number, which cannot hold an id exactly", "Export it as text."
)
_NULL_MARKERS = [r"\N", "NULL", "(null)", "<NA>", "#N/A"]
"""What databases and spreadsheets write for no value. NA and null can be names."""
_KEEPS_SPACES = ("impression_id", "item_id")
"""The ids that scores give back."""
_SCIENTIFIC = r"^-?\d([.,]\d+)?[eE]\+\d+$"
_LONG_FLOAT = r"^-?(9[1-9]\d{14}|[1-9]\d{16,})\.0$"
_FLOAT = r"^(|-?(0|[1-9]\d*)(\.0+|\.\d*[1-9])?)$"


def text_of(
    cells: pa.Array, column: Column, verbatim: bool = False
) -> tuple[pa.Array, RowsByFault]:
    """An empty cell is "". With `verbatim`, strings stay exactly as they are."""
    was_text = cells.type in (pa.string(), pa.binary())
    text, faults = _spelt(cells)
    text = text.fill_null("") if text.null_count else text
    if was_text and not verbatim:
        text, faults = _cleaned(text, keep_spaces=column.name in _KEEPS_SPACES)
    if column.null_words:
        text = pc.if_else(pc.match_substring_regex(text, NULL_WORDS), "", text)
    return text, faults


def _spelt(cells: pa.Array) -> tuple[pa.Array, RowsByFault]:
    """Typed cells as a CSV export would show them."""
    if pa.types.is_floating(cells.type):
        # pandas makes floats of a column of integer ids as soon as one is missing.
        values = floats(cells)
        rounded = np.abs(values) >= 2.0 ** (np.finfo(cells.type.to_pandas_dtype()).nmant + 1)
        is_whole = (values == np.floor(values)) & ~rounded
        digits = pa.array(np.where(is_whole, values, 0).astype(np.int64)).cast(pa.string())
        spelt = pc.if_else(np.isnan(values), "", cells.cast(pa.string()))
        return pc.if_else(is_whole, digits, spelt), {_ROUNDED_ID: rounded}
    if cells.type == pa.uuid():
        return pa.array([value and str(value) for value in cells.to_pylist()], pa.string()), {}
    text = cells.cast(pa.string())
    if pa.types.is_decimal(cells.type):
        text = pc.replace_substring_regex(text, r"\.0*$|(\.\d*[1-9])0+$|^(0)E-\d+$", r"\1\2")
    elif pa.types.is_timestamp(cells.type):
        for pattern, replacement in ((r"\.0+(\D|$)", r"\1"), ("Z$", "+00:00"), (" 00:00:00$", "")):
            text = pc.replace_substring_regex(text, pattern, replacement)
    return text, {}


def _cleaned(text: pa.Array, keep_spaces: bool) -> tuple[pa.Array, RowsByFault]:
    """Undoes what an export does to typed cells: NULL, 100.0 for 100, True for true."""
    data = bytes(text.buffers()[2] or b"")

    def holds(characters: bytes) -> bool:
        """Looking for a byte is far quicker than looking at each cell."""
        return any(character in data for character in characters)

    faults = {}
    if holds(b" \t\r\n"):
        trimmed = pc.ascii_trim_whitespace(text)
        text = pc.if_else(pc.equal(trimmed, ""), "", text) if keep_spaces else trimmed
    if holds(b"\\L(<#") and pc.any(empty := pc.is_in(text, pa.array(_NULL_MARKERS))).as_py():
        text = pc.if_else(empty, "", text)
    rounded = [_SCIENTIFIC] if holds(b"+") else []
    if holds(b".") and _all_match(text, f"{_FLOAT}|{_SCIENTIFIC}"):
        rounded.append(_LONG_FLOAT)
    if rounded:
        faults[_ROUNDED_ID] = marked(pc.match_substring_regex(text, "|".join(rounded)))
    # Only where the whole column is of the kind: beside 1.10 or v2, 1.0 is a name.
    if _LONG_FLOAT in rounded:
        text = pc.replace_substring_regex(text, r"\.0+$", "")
    elif holds(b"TF") and _all_match(text, "(?i)^(|true|false)$"):
        text = pc.ascii_lower(text)
    return text, faults


def _all_match(text: pa.Array, pattern: str) -> bool:
    parts = (text.slice(0, 100), text)  # Most columns fail at once.
    return all(marked(pc.match_substring_regex(part, pattern)).all() for part in parts)
