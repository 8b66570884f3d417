"""Every policy beside its peers and the two limits, on impressions that it was not fitted to.

Takes the paths of logs to run beside the simulated markets.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from darwo import frameworks
from darwo.evaluation.judging import evaluate
from darwo.ranking.model import Prices, Rule
from darwo.settings.schema import Settings
from darwo.simulation.traffic import MARKETS, simulate
from darwo.tables.write import write_table
from darwo.training.calibration.limits import limits
from darwo.training.dataset import load_dataset
from darwo.training.fit import fit_model
from darwo.training.policies import fit_policy
from darwo.training.problem import Problem
from darwo.training.weight_only.fit import fit_weight_only

IMPRESSIONS, SEED = 30_000, 2027
NO_BUDGET = 1e9


def changes(totals, later):
    """Of ad revenue, purchases and total revenue, in percent."""
    (ad, sold, organic), (ad_now, sold_now, organic_now) = totals, later.target.current
    return 100 * (
        np.array([ad / ad_now, sold / sold_now, (ad + organic) / (ad_now + organic_now)]) - 1
    )


def cell(found, note=""):
    return "{:+.1f} ({:+.2f}, {:+.2f})".format(*found) + note


def unchecked(later, weights):
    """The totals when each impression is ranked at its weight, as the paper's regressors are."""
    slate_options = later.slate_options
    weight = np.clip(weights, 1e-6, 7 - 1e-6)[slate_options.impression]
    return slate_options.earnings[
        (slate_options.start <= weight) & (weight < slate_options.end)
    ].sum(axis=0)


def per_slate_floor(later):
    """Lu, Zhang and Zhu: the most total revenue with a purchase floor on each slate."""
    rules = (
        Rule(NO_BUDGET, Prices(0, 1), bonus_weights=(1.0,), purchase_floor=floor)
        for floor in np.linspace(0, 1, 51)
    )
    meeting = [found for found in map(later.totals, rules) if later.target.slack(found).min() >= 0]
    return max(meeting, key=lambda found: found[0], default=later.target.current)


def peers(earlier, later):
    paper = {name: later.decide(fit_policy(earlier, name).rule) for name in ("ols", "gbt")}
    median = float(np.median(np.clip(paper["ols"].proposal, 0, 7)))
    totals = {
        "Fixed weight, tuned": later.totals(fit_policy(later, "fixed").rule),
        "Paper's control": later.totals(Rule(NO_BUDGET, fixed_weight=median)),
        "Paper's greedy": later.totals(fit_policy(earlier, "greedy").rule),
        "Paper's OLS": unchecked(later, paper["ols"].proposal),
        "Paper's GBT": unchecked(later, paper["gbt"].proposal),
        "Lu et al., tuned": per_slate_floor(later),
    }
    return {name: cell(changes(found, later)) for name, found in totals.items()}


def lifts_of(found):
    return found.ad_revenue.value, found.purchases.value, found.total_revenue.value


def column(log):
    from darwo.feature_repo.snapshots import snapshots_of

    settings = Settings()
    dataset = load_dataset(str(log), settings, observe=True)
    earlier, later = Problem(dataset.fit, settings), Problem(dataset.holdout, settings)
    limit, cells = limits(later, earlier.kl_budget), peers(earlier, later)
    with snapshots_of(dataset.observed, settings) as snapshots:
        cells["`/weight`"] = cell(
            lifts_of(fit_weight_only(earlier, dataset.holdout, snapshots).changes["history"])
        )
    loose = Problem(dataset.fit, Settings(kl_budget=NO_BUDGET))
    runs = {
        "`learned`": (earlier, "learned", limit.weight),
        "`priced`": (earlier, "priced", limit.weight),
        "`bonus`": (earlier, "bonus", limit.slate),
        "`bonus`, no budget": (loose, "bonus", limit.slate),
    }
    judged = {}
    for name, (problem, policy, most) in runs.items():
        judged[name] = evaluate(fit_model(problem, policy), dataset.holdout)
        cells[name] = cell(
            lifts_of(judged[name]), f" **{judged[name].ad_revenue.value / most:.0%}**"
        )
    return cells | {
        "Weight limit": f"{limit.weight:+.1f}",
        "Slate limit": f"{limit.slate:+.1f}",
        "Proposals kept by `learned`": f"{1 - judged['`learned`'].fallback_rate:.0%}",
        "Over budget: `priced`, `bonus`": ", ".join(
            f"{judged[name].breach_rate:.1%}" for name in ("`priced`", "`bonus`")
        ),
    }


def main(logs=()):
    frameworks.prepare()
    columns = {Path(log).stem.partition("_")[0]: column(log) for log in logs}
    with TemporaryDirectory() as folder:
        for market in MARKETS:
            log = Path(folder, "log.parquet")
            write_table(log, simulate(IMPRESSIONS, SEED, market))
            columns[market] = column(log)
    print("| |", " | ".join(columns), "|")
    print("|---" * (len(columns) + 1) + "|")
    for row in next(iter(columns.values())):
        print(f"| {row} |", " | ".join(cells[row] for cells in columns.values()), "|")


if __name__ == "__main__":
    main(sys.argv[1:])
