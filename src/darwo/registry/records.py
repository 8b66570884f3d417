"""What darwo reads of a registered model and its versions, as plain data."""

from typing import TYPE_CHECKING, NamedTuple, Self

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel

CREATED_TAG = "darwo.created_ms"
"""On a version that was registered again after its project moved: when it first was."""


class ModelRecord(NamedTuple):
    aliases: dict[str, str]
    tags: dict[str, str]

    @classmethod
    def of(cls, model: "RegisteredModel") -> Self:
        return cls({alias: str(version) for alias, version in model.aliases.items()}, model.tags)


class VersionRecord(NamedTuple):
    created_ms: int
    run_id: str | None
    source: str
    tags: dict[str, str]

    @classmethod
    def of(cls, version: "ModelVersion") -> Self:
        created_ms = int(version.tags.get(CREATED_TAG, version.creation_timestamp))
        return cls(created_ms, version.run_id or None, version.source or "", version.tags)
