"""True results when ptr is wrong: corrected, trusted, recalibrated, and by Lu et al.

Takes the path of a log with real purchases, on which to check that the correction loses nothing.
"""

import argparse
from dataclasses import replace as changed

import numpy as np
import pandas as pd
from msgspec.structs import replace
from sklearn.isotonic import IsotonicRegression

from benchmarks.floor import tuned_floor
from benchmarks.truth import ALL_WRONG_PTR, impressions_of, slates_of, true_limit
from benchmarks.worlds import USUAL_VIEWS, traffic
from darwo.evaluation.judging import judge
from darwo.evaluation.lifts import lifts
from darwo.ranking.measures import MEASURES
from darwo.settings.schema import Settings
from darwo.training.dataset import load_dataset
from darwo.training.fit import fit_model
from darwo.training.problem import Problem

IMPRESSIONS, LATER, SEEDS = 200_000, 60_000, range(101, 104)
THIN, THIN_SEEDS = 8_700, range(101, 121)
"""About 500 purchases."""
SETTINGS = Settings()


def cell(found):
    return "{:+.1f} ({:+.2f}, {:+.2f})".format(*found)


def corrected(world, impressions, seed, later, policies):
    """Each policy's true lifts, and whether each printed interval holds its true lift."""
    log = traffic(impressions, seed, world).log(seed, days=14)
    dataset = load_dataset(log, SETTINGS)
    problem = dataset.problem(SETTINGS)
    holdout = problem.on(dataset.holdout).baseline
    for policy in policies:
        model = fit_model(problem, policy)
        true, printed = later.lifts(slates_of(model, later)), judge(model, holdout)
        intervals = (printed.of(measure) for measure in MEASURES)
        yield (
            true,
            [one.low <= lift <= one.high for lift, one in zip(true, intervals, strict=False)],
        )


def peers(world, later):
    """All take some ptr on trust. Isotonic regression first maps it to the purchase rate."""
    earlier = traffic(IMPRESSIONS, SEEDS[0], world)
    shown = earlier.log(SEEDS[0]).dropna(subset="position")
    views = USUAL_VIEWS[shown["position"].to_numpy(int) - 1]
    rate = IsotonicRegression(y_min=1e-6, y_max=1, out_of_bounds="clip")
    rate.fit(shown["ptr"], shown["purchased"] / views, views)

    def recalibrated(one):
        return changed(one, ptr=rate.predict(one.ptr.ravel()).reshape(one.ptr.shape))

    sample = traffic(20_000, SEEDS[0], world)
    trusting = Problem(impressions_of(sample), SETTINGS)
    logged = sample.log(0)["position"].to_numpy(float, na_value=np.nan)
    isotonic = Problem(changed(impressions_of(recalibrated(sample)), position=logged), SETTINGS)
    return [
        later.lifts(slates_of(fit_model(trusting, "learned"), later)),
        later.lifts(slates_of(fit_model(isotonic, "learned"), recalibrated(later))),
        later.lifts(slates_of(trusting.model(tuned_floor(trusting)), later)),
    ]


def print_worlds(seeds):
    headings = "`learned` | `bonus` | Limit | Trusting `ptr` | Isotonic | Lu et al."
    print(f"| World | {headings} |\n" + "|---" * 7 + "|")
    held = []
    for name, world in ALL_WRONG_PTR.items():
        later = traffic(LATER, 999, world)
        runs = [[*corrected(world, IMPRESSIONS, s, later, ("learned", "bonus"))] for s in seeds]
        means = np.mean([[true for true, _ in run] for run in runs], axis=0)
        held += [holds for run in runs for _, holds in run]
        known = Problem(impressions_of(later), SETTINGS)
        limit = true_limit(known, later, known.budget)
        cells = [*map(cell, means), f"{limit:+.1f}", *map(cell, peers(world, later))]
        print(f"| `{name}` |", " | ".join(cells), "|", flush=True)
    print(f"\nIntervals that hold the true lift, of {len(held)} each: {np.mean(held, 0).round(3)}")


def print_thin_log():
    world = ALL_WRONG_PTR["honest"]
    later, ours, trusting, held = traffic(LATER // 3, 999, world), [], [], []
    for seed in THIN_SEEDS:
        [(true, holds)] = corrected(world, THIN, seed, later, ["learned"])
        fit = impressions_of(traffic(THIN, seed, world)).part(slice(0, round(0.7 * THIN)))
        trusting.append(later.lifts(slates_of(fit_model(Problem(fit, SETTINGS), "learned"), later)))
        ours, held = [*ours, true], [*held, holds]
    print(
        f"An honest ptr and 500 purchases: {cell(np.mean(ours, 0))} corrected, "
        f"{cell(np.mean(trusting, 0))} trusted. Intervals hold: {np.mean(held, 0).round(3)}"
    )


def print_real_purchases(path):
    """The correction sees only today's slates. The replay then counts every real purchase."""
    log = pd.read_parquet(path)
    score = log["ptr"] * log["price"] * (0.13 + 0.25 * log["ad_rate"])
    rank = score.groupby(log["impression_id"]).rank(method="first", ascending=False)
    whole = load_dataset(log, SETTINGS)
    is_early = ~log["impression_id"].astype(str).isin(whole.holdout.impression_id.to_pylist())
    shown = log.assign(position=rank.where(rank <= 6), purchased=log["purchased"].where(rank <= 6))
    correction = load_dataset(shown[is_early], SETTINGS).baseline.correction
    bought = changed(whole.holdout, ptr=whole.holdout.purchased)
    # These buyers saw no slots, so every slot counts alike.
    for name, own in (("trusted", None), (f"corrected by {correction.purchases:,}", correction)):
        problem = Problem(whole.fit, SETTINGS, replace(whole.baseline, correction=own))
        later = problem.on(whole.holdout).baseline
        slates = later.decide(fit_model(problem, "learned")).slate
        for label, views in (("slots alike", np.ones(6)), ("usual slot weights", USUAL_VIEWS)):
            ours, today = (replayed(bought, one, views) for one in (slates, later.slates))
            found = lifts(ours, today, np.zeros(len(ours), int), 1)[0]
            listed = ", ".join(f"{one.value:+.2f} ±{one.margin:.2f}" for one in found)
            print(f"Real purchases, ptr {name}, {label}: {listed}")


def replayed(bought, slates, views):
    sold = np.append(bought.ptr, 0)[slates] * views
    price, ad_rate = bought.price[slates], bought.ad_rate[slates]
    worth = (price * ad_rate, 1, price * (ad_rate + 0.13), price)
    return np.column_stack([(sold * each).sum(axis=1) for each in worth])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="*")
    parser.add_argument("--seeds", type=int, default=len(SEEDS), help="Trainings in each world.")
    options = parser.parse_args()
    for log in options.logs:
        print_real_purchases(log)
    print_thin_log()
    print_worlds(SEEDS[: options.seeds])


if __name__ == "__main__":
    main()
