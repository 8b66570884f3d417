"""The filter tuner beside Optuna and the paper's method: python -m benchmarks.tuner

Optuna comes with the `benchmarks` extra. Develop with --first-seed 1000, and without the held-out
suites: seeds 0 to 29 are for reporting.
"""

import argparse
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.tuning.logged_families import FAMILIES
from benchmarks.tuning.suites import logged_problems, problems, run_study
from darwo import ArmResult, Tuner
from darwo.training.afa.paper import PaperMethod


def _optuna(*arguments: Any) -> Any:
    from benchmarks.tuning.peer import OptunaTuner  # imports torch

    return OptunaTuner(*arguments)


METHODS = {
    "darwo": Tuner,
    "optuna": _optuna,
    "paper-pi": partial(Tuner, method=PaperMethod("pi")),
    "paper-ei": partial(Tuner, method=PaperMethod("ei")),
}
SUITES = ("standard", "development", "held-out", *(f"log-{name}" for name in FAMILIES))


def measure(suite: str, methods: list[str], seeds: range) -> pd.DataFrame:
    if suite.startswith("log-"):
        return measure_with_logs(suite.removeprefix("log-"), methods, seeds)
    return pd.DataFrame(
        {"method": method, "family": family, **score}
        for seed, (family, problem) in enumerate(problems(suite, seeds))
        for method in methods
        for score in run_study(METHODS[method], problem, seed)
    )


def measure_with_logs(suite: str, methods: list[str], seeds: range) -> pd.DataFrame:
    """darwo with each market's log, beside darwo and Optuna without it."""
    budgets, scores = (12,) if suite.endswith("misleading") else (3, 6), []
    with TemporaryDirectory() as project:
        for seed, (family, logged) in enumerate(logged_problems(suite, seeds)):
            Path(project, "darwo.toml").write_text(f"embedded = true\nslots = {logged.slots}\n")
            tuners = {name: METHODS[name] for name in ("darwo", "optuna") if name in methods}
            tuners["darwo with the log"] = partial(Tuner, log=logged.log, project=project)
            scores += [
                {"method": method, "family": family, **score}
                for method, tuner in tuners.items()
                for score in run_study(tuner, logged.problem, seed, budgets, logged.names)
            ]
    return pd.DataFrame(scores)


def print_summary(scores: pd.DataFrame) -> None:
    print("| Arms | Method | Mean regret | Infeasible | Harmful arms | CPU ms a suggestion |")
    print("|---|---|---|---|---|---|")
    for (arms, method), runs in scores.groupby(["arms", "method"]):
        print(
            f"| {arms} | {method} | {runs.regret.mean():.3f} ± {runs.regret.sem():.3f} "
            f"| {runs.infeasible.mean():.1%} | {runs.harmful.mean():.1%} "
            f"| {1000 * runs.seconds.median():.0f} |"
        )


def print_families(scores: pd.DataFrame) -> None:
    table = scores.pivot_table("regret", "family", ["arms", "method"])
    print("| Mean regret | " + " | ".join(f"{m}, {arms} arms" for arms, m in table.columns) + " |")
    print("|---" * (1 + len(table.columns)) + "|")
    for family, regrets in table.iterrows():
        print(f"| {family} | " + " | ".join(f"{regret:.3f}" for regret in regrets) + " |")


def seconds_to_suggest(method: str) -> float:
    """CPU time from a round's results to the next arm, at 5 thresholds and 40 arms."""
    rng = np.random.default_rng(0)
    tuner = METHODS[method](dict.fromkeys("abcde", (0, 1)), dict.fromkeys("abcde", 0.9), 1.0, 0)

    def observe(arm: dict[str, float]) -> ArmResult:
        way = 0.9 - np.mean(list(arm.values()))
        return ArmResult(arm, rng.normal(5 * way, 0.1), 0.1, rng.normal(-3 * way, 0.2), 0.2)

    for _ in range(2):
        tuner.tell([observe(arm) for arm in tuner.ask(20)])
    started = time.process_time()
    tuner.ask(1)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=30)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    for suite in options.suites:
        scores = measure(suite, options.methods, seeds)
        print(f"### The {suite} problems\n")
        for table in (print_summary, print_families):
            table(scores)
            print(flush=True)
    print("| Method | CPU ms a suggestion, at 5 thresholds and 40 arms |\n|---|---|")
    for method in options.methods:
        print(f"| {method} | {1000 * min(seconds_to_suggest(method) for _ in range(3)):.0f} |")


if __name__ == "__main__":
    main()
