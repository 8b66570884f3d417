"""Prints true cumulative changes in percent. `darwo.steer` runs each night, on that day's log.

Every method serves the `priced` policy under one KL budget, and each peer is tuned on the very
month that it is judged on. Hindsight has the best prices for each day, or for the whole month,
which lets it gather purchases in advance of a dearer market.
"""

import argparse
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace

import darwo
from benchmarks.steering.months import DAYS, MONTHS
from benchmarks.steering.peers import DualDescent, StationaryController
from benchmarks.worlds import MARKETPLACES, Traffic, traffic
from darwo.project import Project
from darwo.ranking.decider import Decider
from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Model
from darwo.registry.models import Registry
from darwo.settings.schema import Settings
from darwo.tables.frame import impressions_from_frame
from darwo.training.calibration.choices import Choices
from darwo.training.calibration.dual import solve_dual
from darwo.training.calibration.prices import calibrate
from darwo.training.calibration.target import Target
from darwo.training.problem import Problem

SEGMENTS = [("", str(name)) for name in MARKETPLACES]
OVERALL, EACH = 0.15, 0.3
"""The targets: how far under the goal purchases may end, in percent."""


@dataclass(frozen=True)
class Day:
    """Totals are true ad revenue, purchases and total revenue, with a row for each marketplace."""

    number: int
    world: Traffic
    impressions: Impressions
    target: Target
    choices: Choices
    refitted: Model
    """With the prices that meet the goal on this very day."""

    @classmethod
    def of(cls, number: int, world: Traffic, model: Model) -> "Day":
        impressions = impressions_from_frame(world.log(number, day=number), Settings())
        trusting = replace(model, correction=None)
        problem = Problem(impressions, Settings(), trusting, segments=SEGMENTS)
        refitted = problem.model(calibrate(problem, model.rule), model.policy)
        choices = problem.choices(model.rule)
        return cls(number, world, impressions, problem.target, choices, refitted)

    def slates(self, model: Model) -> np.ndarray:
        decided = Decider(model).decide_many(self.impressions)
        return self.world.slates(decided.weight, decided.bonus)

    def totals(self, slates: np.ndarray) -> np.ndarray:
        return np.eye(len(SEGMENTS))[self.world.marketplace].T @ self.world.earnings(slates)


def champion_of(project: Path) -> Model:
    return Registry(Project.open(project)).load("1")


def steered(days: list[Day], trained: Path, purchases: bool) -> tuple[np.ndarray, float]:
    """The totals, and the processor time of the median step."""
    totals, seconds = 0, []
    with TemporaryDirectory() as folder:
        project = shutil.copytree(trained, Path(folder, "project"))
        model, version = champion_of(project), "1"
        for day in days:
            slates = day.slates(model)
            totals += day.totals(slates)
            log = day.world.log(1000 + day.number, slates, day.number).assign(model_version=version)
            start = time.process_time()
            step = darwo.steer(log if purchases else log.drop(columns="purchased"), project=project)
            seconds.append(time.process_time() - start)
            model, version = step.model, step.champion
    return totals, float(np.median(seconds))


def retrained(days: list[Day], model: Model) -> np.ndarray:
    """Prices are fitted afresh on the day before, as a training does."""
    totals = 0
    for day in days:
        totals += day.totals(day.slates(model))
        model = day.refitted
    return totals


def controlled(days: list[Day], peer: DualDescent | StationaryController) -> np.ndarray:
    """On the tables of slates, where ptr is the truth. Money keeps the first day's scale."""
    first, totals = days[0].target, 0
    multipliers = solve_dual(first, days[0].choices.totals).multipliers
    for day in days:
        earned = day.choices.totals(first.prices(multipliers))
        multipliers = peer.updated(multipliers, day.target.slack(earned))
        totals += earned[:-1, :3]
    return totals


def hindsight(days: list[Day], model: Model) -> np.ndarray:
    tables = [day.choices for day in days]
    target = Target(model.goal, sum(day.target.today for day in days), np.ones(5))
    return solve_dual(target, lambda at: sum(one.totals(at) for one in tables)).totals[:-1, :3]


def lifts(totals: np.ndarray, today: np.ndarray) -> tuple[float, float, float, float]:
    """Of the three measures, and of purchases in the worst marketplace."""
    worst = (totals[:, 1] / today[:, 1]).min()
    return tuple(100 * (np.append(totals.sum(0) / today.sum(0), worst) - 1))


def tuned(days: list[Day], kind: type, today: np.ndarray) -> np.ndarray:
    """The most ad revenue that meets the targets, or else the least miss of them."""

    def merit(totals: np.ndarray) -> tuple[float, float]:
        ad_revenue, purchases, revenue, worst = lifts(totals, today)
        return min(purchases / OVERALL, revenue / OVERALL, worst / EACH, -1), ad_revenue

    return max((controlled(days, peer) for peer in kind.grid()), key=merit)


def run(name: str, trained: Path, impressions: int, seed: int, purchases: bool) -> None:
    model = champion_of(trained)
    worlds = (traffic(impressions, seed + 1 + day, *MONTHS[name](day)) for day in range(DAYS))
    days = [Day.of(number, world, model) for number, world in enumerate(worlds)]
    today = sum(day.totals(day.world.slates()) for day in days)
    rows, best = {"Frozen": sum(day.totals(day.slates(model)) for day in days)}, []
    if all((day.world.truth == day.world.ptr).all() for day in days):
        rows["Retrained daily"] = retrained(days, model)
        rows["Dual descent, tuned"] = tuned(days, DualDescent, today)
        rows["Stationary controller, tuned"] = tuned(days, StationaryController, today)
        best = [sum(hindsight([day], model) for day in days), hindsight(days, model)]
        rows["Hindsight, day by day"], rows["Hindsight, for the month"] = best
    rows["`steer`"], seconds = steered(days, trained, purchases or not best)
    for method, totals in rows.items():
        found = lifts(totals, today)
        share = ", ".join(f"{found[0] / lifts(one, today)[0]:.1%}" for one in best)
        cells = " | ".join(f"{lift:+.2f}" for lift in found)
        print(f"| {name} | {method} | {cells} | {share} |", flush=True)
    print(f"<!-- A step took {seconds:.1f} s of processor time. -->", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("months", nargs="*", default=list(MONTHS), help=", ".join(MONTHS))
    parser.add_argument("--impressions", type=int, default=10_000, help="each day")
    parser.add_argument("--purchases", action="store_true", help="log them where ptr is right, too")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    print("| Month | Method | Ad revenue | Purchases | Total revenue | Worst marketplace ", end="")
    print("| Of each hindsight's gain |\n" + "|---" * 7 + "|")
    with TemporaryDirectory() as folder:
        log = traffic(4 * given.impressions, given.seed).log(given.seed, day=-4, days=4)
        log = log if given.purchases else log.drop(columns="purchased")
        darwo.train(log, policy="priced", project=folder)
        darwo.promote(project=folder)
        for name in given.months:
            run(name, Path(folder), given.impressions, given.seed, given.purchases)


if __name__ == "__main__":
    main()
