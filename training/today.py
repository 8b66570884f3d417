"""Today's ranking in each placement and marketplace: set, found in the log, kept or assumed."""

from typing import Any, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from darwo.errors import InputError
from darwo.ranking.batch import batch_of
from darwo.ranking.impressions import Impressions, codes_of
from darwo.ranking.logged_weights import weight_ranges
from darwo.ranking.model import MAX_SLOTS, Floats, Model, Placement, Strip
from darwo.ranking.shown import served_by_darwo, shown_counts, shown_slates
from darwo.settings.schema import Settings
from darwo.settings.todays_ranking import assumed_ranking, slot_weights_of

Origin = Literal["set", "found", "kept", "assumed"]
"""In the settings; in the log's positions; from the model that served the log; or a default."""

_MOST_PLACEMENTS = 200
_FEWEST_SLATES = 30
_RARE = 0.005
"""Slates that are longer than all but this share do not set the number of slots."""
_TOO_FEW_WHOLE = 0.1
"""Where no weight reproduces this share of slates, the weight is found slot by slot."""
_CLEARLY_MORE = 0.05
"""The share of its slates by which a marketplace's own weight must do better to be used."""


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
    given = settings.placement(name)
    is_darwos = served_by_darwo(log)
    kept = None
    if earlier and (is_darwos.any() or (name in earlier.strips and log.position is None)):
        kept = earlier.strip(name)
    counts = shown_counts(log)
    is_theirs = (counts > 0) & ~is_darwos
    if kept and is_theirs.sum() < _FEWEST_SLATES:
        is_theirs[:] = False

    slots, slots_origin = _fallback(
        settings, "slots", len(kept.slot_weights) if kept else None, log
    )
    if given.slot_count:
        slots, slots_origin = given.slot_count, "set"
    elif (counts < log.sizes)[counts > 0].any() and (is_theirs.any() or not kept):
        # Where every candidate has a position, it is a rank, and says nothing of the slots.
        longest = np.quantile(counts[counts > 0], 1 - _RARE, method="inverted_cdf")
        if np.mean((counts < log.sizes)[counts == longest]) > _RARE or longest < counts.max():
            slots, slots_origin = min(int(longest), MAX_SLOTS), "found"
    slot_weights = slot_weights_of(settings, given, slots)

    weight, origin = _fallback(
        settings, "current_weight", kept.current_weight if kept else None, log
    )
    by_marketplace = dict(kept.marketplace_weights) if kept and origin == "kept" else {}
    if given.current_weight is not None:
        weight, origin, by_marketplace = given.current_weight, "set", {}
    shares: dict[str | None, float] = {}
    if is_theirs.any():
        theirs = log.take(np.flatnonzero(is_theirs))
        ranges = weight_ranges(
            batch_of(today, theirs), shown_slates(theirs, np.full(len(theirs), slots))
        )
        market, markets = codes_of(theirs.marketplace)
        if given.current_weight is None:
            weight, origin = _best_weight(ranges, today.placement), "found"
            for place in np.flatnonzero(np.bincount(market) >= _FEWEST_SLATES).tolist():
                own, label = ranges[market == place], markets[place].as_py()
                best = _best_weight(own, today.placement)
                by_marketplace.pop(label, None)
                if _reproduced(own, best) > _reproduced(own, weight) + _CLEARLY_MORE:
                    by_marketplace[label], shares[label] = best, _reproduced(own, best)
        rest = np.array([label not in shares for label in markets.to_pylist()])[market]
        if rest.any():
            shares[None] = _reproduced(ranges[rest], weight)
    found = [
        SegmentToday(name, label, slots, slots_origin, own, origin, shares.get(label))
        for label, own in [(None, weight), *by_marketplace.items()]
    ]
    return Strip(slot_weights, weight, by_marketplace), found


def _fallback(
    settings: Settings, name: str, kept: float | None, log: Impressions
) -> tuple[Any, Origin]:
    """What a placement has when neither its own settings nor the log's positions say."""
    is_set = name in settings.model_fields_set
    if kept is not None and (not is_set or served_by_darwo(log).any()):
        return kept, "kept"
    return getattr(settings, name), "set" if is_set else "assumed"


def _whole(ranges: Floats) -> Floats:
    """Each slate's range, which is where all its slots' ranges overlap."""
    return np.column_stack([ranges[:, :, 0].max(axis=1), ranges[:, :, 1].min(axis=1)])


def _covering(ranges: Floats, weights: Floats) -> Floats:
    """How many of the ranges each weight lies in."""
    low, high = np.sort(ranges[ranges[:, 0] <= ranges[:, 1]], axis=0).T
    return np.asarray(
        np.searchsorted(low, weights, "right") - np.searchsorted(high, weights), float
    )


def _reproduced(ranges: Floats, weight: float) -> float:
    return float(_covering(_whole(ranges), np.array([weight]))[0] / len(ranges))


def _best_weight(ranges: Floats, placement: Placement) -> float:
    """The roundest of the weights that reproduce about the most slates."""
    lowest, highest = placement.min_weight, placement.max_weight
    weights = np.unique(np.arange(lowest, highest + 1e-3, 1e-3).round(3).clip(lowest, highest))
    counts, most = _covering(_whole(ranges), weights), len(ranges)
    if counts.max() < _TOO_FEW_WHOLE * most:
        counts, most = _covering(ranges.reshape(-1, 2), weights), ranges.size // 2
    best = counts >= counts.max() - np.sqrt(most - counts.max()) / 4
    if best[np.abs(weights - placement.current_weight).argmin()]:
        return placement.current_weight
    for step in (1000, 500, 250, 100, 50, 10, 5):
        if (is_round := best & ((weights * 1000).round() % step == 0)).any():
            best = is_round
            break
    return float(weights[best][counts[best].argmax()])


def _check_names(logged: set[str], settings: Settings) -> None:
    """Settings under a misspelt name would be left out without a word."""
    spellings = {name.casefold().strip(): name for name in logged}
    for name in settings.placements.keys() - logged:
        if meant := spellings.get(name.casefold().strip()):
            raise InputError(
                f"darwo.toml has [placements.{name}], and the log spells it {meant!r}."
            )
