"""Two placements in four marketplaces whose price levels differ fourfold, with no settings."""

import numpy as np
import pandas as pd

from benchmarks.truth import slates_of, strip_log, true_earnings
from benchmarks.worlds import MARKETPLACES, SHIFTS, traffic
from darwo.settings.schema import Settings
from darwo.training.dataset import load_dataset
from darwo.training.fit import fit_model

STRIPS = {"item": (6, 0.25), "search": (3, 0.6)}
IMPRESSIONS, LATER = 50_000, 100_000
"""For each placement."""


def log_of(impressions, seed=0):
    logs = (
        strip_log(traffic(impressions, seed + at, SHIFTS["price-levels"]), seed + at, name, *strip)
        for at, (name, strip) in enumerate(STRIPS.items())
    )
    return pd.concat(logs, ignore_index=True)


def lifts_by_segment(model, later):
    """True lifts of the four measures, in percent."""
    everyone = np.arange(len(later.ptr))
    for name, (slots, weight) in STRIPS.items():
        ours, today = (
            true_earnings(later, everyone, slates[:, :slots])
            for slates in (slates_of(model, later, name), later.slates(weight))
        )
        for place, marketplace in enumerate(MARKETPLACES):
            rows = later.marketplace == place
            yield f"{name} in {marketplace}", 100 * (ours[rows].sum(0) / today[rows].sum(0) - 1)


def main():
    log, later = log_of(IMPRESSIONS), traffic(LATER, 9, SHIFTS["price-levels"])
    dataset = load_dataset(log, Settings())
    for one in dataset.today:
        print(
            f"{one.placement}: {one.slots} slots, weight {one.weight}, {one.reproduced:.0%} given"
        )
    runs = {"Prices by segment": Settings(), "One set of prices": Settings(goal_by_segment=False)}
    found = {
        name: dict(lifts_by_segment(fit_model(dataset.problem(settings), "learned"), later))
        for name, settings in runs.items()
    }
    print("| Segment |", " | ".join(found), "|\n|---|---|---|")
    for segment in found["Prices by segment"]:
        cells = (
            "{:+.1f} ({:+.2f}, {:+.2f}, {:+.1f})".format(*one[segment]) for one in found.values()
        )
        print(f"| {segment} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
