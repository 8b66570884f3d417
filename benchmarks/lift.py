"""`darwo lift`: its false verdicts in A/A tests, its agreement with others, and its cost."""

import argparse
import csv
import json
import math
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pandas as pd
from scipy import stats

from darwo.experiments.comparison import compare_arms
from darwo.experiments.design import Design
from darwo.experiments.export import Export

ASOS, UPWORTHY = "asos_digital_experiments_dataset.csv", "upworthy_arms.csv"
METRICS = ["scale", "ctr", "quality", "revenue"]
TOTALS = ["queries", "ads_shown", "clicks", "revenue", "quality_sum"]
FORMS = {
    "user": ["unit_id"],
    "user and day": ["unit_id", "day"],
    "bucket": ["hash_bucket"],
    "day": ["day"],
    "day, under an unknown heading": ["day"],
    "arm": [],
    "mean": ["unit_id"],
    "daily mean": ["unit_id", "day"],
}
WORLDS = {
    "Return daily": {},
    "Come once": {"returning": False},
    "Search 3 times as much, and differ more": {"daily": 3, "spread": 1},
    "A tenth treated": {"shares": (0.1, 0.1)},
    "Ramped from a tenth to half": {"shares": (0.1, 0.5)},
}
TEA_TASTING = """
import json, sys, pyarrow.csv, tea_tasting as tt
ratios = {
    "scale": ("ads_shown", "queries"), "ctr": ("clicks", "ads_shown"),
    "quality": ("quality_sum", "ads_shown"), "revenue": ("revenue", "queries"),
}
test = tt.Experiment({name: tt.RatioOfMeans(*of) for name, of in ratios.items()}, variant="arm")
print(json.dumps({
    name: [100 * r.rel_effect_size, 100 * r.rel_effect_size_ci_lower,
           100 * r.rel_effect_size_ci_upper]
    for name, r in test.analyze(pyarrow.csv.read_csv(sys.argv[1])).items()
}))
"""


