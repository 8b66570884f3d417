"""The BentoML service. `darwo serve` runs it, and so does `bentoml serve` on a bento."""
# BentoML ships its service API without types.
# mypy: allow-subclassing-any, allow-untyped-decorators

import gc
import os
from typing import Any

import bentoml
from bentoml.serving import running_inside_container
from starlette.types import ASGIApp

from darwo import frameworks
from darwo.ranking.decision import Decision
from darwo.serving import deployment
from darwo.serving.background import report_to_stderr
from darwo.serving.http import openapi, request_metrics
from darwo.serving.http.gateway import Answer, Gateway
from darwo.serving.http.request import (
    BatchAnswer,
    BatchRequest,
    Parser,
    RerankRequest,
    WeightRequest,
)

TOKEN_VARIABLE = "DARWO_TOKEN"
PARSERS: dict[str, Parser[Any]] = {
    "rerank": Parser(RerankRequest),
    "weight": Parser(WeightRequest),
    "rerank_batch": Parser(BatchRequest),
}

_PAGE = {"marketplace": "US", "category": "mugs", "seed_item_id": "22423"}
_IMPRESSION = _PAGE | {
    "candidates": {
        "item_id": ["a", "b"],
        "price": [9.5, 12.0],
        "ptr": [0.04, 0.03],
        "ad_rate": [0.02, 0.11],
    }
}

frameworks.prepare()
_project, _routing = deployment.find()


class Guarded(bentoml.Service[Any]):
    """Puts the gateway outside all of BentoML's middleware."""

    def to_asgi(self, is_main: bool = True) -> ASGIApp:
        pages: Any = super().to_asgi(is_main)
        pages.add_route("/metrics", request_metrics.page)
        return Gateway(
            pages,
            {f"/{name}": _over_http(name) for name in PARSERS},
            os.environ.get(TOKEN_VARIABLE, "").strip(),
            _project.settings.serving.max_in_flight,
        )

    @property
    def openapi_spec(self) -> Any:
        return openapi.with_refusals(super().openapi_spec)

    @property
    def doc(self) -> str:
        return str(self.inner.__doc__)


def _over_http(name: str) -> Answer:
    parse = PARSERS[name].from_json
    return lambda body: getattr(bentoml.get_current_service().handler, name)(parse(body))


@bentoml.service(
    name="darwo",
    service_class=Guarded,
    workers=_project.settings.serving.workers,
    http={"host": "0.0.0.0" if running_inside_container() else "127.0.0.1"},
    logging={"access": {"enabled": False}},
    metrics={"enabled": False},  # BentoML's would keep a series for each path that is ever asked.
    monitoring={"enabled": False},
)
class Darwo:
    """Picks each impression's ad revenue weight, and the ads to show."""

    def __init__(self) -> None:
        # Here, so that BentoML's supervisor and `bentoml build` compile no kernels.
        from darwo.serving.handler import Handler

        report_to_stderr()
        self.handler = Handler(_project, _routing)
        # A full collection would otherwise stop the worker to walk the frameworks' objects.
        gc.freeze()

    @bentoml.on_shutdown
    def close(self) -> None:
        self.handler.close()

    @bentoml.api(
        input_spec=openapi.descriptor(RerankRequest, _IMPRESSION),
        output_spec=openapi.descriptor(Decision),
    )
    async def rerank(self, **fields: Any) -> Any:
        """The weight and the slate for one impression's candidates."""
        return await self._called("rerank", fields)

    @bentoml.api(
        input_spec=openapi.descriptor(WeightRequest, _PAGE),
        output_spec=openapi.descriptor(Decision),
    )
    async def weight(self, **fields: Any) -> Any:
        """A weight without the candidates: from `features`, else from the online store."""
        return await self._called("weight", fields)

    @bentoml.api(
        input_spec=openapi.descriptor(BatchRequest, {"impressions": [_IMPRESSION]}),
        output_spec=openapi.descriptor(BatchAnswer),
    )
    async def rerank_batch(self, **fields: Any) -> Any:
        """A decision for each impression, in order."""
        return await self._called("rerank_batch", fields)

    async def _called(self, name: str, fields: dict[str, Any]) -> Any:
        """For callers in this process, such as another service that embeds this one."""
        return await getattr(self.handler, name)(PARSERS[name].from_fields(fields))
