"""Today's ranking in each placement and marketplace: set, found in the log, kept or assumed."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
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

_Weights = dict[str | None, float]
"""By marketplace. None stands for all the others."""

_MOST_PLACEMENTS = 200
_FEW_UNRANKED = 0.05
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
    given, is_darwos, kept = settings.placement(name), served_by_darwo(log), None
    if earlier and (is_darwos.any() or (name in earlier.strips and log.position is None)):
        kept = earlier.strip(name)
    is_theirs = (shown_counts(log) > 0) & ~is_darwos
    if kept and is_theirs.sum() < _FEWEST_SLATES:
        is_theirs[:] = False

    slots, slots_origin = _fallback(
        settings, "slots", len(kept.slot_weights) if kept else None, log
    )
    if given.slot_count:
        slots, slots_origin = given.slot_count, "set"
    elif (is_theirs.any() or not kept) and (shown := _slots_shown(log)):
        slots, slots_origin = shown, "found"

    weight, origin = _fallback(
        settings, "current_weight", kept.current_weight if kept else None, log
    )
    weights: _Weights = {None: weight}
    if kept and origin == "kept":
        weights.update(kept.marketplace_weights.items())
    if given.current_weight is not None:
        weights, origin = {None: given.current_weight}, "set"
    shares: _Weights = {}
    if is_theirs.any():
        theirs = log.take(np.flatnonzero(is_theirs)).filtered(today.quality_thresholds)
        slates = shown_slates(theirs, np.full(len(theirs), slots))
        ranges = weight_ranges(batch_of(today, theirs), slates)
        if given.current_weight is None:
            weights, origin = _found_weights(ranges, theirs.marketplace, today.placement), "found"
        shares = _shares(ranges, theirs.marketplace, weights)

    own = {label: weight for label, weight in weights.items() if label is not None}
    strip = Strip(slot_weights_of(settings, given, slots), weights[None], own)
    return strip, [
        SegmentToday(name, label, slots, slots_origin, weight, origin, shares.get(label))
        for label, weight in weights.items()
    ]


def _slots_shown(log: Impressions) -> int | None:
    """None where every candidate has a position: that is a rank, and says nothing of the slots."""
    counts = shown_counts(log)
    if not counts.any() or np.mean((counts < log.sizes)[counts > 0]) < _FEW_UNRANKED:
        return None
    return min(int(np.quantile(counts[counts > 0], 1 - _RARE, method="inverted_cdf")), MAX_SLOTS)


def _found_weights(ranges: Floats, marketplace: pa.Array, placement: Placement) -> _Weights:
    usual = _best_weight(ranges, placement)
    weights: _Weights = {None: usual}
    code, names = codes_of(marketplace)
    for place in np.flatnonzero(np.bincount(code) >= _FEWEST_SLATES).tolist():
        own = ranges[code == place]
        best = _best_weight(own, placement)
        if _reproduced(own, best) > _reproduced(own, usual) + _CLEARLY_MORE:
            weights[names[place].as_py()] = best
    return weights


def _shares(ranges: Floats, marketplace: pa.Array, weights: _Weights) -> _Weights:
    """The share of its slates that each weight reproduces."""
    code, names = codes_of(marketplace)
    labels = np.array([name if name in weights else None for name in names.to_pylist()], object)[
        code
    ]
    return {label: _reproduced(ranges[labels == label], weights[label]) for label in set(labels)}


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