def shoppers(rng, tests, users, days=7, returning=True, daily=1, spread=0.7, shares=(0.5, 0.5)):
    """A/A tests, by user and day. Users differ in how much they search, see, click and pay.

    Each day also moves both arms together. Unless users are `returning`, each comes on one day.
    The treated arm has the first of `shares` in the first half of the days, and then the second.
    """
    shape = (tests, users, days)

    def trait(spread):
        return rng.lognormal(-(spread**2) / 2, spread, (tests, users, 1))

    present = returning or np.arange(days) == rng.integers(days, size=(tests, users, 1))
    mood = rng.lognormal(0, 0.1, (tests, 1, days))
    queries = rng.poisson(present * daily * (1 if returning else days) * trait(spread) * mood)
    ads = rng.binomial(4 * queries, rng.beta(6, 4, (tests, users, 1)))
    clicks = rng.binomial(ads, np.minimum(0.05 * trait(0.7) * mood, 1))
    test, user, day = np.indices(shape)
    share = np.where(day < days // 2, *shares)
    columns = {
        "experiment": test,
        "arm": rng.random((tests, users, 1)) < share,
        "unit_id": user,
        "hash_bucket": user % 20,
        "day": day,
        "queries": queries,
        "ads_shown": ads,
        "clicks": clicks,
        "revenue": rng.gamma(2 * clicks, 0.2 * trait(0.3)),
        "quality_sum": rng.normal(ads * rng.beta(14, 6, (tests, users, 1)), 0.1 * np.sqrt(ads)),
    }
    return pd.DataFrame({name: values[queries > 0] for name, values in columns.items()})


def exported(visits, form):
    """The visits as a platform would export them, in one of FORMS."""
    rows = visits.groupby(["experiment", *FORMS[form], "arm"], as_index=False)[TOTALS].sum()
    if form.endswith("mean"):
        groups = rows.groupby(["experiment", *FORMS[form][1:], "arm"])["revenue"]
        rows = groups.agg(count="size", mean="mean", sd="std").reset_index()
        rows["metric"] = "revenue"
    if form.endswith("unknown heading"):
        del rows["day"]
    rows["arm"] = rows["arm"].map({False: "control", True: "treated"})
    return rows.astype({name: float for name in (*TOTALS, "count") if name in rows})


def false_verdicts(visits, form, **design):
    """By metric, the share of A/A tests called higher or lower; and the share of false alarms."""
    comparison = compare_arms(Export(exported(visits, form)), Design(**design))
    lifts = comparison.lifts.dropna(subset="low")
    wrong = lifts["verdict"].isin(["higher", "lower"]).groupby(lifts["metric"]).mean()
    alarmed = {check.experiment for check in comparison.mismatches}
    return wrong.to_dict() | {"alarms": len(alarmed) / visits["experiment"].nunique()}


def ever_wrong(visits, form, **design):
    """By metric, the share of A/A tests that were called higher or lower on any day."""
    lifts, alarmed = [], set()
    for day in range(visits["day"].max() + 1):
        comparison = compare_arms(
            Export(exported(visits[visits["day"] <= day], form)), Design(**design)
        )
        lifts.append(comparison.lifts)
        alarmed |= {check.experiment for check in comparison.mismatches}
    lifts = pd.concat(lifts).dropna(subset="low")
    wrong = lifts["verdict"].isin(["higher", "lower"])
    shares = wrong.groupby([lifts["metric"], lifts["experiment"]]).any().groupby("metric").mean()
    return shares.to_dict() | {"alarms": len(alarmed) / visits["experiment"].nunique()}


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


def run_lift(path, *options):
    """The command's answer, its CPU seconds, and its peak memory in GiB."""
    command = [sys.executable, "-m", "darwo", "lift", str(path), "--json", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        answer = json.loads(process.stdout.read())
        usage = os.wait4(process.pid, 0)[2]
    return answer, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def print_shares(label, form, batches):
    means = pd.DataFrame(batches).mean().reindex([*METRICS, "alarms"])
    cells = " | ".join("" if math.isnan(share) else f"{share:.1%}" for share in means)
    print(f"| {label} | {form} | {cells} |", flush=True)


def print_false_verdicts(tests):
    print(f"| Users | A row per | {' | '.join(METRICS)} | False mismatches |\n|{'---|' * 7}")
    for label, world in WORLDS.items():
        first, last = world.get("shares", (0.5, 0.5))
        # A ramp-up shows only in rows that have a day, and has no one plan to be checked against.
        forms = [form for form in FORMS if first == last or form.endswith(("day", "daily mean"))]
        rng, results = np.random.default_rng(0), {form: [] for form in forms}
        for _ in range(tests // 100):
            visits = shoppers(rng, 100, 4000, **world)
            for form in forms:
                shares = false_verdicts(visits, form, shares={"treated": last}, cumulative=False)
                results[form].append(shares | ({} if first == last else {"alarms": math.nan}))
        for form, batches in results.items():
            print_shares(label, form, batches)


def print_daily_looks(tests):
    print(f"\n| 28 looks | A row per | {' | '.join(METRICS)} | False mismatches |\n|{'---|' * 7}")
    visits = shoppers(np.random.default_rng(0), tests, 500, days=28)
    for form, sequential in (("user", False), ("user", True), ("day", True), ("arm", True)):
        shares = ever_wrong(visits, form, sequential=sequential, cumulative=False)
        print_shares("--sequential" if sequential else "Default", form, [shares])


def print_peer(python):
    """`python` is an interpreter that has tea-tasting."""
    rows = exported(shoppers(np.random.default_rng(0), 1, 20_000), "user")
    with TemporaryDirectory() as folder:
        rows.to_csv(path := Path(folder, "users.csv"), index=False)
        run = subprocess.run([python, "-c", TEA_TASTING, path], capture_output=True, check=True)
        ours = {row["metric"]: row for row in run_lift(path)[0]["lifts"]}
    print("\n| Metric | darwo | tea-tasting | Largest gap, points |\n|---|---|---|---|")
    for metric, theirs in json.loads(run.stdout).items():
        both = np.array([[ours[metric][name] for name in ("lift", "low", "high")], theirs])
        cells = " | ".join("{:+.4f} ({:+.4f}, {:+.4f})".format(*figures) for figures in both)
        print(f"| {metric} | {cells} | {np.ptp(both, axis=0).max():.0e} |")


def print_agreement(folder):
    print("\n| File | Lifts | Largest gap, points | Mismatches | By SciPy | CPU s |")
    print("|---" * 6 + "|")
    upworthy, mismatched = upworthy_separately(folder / UPWORTHY)
    files = [(ASOS, asos_separately(folder / ASOS), ""), (UPWORTHY, upworthy, len(mismatched))]
    for name, expected, by_hand in files:
        answer, seconds, _ = run_lift(folder / name, "--allowance", "1")
        checks = answer["sample_ratio"]
        flagged = f"{sum(check['mismatch'] for check in checks)} of {len(checks):,}"
        gap = largest_gap(answer, expected)
        print(f"| {name} | {len(expected):,} | {gap:.0e} | {flagged} | {by_hand} | {seconds:.1f} |")


def print_speed():
    print("\n| Rows, one per user | CPU s | Peak GiB |\n|---|---|---|")
    rows = exported(shoppers(np.random.default_rng(0), 1, 1100), "user")[:1000]
    for copies in (1, 1000, 10_000):
        with TemporaryDirectory() as folder, duckdb.connect() as database:
            database.register("users", rows)
            database.sql(
                "SELECT 'user-' || (1000 * range + row_number) AS user_id, "
                "if(hash(user_id) % 2, 'treated', 'control') AS arm, queries, ads_shown, clicks, "
                "round(revenue, 2) AS revenue, round(quality_sum, 2) AS quality_sum "
                f"FROM range({copies}), (SELECT *, row_number() OVER () AS row_number FROM users)"
            ).to_csv(path := str(Path(folder, "users.csv")))
            _, seconds, memory = run_lift(path)
        print(f"| {1000 * copies:,} | {seconds:.1f} | {memory:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="The folder with the ASOS and Upworthy files.")
    parser.add_argument("--peer", help="A Python interpreter that has tea-tasting.")
    parser.add_argument("--tests", type=int, default=2000, help="How many A/A tests to simulate.")
    options = parser.parse_args()
    print_false_verdicts(max(options.tests, 100))
    print_daily_looks(max(options.tests // 2, 100))
    if options.data:
        print_agreement(options.data)
    if options.peer:
        print_peer(options.peer)
    print_speed()


if __name__ == "__main__":
    main()
