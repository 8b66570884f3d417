"""How figures read, in the terminal and on a page."""

from darwo.ranking.measures import Goal

ABSENT = "-"


def signed(number: float, digits: int = 1) -> str:
    """With no sign on what rounds to nothing."""
    return f"{number:+.{digits}f}" if round(number, digits) else f"{0:.{digits}f}"


def share(fraction: float | None) -> str:
    """At most 100%, which only chance takes a policy's share of its limit past."""
    return ABSENT if fraction is None else f"{min(fraction, 1):z.0%}"


def amount(number: float) -> str:
    """To about four digits, and never with an exponent."""
    size = abs(number)
    return f"{number:,.{sum(size < limit for limit in (1000, 100, 10, 1, 0.1, 0.01))}f}"


def in_currency(currency: str | None) -> str:
    return f"in {currency}" if currency else "in the log's currency"


def listed(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def goal_in_words(goal: Goal) -> str:
    guards = [
        f"{f'a loss of at most {loss:g}%' if loss else 'no loss'} in {measure.noun}"
        for measure, loss in goal.guards
        if loss or measure != goal.objective
    ]
    return f"the most {goal.objective.noun}, with {listed(guards)}"
