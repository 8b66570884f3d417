"""A small simulated ad market, in which a study can be run and then checked against the truth."""

import numpy as np
import pandas as pd
from scipy import stats

from darwo.ranking.model import Floats
from darwo.registry.study import Thresholds

SCORES = np.linspace(0, 1, 501)
SLOTS = 4
PRICE_PER_CLICK = 0.4
BUSY_DAYS = np.array([1.0, 0.95, 0.95, 1.0, 1.05, 1.25, 1.3])


class FilterMarket:
    """A query finds a Poisson number of ads. Those that pass the filter compete for the slots.

    A lower threshold fills more slots, with ads that are clicked less. Each threshold governs
    a segment of its own, and the segments have equal traffic.
    """

    def __init__(self, names: list[str], seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._curves = {name: self._segment() for name in names}

    def _segment(self) -> Floats:
        """Ads, clicks and summed quality per query, at each threshold."""
        density = stats.beta.pdf(SCORES, self._rng.uniform(3, 5), self._rng.uniform(1.5, 2.2))
        appeal = 0.035 + 0.012 * SCORES ** self._rng.uniform(0.8, 1.6)
        weighted = density * np.stack([np.ones_like(SCORES), appeal, SCORES])
        passing = weighted[:, ::-1].cumsum(axis=1)[:, ::-1] + 1e-12
        eligible = self._rng.uniform(4, 7) * passing[0] / passing[0, 0]
        ads = stats.poisson.sf(np.arange(SLOTS)[:, None], eligible).sum(axis=0)
        return np.asarray(ads * passing / passing[0])

    def _per_query(self, thresholds: Thresholds) -> Floats:
        segments = [
            [np.interp(thresholds[name], SCORES, curve) for curve in curves]
            for name, curves in self._curves.items()
        ]
        return np.asarray(np.mean(segments, axis=0))

    def true_lifts(self, thresholds: Thresholds, control: Thresholds) -> dict[str, float]:
        ads, clicks, quality = self._per_query(thresholds) / self._per_query(control)
        ratios = {"scale": ads, "ctr": clicks / ads, "quality": quality / ads, "revenue": clicks}
        return {metric: float(100 * (ratio - 1)) for metric, ratio in ratios.items()}

    def week(self, arms: dict[str, Thresholds], queries: int) -> pd.DataFrame:
        """What an A/B platform would export, by arm and day, after `queries` for each arm."""
        rng = self._rng
        mood = rng.normal(1, 0.03, len(BUSY_DAYS))
        frames = []
        for arm, thresholds in arms.items():
            ads, clicks, quality = self._per_query(thresholds)
            searched = rng.poisson(queries * BUSY_DAYS / BUSY_DAYS.sum())
            shown = rng.binomial(SLOTS * searched, ads / SLOTS)
            clicked = rng.binomial(shown, mood * clicks / ads)
            columns = {
                "arm": arm,
                "day": [str(day + 1) for day in range(len(BUSY_DAYS))],
                "queries": searched,
                "ads_shown": shown,
                "clicks": clicked,
                "revenue": rng.gamma(clicked, PRICE_PER_CLICK),
                "quality_sum": rng.normal(shown * quality / ads, 0.15 * np.sqrt(shown)),
            }
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames, ignore_index=True)
