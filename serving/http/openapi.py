"""Describes the request types to BentoML, for its client and its OpenAPI page."""
# mypy: allow-subclassing-any

from typing import Any

import attrs
import bentoml
import msgspec
import pydantic
from bentoml._internal.service.openapi.specification import OpenAPISpecification

_ERROR = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
_REFUSALS = {
    400: "Bad input. The error names the field.",
    401: "The service has a token, and the request does not carry it.",
    413: "Too many candidates, or too large a body.",
    429: "The service is overloaded.",
}


def descriptor(kind: type[msgspec.Struct], example: object = None) -> type[bentoml.IODescriptor]:
    """A stand-in for `kind` among BentoML's pydantic models, with its fields and its schema."""

    class Described(bentoml.IODescriptor):
        @classmethod
        def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
            whole = msgspec.json.schema(kind)
            definitions = whole.pop("$defs")
            schema: dict[str, Any] = _inlined(whole, definitions)
            return schema | ({"example": example} if example else {})

    fields: dict[str, Any] = {
        field.name: (Any, ... if field.required else field.default)
        for field in msgspec.structs.fields(kind)
    }
    return pydantic.create_model(kind.__name__, __base__=Described, **fields)


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    """With references filled in, and `oneOf` for `anyOf`.

    BentoML keeps only the first choice of an `anyOf`. Its client would then send the row form as
    an empty object, and fail on a null slate.
    """
    if isinstance(schema, list):
        return [_inlined(part, definitions) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _inlined(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    return {
        "oneOf" if key == "anyOf" else key: _inlined(part, definitions)
        for key, part in schema.items()
    }


def with_refusals(spec: Any) -> OpenAPISpecification:
    """BentoML's document, with the errors that the gateway really gives and its bearer token."""
    refusals = {
        status: {"description": meaning, "content": {"application/json": {"schema": _ERROR}}}
        for status, meaning in _REFUSALS.items()
    }
    for path in spec.paths.values():
        if path.post:
            path.post["responses"] = {200: path.post["responses"][200], **refusals}
            path.post["security"] = [{}, {"token": []}]
    token = {"token": {"type": "http", "scheme": "bearer"}}
    info = attrs.evolve(spec.info, version=spec.info.version.replace("None", "live"), contact=None)
    described: OpenAPISpecification = attrs.evolve(
        spec, openapi="3.1.0", info=info, components={"securitySchemes": token}
    )
    return described
