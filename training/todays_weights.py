"""The weights that reproduce a log's slates, from the ranges of weights that give each slot."""

import numpy as np
import pyarrow as pa

from darwo.errors import InputError
from darwo.ranking.impressions import codes_of
from darwo.ranking.model import Floats, Placement

Weights = dict[str | None, float]
"""By marketplace. None stands for all the others."""

FEWEST_SLATES = 30
_TOO_FEW_WHOLE = 0.1
"""Where no weight reproduces this share of slates, the weight is found slot by slot."""
_CLEARLY_MORE = 0.05
"""The share of the slates by which another weight must do better to be used."""
_ANY_WEIGHT = np.r_[np.arange(0, 20, 0.005), np.arange(20, 1000.1, 0.5)]


def found_weights(ranges: Floats, marketplace: pa.Array, placement: Placement) -> Weights:
    usual = _best_weight(ranges, placement)
    weights: Weights = {None: usual}
    code, names = codes_of(marketplace)
    for place in np.flatnonzero(np.bincount(code) >= FEWEST_SLATES).tolist():
        own = ranges[code == place]
        best = _best_weight(own, placement)
        if _reproduced(own, best) > _reproduced(own, usual) + _CLEARLY_MORE:
            weights[names[place].as_py()] = best
    return weights


def reproduced_shares(ranges: Floats, marketplace: pa.Array, weights: Weights) -> Weights:
    """The share of its slates that each weight gives."""
    code, names = codes_of(marketplace)
    listed = [name if name in weights else None for name in names.to_pylist()]
    labels = np.array(listed, object)[code]
    return {label: _reproduced(ranges[labels == label], weights[label]) for label in set(labels)}


def check_in_range(weight: float, placement: Placement) -> None:
    if not placement.min_weight <= weight <= placement.max_weight:
        raise InputError(
            f"Today's ranking has a weight of about {weight:.2g}, outside the range of "
            f"{placement.min_weight:g} to {placement.max_weight:g}. Widen min_weight or max_weight "
            "in darwo.toml."
        )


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
    anywhere = _covering(_whole(ranges), _ANY_WEIGHT)
    if anywhere.max() > max(most / 2, counts.max() + _CLEARLY_MORE * most, FEWEST_SLATES):
        check_in_range(float(_ANY_WEIGHT[anywhere.argmax()]), placement)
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
