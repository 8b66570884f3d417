"""Which set of histories a training may fill: one that no version in use, or close to it, reads.

Sets are numbered and reused, so a store never holds more of them than were once needed together.
The registered model has a tag for each, with the time when a training last claimed it.
"""

import json
import time
from itertools import count

from filelock import FileLock

from darwo.registry.models import HISTORY_SET_TAG, HOLD_TAG, Registry

LATEST_KEPT = 3
"""The latest trainings keep their sets, whether or not they have a version or an alias yet."""

_CLAIM_TAG = "darwo.claimed."


def claim_history_set(registry: Registry, family: str) -> str:
    """The name of a set to fill: `family` and a number."""
    state = registry.tracking.project.state
    with registry.tracking.guarded(), FileLock(state / "history_sets.lock"):
        registry.create()
        claims = _claims(registry)
        latest_first = sorted(claims, key=claims.__getitem__, reverse=True)
        kept = _in_use(registry) | set(latest_first[:LATEST_KEPT])
        if "" in kept:
            kept.add("1")  # The embedded store's first set has the unnamed one's views.
        oldest_first = (name for name in latest_first[::-1] if name.rstrip("0123456789") == family)
        free = [name for name in oldest_first if name not in kept]
        unused = (name for number in count(1) if (name := f"{family}{number}") not in kept)
        name = free[0] if free else next(unused)
        registry.set_tag(_CLAIM_TAG + name, str(time.time_ns() // 1_000_000))
    return name


def has_own_histories(registry: Registry, version: str) -> bool:
    """False once a later training has filled the version's set. /weight then reads that one's."""
    claimed = _claims(registry).get(_set_of(registry, version) or "1", 0)
    return claimed <= registry.record(version).created_ms


def _claims(registry: Registry) -> dict[str, int]:
    tags = registry.tags().items()
    return {key.removeprefix(_CLAIM_TAG): int(ms) for key, ms in tags if key.startswith(_CLAIM_TAG)}


def _in_use(registry: Registry) -> set[str]:
    holds = (json.loads(held) for key, held in registry.tags().items() if key.startswith(HOLD_TAG))
    versions = {*registry.aliases().values(), *(version for held in holds for version in held)}
    served = {_set_of(registry, version) for version in versions if registry.has(version)}
    # Steered versions share their parent's set, so count sets, not champions.
    champion = [registry.aliases().get("champion", "")]
    line = filter(registry.has, [*champion, *registry.earlier_champions()])
    depth = 1 + registry.tracking.project.settings.features.rollback_depth
    return served | set(list(dict.fromkeys(_set_of(registry, one) for one in line))[:depth])


def _set_of(registry: Registry, version: str) -> str:
    return registry.version_tags(version).get(HISTORY_SET_TAG, "")
