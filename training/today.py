"""Today's ranking in each placement and marketplace: set, found in the log, kept or assumed."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from darwo.errors import InputError
from darwo.evaluation.baseline import Baseline
from darwo.evaluation.lifts import group_sums
from darwo.ranking.batch import batch_of
from darwo.ranking.impressions import Impressions, codes_of
from darwo.ranking.logged_weights import weight_ranges
from darwo.ranking.model import Model, Strip
from darwo.ranking.shown import served_by_darwo, shown_counts, shown_slates, slots_shown
from darwo.settings.schema import Settings
from darwo.settings.todays_ranking import assumed_ranking, slot_weights_of
from darwo.training.todays_weights import (
    FEWEST_SLATES,
    Weights,
    check_in_range,
    found_weights,
    reproduced_shares,
)

Origin = Literal["set", "found", "kept", "assumed"]
"""In the settings; in the log's positions; from the model that served the log; or a default."""

_MOST_PLACEMENTS = 200
_REPRODUCED = 0.98
"""A weight that gives this share of the logged slates is taken to be the ranker."""
_FEWEST_FOR_RATIO = 200


class SegmentToday(Struct, frozen=True):
    placement: str
    marketplace: str | None
    """None stands for each marketplace that is not listed."""
    slots: int
    slots_origin: Origin
    weight: float
    weight_origin: Origin
    reproduced: float | None
    """The share of the logged slates that the weight gives. None without any."""


def find_ranking(
    log: Impressions, settings: Settings, earlier: Model | None = None
) -> tuple[Model, list[SegmentToday]]:
    """Today's ranking, and how each part of it is known. `earlier` is the model in service."""
    today = assumed_ranking(settings)
    code, names = codes_of(log.placement)
    _check_names(set(names.to_pylist()), settings)
    busiest = np.argsort(-np.bincount(code, log.weights), kind="stable")[:_MOST_PLACEMENTS]
    strips, findings = {}, []
    for place in busiest.tolist():
        name = names[place].as_py()
        own = log if len(names) == 1 else log.take(np.flatnonzero(code == place))
        strips[name], found = _find_strip(name, own, settings, today, earlier)
        findings += found

    # A request that names no known placement is taken to be from the busiest.
    default, usual = today.placement, next(iter(strips.values()))
    if "slots" not in settings.model_fields_set and settings.slot_weights is None:
        default = replace(default, slot_weights=usual.slot_weights)
    if "current_weight" not in settings.model_fields_set:
        default = replace(default, current_weight=usual.current_weight)
    unseen = {name: strip for name, strip in (earlier.strips if earlier else {}).items() if name}
    return replace(today, placement=default, strips=unseen | today.strips | strips), findings


