"""How lifts, and what they rest on, read in a terminal and on a page."""

from collections.abc import Iterable, Iterator

from rich.table import Table

from darwo.evaluation.correction import ADVERSE_LOSS
from darwo.evaluation.evidence import FEWEST_PURCHASES
from darwo.evaluation.lifts import Change, Evaluation, Lift, SegmentChange
from darwo.ranking.measures import MEASURES, Measure
from darwo.ranking.model import Correction
from darwo.results import table

MOST_SEGMENTS_SHOWN = 16


def with_margin(lift: Lift) -> str:
    return f"{lift.value:+z.1f}% ±{lift.high - lift.value:.1f}"


def changes_table(heading: str, rows: Iterable[tuple[str, Change]]) -> Table:
    """A named row for each change, with half of each 95% interval."""
    cells = ([name, *(with_margin(change.of(one)) for one in MEASURES)] for name, change in rows)
    return table([heading, *(measure.label for measure in MEASURES)], cells)


def segments_shown(evaluation: Evaluation) -> tuple[tuple[SegmentChange, ...], list[str]]:
    """The largest few, and a line on where to find the others if there are any."""
    shown, count = evaluation.segments[:MOST_SEGMENTS_SHOWN], len(evaluation.segments)
    return shown, [f"--json has all {count} segments."] * (count > len(shown))


def in_words(change: Change, measures: Iterable[Measure] = MEASURES) -> str:
    return ", ".join(f"{one.noun} {change.of(one).value:+z.1f}%" for one in measures)


def basis(correction: Correction | None, if_adverse: Change | None) -> Iterator[str]:
    """What the figures rest on."""
    if correction:
        yield (
            f"The figures rest on {correction.purchases:,} purchases, which correct ptr. "
            "The intervals include that correction's uncertainty. The gate allows for sampling "
            "error alone."
        )
        return
    stress = (
        f" If items with twice the ad rate sold {ADVERSE_LOSS}% less than ptr says, the result "
        f"would be: {in_words(if_adverse)}."
        if if_adverse
        else ""
    )
    yield (
        f"The figures take ptr on trust.{stress} To find out, give a log with `position` and "
        f"at least {FEWEST_PURCHASES} purchases, in `purchased` or with --outcomes."
    )
