"""The design matrix of the Poisson regression that corrects ptr, and the priors on its terms."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from darwo.evaluation.shown_ads import ShownAds
from darwo.ranking.correction import BASIS_SIZE, HINGES, HINGES_EACH, MEANS, PRODUCTS, QUADRANTS
from darwo.ranking.model import Floats, Ints


class Term(NamedTuple):
    """One coefficient."""

    kind: Literal["basis", "placement", "marketplace", "steepness", "slot", "day"]
    label: str
    place: int
    """Of the basis function, the slot or the day."""

    @property
    def prior(self) -> tuple[str, float]:
        """The family whose terms share a prior scale, and the usual standard deviation in it.

        Levels have no family: they are left free.
        """
        if self.kind in ("steepness", "slot"):
            return self.kind, 0.3 if self.kind == "steepness" else 0.15
        if self.kind == "day" or self.place == 0:
            return "", 30.0 if self.kind == "basis" else 1.0
        if self.kind != "basis":
            return f"{self.kind} slope {self.place}", 0.1
        if self.place < HINGES:
            return f"term {self.place}", 0.3 if self.place < PRODUCTS else 0.1
        if self.place >= QUADRANTS:
            return f"quadrant {self.place}", 0.1
        return f"hinges {(self.place - HINGES) // HINGES_EACH}", 0.15


BASIS_TERMS = [Term("basis", "", place) for place in range(BASIS_SIZE)]


def steepness(slot: Ints) -> Floats:
    """The regressor for slot weights that fall faster or slower than was assumed."""
    return np.asarray(-np.log(slot + 1.0))


def terms_for(placement: str, marketplace: str, slots: int) -> list[Term]:
    """A segment's own terms: a level and slopes for each of its labels, then its slots'."""
    return [
        *(Term("placement", placement, place) for place in range(MEANS)),
        *(Term("marketplace", marketplace, place) for place in range(MEANS)),
        Term("steepness", placement, 0),
        *(Term("slot", placement, slot) for slot in range(slots)),
    ]


class DesignMatrix:
    """A row for each ad and a column for each term: the dense basis first, then sparse ones."""

    def __init__(self, ads: ShownAds, knots: Floats, terms: Sequence[Term]) -> None:
        self._dense = ads.basis(knots)
        unused = len(terms) - BASIS_SIZE
        column = {term: place - BASIS_SIZE for place, term in enumerate(terms)}
        slots, fixed = int(ads.slot.max(initial=0)) + 1, 2 * MEANS + 1
        own = np.array(
            [[column.get(term, unused) for term in terms_for(*key, slots)] for key in ads.keys],
            np.int32,
        ).reshape(-1, fixed + slots)
        days, day = np.unique(ads.day, return_inverse=True)
        by_day = np.array(
            [column.get(Term("day", "", one), unused) for one in days.tolist()], np.int32
        )

        columns, values = (
            np.empty((len(ads), fixed + 2), np.int32),
            np.ones((len(ads), fixed + 2), np.float32),
        )
        columns[:, :fixed] = own[ads.segment, :fixed]
        columns[:, -2], columns[:, -1] = own[:, fixed:][ads.segment, ads.slot], by_day[day]
        values[:, :MEANS] = values[:, MEANS : 2 * MEANS] = self._dense[:, :MEANS]
        values[:, fixed - 1] = steepness(ads.slot.astype(np.int64))
        starts = np.arange(0, values.size + 1, fixed + 2)
        # The last column gathers what has no term, and is dropped from every product.
        self._sparse = sparse.csr_array(
            (values.ravel(), columns.ravel(), starts), (len(ads), unused + 1)
        )

    def times(self, coefficients: Floats) -> Floats:
        dense, rest = np.split(np.append(coefficients, 0).astype(np.float32), [BASIS_SIZE])
        return np.asarray(self._dense @ dense + self._sparse @ rest, np.float64)

    def sums(self, weights: sparse.csc_array) -> Floats:
        """`weights @ design`."""
        weights = weights.astype(np.float32)
        parts = [weights @ self._dense, (weights @ self._sparse).toarray()[:, :-1]]
        return np.hstack(parts).astype(np.float64)

    def transposed_times(self, values: Floats) -> Floats:
        # BLAS would add these up in single precision, and differently for each count of threads.
        dense = np.einsum("i,ij->j", values, self._dense)
        return np.concatenate([dense, (self._sparse.T @ values.astype(np.float32))[:-1]])

    def gram(self, rows: Ints, weights: Floats) -> Floats:
        """`design.T @ diag(weights) @ design`, over these rows."""
        root = np.sqrt(weights)[:, None]
        dense, rest = self._dense[rows] * root, sparse.csr_array(self._sparse[rows] * root)
        across = (rest.T @ dense)[:-1]
        return np.block(
            [[dense.T @ dense, across.T], [across, (rest.T @ rest).toarray()[:-1, :-1]]]
        )
