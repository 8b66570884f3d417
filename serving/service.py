"""The BentoML service: `darwo serve` runs it, a bento holds it, and a host may depend on it.

A host service imports this module, so importing it changes nothing in the process.
"""
# BentoML ships its service API without types.
# mypy: allow-subclassing-any, allow-untyped-decorators

import gc
import os
from collections.abc import Callable
from typing import Any

import bentoml
import msgspec
from bentoml import get_current_service
from bentoml.exceptions import InvalidArgument
from bentoml.serving import running_inside_container
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from darwo import frameworks
from darwo.errors import InputError
from darwo.ranking.decision import Decision
from darwo.serving import deployment
from darwo.serving.background import report_to_stderr
from darwo.serving.http import candidates, connection, openapi, pickled, request_metrics, tracing
from darwo.serving.http.gateway import Answer, Gateway
from darwo.serving.http.parsing import BatchParser, Parser
from darwo.serving.http.request import BatchAnswer, BatchRequest, RerankRequest, WeightRequest

NAME = "darwo"
TOKEN_VARIABLE = "DARWO_TOKEN"
PARSERS: dict[str, Parser[Any]] = {
    "rerank": Parser(RerankRequest),
    "weight": Parser(WeightRequest),
    "rerank_batch": BatchParser(),
}

_PAGE = {"placement": "item", "marketplace": "US", "category": "mugs", "seed_item_id": "22423"}
_IMPRESSION = _PAGE | {
    "candidates": {
        "item_id": ["a", "b"],
        "price": [9.5, 12.0],
        "ptr": [0.04, 0.03],
        "ad_rate": [0.02, 0.11],
    }
}

_DECISION = openapi.descriptor(Decision)
_DECISIONS = openapi.descriptor(BatchAnswer, decisions=list[_DECISION])  # type: ignore[valid-type]


class Guarded(bentoml.Service[Any]):
    """Puts the gateway outside all of BentoML's middleware."""

    def to_asgi(self, is_main: bool = True) -> ASGIApp:
        """A service that is not main is a dependency, on a socket that only its host calls."""
        if _is_own_worker():
            frameworks.prepare()
            report_to_stderr()
            connection.install()
        pages: Any = super().to_asgi(is_main)
        pages.routes[:0] = [Route("/metrics", _metrics_page), Route("/", openapi.page)]
        middleware = tracing.configured_middleware(pages)

        def routes(answer: Callable[[str], Answer]) -> dict[str, Answer]:
            plain = {f"/{name}": answer(name) for name in PARSERS}
            return tracing.annotating(plain) if middleware else plain

        gateway = Gateway(
            pages,
            routes(_from_json),
            os.environ.get(TOKEN_VARIABLE, "").strip() if is_main else "",
            deployment.find()[0].settings.serving.max_in_flight,
            None if is_main else routes(_from_pickle),
            shortcut_steps=(_read_rerank, lambda sent: get_current_service().handler.rerank(sent)),
        )
        return tracing.Traced(gateway, routes(_from_json), middleware) if middleware else gateway

    def inject_config(self) -> None:
        """BentoML calls this on the service that it runs, and not on that one's dependencies."""
        os.environ.setdefault("BENTOML_DO_NOT_TRACK", "true")
        super().inject_config()

    @property
    def openapi_spec(self) -> Any:
        return openapi.with_refusals(super().openapi_spec)

    @property
    def doc(self) -> str:
        return str(self.inner.__doc__)


def _is_own_worker() -> bool:
    """False where a host runs this service inside its own process."""
    return bentoml.server_context.service_name == NAME


def _metrics_page(request: Request) -> Response:
    get_current_service().handler.flush_metrics()
    return request_metrics.page()


def _from_json(name: str) -> Answer:
    parse = PARSERS[name].from_json

    async def answer(body: bytes) -> object:
        return await getattr(get_current_service().handler, name)(await parse(body))

    return answer


async def _read_rerank(body: bytes) -> Any:
    """With arrays in place of its many Python numbers, which would crowd the CPU's caches."""
    request: Any = await PARSERS["rerank"].from_json(body)
    request.candidates = candidates.from_request(request.candidates)
    return request


def _from_pickle(name: str) -> Answer:
    return lambda body: get_current_service().answer(name, pickled.loads(body))


@bentoml.service(
    name=NAME,
    service_class=Guarded,
    workers=deployment.find()[0].settings.serving.workers,
    http={"host": "0.0.0.0" if running_inside_container() else "127.0.0.1"},
    logging={"access": {"enabled": False}},
    metrics={"enabled": False},  # BentoML's would keep a series for each path that is ever asked.
    monitoring={"enabled": False},
)
class Darwo:
    """Picks each impression's ad revenue weight, and the ads to show."""

    def __init__(self) -> None:
        # Here, so that a host, BentoML's supervisor and `bentoml build` compile no kernels.
        from darwo.serving.handler import Handler

        self.handler = Handler(*deployment.find())
        if _is_own_worker():
            gc.freeze()  # Or a full collection would stop it to walk the frameworks' objects.

    @bentoml.on_shutdown
    async def close(self) -> None:
        """BentoML closes a dependency in its host's process by this name, if it is a coroutine."""
        self.handler.close()

    @bentoml.api(input_spec=openapi.descriptor(RerankRequest, _IMPRESSION), output_spec=_DECISION)
    async def rerank(self, **fields: Any) -> Any:
        """The weight and the slate for one impression's candidates."""
        return await self._in_process("rerank", fields, _DECISION)

    @bentoml.api(input_spec=openapi.descriptor(WeightRequest, _PAGE), output_spec=_DECISION)
    async def weight(self, **fields: Any) -> Any:
        """A weight without the candidates: from `features`, else from the online store."""
        return await self._in_process("weight", fields, _DECISION)

    @bentoml.api(
        input_spec=openapi.descriptor(BatchRequest, {"impressions": [_IMPRESSION]}),
        output_spec=_DECISIONS,
    )
    async def rerank_batch(self, **fields: Any) -> Any:
        """A decision for each impression, in order."""
        return await self._in_process("rerank_batch", fields, _DECISIONS)

    async def answer(self, name: str, fields: object) -> object:
        return await getattr(self.handler, name)(PARSERS[name].from_fields(fields))

    async def _in_process(self, name: str, fields: object, output: Any) -> Any:
        """With the result and the error that a host would get from a worker of this service."""
        try:
            return output(**msgspec.to_builtins(await self.answer(name, fields)))
        except InputError as error:
            raise InvalidArgument(str(error)) from None
