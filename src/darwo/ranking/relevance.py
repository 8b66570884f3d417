"""The paper's measure of relevance, for any two lists of purchase probabilities."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr

from darwo.errors import InputError


def kl_divergence(p: ArrayLike, q: ArrayLike) -> float:
    """KL(P || Q) in natural logs, after normalising each list. Terms where P is 0 count 0."""
    try:
        both = np.array([p, q], dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("p and q must be lists of numbers, of the same length.") from None
    if both.ndim != 2 or not (np.isfinite(both) & (both >= 0)).all():
        raise InputError("p and q must be flat lists of finite numbers that are 0 or more.")
    sums = both.sum(axis=1, keepdims=True)
    return max(0.0, float(rel_entr(*(both / np.where(sums > 0, sums, 1))).sum()))
