"""`/metrics`, `/livez` and `/readyz`."""

import contextlib
import logging
from collections.abc import AsyncIterator, Sequence

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CollectorRegistry, generate_latest

from lease_identity.core.errors import SettingError
from lease_identity.core.listen import Address
from lease_identity.manager.descriptors import HTTP_SHARE, most_connections
from lease_identity.manager.runnable import Runnable, why_not_live, why_not_ready
from lease_identity.serve.acceptor import Acceptor
from lease_identity.serve.listening import cannot_listen, listen_on
from lease_identity.serve.metrics import Metrics

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# aiohttp would log a traceback for each client that does not speak HTTP, and quote its headers.
_SILENT = logging.Logger("lease_identity.http", logging.CRITICAL + 1)


@contextlib.asynccontextmanager
async def serve_http(
    address: Address, runnables: Sequence[Runnable], expected: int | None
) -> AsyncIterator[str]:
    """Listen, and yield the URL. Raises `SettingError` if the port cannot be used."""
    registry = CollectorRegistry(auto_describe=False)
    registry.register(Metrics(runnables, expected))

    async def answer_metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": _METRICS_TYPE})

    async def answer_livez(_: web.Request) -> web.Response:
        return _verdict(why_not_live(runnables))

    async def answer_readyz(_: web.Request) -> web.Response:
        return _verdict(why_not_ready(runnables))

    app = web.Application(middlewares=[_one_request_per_connection])
    app.router.add_get("/metrics", answer_metrics)
    app.router.add_get("/livez", answer_livez)
    app.router.add_get("/readyz", answer_readyz)
    runner = web.AppRunner(app, access_log=None, logger=_SILENT, shutdown_timeout=0.1)
    await runner.setup()
    assert runner.server is not None
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(runner.cleanup)
        try:
            listeners = await listen_on(address, stack)
        except (OSError, UnicodeError) as error:
            raise SettingError("listen", cannot_listen(address, error)) from None
        url = f"http://{Address(address.host, listeners[0].getsockname()[1])}"
        async with Acceptor(runner.server, most_connections(HTTP_SHARE), url).accepting(listeners):
            yield url


@web.middleware
async def _one_request_per_connection(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Then no client keeps an idle connection, or reuses one just as we close it."""
    try:
        response = await handler(request)
    except web.HTTPException as refusal:
        refusal.force_close()
        raise
    response.force_close()
    return response


def _verdict(reasons: list[str]) -> web.Response:
    return web.Response(status=503 if reasons else 200, text="\n".join(reasons or ["ok"]) + "\n")
