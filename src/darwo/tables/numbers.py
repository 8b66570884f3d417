"""Numbers, as databases store them and as people and spreadsheets write them."""

from collections.abc import Iterable
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from darwo.ranking.model import Floats
from darwo.tables.cells import marked, whole
from darwo.tables.findings import Fault, Mask

RowsByFault = dict[Fault, Mask]

NOT_A_NUMBER = Fault("is not a number", "Write the number alone, with no unit or text.")
_AMBIGUOUS = Fault(
    "could have a decimal mark or a thousands separator",
    'Set reading.decimal_mark = "." or "," in darwo.toml.',
)

NULL_WORDS = r"(?i)^\s*(|-|na|#?n/a|nan|nat|null|\(null\)|none|<na>|\\N)\s*$"
_WHOLE = r"(\d+|[1-9]\d{0,2}(GROUP\d{3})+|[1-9]\d{0,2}([ '\x{a0}\x{202f}\x{2019}]\d{3})+)"
_NUMBER = rf"^[+-]?({_WHOLE}(MARK\d*)?|MARK\d+)([eE][+-]?\d+|[ \x{{a0}}\x{{202f}}]?%)?$"
_WITH_POINT = _NUMBER.replace("GROUP", ",").replace("MARK", r"\.")
_WITH_COMMA = _NUMBER.replace("GROUP", r"\.").replace("MARK", ",")


def decimal_mark(columns: Iterable[pa.ChunkedArray], delimiter: str | None) -> str | None:
    """How to read 1.234 and 1,234, as the numbers beside them show. None if they do not."""
    sample = [whole(c.slice(0, 2000)) for c in columns if c.type == pa.string() and len(c)]
    if not sample:
        return "."
    text = pa.concat_arrays(sample)
    point, comma = _matching(text, _WITH_POINT), _matching(text, _WITH_COMMA)
    shows_point, shows_comma = (point & ~comma).any(), (comma & ~point).any()
    if shows_comma:
        # In JSON or a workbook, 1.234 may have been a real number among the text.
        return "," if delimiter and not shows_point else None
    if shows_point or not (delimiter == ";" or _matching(text, ",").any()):
        return "."
    return None


def numbers(cells: pa.Array, mark: str | None, percent: str | None) -> tuple[Floats, RowsByFault]:
    """NaN stands for an empty cell. A `%` is replaced by the exponent `percent`, if allowed."""
    if cells.type == pa.float32():
        from darwo.tables.kernels import widened

        return widened(cells.to_numpy(zero_copy_only=False)), {}
    if pa.types.is_decimal(cells.type):
        cells = cells.cast(pa.string())  # Arrow's own cast can miss the nearest double.
    elif cells.type == pa.string():
        return _parsed(cells, mark, percent)
    return floats(cells), {}


def _parsed(text: pa.Array, mark: str | None, percent: str | None) -> tuple[Floats, RowsByFault]:
    if mark == ".":
        with suppress(pa.ArrowInvalid):
            floats(text.slice(0, 100))  # Arrow is slow to fail on a whole column.
            return floats(text), {}
    coded = text.fill_null("").dictionary_encode()
    values, faults = _parsed_distinct(coded.dictionary, mark, percent)
    codes = coded.indices.to_numpy()
    return values[codes], {fault: mask[codes] for fault, mask in faults.items()}


def _parsed_distinct(
    text: pa.Array, mark: str | None, percent: str | None
) -> tuple[Floats, RowsByFault]:
    text = pc.replace_substring(pc.utf8_trim_whitespace(text), "\N{MINUS SIGN}", "-")
    point, comma = _matching(text, _WITH_POINT), _matching(text, _WITH_COMMA)
    either = point & comma & _matching(text, "[.,]")
    readable = (point | comma) & (percent is not None or ~_matching(text, "%"))
    by_comma = (comma & ~point) | (either & (mark == ","))

    plain = pc.if_else(
        by_comma,
        pc.replace_substring(pc.replace_substring(text, ".", ""), ",", "."),
        pc.replace_substring(text, ",", ""),
    )
    plain = pc.replace_substring_regex(plain, r"[^\d.eE%+-]", "")
    plain = pc.replace_substring(plain, "%", percent or "")
    ambiguous = readable & either & (mark is None)
    values = floats(pc.if_else(readable & ~ambiguous, plain, None))
    return values, {NOT_A_NUMBER: ~readable & ~_matching(text, NULL_WORDS), _AMBIGUOUS: ambiguous}


def floats(cells: pa.Array) -> Floats:
    values: Floats = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return values


def _matching(text: pa.Array, pattern: str) -> Mask:
    return marked(pc.match_substring_regex(text, pattern))