def _find_strip(
    name: str, log: Impressions, settings: Settings, today: Model, earlier: Model | None
) -> tuple[Strip, list[SegmentToday]]:
    given, is_darwos, kept = settings.placement(name), served_by_darwo(log), None
    if earlier and (is_darwos.any() or (earlier.strip(name).is_found and log.position is None)):
        kept = earlier.strip(name)
    counts = shown_counts(log)
    is_theirs = (counts > 0) & ~is_darwos
    if kept and is_theirs.sum() < FEWEST_SLATES:
        is_theirs[:] = False

    slots, slots_origin = _fallback(
        settings, "slots", len(kept.slot_weights) if kept else None, log
    )
    if given.slot_count:
        slots, slots_origin = given.slot_count, "set"
    elif shown := slots_shown(counts * (is_theirs if kept or is_theirs.any() else 1), log.sizes):
        slots, slots_origin = shown, "found"

    weight, origin = _fallback(
        settings, "current_weight", kept.current_weight if kept else None, log
    )
    weights: Weights = {None: weight}
    if kept and origin == "kept":
        weights.update(kept.marketplace_weights.items())
    if given.current_weight is not None:
        weights, origin = {None: given.current_weight}, "set"
    shares: Weights = {}
    if is_theirs.any():
        unfiltered = log.take(np.flatnonzero(is_theirs))
        theirs = unfiltered.filtered(today.quality_thresholds)
        slates = shown_slates(theirs, np.full(len(theirs), slots))
        ranges = weight_ranges(batch_of(today, theirs), slates)
        if given.current_weight is None:
            weights, origin = found_weights(ranges, theirs.marketplace, today.placement), "found"
        shares = reproduced_shares(ranges, theirs.marketplace, weights)

    own = {label: weight for label, weight in weights.items() if label is not None}
    for weight in weights.values():
        check_in_range(weight, today.placement)
    strip = Strip(slot_weights_of(settings, given, slots), weights[None], own)
    if kept and origin == "kept":
        strip = replace(strip, is_found=kept.is_found, logged_ratios=kept.logged_ratios)
    elif shares:
        is_exact = min(shares.values()) >= _REPRODUCED
        ratios = {} if is_exact else _logged_ratios(name, strip, unfiltered, today)
        strip = replace(strip, is_found=True, logged_ratios=ratios)
    return strip, [
        SegmentToday(name, label, slots, slots_origin, weight, origin, shares.get(label))
        for label, weight in weights.items()
    ]


def _logged_ratios(
    name: str, strip: Strip, theirs: Impressions, today: Model
) -> dict[str, list[float]]:
    """What the logged slates earn over those of the strip's weights."""
    baseline = Baseline(replace(today, strips={name: strip}), theirs)
    both = np.hstack([baseline.earnings, baseline.earnings_of(baseline.at_todays_weight.slate)])
    code, names = codes_of(theirs.marketplace)
    totals = dict(zip(names.to_pylist(), group_sums(both, code, len(names)), strict=True))
    sizes = dict(zip(totals, np.bincount(code).tolist(), strict=True))
    totals = {one: sums for one, sums in totals.items() if sizes[one] >= _FEWEST_FOR_RATIO}
    return {
        label: np.divide(logged, weighed, out=np.ones(len(logged)), where=weighed > 0).tolist()
        for label, sums in (totals | {"": both.sum(axis=0)}).items()
        for logged, weighed in [np.split(sums, 2)]
    }


def _fallback(
    settings: Settings, name: str, kept: float | None, log: Impressions
) -> tuple[Any, Origin]:
    """What a placement has when neither its own settings nor the log's positions say."""
    is_set = name in settings.model_fields_set
    if kept is not None and (not is_set or served_by_darwo(log).any()):
        return kept, "kept"
    return getattr(settings, name), "set" if is_set else "assumed"


def unused_settings(settings: Settings, today: list[SegmentToday]) -> Iterator[str]:
    """Notes on settings that would otherwise be passed over without a word."""
    logged = {one.placement for one in today}
    for name in sorted(settings.placements.keys() - logged):
        yield f"darwo.toml has [placements.{name}], which the log lacks."
    for one in (one for one in today if one.marketplace is None):
        found = {
            "slots": (one.slots, one.slots_origin),
            "current_weight": (one.weight, one.weight_origin),
        }
        for name, (value, origin) in found.items():
            if (
                origin == "found"
                and name in settings.model_fields_set
                and value != getattr(settings, name)
            ):
                yield (
                    f"The log shows {name} = {value:g} in {one.placement!r}, which is used "
                    "in place of the setting. To overrule it, set it under [placements.NAME]."
                )


def _check_names(logged: set[str], settings: Settings) -> None:
    unset = {name.casefold().strip(): name for name in logged - settings.placements.keys()}
    for name in sorted(settings.placements.keys() - logged):
        for close in get_close_matches(name.casefold().strip(), unset, 1, cutoff=0.8):
            raise InputError(
                f"darwo.toml has [placements.{name}], and the log spells it {unset[close]!r}. "
                f"If they differ, add [placements.{unset[close]}] too."
            )
