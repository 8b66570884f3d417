"""The Initializer: the arms to run before there are any results."""

import numpy as np

from darwo.training.afa.priors import loosening
from darwo.training.afa.space import Array

Q = dict(first=0.2, last=0.6, tilt=0.6)


def cautious_arms(origin: Array, count: int) -> Array:
    """A ladder from the control toward looser filters, which stops well short of the bounds.

    With several thresholds each arm leans on a different one, so that their effects can be told
    apart.
    """
    room = np.where(loosening(origin) >= 0.5, 0, 1) - origin
    rungs = np.linspace(Q["first"], Q["last"], count) if count > 1 else np.array([0.35])
    if len(origin) == 1:
        return origin + room * rungs[:, None]
    turns = np.arange(count)[:, None] / max(count, 2) + np.arange(len(origin)) / len(origin)
    leans = 1 + Q["tilt"] * np.cos(2 * np.pi * turns + 0.5)
    depth = (rungs + rungs.mean()) / 2
    return origin + room * np.minimum(depth[:, None] * leans, 1)
