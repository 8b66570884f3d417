"""How versions are related. A line is a trained version and the steering steps made from it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from darwo.errors import InputError
from darwo.registry.models import TRAINED_TAG, Registry

PARENT_TAG = "darwo.parent"
ROLLED_BACK_TAG = "darwo.rolled_back"
"""On a step it bars that step, and on a trained version the whole line."""
PROMOTED_TAG = "darwo.promoted"
"""Marks a step that was promoted over a version other than its parent."""
CROWNED_TAG = "darwo.crowned"
"""When the version was last promoted or restored."""
_SHORT_PAGE, _LONG_PAGE = 20, 1000


def parent_of(registry: Registry, version: str) -> str | None:
    """The version that a step was steered from. None for a trained version."""
    return _tags(registry, version).get(PARENT_TAG)


def trained_of(registry: Registry, version: str) -> str:
    """The trained version that a step descends from, or else the version itself."""
    return _tags(registry, version).get(TRAINED_TAG, version)


def in_one_line(registry: Registry, one: str, other: str) -> bool:
    return trained_of(registry, one) == trained_of(registry, other)


def line_of(registry: Registry, version: str, after: int = 0) -> dict[str, Mapping[str, str]]:
    """The tags of this one's trained version and its steps past `after`, oldest first.

    Undone steps are included.
    """
    trained = trained_of(registry, version)
    query = f"name = {registry.name!r} and tags.`{TRAINED_TAG}` = '{trained}'"
    line, token = {trained: _tags(registry, trained)}, None
    while True:
        with registry.tracking.guarded():
            page = registry.tracking.client.search_model_versions(
                query, _SHORT_PAGE if after else _LONG_PAGE, ["version_number DESC"], token
            )
        later = {str(step.version): step.tags for step in page if int(step.version) > after}
        line |= later
        if len(later) < len(page) or not (token := page.token):
            return {one: line[one] for one in sorted(line, key=int)}


def ways_back(registry: Registry, champion: str, trained: bool) -> Iterator[tuple[str, bool]]:
    """Versions to restore, the best first, and whether each is among the earlier champions."""
    line, step = trained_of(registry, champion), champion
    while not trained and step != line and _tags(registry, step).get(PROMOTED_TAG) != "true":
        step = parent_of(registry, step) or line  # A deleted step hides its parent.
        if registry.has(step) and not is_rolled_back(registry, step):
            yield step, False
    for version in registry.earlier_champions():
        is_left = version == champion or (trained and trained_of(registry, version) == line)
        if not (is_left or is_rolled_back(registry, version)):
            yield version, True
    if champion != line and registry.has(line):
        yield line, False


def is_rolled_back(registry: Registry, version: str) -> bool:
    return bool(_barring(registry, version))


def mark_rolled_back(registry: Registry, version: str) -> None:
    if registry.has(version):
        registry.set_version_tag(version, ROLLED_BACK_TAG, "true")


def bring_back(registry: Registry, version: str) -> None:
    for barring in _barring(registry, version):
        # Overwritten, since deleting a version's tag takes a wider permission.
        registry.set_version_tag(barring, ROLLED_BACK_TAG, "false")


def _barring(registry: Registry, version: str) -> list[str]:
    return [
        one
        for one in {version, trained_of(registry, version)}
        if _tags(registry, one).get(ROLLED_BACK_TAG) == "true"
    ]


def _tags(registry: Registry, version: str) -> Mapping[str, str]:
    with suppress(InputError):  # It was deleted.
        return registry.version_tags(version)
    return {}
