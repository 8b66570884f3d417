"""The exact weight search beside a vectorised 71-point NumPy grid."""

import time
from functools import partial

import numpy as np

import darwo

GRID = np.linspace(0, 7, 71)
SEEN = 1 / np.log2(np.arange(6) + 2)
BUDGET = 0.1


def grid_search(price, ptr, ad_rate):
    """The most ad revenue within the budget, or NaN. Partitions, which is faster than sorting."""
    ad = ptr * price * ad_rate
    losses = -(0.13 * ptr * price + GRID[:, None] * ad)
    top = np.argpartition(losses, 5, axis=1)[:, :6]
    top = np.take_along_axis(top, np.take_along_axis(losses, top, 1).argsort(axis=1), 1)
    p, q = np.sort(ptr)[:-7:-1], ptr[top]
    p, q = p / p.sum(), q / q.sum(axis=1, keepdims=True)
    allowed = (p * np.log(p / q)).sum(axis=1) <= BUDGET
    return (ad[top] @ SEEN)[allowed].max() if allowed.any() else np.nan


def microseconds(search, impressions):
    """CPU time for a call, over distinct impressions so that no branch is learnt."""
    start = time.process_time()
    for impression in impressions:
        search(*impression)
    return 1e6 * (time.process_time() - start) / len(impressions)


def main():
    rng, exact = np.random.default_rng(0), partial(darwo.best_weight, kl_budget=BUDGET)
    print(
        "| Candidates | `best_weight`, µs | NumPy grid, µs | Ratio | Grid misses the best slate |"
    )
    print("|--:|--:|--:|--:|--:|")
    for size, count in ((20, 2000), (200, 2000), (2000, 200), (20_000, 30)):
        impressions = [
            (rng.lognormal(3, 0.6, size), rng.beta(2, 60, size), rng.uniform(0.01, 0.2, size))
            for _ in range(count)
        ]
        rounds = [[microseconds(f, impressions) for f in (exact, grid_search)] for _ in range(5)]
        ours, grid = np.median(rounds, axis=0)
        best = [(exact(*one), grid_search(*one)) for one in impressions]
        missed = np.mean([b.within_budget and not g > b.ad_revenue * (1 - 1e-9) for b, g in best])
        print(f"| {size:,} | {ours:,.1f} | {grid:,.0f} | {grid / ours:.0f}x | {missed:.0%} |")


if __name__ == "__main__":
    main()
