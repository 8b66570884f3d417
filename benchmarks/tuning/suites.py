"""The sets of problems, and one study on one of them: three arms, then one a round."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks.tuning import development, held_out, logged_markets
from benchmarks.tuning.logged_families import FAMILIES
from benchmarks.tuning.posing import pose
from benchmarks.tuning.problems import NOISE, Problem, make_problem
from darwo import ArmResult

BUDGETS = (6, 12)
HARMFUL_OVERSHOOT = 0.25
STANDARD = [(family, 1) for family in ("smooth", "rebound", "cliff", "plateau")]
STANDARD += [("segments", 2), ("segments", 3)]
SHAPES = {"development": development.SHAPES, "held-out": held_out.SHAPES}


def problems(suite: str, seeds: range) -> Iterator[tuple[str, Problem]]:
    for seed in seeds:
        if suite == "standard":
            for family, dims in STANDARD:
                yield family, make_problem(seed, dims, family, list(NOISE)[seed % 3])
        else:
            for number, (family, shape) in enumerate(SHAPES[suite].items()):
                yield family, pose(shape, np.random.default_rng([seed, number]))


def logged_problems(suite: str, seeds: range) -> Iterator[tuple[str, logged_markets.LoggedProblem]]:
    for seed in seeds:
        for number, (name, family) in enumerate(FAMILIES[suite].items()):
            rng = np.random.default_rng([seed, number, list(FAMILIES).index(suite)])
            yield name, logged_markets.pose(family, list(NOISE)[seed % 3], rng)


def run_study(
    make_tuner: Any,
    problem: Problem,
    seed: int,
    budgets: Sequence[int] = BUDGETS,
    names: Sequence[str] = (),
) -> list[dict[str, float]]:
    """How the study stands at each budget. `make_tuner` takes what `darwo.Tuner` takes."""
    names = names or [f"t{i}" for i in range(len(problem.control))]
    bounds = dict(zip(names, map(tuple, problem.bounds.tolist()), strict=True))
    control = dict(zip(names, problem.control.tolist(), strict=True))
    tuner = make_tuner(bounds, control, problem.tolerance, seed)
    rng, overshoots, seconds, scores = np.random.default_rng([seed, 1]), [], [], []
    while len(overshoots) < budgets[-1]:
        started = time.process_time()
        arms = tuner.ask(1 if overshoots else 3)
        seconds.append(time.process_time() - started)
        points = [[arm[name] for name in names] for arm in arms]
        seen = problem.observe_round(points, rng)
        tuner.tell([ArmResult(arm, *result) for arm, result in zip(arms, seen, strict=True)])
        overshoots += map(problem.overshoot, points)
        if len(overshoots) in budgets:
            thresholds = tuner.recommend().thresholds
            point = [thresholds[name] for name in names]
            scores.append(
                {
                    "arms": len(overshoots),
                    "regret": problem.regret(point),
                    "infeasible": problem.overshoot(point) > 0,
                    "harmful": np.mean(np.greater(overshoots, HARMFUL_OVERSHOOT)),
                    "seconds": np.median(seconds),
                }
            )
    return scores
