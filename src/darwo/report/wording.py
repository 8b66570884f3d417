"""How figures read, in the terminal and on the page."""

from darwo.evaluation.lifts import Lift
from darwo.report.comparison import PolicyResult
from darwo.training.calibration.limits import Limits

ABSENT = "-"
PAST_LIMIT = (
    "A share passes 100% where a policy gives up some purchases or total revenue, or adds a bonus."
)


def signed(number: float, digits: int = 1) -> str:
    """With no sign on what rounds to nothing."""
    return f"{number:+.{digits}f}" if round(number, digits) else f"{0:.{digits}f}"


def interval(lift: Lift) -> str:
    return f"{signed(lift.low)} to {signed(lift.high)}"


def with_interval(lift: Lift) -> str:
    return f"{signed(lift.value)}% ({interval(lift)})"


def share(fraction: float | None) -> str:
    return ABSENT if fraction is None else f"{fraction:z.0%}"


def gate(result: PolicyResult) -> str:
    if result.gate_failures:
        return "fails"
    return "behind champion" if result.behind_champion else "passes"


def limits(found: Limits) -> str:
    weight, slate = (
        "the goal is out of reach" if limit is None else f"{signed(limit)}%"
        for limit in (found.weight, found.slate)
    )
    return f"Limit of any weights within budget: {weight}. Limit of any slates: {slate}."
