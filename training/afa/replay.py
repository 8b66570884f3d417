"""Replays quality thresholds on an impression log, to see what each would have shown."""

import logging
import math
from collections.abc import Callable

import numpy as np
from msgspec.structs import astuple, replace

from darwo import progress
from darwo.errors import InputError
from darwo.ranking.decider import Decider
from darwo.ranking.impressions import Impressions, look_up
from darwo.ranking.model import ALL_MARKETPLACES, Ints, Model
from darwo.registry.study import Bounds, Replay, ReplayedLifts, Thresholds, check_names
from darwo.training.afa.priors import CELLS
from darwo.training.afa.space import SINGLE_PRECISION, Array, Space

MOST_CANDIDATES = 1_500_000
"""A larger log is thinned evenly, since it is ranked once for each value of the thresholds."""
QUANTILES = np.linspace(0, 0.96, 17)
STRAYS = 0.001
"""The share of candidates that may lie under the control in a log that the filter has cut."""
PROPOSED_LOSS = 3.5
"""The replayed CTR loss at a proposed bound, in tolerances. The true loss may be far smaller."""


def replay_log(
    impressions: Impressions,
    model: Model,
    today: Thresholds,
    control: Thresholds,
    bounds: Bounds,
    max_ctr_loss: float,
    objective: str,
) -> tuple[Bounds, Replay | None]:
    """Bounds for every threshold of the control, proposed where `bounds` has none, and the replay.

    `today` is the filter in service, which stays where the study has no threshold. There is no
    replay if that filter has cut the log, which then shows nothing of looser ones.
    """
    most = len(impressions) * MOST_CANDIDATES // len(impressions.ptr)
    model = replace(model, quality_thresholds=today)
    replayer = _Replayer(impressions.thinned(most), model, control)
    if cut := [
        name for name in replayer.cut() if bounds.get(name, (-math.inf,))[0] < control[name]
    ]:
        fault = (
            f"The log lacks candidates under the control for {', '.join(cut)}, so it cannot show "
            "what a looser filter admits. Log the candidates from before the filter"
        )
        if bounds.keys() != control.keys():
            raise InputError(f"{fault}, or give each threshold its bounds.")
        logging.getLogger("darwo").warning("%s. This study does not use the log.", fault)
        return bounds, None

    quantiles, edges = replayer.quantiles(), np.linspace(0, 1, CELLS + 1)[:, None]
    with progress.step("Replaying the thresholds", len(quantiles) + len(edges)) as advance:
        # The quantiles reach past the bounds, which may be widened later.
        wide = replayer.replay(quantiles, advance)
        bounds = {
            name: bounds.get(name) or _proposed(wide[name], value, max_ctr_loss, objective)
            for name, value in control.items()
        }
        fine = replayer.replay(Space(bounds, control).values(edges), advance)
    return bounds, {name: _merged(wide[name], fine[name]) for name in control}


