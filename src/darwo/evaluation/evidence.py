"""What a log's purchases say of ptr: a Poisson regression on the ads that were shown.

    purchased ~ Poisson(slot weight * ptr * exp(design @ coefficients))

Its log likelihood is kept as a quadratic, so that later purchases can be added without the log.
"""

from collections import Counter

import numpy as np
from msgspec import Struct
from scipy.linalg import solve

from darwo.evaluation.design import BASIS_TERMS, DesignMatrix, Term, terms_for
from darwo.evaluation.shown_ads import ShownAds
from darwo.ranking.model import MAX_SLOTS, Floats, Ints, Model

FEWEST_PURCHASES = 50
_KNOT_QUANTILES = (0.0002, 0.05, 0.2, 0.4, 0.5, 0.6, 0.8, 0.95, 0.9998)
_MOST_LABELS = 40
"""Smaller placements and marketplaces have no terms of their own."""
_MOST_DAYS = 120
_MOST_UNSOLD = 1_500_000
_CURVATURE_ROWS = 60_000
_MOST_STEPS = 25


class Evidence(Struct, frozen=True):
    """log likelihood = score @ coefficients - coefficients @ information @ coefficients / 2."""

    knots: list[list[float]]
    terms: list[Term]
    information: list[list[float]]
    score: list[float]
    purchases: int
    format_version: int = 1

    def covariance(self) -> Floats:
        """Of the coefficients, under the usual priors, which do not assume that ptr is right."""
        precision = np.array(self.information) + np.diag(prior_precision(self.terms))
        return np.asarray(np.linalg.inv(precision))


def prior_precision(terms: list[Term]) -> Floats:
    return np.array([term.prior[1] ** -2.0 for term in terms])


def gather_evidence(
    ads: ShownAds, today: Model, earlier: Evidence | None = None, kept_share: float = 1.0
) -> Evidence | None:
    """None with too few purchases. `today` gives the slot weights, before any correction.

    `earlier` evidence, from other impressions, is added in, with `kept_share` of its weight.
    """
    ads = ads.with_blanks_unsold()
    views = np.zeros((len(ads.keys), MAX_SLOTS))
    for row, (placement, _) in zip(views, ads.keys, strict=True):
        slot_weights = today.strip(placement).slot_weights
        row[: len(slot_weights)] = slot_weights
    exposure = views[ads.segment, ads.slot] * ads.ptr
    known = (exposure > 0) & ~np.isnan(ads.purchased)
    ads, exposure = ads.take(known), exposure[known]
    purchases = int(ads.purchased.sum())
    if purchases < FEWEST_PURCHASES:
        return None

    # Scaled so that the likelihood counts only the purchases that were really seen.
    weight = ads.weight.astype(np.float64)
    weight *= (weight @ ads.purchased) / (weight**2 @ ads.purchased)
    sold, exposure = weight * ads.purchased, weight * exposure
    if len(ads) > _MOST_UNSOLD + purchases:
        rows, stands_for = _in_proportion(exposure, _MOST_UNSOLD)
        thinned = np.bincount(rows, stands_for, len(ads)).astype(float)
        kept = (thinned > 0) | (sold > 0)
        ads, sold, exposure = ads.take(kept), sold[kept], thinned[kept]

    knots = np.array(earlier.knots) if earlier else _knots(ads)
    terms = list(dict.fromkeys([*(earlier.terms if earlier else BASIS_TERMS), *_own_terms(ads)]))
    days = [Term("day", "", day) for day in np.unique(ads.day)[-_MOST_DAYS:].tolist()]
    precision = prior_precision(terms + days)
    information, score = _quadratic(
        DesignMatrix(ads, knots, terms + days), sold, exposure, precision
    )

    # Orders arrive late, so each day has a level of its own, which is then integrated out.
    size = len(terms)
    daily = information[size:, size:] + np.diag(precision[size:])
    explained = solve(daily, information[size:, :size], assume_a="pos").T
    score = score[:size] - explained @ score[size:]
    information = information[:size, :size] - explained @ information[size:, :size]
    if earlier:
        size = len(earlier.terms)
        information[:size, :size] += kept_share * np.array(earlier.information)
        score[:size] += kept_share * np.array(earlier.score)
        purchases += round(kept_share * earlier.purchases)
    return Evidence(knots.tolist(), terms, information.tolist(), score.tolist(), purchases)


def _knots(ads: ShownAds) -> Floats:
    """Quantiles of the shown ads. Their range is widened, as darwo shows others too."""
    knots = np.quantile(ads.features().astype(np.float64), _KNOT_QUANTILES, axis=0).T
    reach = 0.2 * (knots[:, -1] - knots[:, 0])
    knots[:, 0], knots[:, -1] = knots[:, 0] - reach, knots[:, -1] + reach
    return np.ascontiguousarray(knots)


def _own_terms(ads: ShownAds) -> list[Term]:
    """A label that every ad shares needs no terms beside the basis."""
    counts = np.bincount(ads.segment, minlength=len(ads.keys)).tolist()
    slots = np.zeros(len(ads.keys), np.int8)
    np.maximum.at(slots, ads.segment, ads.slot + 1)
    places, markets = Counter[str](), Counter[str]()
    for (placement, marketplace), count in zip(ads.keys, counts, strict=True):
        places[placement] += count
        markets[marketplace] += count
    largest = {
        kind: dict((+sizes).most_common(_MOST_LABELS))
        for kind, sizes in (("placement", places), ("marketplace", markets))
    }

    def is_needed(term: Term) -> bool:
        labels = largest.get(term.kind, largest["placement"])
        return term.label in labels and (len(labels) > 1 or term.kind not in largest)

    own = (terms_for(*key, size) for key, size in zip(ads.keys, slots.tolist(), strict=True))
    return sorted({term for terms in own for term in terms if is_needed(term)})


def _quadratic(
    design: DesignMatrix, sold: Floats, exposure: Floats, precision: Floats
) -> tuple[Floats, Floats]:
    """The information and the score at the posterior's mode, found by damped Newton steps."""

    def posterior(at: Floats) -> tuple[float, Floats]:
        exponent = design.times(at).clip(-30, 30)
        expected = exposure * np.exp(exponent)
        return float(sold @ exponent - expected.sum() - precision @ at**2 / 2), expected

    at = np.zeros(len(precision))
    at[0] = np.log(sold.sum() / exposure.sum())
    height, expected = posterior(at)
    for _ in range(_MOST_STEPS):
        information = design.gram(*_in_proportion(expected, _CURVATURE_ROWS))
        gradient = design.transposed_times(sold - expected)
        score = gradient + information @ at
        step = solve(information + np.diag(precision), gradient - precision * at, assume_a="sym")
        if step @ (gradient - precision * at) < 0.5:
            break
        while (tried := posterior(at + step))[0] < height and np.abs(step).max() > 1e-4:
            step /= 2
        at, (height, expected) = at + step, tried
    return information, score


def _in_proportion(sizes: Floats, count: int) -> tuple[Ints, Floats]:
    """At most `count` rows, by systematic sampling, with weights that stand for all the sizes."""
    if len(sizes) <= count:
        return np.arange(len(sizes)), sizes
    stride = sizes.sum() / count
    marks = (np.arange(count) + np.random.default_rng(0).random(count)) * stride
    rows = np.searchsorted(sizes.cumsum(), marks).clip(max=len(sizes) - 1)
    return rows, np.full(count, stride)
