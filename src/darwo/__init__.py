"""Per-impression ad revenue weights, and ad quality filters tuned in a few A/B rounds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from darwo.errors import DarwoError, InputError, RefusedError, StoreError

if TYPE_CHECKING:
    from darwo.api import ptr as ptr
    from darwo.api import rollout as rollout
    from darwo.api.build import build as build
    from darwo.api.check import check as check
    from darwo.api.compare import compare as compare
    from darwo.api.doctor import doctor as doctor
    from darwo.api.evaluate import evaluate as evaluate
    from darwo.api.explain import explain as explain
    from darwo.api.lift import lift as lift
    from darwo.api.promote import promote as promote
    from darwo.api.rollback import rollback as rollback
    from darwo.api.score import score as score
    from darwo.api.simulate import simulate as simulate
    from darwo.api.slots import slots as slots
    from darwo.api.status import status as status
    from darwo.api.steer import steer as steer
    from darwo.api.train import train as train
    from darwo.ranking.decision import Decision as Decision
    from darwo.ranking.greedy import best_weight as best_weight
    from darwo.ranking.relevance import kl_divergence as kl_divergence
    from darwo.serving.ranker import Ranker as Ranker
    from darwo.serving.ranker import load as load
    from darwo.training.afa.results import ArmResult as ArmResult
    from darwo.training.afa.tuner import Tuner as Tuner

_FUNCTIONS = (
    "build",
    "check",
    "compare",
    "doctor",
    "evaluate",
    "explain",
    "lift",
    "promote",
    "rollback",
    "score",
    "simulate",
    "slots",
    "status",
    "steer",
    "train",
)
_GROUPS = ("ptr", "rollout")
"""Commands with subcommands, each a module of functions."""
# Imported on first use, so that `import darwo` loads no framework and compiles nothing.
_HOMES = {
    "ArmResult": "training.afa.results",
    "Decision": "ranking.decision",
    "Ranker": "serving.ranker",
    "Tuner": "training.afa.tuner",
    "best_weight": "ranking.greedy",
    "kl_divergence": "ranking.relevance",
    "load": "serving.ranker",
    **{name: f"api.{name}" for name in (*_FUNCTIONS, *_GROUPS)},
}
__all__ = ["DarwoError", "InputError", "RefusedError", "StoreError"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'darwo' has no attribute {name!r}")
    home = import_module(f"darwo.{_HOMES[name]}")
    globals()[name] = home if name in _GROUPS else getattr(home, name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
