"""Slow and plain answers, written from the definitions, and impressions to try them on."""

from itertools import combinations, pairwise

import numpy as np
import pyarrow as pa
from hypothesis import strategies as st
from scipy.stats import entropy

from darwo.ranking.impressions import Impressions, offsets_of
from darwo.ranking.model import Goal, Model, Placement, Rule, WeightOnly, usual_slot_weights

PLACEMENT = Placement(usual_slot_weights(6), 0.25, 0.0, 7.0, 0.13)


def model_with(placement=PLACEMENT, thresholds=None, **rule):
    return Model(
        policy="test",
        placement=placement,
        goal=Goal(),
        rule=Rule(**rule),
        weight_only=WeightOnly(0.25),
        quality_thresholds=thresholds or {},
    )


def top(price, ptr, ad_rate, weight, bonus=0.0, ids=None, slots=6, fee_rate=0.13):
    score = ptr * (fee_rate * price + weight * (ad_rate * price) + bonus)
    order = sorted(range(len(ptr)), key=lambda i: (-score[i], -ptr[i], ids[i] if ids else i))
    return order[:slots]


def measure(price, ptr, ad_rate, slate):
    """KL, ad revenue, purchases, total revenue and GMV."""
    sold = ptr[slate] / np.log2(np.arange(len(slate)) + 2)
    kl = entropy(np.sort(ptr)[::-1][: len(slate)], ptr[slate]) if ptr.any() else 0.0
    return (
        kl,
        sold @ (ad_rate * price)[slate],
        sold.sum(),
        sold @ ((ad_rate + 0.13) * price)[slate],
        sold @ price[slate],
    )


def between_crossings(intercept, slope, end):
    crossings = {
        (intercept[i] - intercept[j]) / (slope[j] - slope[i])
        for i, j in combinations(range(len(slope)), 2)
        if abs(slope[i] - slope[j]) > 1e-13
    }
    edges = sorted({0.0, end} | {at for at in crossings if 0 < at < end})
    return [(low + high) / 2 for low, high in pairwise(edges) if high - low > 1e-7]


def every_slate(price, ptr, ad_rate):
    weights = between_crossings(ptr * price * 0.13, ptr * price * ad_rate, 7.0)
    return np.array([measure(price, ptr, ad_rate, top(price, ptr, ad_rate, w)) for w in weights])


def random_candidates(rng, count):
    return rng.lognormal(3, 0.6, count), rng.beta(2, 60, count), rng.uniform(0.01, 0.2, count)


def random_impressions(count, seed=0, largest=60):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, largest, count)
    return impressions_of([random_candidates(rng, size) for size in sizes], rng)


def impressions_of(lists, rng):
    """Item ids are in no particular order."""
    count, sizes = len(lists), np.array([len(price) for price, _, _ in lists])
    return Impressions(
        offsets_of(sizes),
        pa.array(map(str, range(count))),
        pa.array([""] * count),
        pa.array(rng.choice(["US", "UK"], count)),
        pa.array(rng.choice(["mugs", "lamps", "toys"], count)),
        pa.array([""] * count),
        pa.array([str(item) for size in sizes for item in rng.permutation(size)], pa.string()),
        *map(np.concatenate, zip(*lists, strict=True)),
    )


def _columns(rows):
    return tuple(np.array(rows, dtype=float).T.copy())


# Powers of two make exact ties, with no rounding to blur which slate is right.
with_ties = st.lists(
    st.tuples(
        st.sampled_from([0, 4, 8, 16, 32]),
        st.sampled_from([0, 1 / 64, 1 / 32, 1 / 16, 1]),
        st.sampled_from([0, 1 / 32, 1 / 16, 1 / 4]),
    ),
    min_size=1,
    max_size=14,
).map(_columns)
without_ties = st.builds(
    lambda seed, count: random_candidates(np.random.default_rng(seed), count),
    st.integers(0, 10**6),
    st.integers(1, 22),
)
candidates = with_ties | without_ties
budgets = st.sampled_from([0.0, 0.003, 0.02, 0.1, 0.5, 100.0])
