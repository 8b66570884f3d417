"""The policies. Each is a file here with `fit(problem) -> Fitted`, and a line in this list."""

from dataclasses import dataclass
from importlib import import_module
from weakref import WeakKeyDictionary

from darwo.errors import InputError
from darwo.ranking.model import Floats, Rule
from darwo.training.problem import Problem

POLICIES = (
    "fixed",
    "greedy",
    "ols",
    "gbt",
    "priced",
    "learned",
    "bonus",
)
PAPERS = ("greedy", "ols", "gbt")
"""The paper's own, which keep a KL budget and are not calibrated to the goal."""


@dataclass(frozen=True)
class Regression:
    """What is tracked of a fitted regressor."""

    name: str
    parameters: dict[str, str | float]
    r2: float
    """On the examples that it was fitted to."""
    booster: bytes | None = None
    """In XGBoost's .ubj format."""


def r_squared(labels: Floats, predicted: Floats) -> float:
    """Labels that do not vary leave nothing to explain, and give 0."""
    spread = labels.var()
    return float(1 - ((labels - predicted) ** 2).mean() / spread) if spread > 0 else 0.0


@dataclass(frozen=True)
class Fitted:
    rule: Rule
    regression: Regression | None = None


_fitted: WeakKeyDictionary[Problem, dict[str, Fitted]] = WeakKeyDictionary()


def check_name(policy: str) -> None:
    if policy not in POLICIES:
        raise InputError(f"There is no policy {policy!r}. Choose from {', '.join(POLICIES)}.")


def load_policies() -> None:
    """Before fitting beside other work: two threads that import at once can deadlock."""
    for policy in POLICIES:
        import_module(f"{__name__}.{policy}")


def fit_policy(problem: Problem, policy: str) -> Fitted:
    """Once for each problem, since one policy may build on another."""
    check_name(policy)
    fitted = _fitted.setdefault(problem, {})
    if policy not in fitted:
        fitted[policy] = import_module(f"{__name__}.{policy}").fit(problem)
    return fitted[policy]
