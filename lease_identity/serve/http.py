"""`/metrics`, `/livez` and `/readyz`."""

import asyncio
from collections.abc import Sequence

from aiohttp import web

from lease_identity.report.metrics import Metrics
from lease_identity.runtime.limits import HTTP_SHARE
from lease_identity.runtime.manager import Runnable, Server, why_not_live, why_not_ready
from lease_identity.runtime.settings import Address
from lease_identity.serve.listener import http_server

_CONNECTION_SECONDS = 10.0
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def serve_http(address: Address, runnables: Sequence[Runnable], metrics: Metrics) -> Server:
    async def answer_metrics(_: web.Request) -> web.Response:
        texts = []
        for text in metrics.text():
            texts.append(text)
            await asyncio.sleep(0)  # With thousands of groups, all at once would delay a renewal.
        return web.Response(body=b"".join(texts), headers={"Content-Type": _METRICS_TYPE})

    async def answer_livez(_: web.Request) -> web.Response:
        return _verdict(why_not_live(runnables))

    async def answer_readyz(_: web.Request) -> web.Response:
        return _verdict(why_not_ready(runnables))

    routes = [
        web.get("/metrics", answer_metrics),
        web.get("/livez", answer_livez),
        web.get("/readyz", answer_readyz),
    ]
    return http_server("listen", address, routes, HTTP_SHARE, _CONNECTION_SECONDS)


def _verdict(reasons: list[str]) -> web.Response:
    return web.Response(status=503 if reasons else 200, text="\n".join(reasons or ["ok"]) + "\n")
