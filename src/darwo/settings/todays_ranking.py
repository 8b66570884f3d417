"""Today's ranking as the settings alone describe it."""

from msgspec.structs import replace

from darwo.ranking.model import Model, Placement, Strip, usual_slot_weights
from darwo.settings.placements import PlacementSettings
from darwo.settings.schema import Settings


def placement_of(settings: Settings) -> Placement:
    return Placement(
        slot_weights=tuple(settings.slot_weights or usual_slot_weights(settings.slots)),
        current_weight=settings.current_weight,
        min_weight=settings.min_weight,
        max_weight=settings.max_weight,
        fee_rate=settings.fee_rate,
        currency_rates=settings.currency_rates,
    )


def assumed_ranking(settings: Settings) -> Model:
    strips = {
        name: Strip(
            slot_weights_of(settings, own, own.slot_count or settings.slots),
            settings.current_weight if own.current_weight is None else own.current_weight,
        )
        for name, own in settings.placements.items()
    }
    today = Model.of_today(placement_of(settings))
    return replace(today, strips=strips, quality_thresholds=settings.quality_thresholds)


def slot_weights_of(settings: Settings, own: PlacementSettings, slots: int) -> tuple[float, ...]:
    given = own.slot_weights or settings.slot_weights or ()
    return tuple(given[:slots]) if len(given) >= slots else usual_slot_weights(slots)
