"""`darwo lift`: how often its intervals cover, and how it agrees with a calculation done apart."""

import argparse
import csv
import json
import math
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import stats

from darwo.experiments.comparison import compare_arms
from darwo.experiments.export import Export
from darwo.experiments.measured import Design

ASOS, UPWORTHY = "asos_digital_experiments_dataset.csv", "upworthy_arms.csv"
METRICS = ["scale", "ctr", "quality", "revenue"]
TOTALS = ["queries", "ads_shown", "clicks", "revenue", "quality_sum"]
FORMS = {"user": ["unit_id"], "bucket": ["bucket"], "day": ["day"], "arm": []}


def shoppers(rng, tests, users, days=7, returning=True):
    """A/A tests, by user and day. Users differ in how much they search, see, click and pay.

    Each day also moves both arms together. Unless users are `returning`, each comes on one day.
    """
    shape = (tests, users, days)

    def trait(spread):
        return rng.lognormal(-(spread**2) / 2, spread, (tests, users, 1))

    present = returning or np.arange(days) == rng.integers(days, size=(tests, users, 1))
    mood = rng.lognormal(0, 0.1, (tests, 1, days))
    queries = rng.poisson(present * (1 if returning else days) * trait(0.7) * mood)
    ads = rng.binomial(4 * queries, rng.beta(6, 4, (tests, users, 1)))
    clicks = rng.binomial(ads, np.minimum(0.05 * trait(0.7) * mood, 1))
    test, user, day = np.indices(shape)
    treated = np.broadcast_to(rng.random((tests, users, 1)) < 0.5, shape)
    columns = {
        "experiment": test,
        "arm": treated,
        "unit_id": user,
        "bucket": user % 20,
        "day": day,
        "queries": queries,
        "ads_shown": ads,
        "clicks": clicks,
        "revenue": rng.gamma(2 * clicks, 0.2 * trait(0.3)),
        "quality_sum": rng.normal(ads * rng.beta(14, 6, (tests, users, 1)), 0.1 * np.sqrt(ads)),
    }
    return pd.DataFrame({name: values[queries > 0] for name, values in columns.items()})


def exported(visits, form):
    """The visits as a platform would export them: by user, bucket of users, day or arm."""
    labels = ["experiment", *FORMS[form]]
    rows = visits.groupby([*labels, "arm"], as_index=False)[TOTALS].sum()
    rows["arm"] = np.where(rows["arm"], "treated", "control")
    return rows.astype(dict.fromkeys(labels, str) | dict.fromkeys(TOTALS, float))


def coverage(visits, form):
    """By metric, the share of intervals that hold 0; and the share of splits that were flagged."""
    comparison = compare_arms(Export(exported(visits, form)), Design())
    lifts = comparison.lifts.dropna(subset="low")
    covered = ((lifts["low"] < 0) & (lifts["high"] > 0)).groupby(lifts["metric"]).mean()
    alarms = len(comparison.mismatches) / len(comparison.sample_ratios)
    return covered.to_dict() | {"alarms": alarms}


def delta_method(mean, noise, control_mean, control_noise):
    """A lift and its standard error in percent, from two means and their variances."""
    ratio = mean / control_mean
    return 100 * (ratio - 1), 100 * ratio * math.sqrt(
        noise / mean**2 + control_noise / control_mean**2
    )


def asos_separately(path):
    """The lift and standard error at each series' last checkpoint, without darwo or pandas."""
    with open(path, newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: float(row["time_since_start"]))
    expected = {}
    for key, row in {
        (r["experiment_id"], r["variant_id"], r["metric_id"]): r for r in rows
    }.items():
        sides = [
            (
                float(row[f"mean_{s}"]),
                float(row[f"variance_{s}"] or "nan") / float(row[f"count_{s}"]),
            )
            for s in "tc"
        ]
        expected[key] = delta_method(*sides[0], *sides[1])
    return expected


def upworthy_separately(path):
    """Each arm's CTR lift over arm 1, and the tests whose split fails a chi-squared test."""
    tests = {}
    with open(path, newline="") as file:
        for row in csv.DictReader(file):
            counts = int(row["clicks"]), int(row["impressions"])
            tests.setdefault(row["test_id"], {})[row["arm"]] = counts
    expected, mismatched = {}, set()
    for test, arms in tests.items():
        if stats.chisquare([seen for _, seen in arms.values()]).pvalue < 0.001:
            mismatched.add(test)
        rates = {arm: (c / n, c / n * (1 - c / n) / n) for arm, (c, n) in arms.items()}
        control = rates.pop("1")
        for arm, rate in rates.items():
            if rate[0] and control[0]:
                expected[test, arm, "ctr"] = delta_method(*rate, *control)
            else:
                expected[test, arm, "ctr"] = (-100 if control[0] else math.nan, math.nan)
    return expected, mismatched


def largest_gap(answer, expected):
    """Between darwo's lifts and errors and the expected ones, in points. Blanks must coincide."""
    got = {(r["experiment"], r["arm"], r["metric"]): (r["lift"], r["se"]) for r in answer["lifts"]}
    assert got.keys() == expected.keys()
    ours, theirs = (np.array([table[key] for key in got], float) for table in (got, expected))
    assert (np.isnan(ours) == np.isnan(theirs)).all()
    return np.nanmax(np.abs(ours - theirs))


def run_lift(path):
    """The command's answer, and its CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "darwo", "lift", str(path), "--json"]
    answer = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return answer, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def print_coverage(batches):
    print(f"| Users | A row per | {' | '.join(METRICS)} | False mismatches |\n|{'---|' * 7}")
    for returning in (True, False):
        rng = np.random.default_rng(0)
        results = {form: [] for form in FORMS}
        for _ in range(batches):
            visits = shoppers(rng, 100, 4000, returning=returning)
            for form in FORMS:
                results[form].append(coverage(visits, form))
        for form, shares in results.items():
            means = pd.DataFrame(shares).mean().reindex([*METRICS, "alarms"])
            cells = " | ".join("none" if math.isnan(share) else f"{share:.1%}" for share in means)
            print(f"| {'Return daily' if returning else 'Come once'} | {form} | {cells} |")


def print_agreement(folder):
    print("\n| File | Lifts | Largest gap, points | Mismatches | By SciPy | CPU s |")
    print("|---" * 6 + "|")
    upworthy, mismatched = upworthy_separately(folder / UPWORTHY)
    files = [(ASOS, asos_separately(folder / ASOS), ""), (UPWORTHY, upworthy, len(mismatched))]
    for name, expected, by_hand in files:
        answer, seconds = run_lift(folder / name)
        checks = answer["sample_ratio"]
        flagged = f"{sum(check['mismatch'] for check in checks)} of {len(checks):,}"
        gap = largest_gap(answer, expected)
        print(f"| {name} | {len(expected):,} | {gap:.0e} | {flagged} | {by_hand} | {seconds:.1f} |")


def print_speed():
    print("\n| Rows, one per user | CPU s |\n|---|---|")
    for users in (1_000, 1_000_000):
        rows = exported(shoppers(np.random.default_rng(0), 1, users, days=3), "user")
        with TemporaryDirectory() as folder:
            rows.to_csv(Path(folder, "users.csv"), index=False)
            print(f"| {len(rows):,} | {run_lift(Path(folder, 'users.csv'))[1]:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="The folder with the ASOS and Upworthy files.")
    parser.add_argument("--tests", type=int, default=2000, help="How many A/A tests to simulate.")
    options = parser.parse_args()
    print_coverage(max(options.tests // 100, 1))
    if options.data:
        print_agreement(options.data)
    print_speed()


if __name__ == "__main__":
    main()
