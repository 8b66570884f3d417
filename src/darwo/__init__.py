"""Per-impression ad revenue weights, and ad quality filters tuned in a few A/B rounds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from darwo.errors import DarwoError, InputError

if TYPE_CHECKING:
    from darwo.ranking.decision import Decision
    from darwo.ranking.greedy import best_weight
    from darwo.ranking.relevance import kl_divergence
    from darwo.serving.ranker import Ranker, load
    from darwo.training.afa.results import ArmResult
    from darwo.training.afa.tuner import Tuner

__all__ = [
    "ArmResult",
    "DarwoError",
    "Decision",
    "InputError",
    "Ranker",
    "Tuner",
    "best_weight",
    "kl_divergence",
    "load",
]

# Imported on first use, so that `import darwo` loads no framework and compiles nothing.
_HOMES = {
    "ArmResult": "training.afa.results",
    "Decision": "ranking.decision",
    "Ranker": "serving.ranker",
    "Tuner": "training.afa.tuner",
    "best_weight": "ranking.greedy",
    "kl_divergence": "ranking.relevance",
    "load": "serving.ranker",
    **{
        name: f"api.{name}"
        for name in ("check", "compare", "lift", "promote", "rollback", "score", "status", "train")
    },
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'darwo' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"darwo.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
