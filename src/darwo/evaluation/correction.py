"""From the evidence of a log's purchases to the correction that a model carries.

Each family of terms has a spike-and-slab prior on its scale. So a family that the purchases do
not call for stays near zero, and an honest ptr is left alone, while a real error is not shrunk.
"""

import math

import numpy as np
from scipy.special import softmax

from darwo.evaluation.design import Term, steepness
from darwo.evaluation.evidence import Evidence, prior_precision
from darwo.ranking.correction import BASIS_SIZE, FEATURE_COUNT, KNOT_COUNT, MEANS, SLOPES
from darwo.ranking.model import Correction, Floats, Model

_SCALES = np.array([0.01, 0.3, 1.0, 3.0])
"""Multiples of a family's usual standard deviation, and their prior probabilities."""
_CHANCES = np.array([0.6, 0.15, 0.2, 0.05])
_GRID = np.geomspace(_SCALES[0], _SCALES[-1], 40)
_SWEEPS = 8

ADVERSE_LOSS = 10
"""The stress test of a ptr taken on trust: twice the ad rate sells this many percent less."""


def correction_of(evidence: Evidence, today: Model) -> Correction:
    """`today` gives the slot weights that the evidence was gathered with."""
    # Slow to import, and the commands that only judge a model never come here.
    from scipy.optimize import isotonic_regression

    found = dict(zip(evidence.terms, posterior_mean(evidence).tolist(), strict=True))

    def shifts(kind: str) -> dict[str, list[float]]:
        labels = sorted({term.label for term in found if term.kind == kind})
        return {name: [found[kind, name, at] for at in range(MEANS)] for name in labels}  # type: ignore[index]

    def slot_factors(placement: str) -> list[float]:
        assumed = np.array(today.strip(placement).slot_weights)
        slots = np.arange(len(assumed))
        own = [found.get(Term("slot", placement, slot), 0.0) for slot in slots.tolist()]
        seen = assumed * np.exp(found[Term("steepness", placement, 0)] * steepness(slots) + own)
        return list((isotonic_regression(seen, increasing=False).x / assumed).tolist())

    return Correction(
        knots=evidence.knots,
        coefficients=list(found.values())[:BASIS_SIZE],
        by_placement=shifts("placement"),
        by_marketplace=shifts("marketplace"),
        slot_factors={
            term.label: slot_factors(term.label) for term in found if term.kind == "steepness"
        },
        purchases=evidence.purchases,
    )


def adverse_correction() -> Correction:
    coefficients = [0.0] * BASIS_SIZE
    coefficients[SLOPES] = math.log2(1 - ADVERSE_LOSS / 100)
    unclipped = [-50.0, *[0.0] * (KNOT_COUNT - 2), 50.0]
    return Correction([unclipped] * FEATURE_COUNT, coefficients)


def posterior_mean(evidence: Evidence) -> Floats:
    """By expectation propagation: each family in turn gets the Gaussian prior that leaves it as
    many degrees of freedom as the spike and slab would, given the others."""
    usual = prior_precision(evidence.terms) ** -0.5
    information = np.array(evidence.information) * np.outer(usual, usual)
    score, scale = np.array(evidence.score) * usual, np.ones(len(usual))
    families = np.array([term.prior[0] for term in evidence.terms])
    covariance = np.linalg.inv(information + np.eye(len(scale)))
    for _ in range(_SWEEPS):
        for family in sorted(set(families) - {""}):
            own = np.flatnonzero(families == family)
            marginal, before = np.linalg.inv(covariance[np.ix_(own, own)]), scale[own[0]] ** -2
            strength, axes = np.linalg.eigh(marginal - before * np.eye(len(own)))
            pull = axes.T @ marginal @ (covariance[own] @ score)
            scale[own] = _matching_scale(strength.clip(1e-9), pull)
            # A change of one family's prior is a low-rank update of the covariance.
            change, across = scale[own[0]] ** -2 - before, covariance[:, own]
            covariance = covariance - across @ np.linalg.solve(
                np.eye(len(own)) + change * across[own], change * across.T
            )
    return np.asarray(usual * np.linalg.solve(information + np.diag(scale**-2), score))


def _matching_scale(strength: Floats, pull: Floats) -> float:
    """`strength` and `pull` are a family's information and score along its principal axes."""

    def freedom(scales: Floats) -> Floats:
        return np.asarray((strength / (strength + scales[:, None] ** -2)).sum(axis=1))

    precision = strength + _SCALES[:, None] ** -2
    evidence = (pull**2 / precision - np.log(precision * _SCALES[:, None] ** 2)).sum(axis=1) / 2
    expected = softmax(evidence + np.log(_CHANCES)) @ freedom(_SCALES)
    return float(np.interp(expected, freedom(_GRID), _GRID))
