"""The impressions that stand for the market as it is now, which prices are solved on."""

from dataclasses import replace

import numpy as np

from darwo.evaluation.shown_ads import DAY
from darwo.ranking.decider import Decider
from darwo.ranking.impressions import Impressions
from darwo.ranking.measures import PURCHASES
from darwo.ranking.model import Ints, Model
from darwo.training.steering.ledger import share_of
from darwo.training.steering.traffic import times_of

_FEWEST = 1000
"""A group with fewer new impressions is filled up with its latest earlier ones."""
_FEWEST_AFTER_JUMP = 150
"""Those from before a jump show a market that is gone, so they fill up only this far."""
_MOST = 16_000
_TESTED = 6000
_LEAST_JUMP, _CLEAR_JUMP = 0.03, 6.0
"""In the lift of purchases: a share, which the hours of a day do not reach, and standard errors."""


def current_market(model: Model, sample: Impressions, group: Ints, since: int) -> Impressions:
    """The sample's last day, after `since` and after any jump. It is in order of time."""
    times = times_of(sample)
    first = int(np.searchsorted(times, max(since, times[-1] - DAY), "right"))
    groups = [np.flatnonzero(group == place) for place in np.unique(group)]
    earliest = min(int(own[-_FEWEST:][0]) for own in groups)
    start, jump = first, _jump(model, sample, first)
    while not jump and start > earliest:  # By doubling, lest calm days hide a short shock.
        start = max(len(sample) - 2 * max(len(sample) - start, _FEWEST), earliest)
        jump = _jump(model, sample, start)
    most, weights = max(2 * _FEWEST, _MOST // len(groups)), np.zeros(len(sample))
    for own in groups:
        wanted = max(_FEWEST, int((own >= first).sum()))
        own = own[-min(wanted, max(_FEWEST_AFTER_JUMP, int((own >= jump).sum()))) :]
        taken = own[np.linspace(0, len(own) - 1, min(len(own), most)).round().astype(np.int64)]
        weights[taken] = sample.weights[taken] * len(own) / len(taken)
    return replace(sample, sample_weight=weights).take(np.flatnonzero(weights))


def _jump(model: Model, sample: Impressions, start: int) -> int:
    """Where after `start` the model's lift in purchases changes, by CUSUM. 0 if it does not."""
    recent = sample.part(slice(start, None))
    if len(recent) < _FEWEST:
        return 0
    tested = np.arange(0, len(recent), -(-len(recent) // _TESTED))
    decided = Decider(model).decide_many(recent.take(tested))
    lift = share_of(decided.earnings - decided.today, decided.today)[:, PURCHASES.column].clip(
        -1, 1
    )
    before = np.arange(1, len(lift))
    after, summed = len(lift) - before, lift.cumsum()[:-1]
    jump = np.abs((lift.sum() - summed) / after - summed / before)
    clarity = jump * np.sqrt(before * after / len(lift)) * (after >= _FEWEST / 10)
    at = clarity.argmax()
    is_clear = jump[at] > _LEAST_JUMP and clarity[at] > _CLEAR_JUMP * lift.std()
    return start + int(tested[at + 1]) if is_clear else 0
