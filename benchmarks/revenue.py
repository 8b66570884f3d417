"""Every policy beside its peers and the two limits, on impressions that it was not fitted to.

Takes the paths of logs to run beside the simulated markets. ptr is taken as exact.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.floor import NO_BUDGET, tuned_floor
from darwo import frameworks
from darwo.evaluation.judging import judge
from darwo.ranking.measures import MEASURES
from darwo.ranking.model import Rule
from darwo.ranking.slate_options import slates_at
from darwo.settings.file import overridden
from darwo.settings.schema import Settings
from darwo.simulation.traffic import MARKETS, simulate
from darwo.training.calibration.limits import limits
from darwo.training.dataset import load_dataset
from darwo.training.fit import fit_model
from darwo.training.policies import fit_policy
from darwo.training.weight_only.fit import fit_weight_only

IMPRESSIONS, SEED = 30_000, 2027


def cell(change, limit=None):
    lifts = [change.of(measure).value for measure in MEASURES]
    share = "" if limit is None else f" **{lifts[0] / limit:.0%}**"
    return "{:+.1f} ({:+.2f}, {:+.2f}, {:+.1f})".format(*lifts) + share


def peers(earlier, later):
    baseline = later.baseline
    proposed = {
        name: later.decide(fit_policy(earlier, name).rule).proposal.clip(1e-6, 7 - 1e-6)
        for name in ("ols", "gbt")
    }
    control = Rule(NO_BUDGET, fixed_weight=float(np.median(proposed["ols"])))
    slates = {
        "Fixed weights, tuned": later.decide(fit_policy(later, "fixed").rule).slate,
        "Paper's control": later.decide(control).slate,
        "Paper's greedy": later.decide(fit_policy(earlier, "greedy").rule).slate,
        "Paper's OLS": slates_at(baseline.batch, proposed["ols"], 6),
        "Paper's GBT": slates_at(baseline.batch, proposed["gbt"], 6),
        "Lu et al., tuned": later.decide(tuned_floor(later)).slate,
        "Lu et al., tuned for total revenue": later.decide(
            tuned_floor(later, "total_revenue")
        ).slate,
    }
    return {name: cell(baseline.change(shown)) for name, shown in slates.items()}


def column(log):
    from darwo.feature_repo.snapshots import snapshots_of

    settings = Settings(correct_ptr=False)
    dataset = load_dataset(log, settings, observe=True)
    earlier = dataset.problem(settings)
    later = earlier.on(dataset.holdout)
    limit, cells = limits(later, earlier.budget), peers(earlier, later)
    with snapshots_of(dataset.observed, settings) as snapshots:
        fitted = fit_weight_only(earlier, dataset.holdout, snapshots)
    cells["`/weight`"] = cell(fitted.changes["history"])
    runs = {
        "`learned`": ({}, "learned", limit.weight),
        "`priced`": ({}, "priced", limit.weight),
        "`bonus`": ({}, "bonus", limit.slate),
        "`bonus`, no budget": ({"kl_budget": NO_BUDGET}, "bonus", limit.slate),
        "`bonus`, for total revenue": ({"maximize": "total_revenue"}, "bonus", None),
        "`learned`, at most 1% of GMV": ({"max_gmv_loss": 1}, "learned", None),
    }
    judged = {}
    for name, (options, policy, most) in runs.items():
        model = fit_model(dataset.problem(overridden(settings, **options)), policy)
        judged[name] = judge(model, later.baseline)
        cells[name] = cell(judged[name], most)
    return cells | {
        "Weight limit": f"{limit.weight:+.1f}",
        "Slate limit": f"{limit.slate:+.1f}",
        "Proposals kept by `learned`": f"{1 - judged['`learned`'].fallback_rate:.0%}",
    }


def main(logs=()):
    frameworks.prepare()
    columns = {Path(log).stem.partition("_")[0]: column(str(log)) for log in logs}
    for market in MARKETS:
        columns[market] = column(pa.concat_tables(simulate(IMPRESSIONS, SEED, market)))
    print("| |", " | ".join(columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for row in next(iter(columns.values())):
        print(f"| {row} |", " | ".join(cells[row] for cells in columns.values()), "|")


if __name__ == "__main__":
    main(sys.argv[1:])
