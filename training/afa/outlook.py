"""Decisions under the surrogate: what to ship, what to run next, and what that is worth."""

from collections.abc import Mapping

import numpy as np
from scipy.stats import qmc

from darwo.training.afa.space import Array
from darwo.training.afa.surrogate import SHARED_CONTROL, Lifts, Surrogate

O = dict(breach=0.15, cap=1.5, harm=1.0, mode="kg", abreach=0.0, own=0.0, arms=48)
OVERSHOOT_COST = 2.0
HARMFUL_OVERSHOOT = 0.25


class Outlook:
    def __init__(self, surrogate, origin, limits, rng):
        self.surrogate, self._limits, self._origin = surrogate, limits, origin
        dims = len(origin)
        if dims == 1:
            points = np.vstack([origin, np.linspace(0, 1, 201)[:, None]])
        else:
            cube = (1.2 * rng.random((200, dims)) - 0.1).clip(0, 1)
            points = np.vstack(
                [origin, cube, origin + (cube[:60] - origin) * rng.random((60, 1)) ** 2]
            )
        lifts = surrogate.lifts(points)
        for spread in (0.15, 0.06) if dims > 1 else ():
            self._judge(points, lifts)
            parents = np.concatenate(
                [
                    rng.choice(self._winners, 60),
                    np.argsort(-self._worth.mean(axis=0))[:10].repeat(6),
                ]
            )
            more = (points[parents] + spread * rng.normal(size=(len(parents), dims))).clip(0, 1)
            points = np.vstack([points, more])
            lifts = {m: np.hstack([lifts[m], v]) for m, v in surrogate.lifts(more).items()}
        self._judge(points, lifts)
        self._seed = rng.integers(2**32)

    def _judge(self, points, lifts):
        self.points, self._lifts = points, lifts
        self._over = self.overshoot(lifts)
        reachable = np.where(self._over > 0, 0, lifts["scale"])
        self._winners = reachable.argmax(axis=1)
        best = reachable.max(axis=1)
        self.unit = max(best.mean(), 0.05 * self.surrogate.measured["scale"].size)
        self._best = np.maximum(best, 0.3 * self.unit)[:, None]
        self._worth = self.worth(lifts)

    def overshoot(self, lifts):
        return np.max([-lifts[m] / limit - 1 for m, limit in self._limits.items()], axis=0).clip(0)

    def worth(self, lifts, breach=None):
        over = self.overshoot(lifts)
        share = np.minimum(lifts["scale"] / self._best, 1)
        return (
            share
            - np.minimum(OVERSHOOT_COST * over, O["cap"])
            - (O["breach"] if breach is None else breach) * (over > 0)
        )

    def best(self, min_chance, breach=None):
        worth = self._worth if breach is None else self.worth(self._lifts, breach)
        allowed = ((self._over == 0).mean(axis=0) >= min_chance) & (
            (self._lifts["scale"] > 0).mean(axis=0) >= 0.9
        )
        return self.points[np.argmax(np.where(allowed, worth.mean(axis=0), 0))]

    def next_arm(self, pending):
        if O["mode"] == "rec" and not len(pending):
            harm = (self._over > HARMFUL_OVERSHOOT).mean(axis=0)
            return self.points[
                np.argmax(self.worth(self._lifts, 0).mean(axis=0) - O["harm"] * harm)
            ]
        rng = np.random.default_rng(self._seed)
        harm = (self._over > HARMFUL_OVERSHOOT).mean(axis=0)
        ok = np.flatnonzero(harm < 0.6)
        reach = np.minimum(self._lifts["scale"].mean(axis=0) / self.unit, 1)
        ok = ok[np.argsort(-reach[ok])][: max(len(ok) // 2, 1)]
        ok = rng.permutation(ok)[: O["arms"]]
        gain = self.gains(self.points[ok], pending)
        score = (
            gain / max(gain.max(), 1e-9)
            - O["harm"] * harm[ok]
            + O["own"] * self._worth.mean(axis=0)[ok]
        )
        return self.points[ok[np.argmax(score)]]

    def gains(self, points, pending):
        rng = np.random.default_rng(self._seed)
        mean = self._worth.mean(axis=0)
        top = np.unique(
            np.concatenate(
                [
                    np.argsort(-mean)[:8],
                    rng.choice(self._winners, 24),
                    rng.choice(np.argsort(-mean)[:80], 16),
                ]
            )
        )
        worth = self._worth[:, top] - mean[top]
        lifts = self.surrogate.lifts(np.vstack([pending, points]))
        metrics = ["scale", *self._limits]
        errors = np.array(
            [
                np.median(self.surrogate.measured[m].errors)
                + 1e-3 * self.surrogate.measured[m].size
                for m in metrics
            ]
        )
        seen = np.stack([lifts[m] for m in metrics], axis=2) / errors
        seen -= seen.mean(axis=0)
        k = len(pending)
        signals = np.concatenate(
            [
                np.broadcast_to(
                    seen[:, :k].reshape(len(seen), -1), (len(points), len(seen), k * len(metrics))
                ),
                seen[:, k:].swapaxes(0, 1),
            ],
            axis=2,
        )
        cov = signals.swapaxes(1, 2) @ signals / len(seen) + np.eye(signals.shape[2])
        slopes = np.linalg.solve(
            np.linalg.cholesky(cov), signals.swapaxes(1, 2) @ worth / len(seen)
        )
        z = rng.normal(size=(64, signals.shape[2]))
        z = np.vstack([z, -z])
        value = (mean[top] + z @ slopes).max(axis=2).mean(axis=1)
        n = k * len(metrics)
        return value - (mean[top] + z[:, :n] @ slopes[0, :n]).max(axis=1).mean()