class _Replayer:
    """Each impression is under one threshold at most, so one pass can vary them all at once."""

    def __init__(self, impressions: Impressions, model: Model, control: Thresholds) -> None:
        if impressions.quality is None or np.isnan(impressions.quality).all():
            raise InputError(
                "The log has no quality column, so no threshold can be replayed on it. "
                "Add it, or name it as columns.quality in darwo.toml."
            )
        check_names(control, impressions.marketplace.unique().to_pylist(), "The log")
        self._impressions, self._model, self._control = impressions, model, control
        self._owners = _governing(impressions, control, model.quality_thresholds)
        owners, scored = np.repeat(self._owners, impressions.sizes), ~np.isnan(impressions.quality)
        self._scores = [impressions.quality[scored & (owners == n)] for n in range(len(control))]
        for name, scores in zip(control, self._scores, strict=True):
            if not len(scores):
                raise InputError(
                    f"The threshold {name} applies to no candidate of the log that has a quality. "
                    "Leave it out, or give a log with its traffic."
                )
        self._at_control = self._totals(np.array(list(control.values())))
        if not self._at_control[:, 0].any():
            raise InputError(
                f"The control {control} shows no ad on the log, whose highest quality is "
                f"{np.nanmax(impressions.quality):g}. Give it in the units of the quality column."
            )

    def cut(self) -> list[str]:
        """The thresholds whose control drops next to no candidate, rounding apart."""
        return [
            name
            for (name, value), scores in zip(self._control.items(), self._scores, strict=True)
            if np.mean(scores < value - SINGLE_PRECISION * abs(value)) < STRAYS
        ]

    def quantiles(self) -> Array:
        spread = np.transpose([np.quantile(scores, QUANTILES) for scores in self._scores])
        return np.sort(np.vstack([spread, list(self._control.values())]), axis=0)

    def replay(self, values: Array, advance: Callable[[float], None]) -> Replay:
        """Each threshold's lifts at its column of `values`, with the others at their control."""
        totals = []
        for row in values:
            totals.append(self._totals(row))
            advance(1)
        overall = self._at_control.sum(axis=0)
        changed = _metrics(overall + np.array(totals) - self._at_control)
        control = _metrics(overall)[:, None, None]
        lifts = 100 * _ratio(changed - control, np.abs(control))
        return {
            name: ReplayedLifts(values[:, n].tolist(), *lifts[..., n].round(6).tolist())
            for n, name in enumerate(self._control)
        }

    def _totals(self, values: Array) -> Array:
        """What `_metrics` takes, summed for each threshold and then for traffic under none."""
        thresholds = dict(zip(self._control, values.tolist(), strict=True))
        model = replace(self._model, quality_thresholds=self._model.quality_thresholds | thresholds)
        decided = Decider(model).decide_many(self._impressions)
        passed, shown = decided.impressions, decided.slate >= 0
        assert passed.quality is not None
        # The slates are padded with -1, which finds the value appended.
        ptr = np.append(passed.ptr, 0)[decided.slate]
        quality = np.append(passed.quality, np.nan)[decided.slate]
        by_slot = (shown, ptr, ~np.isnan(quality), np.nan_to_num(quality))
        columns = (*(x.sum(axis=1) for x in by_slot), decided.purchases, decided.ad_revenue)
        weight, groups = passed.weights, len(self._control) + 1
        return np.transpose([np.bincount(self._owners, weight * x, groups) for x in columns])


def _metrics(totals: Array) -> Array:
    """The metrics from their totals, along a new first axis, in `ReplayedLifts`' order."""
    ads, ptr, scored, quality, purchases, revenue = np.moveaxis(totals, -1, 0)
    return np.array(
        [ads, _ratio(quality, scored), revenue, *_ratio(np.array([ptr, purchases]), ads)]
    )


def _ratio(top: Array, bottom: Array) -> Array:
    return top / np.where(bottom > 0, bottom, np.inf)


def _governing(impressions: Impressions, control: Thresholds, others: Thresholds) -> Ints:
    """For each impression, the place of its threshold in the control, or else one past the last."""
    places = dict.fromkeys(others, len(control)) | {name: n for n, name in enumerate(control)}
    default = places.get(ALL_MARKETPLACES, len(control))
    return look_up(impressions.marketplace, places, default).astype(np.int64)


def _proposed(
    lifts: ReplayedLifts, control: float, max_ctr_loss: float, objective: str
) -> tuple[float, float]:
    """From where CTR is well past the tolerance, or no more ads come, to past the control."""
    values = np.linspace(control, lifts.values[0], 201)
    loss = -np.interp(values, lifts.values, np.add(lifts.ptr, lifts.purchases_per_ad) / 2)
    gain = np.interp(values, lifts.values, lifts.scale)
    far = loss >= PROPOSED_LOSS * max_ctr_loss
    if objective == "scale" and gain.any():
        far |= gain >= 0.995 * gain.max()
    reach = control - values[max(far.argmax(), 4) if far.any() else -1]
    # A stricter filter never adds ads, though it can pay for a looser one elsewhere.
    high = min(control + reach * (0.25 if objective == "scale" else 1), lifts.values[-1])
    step = 10.0 ** (math.floor(math.log10(reach)) - 1)
    ends = step * math.floor((control - reach) / step), step * math.ceil(high / step)
    return float(f"{ends[0]:.12g}"), float(f"{ends[1]:.12g}")


def _merged(one: ReplayedLifts, other: ReplayedLifts) -> ReplayedLifts:
    rows = np.hstack([astuple(one), astuple(other)])
    return ReplayedLifts(*rows[:, np.unique(rows[0], return_index=True)[1]].tolist())
