"""A lock on the registered model, held in MLflow, so that it binds every folder and machine.

MLflow cannot compare and swap an alias or a tag. So each contender sets a tag of its own and then
reads them all: of two at once, at least one sees the other and gives way.
"""

import random
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from darwo.errors import StoreError
from darwo.registry.models import Registry

LEASE_SECONDS = 30.0
"""A tag that a waiter sees for this long was left by a crash. No two clocks are compared."""
_PREFIX = "darwo.lock."
_PAUSE_SECONDS = 0.2


@contextmanager
def locked(registry: Registry) -> Iterator[None]:
    """Held while the champion or the rollout changes. Do slow work before taking it."""
    with registry.tracking.guarded():  # The embedded index is then refreshed once, at the end.
        yield from _taking_turns(registry)


def _taking_turns(registry: Registry) -> Iterator[None]:
    first_seen: dict[str, float] = {}
    give_up = time.monotonic() + 4 * LEASE_SECONDS
    while (now := time.monotonic()) < give_up:
        holders = _holders(registry)
        for key in holders:
            if now - first_seen.setdefault(key, now) > LEASE_SECONDS:
                _release(registry, key)
        if not holders:
            ours = _PREFIX + secrets.token_hex(8)
            try:
                registry.set_tag(ours, "held")
                if _holders(registry) == {ours}:
                    yield
                    return
            finally:
                _release(registry, ours)
        time.sleep(random.uniform(0, _PAUSE_SECONDS))
    raise StoreError(
        f"The model {registry.name!r} stays locked. Try again, or delete its tags {_PREFIX}* "
        "in MLflow if no other darwo command is running."
    )


def _holders(registry: Registry) -> set[str]:
    return {key for key in registry.tags() if key.startswith(_PREFIX)}


def _release(registry: Registry, key: str) -> None:
    with suppress(StoreError), registry.tracking.guarded():  # The lease ends it otherwise.
        registry.tracking.client.delete_registered_model_tag(registry.name, key)
