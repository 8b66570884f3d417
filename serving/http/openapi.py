"""Describes the request types to BentoML, for its client and its OpenAPI page."""
# mypy: allow-subclassing-any

from typing import Any

import attrs
import bentoml
import msgspec
import pydantic
from starlette.requests import Request
from starlette.responses import HTMLResponse

from darwo.serving.http.parsing import plain

TITLE = "darwo: ad revenue weights"
# BentoML's own page has BentoML's title, hides ours, and loads Google Tag Manager.
_PAGE = f"""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{TITLE}</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="./static_content/swagger-ui.css">
<style>body {{ margin: 0 }} .topbar {{ display: none }}</style>
<div id="swagger-ui"></div>
<script src="./static_content/swagger-ui-bundle.js"></script>
<script src="./static_content/swagger-ui-standalone-preset.js"></script>
<script src="./static_content/swagger-initializer.js"></script>
</html>"""
_ERROR = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
_REFUSALS = {
    400: "Bad input. The error names the field.",
    401: "The service has a token, and the request does not carry it.",
    408: "The request took too long to arrive.",
    413: "Too many candidates, or too large a body.",
    429: "The service is overloaded.",
    431: "The headers are too large.",
}


def page(request: Request) -> HTMLResponse:
    return HTMLResponse(_PAGE)


def descriptor(kind: type[msgspec.Struct], example: object = None, **types: Any) -> Any:
    """A stand-in for `kind` among BentoML's pydantic models, with its fields and its schema.

    It checks only the fields named in `types`: the service checks a request in full.
    """

    class Described(bentoml.IODescriptor):
        @classmethod
        def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
            whole = msgspec.json.schema(kind)
            definitions = whole.pop("$defs")
            schema: dict[str, Any] = _inlined(whole, definitions)
            return schema | ({"example": example} if example else {})

        @pydantic.field_serializer("*")
        def as_plain_values(self, value: Any, info: pydantic.FieldSerializationInfo) -> Any:
            """So that a host service may pass arrays, and its pickle names no class."""
            return value if info.field_name in types else plain(value)

    fields: dict[str, Any] = {
        field.name: (types.get(field.name, Any), ... if field.required else field.default)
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


def with_refusals(spec: Any) -> Any:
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
    version = spec.info.version.replace("None", "live")
    info = attrs.evolve(spec.info, title=TITLE, version=version, contact=None)
    return attrs.evolve(spec, openapi="3.1.0", info=info, components={"securitySchemes": token})
