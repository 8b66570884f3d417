"""Small markets with known lifts, for testing the tuner."""

import numpy as np

from darwo import ArmResult, Tuner


def one_filter(**options):
    defaults = {"bounds": {"q": (0.2, 0.6)}, "control": {"q": 0.55}, "max_ctr_loss": 1.0}
    return Tuner(**defaults | options)


def straight(arm):
    """The tolerance of 1% is reached at 0.35, with 4% more scale."""
    return {"scale": 20 * (0.55 - arm["q"]), "ctr": -5 * (0.55 - arm["q"])}


def measure(market, arms, error=0.05, rng=None):
    """One round against one control group. Without `rng`, the lifts are exact."""
    shared = rng.normal(size=4) if rng else np.zeros(4)
    results = []
    for arm in arms:
        noise = error * (rng.normal(size=4) - shared) / np.sqrt(2) if rng else shared
        lifts = {m: lift + e for (m, lift), e in zip(market(arm).items(), noise, strict=False)}
        results.append(ArmResult(arm, **lifts, **{f"{m}_se": error for m in lifts}))
    return results


def study(tuner, market, rounds=(3, 1, 1, 1), **measuring):
    for size in rounds:
        tuner.tell(measure(market, tuner.ask(size), **measuring))
    return tuner
