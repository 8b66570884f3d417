"""How what training starts from is shown: today's ranking, and the champion's settings."""

from collections.abc import Iterator, Mapping

from rich.console import RenderableType

from darwo.results import table
from darwo.training.today import SegmentToday

_POORLY_REPRODUCED = 0.5


def describe_kept(settings: Mapping[str, object]) -> Iterator[str]:
    if settings:
        kept = ", ".join(f"{name} = {value}" for name, value in settings.items())
        yield f"Kept from the champion: {kept}."


def describe_today(today: list[SegmentToday]) -> Iterator[RenderableType]:
    if len(today) == 1:
        yield f"Today's ranking: {_in_words(today[0])}."
    else:
        yield "Today's ranking:"
        rows = (
            [
                one.placement or "(blank)",
                one.marketplace or ("all" if one.marketplace is None else "(blank)"),
                f"{one.slots} ({one.slots_origin})",
                f"{one.weight:g} ({one.weight_origin})",
                "" if one.reproduced is None else f"{one.reproduced:.0%}",
            ]
            for one in today
        )
        yield table(["Placement", "Marketplace", "Slots", "Weight", "Slates it gives"], rows, 2)
    if any("assumed" in (one.slots_origin, one.weight_origin) for one in today):
        yield (
            "The gain depends on what is assumed here. Log the `position` of each ad shown, or "
            "set current_weight and slots in darwo.toml."
        )
    if any(one.reproduced is not None and one.reproduced < _POORLY_REPRODUCED for one in today):
        yield (
            "No weight gives most of the logged slates, so your ranker uses more than this log "
            "holds. Lifts are against what it showed, and only an A/B test can confirm them."
        )


def _in_words(one: SegmentToday) -> str:
    words = (
        f"weight {one.weight:g} ({one.weight_origin}) and {one.slots} slots ({one.slots_origin})"
    )
    if one.reproduced is None:
        return words
    return f"{words}, which gives {one.reproduced:.0%} of the logged slates"
